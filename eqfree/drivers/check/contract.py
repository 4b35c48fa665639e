"""Checks that a model keeps its side of the contract: shapes, lift and seeds."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import SimulationError
from eqfree.drivers.check.bench import BURSTS, Bench, Verdict, sure_gap
from eqfree.drivers.common.arguments import checked_start
from eqfree.drivers.survey.frozen_noise import refuse_frozen_noise
from eqfree.drivers.survey.survey import Survey
from eqfree.estimators.least_squares import LeastSquares

FEW = 8
LIFT_PAIRS = 32
# The lift is tried this share of |x| to either side, and further until it meets several values.
LIFT_REACH = 0.1
LIFT_WIDENINGS = 4
LATTICE_VALUES = 5
# Errors of the lift that a driver absorbs: an offset, as a share of the reach, and a wrong slope.
LIFT_OFFSET = 0.02
LIFT_SLOPE = 0.1


def shapes(bench: Bench) -> Verdict:
    checked_start(bench.sampler, bench.x, "x")
    bursts = bench.sampler.sample(bench.x, bench.first_clock.times(), FEW)
    return True, f"Bursts are finite, and record {bursts.dimension} variable(s) at every time."


def lift(bench: Bench) -> Verdict:
    """Compare restrict(lift(x)) with x, allowing for noise and for rounding to a lattice."""
    x, times = bench.x, bench.first_clock.times()
    moves = np.diff(bench.sampler.sample(x, times[[0, -1]], FEW).paths, axis=1)[:, 0]
    reach = np.maximum(LIFT_REACH * np.abs(x), moves.std(axis=0))
    reach[reach == 0] = LIFT_REACH
    for _ in range(LIFT_WIDENINGS):
        asked = bench.starts_around(reach, LIFT_PAIRS)
        got = bench.sampler.sample(asked, times[:2], 1).paths[:, 0]
        distinct = np.array([len(set(column)) for column in got.T])
        if (distinct >= LATTICE_VALUES).all():
            break
        reach = np.where(distinct >= LATTICE_VALUES, reach, 4 * reach)
    errors, offsets = got - asked, asked - asked.mean(axis=0)
    width = np.maximum(offsets.std(axis=0), np.finfo(float).tiny)
    spacing = np.array([_lattice_spacing(column) for column in got.T])
    shifted = sure_gap(errors) > spacing + LIFT_OFFSET * 2 * width
    tilts = (errors - errors.mean(axis=0)) * (offsets / width)
    tilted = sure_gap(tilts) > LIFT_SLOPE * width + spacing / 2
    if (shifted | tilted).any():
        axis = int(np.argmax(shifted | tilted))
        worst = np.argmax(np.abs(errors[:, axis]))
        return False, (
            f"restrict(lift(x)) is not x: asked for {bench.name(axis)} = {asked[worst, axis]:.4g}, "
            f"a burst began at {got[worst, axis]:.4g}. Make lift and restrict use the same "
            "variables, order and units, and record row 0 before the first step."
        )
    if not errors.any():
        return True, "restrict(lift(x)) is x."
    return True, f"restrict(lift(x)) is x, up to scatter or rounding of {errors.std():.2g}."


def _lattice_spacing(values: FloatArray) -> float:
    """Return the spacing of values that repeat, and 0 for those of a continuum."""
    levels = np.unique(values)
    return float(np.diff(levels).min()) if 1 < len(levels) < len(values) else 0.0


def same_seed(bench: Bench) -> Verdict:
    """Run bursts twice, the second time in reverse, to catch state that is left from the last."""
    sampler, starts = bench.sampler, np.tile(bench.x, (FEW, 1))
    stream, order = sampler.fresh_stream(), np.arange(FEW)
    first, second = (
        sampler.sample(starts, bench.clock.times(), 1, stream=stream, common=labels).paths[labels]
        for labels in (order, order[::-1])
    )
    if np.array_equal(first, second):
        return True, "A seed gives the same burst again, in any order."
    return False, (
        f"One seed gave two different bursts, up to {np.abs(first - second).max():.2g} apart. Draw "
        "all randomness from rng (eq.plain_seed(rng) gives an int), also for the random and "
        "np.random modules if the simulator uses them, and reset all state in lift."
    )


def different_seeds(bench: Bench) -> Verdict:
    paths = bench.sampler.sample(bench.x, bench.clock.times(), min(bench.count, BURSTS) // 2).paths
    survey = bench.survey or Survey(
        bench.sampler, LeastSquares(), bench.clock, bench.x, 0 * bench.x
    )
    refuse_frozen_noise(survey, paths)
    distinct, copies = np.unique(paths, axis=0, return_counts=True)
    # Counts repeat by chance, but a path whose every step is unlike the others does not.
    steps = np.diff(distinct, axis=1)
    rich = (np.diff(np.sort(steps, axis=1), axis=1) != 0).all(axis=1).any(axis=1)
    if (copies[rich] - 1).sum() > 2:
        try:
            for path in distinct[rich & (copies > 1)]:
                refuse_frozen_noise(survey, np.stack([path, path]))
        except SimulationError:
            return False, (
                f"{len(paths)} seeds gave only {len(distinct)} different noisy paths, so intervals "
                "would be too narrow. Pass on the whole of eq.plain_seed(rng), and in "
                "simulate_many draw each row's noise separately."
            )
    if len(distinct) == 1:
        return True, "Every seed gives the same path, so the model is taken to be deterministic."
    return True, "Different seeds give different bursts."


def cost(bench: Bench) -> Verdict:
    sampler, clock, before = bench.sampler, bench.clock, bench.sampler.cost
    count = bench.count // 8
    sampler.sample(bench.x, clock.times(), count)
    spent = sampler.cost - before
    if spent.reused:
        return None, "The bursts came from the store, and were not timed."
    each = spent.seconds / count
    advice = " Give the Sampler workers= and store=." if each > 0.01 else ""
    return True, (
        f"A burst of length {clock.length:.3g} takes {each:.2g} s, so 10,000 take "
        f"{each * 1e4:,.2f} s.{advice}"
    )
