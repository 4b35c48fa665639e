"""Checks that a model has one slow time scale, well apart from its fast ones."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ConvergenceError, ScaleError, SimulationError
from eqfree.core.results.local_fit import LocalFit
from eqfree.drivers.campaign import MOST_DIMENSIONS, new_survey
from eqfree.drivers.check.bench import BURSTS, Bench, Verdict
from eqfree.drivers.check.memory import sure_ageing, sure_memory
from eqfree.drivers.local import estimate_local
from eqfree.drivers.pilot import depends_on_time, scan_time_scales
from eqfree.drivers.survey import Survey
from eqfree.estimators.least_squares import LeastSquares

UNKNOWN: Verdict = None, "The time scales are not known."
TOO_LONG = "A burst far longer than a driver's could not be run."
# Memory is tested over this share of the relaxation time, but over no more than a few bursts.
MEMORY_LAG, LONGEST_LAG, MEMORY_ROWS = 0.5, 4, 10
MOST_MEMORY = 0.04
MOST_AGEING = 0.08
ADD_VARIABLE = "If there is one, add the next slowest variable to restrict() and lift()."
HIDDEN = (
    "A hidden variable is about as slow as the coarse ones, so they have no equation of their own. "
    "Add the next slowest variable to restrict() and lift()."
)
# The rough fit is asked for the precision of about this many bursts.
FIT_BURSTS, MOST_FIT_BURSTS = 500, 20_000
# The share of the relaxation time that healing may take.
MOST_HEALING = 0.3
# A rate under this, in units of a burst, is rounding.
FLAT = 1e-9
# The long bursts, as (count, recorded rows), a row being half a usual burst.
LONG_BURSTS = 24, 256
COMPILED_LONG_BURSTS = 64, 1024
# Motion is hindered from the lag at which its mean square falls to this share of free diffusion.
HINDERED = 0.7
# One relaxation has long since levelled off at this multiple of that lag.
LEVELLED = 8
# Two resting places explain this share of the slow variance; one Gaussian gives 0.64.
TWO_STATES = 0.8


def separation(bench: Bench) -> Verdict:
    """Run the drivers' pilot and a rough local fit, and see whether they find a coarse equation."""
    sampler, x = bench.sampler, bench.x
    if x.size > MOST_DIMENSIONS:
        return None, f"Time scales are measured for up to {MOST_DIMENSIONS} variables."
    survey = bench.survey = new_survey(sampler, x, LeastSquares(), bench.t, None)
    try:
        scan_time_scales(survey, np.zeros(x.size))
    except ScaleError as error:
        bench.survey = None
        return False, str(error)
    tol = survey.radius / survey.clock.length / np.sqrt(FIT_BURSTS)
    try:
        fit = estimate_local(
            sampler, x, tol=tol, t=bench.t, callback=lambda fit: fit.cost.bursts > MOST_FIT_BURSTS
        )
        if not fit.converged:
            raise ConvergenceError(f"It had not settled after {fit.cost.bursts:,} bursts.")
    except ScaleError as error:
        return False, str(error)
    except ConvergenceError as error:
        unfitted = None, f"No local fit was found. {error}"
        return _ageing(bench, survey) or _memory(bench, survey.clock.length) or unfitted
    bench.fit = fit
    rate = np.abs(np.linalg.eigvals(fit.jacobian.value)).max()
    surely = rate - np.abs(np.linalg.eigvals(fit.jacobian.half_width)).max()
    clear = surely * fit.scales.burst > FLAT
    slow = f"change in about {1 / rate:.2g}" if clear else "show no clear rate"
    message = f"The coarse variables {slow}, and fast ones settle within {fit.scales.healing:.2g}."
    if fit.scales.healing * surely > MOST_HEALING and fit.scales.healing > 1.5 * bench.clock.step:
        return False, f"{message} {HIDDEN}"
    if reason := _no_diffusion(fit):
        return False, f"Only the mean can have a coarse equation. {reason} {ADD_VARIABLE}"
    lag = MEMORY_LAG / max(rate, MEMORY_LAG / (LONGEST_LAG * fit.scales.burst))
    return _ageing(bench, survey) or _memory(bench, max(lag, fit.scales.burst)) or (True, message)


def _ageing(bench: Bench, pilot: Survey) -> Verdict | None:
    """Look for a lift whose effect outlasts the healing, in bursts of twice the usual length."""
    if depends_on_time(pilot):
        return None
    scales, clock = (bench.fit or pilot).scales, pilot.clock.doubled()
    while clock.length < 4 * scales.healing:
        clock = clock.doubled()
    rows = max(round(scales.healing / clock.step), 1)
    survey = attrs.evolve(pilot, clock=clock, healing=rows)
    change = sure_ageing(survey, bench.count)
    if change < MOST_AGEING:
        return None
    return False, (
        f"The drift at one state changes by {change:.0%} or more between the first and the second "
        f"{clock.length / 2:.2g} time units after a lift. {HIDDEN}"
    )


