"""Checks that a model has one slow time scale, well apart from its fast ones."""

import contextlib
import functools

import attrs
import numpy as np

from eqfree.core.errors import ConvergenceError, ScaleError, SimulationError
from eqfree.core.results.local_fit import LocalFit
from eqfree.drivers.check.bench import Bench, Verdict
from eqfree.drivers.check.memory import sure_memory
from eqfree.drivers.local import estimate_local
from eqfree.drivers.survey.autonomy import depends_on_time
from eqfree.drivers.survey.campaign import MOST_DIMENSIONS, new_survey
from eqfree.drivers.survey.pilot import scan_time_scales
from eqfree.drivers.survey.pool import Pool
from eqfree.drivers.survey.survey import Survey
from eqfree.drivers.survey.tuning import FAIR_FIT, Tuner
from eqfree.estimators.least_squares import LeastSquares

UNKNOWN: Verdict = None, "The time scales are not known."
TOO_LONG = "A burst far longer than a driver's could not be run."
# Memory is tested over this share of the relaxation time, but over no more than a few bursts.
MEMORY_LAG, LONGEST_LAG, MEMORY_ROWS = 0.5, 4, 10
MOST_MEMORY = 0.04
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
    rough_fit = functools.partial(
        estimate_local,
        sampler,
        x,
        tol=tol,
        t=bench.t,
        callback=lambda fit: fit.cost.bursts > MOST_FIT_BURSTS,
    )
    try:
        fit = rough_fit()
        if fit.converged and no_diffusion(fit):  # a fast scale can mimic memory in short bursts
            with contextlib.suppress(ScaleError, ConvergenceError):
                longer = rough_fit(burst=4 * fit.scales.burst)
                fit = longer if longer.converged else fit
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
    if reason := no_diffusion(fit):
        return False, f"Only the mean can have a coarse equation. {reason} {ADD_VARIABLE}"
    lag = MEMORY_LAG / max(rate, MEMORY_LAG / (LONGEST_LAG * fit.scales.burst))
    return _ageing(bench, survey) or _memory(bench, max(lag, fit.scales.burst)) or (True, message)


def _ageing(bench: Bench, pilot: Survey) -> Verdict | None:
    """Run the drivers' test for a Jacobian that changes along a burst, on far more bursts."""
    if depends_on_time(pilot):
        return None
    scales, clock = (bench.fit or pilot).scales, pilot.clock
    while clock.length < 4 * scales.healing:
        clock = clock.doubled()
    healing = max(round(scales.healing / clock.step), clock.rows // 4)
    survey = attrs.evolve(pilot, clock=clock, healing=healing, pool=Pool())
    # The halves of a burst see different states, so a misfit would pass for a change.
    tuner = Tuner(survey, survey.radius)
    tuner.enrich()
    survey.run(0, max(bench.count // 4, 2 * survey.missing_groups(1)))
    fits = survey.careful_fits(survey.fit())
    survey.measure_parting(fits.main)
    if survey.misfit.share > FAIR_FIT or not tuner.slope_wanders(fits, bench.x):
        return None
    return False, (
        f"The drift's slope at one state still changes {clock.length / 2:.2g} time units after a "
        f"lift. {HIDDEN}"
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


def no_diffusion(fit: LocalFit) -> str | None:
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
