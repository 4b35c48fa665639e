"""Checks that the law of a burst does not depend on how it is recorded or stepped."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError, SimulationError
from eqfree.drivers.check.bench import Bench, Verdict, sure_gap
from eqfree.drivers.common.clock import Clock
from eqfree.micro.parameters import parameter_fields

FEW = 8
# Errors of stepping add up, and are clearer in bursts of this many times the usual length.
STRETCH = 4
# Differences that count, as shares of a burst's travel or spread.
GRID_EFFECT = 0.02
STEP_EFFECT = 0.05
# Halving an Euler step of rate x dt = 0.2, at which rates are 10% off, moves the response by this.
RESPONSE_EFFECT = 0.018


def output_grid(bench: Bench) -> Verdict:
    sampler = bench.sampler
    fine = _long_times(bench.clock)
    stream = sampler.fresh_stream()
    for count in (FEW, bench.count):
        one, other = (
            _moves(sampler.sample(bench.x, times, count, stream=stream).paths)
            for times in (fine, fine[[0, -1]])
        )
        if np.allclose(one[:, -1], other[:, -1], rtol=1e-9, atol=0):
            return True, "A burst does not depend on the times at which it is recorded."
    if change := _change(bench, one, other, GRID_EFFECT):
        return False, (
            f"Recording 2 times in place of {fine.size} changes {change}. Step by dt whatever the "
            "recorded times are, seed once for a burst, and let recording leave the state alone."
        )
    return True, f"Recording 2 or {fine.size} times gave the same law, in {count} bursts of each."


def time_step(bench: Bench) -> Verdict:
    """Halve dt, and compare the mean, the spread and the response to a shift of the start."""
    sampler, clock, dt = bench.sampler, bench.clock, bench.clock.dt
    if not dt:
        return True, "The model has no time step."
    if "dt" not in parameter_fields(type(sampler.model)):
        return None, "dt is not a field, so it cannot be halved."
    times, stream = _long_times(clock), sampler.fresh_stream()
    own = sampler.sample(bench.x, times, FEW, stream=stream).paths
    try:
        finer = sampler.with_params(dt=dt / 2)
        same_times = finer.sample(bench.x, times, FEW, stream=stream).paths
        same_steps = finer.sample(bench.x, (times + times[0]) / 2, FEW, stream=stream).paths
    except (InputError, SimulationError) as error:
        return None, f"The model does not run with half its dt: {error}"
    if np.allclose(_moves(own), _moves(same_times), rtol=1e-9, atol=0):
        return True, "Halving dt changes nothing."
    if np.array_equal(own, same_steps):
        return None, "dt only gives the length of the model's own step, which it does not change."
    if bench.survey is None:
        return None, "The time scales are not known."
    radius = bench.survey.radius
    starts = np.stack([bench.x, bench.starts_around(radius, 1)[0]])
    healed = max(round(bench.fit.scales.healing / clock.step), 1) if bench.fit else 1
    (one, shifted), (other, other_shifted) = (
        source.sample(starts, times, bench.count, stream=stream, common=[0, 0]).paths.reshape(
            2, bench.count, times.size, -1
        )
        for source in (sampler, finer)
    )
    change = None
    for rows in (clock.rows + 1, times.size):
        moves = _moves(one[:, :rows]), _moves(other[:, :rows])
        change = change or _change(bench, *moves, STEP_EFFECT)
    shift = np.abs((starts[1] - starts[0]) / radius).max()
    if not change and shift:
        responses = np.stack([shifted - one, other_shifted - other])
        responses = responses[:, :, healed : clock.rows + 1] / radius / shift
        # A response that grows is compared by its rate of growth.
        size = np.maximum(np.abs(responses.mean(axis=1)).max(axis=0), 1.0)
        allowed = RESPONSE_EFFECT * size * np.maximum(np.e * np.log(size), 1.0)
        if (sure_gap(responses[0] - responses[1]) > allowed).any():
            change = "how fast nearby starts meet or part"
    if change:
        return False, (
            f"Halving dt = {dt:g} changes {change}, so answers hold for this dt only. Use a "
            "smaller dt."
        )
    return True, f"Halving dt = {dt:g} made no clear difference to {2 * bench.count} bursts."


def _long_times(clock: Clock) -> FloatArray:
    return clock.start + clock.step * np.arange(STRETCH * clock.rows + 1)


def _moves(paths: FloatArray) -> FloatArray:
    return paths - paths[:, :1]


def _change(bench: Bench, one: FloatArray, other: FloatArray, share: float) -> str | None:
    """Describe a sure difference in mean or spread at the end of paired (n, m, d) moves."""
    size = np.abs(one).mean(axis=0).max(axis=0)
    one, other = one[:, -1], other[:, -1]
    spreads = [np.abs(moves - moves.mean(axis=0)) for moves in (one, other)]
    # Rounding can be all that moves a deterministic model at rest.
    floor = 1e-9 * (np.abs(bench.x) + size.max())
    spread = np.maximum(np.maximum(*(part.mean(axis=0) for part in spreads)), size / 10)
    for what, (first, second), scale in (("mean", (one, other), size), ("spread", spreads, spread)):
        clear = sure_gap(first - second) > share * scale + floor
        if clear.any():
            axis = int(np.argmax(clear))
            return (
                f"the {what} of the change in {bench.name(axis)} from "
                f"{first[:, axis].mean():.3g} to {second[:, axis].mean():.3g}"
            )
    return None