def _memory(bench: Bench, lag: float) -> Verdict | None:
    """Look for a hidden variable that is too slow to show as a transient in a short burst."""
    clock = bench.clock
    lag = clock.step * round(lag / clock.step)
    times = bench.t + lag * np.arange(MEMORY_ROWS + 1)
    try:
        memory = sure_memory(bench.sampler.sample(bench.x, times, bench.count).paths[:, 1:])
    except SimulationError as error:
        return None, f"{TOO_LONG} {error}"
    if memory.max() < MOST_MEMORY:
        return None
    return False, (
        f"Given the coarse state, the last move of {bench.name(int(memory.argmax()))} still "
        f"foretells its next over a time of {lag:.2g} (correlation {memory.max():.2f} or more). "
        f"{HIDDEN}"
    )


def _no_diffusion(fit: LocalFit) -> str | None:
    try:
        _ = fit.diffusion
    except ScaleError as error:
        return str(error)
    return None


def healing(bench: Bench) -> Verdict:
    if bench.fit is None:
        return UNKNOWN
    scales = bench.fit.scales
    message = f"The first {scales.healing:.2g} of each burst of {scales.burst:.2g} is left out."
    if scales.healing > scales.burst / 5:
        message += " A lift that draws the fast variables from their equilibrium may save it."
    return True, message


def slower_scale(bench: Bench) -> Verdict:
    """Look in long bursts for motion that goes on after the local relaxation has levelled off."""
    if bench.fit is None or _no_diffusion(bench.fit):
        return UNKNOWN
    clock = bench.clock
    count, rows = LONG_BURSTS if bench.count == BURSTS else COMPILED_LONG_BURSTS
    step = clock.step * (clock.rows // 2)
    try:
        paths = bench.sampler.sample(bench.x, bench.t + step * np.arange(rows + 1), count).paths
    except SimulationError as error:
        return None, f"{TOO_LONG} {error}"
    # The first rows hold the journey from x.
    paths = paths[:, rows // 8 :]
    for axis, variable in enumerate(bench.sampler.variables(bench.x.size)):
        hindered = _hindered_yet_spreading(paths[:, :, axis], rows // 8)
        # An angle that slips by whole turns spreads for ever, on one coarse equation.
        if hindered is None or variable.period:
            continue
        seen = (
            f"{variable.name} relaxes in about {hindered * step:.2g}, yet is still spreading "
            f"after {rows // 2 * step:.2g}."
        )
        if _two_state_share(paths[:, :, axis], LEVELLED * hindered) > TWO_STATES:
            return True, f"{seen} It hops between two states; eq.find_roots finds both."
        if bench.x.size > 1:
            return True, f"{seen} A slower coarse variable may explain that; if not, give burst=."
        return False, (
            f"{seen} Drivers would describe the faster scale. For the slower one, give them "
            f"burst={4 * LEVELLED * hindered * step:.2g} or more, and lift to a state in which the "
            "faster has settled. If a hidden variable is that slow, add it to restrict()."
        )
    return True, f"No second, slower time scale showed in bursts of {rows * step:.3g}."


def _hindered_yet_spreading(paths: FloatArray, long_lag: int) -> int | None:
    """Return the lag at which (n, m) paths slow down, if they still diffuse at far longer ones."""

    def squares(lag: int) -> FloatArray:
        moves = paths[:, lag:] - paths[:, :-lag]
        # The ensemble's mean holds any forcing.
        return np.square(moves - moves.mean(axis=0)).mean(axis=1)

    free = squares(1).mean()
    lags = [2**power for power in range(1, (long_lag // LEVELLED).bit_length())]
    hindered = next((lag for lag in lags if squares(lag).mean() < HINDERED * free * lag), None)
    if hindered is None:
        return None
    near = LEVELLED * hindered
    # Diffusion would make the mean square four times as large, and a plateau leave it as it is.
    excess = squares(4 * near) - 1.5 * squares(near)
    error = excess.std(ddof=1) / np.sqrt(len(excess))
    return hindered if excess.mean() > 2 * error else None


def _two_state_share(paths: FloatArray, window: int) -> float:
    """Return the share of the variance of window averages that the best split in two explains."""
    usable = paths[:, : paths.shape[1] // window * window]
    levels = np.sort(usable.reshape(-1, window).mean(axis=1))
    levels -= levels.mean()
    below = np.arange(1, len(levels))
    between = np.cumsum(levels)[:-1] ** 2 / (below * (len(levels) - below))
    return float(between.max() / levels.var())
