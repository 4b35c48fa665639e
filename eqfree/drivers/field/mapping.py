"""The whole coarse equation over a box, and all of its roots."""

import math
from collections.abc import Callable
from typing import TypeVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.coarse.field import CoarseField, Profile
from eqfree.core.arrays import FloatArray
from eqfree.core.errors import BudgetExceeded, ConvergenceError
from eqfree.core.results.root import Root
from eqfree.drivers.common.arguments import checked_start, checked_tolerance
from eqfree.drivers.common.cancelling import Cancelling
from eqfree.drivers.common.clock import ROWS
from eqfree.drivers.common.reporting import LOGGER, Callback, reporting, wants_stop
from eqfree.drivers.field.box import Domain
from eqfree.drivers.field.design import BAND_EVEN_SHARE, Targets, landscape_targets
from eqfree.drivers.field.ensemble import numbers_per_burst
from eqfree.drivers.field.fit import replaces
from eqfree.drivers.field.roots import take_census
from eqfree.drivers.field.survey import QUANTILE, BoxSurvey
from eqfree.drivers.field.timing import choose_cancelling, choose_timing, too_close
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.protocol import Estimator, as_estimator
from eqfree.micro.model import MicroModel
from eqfree.sampling.sampler import Sampler, as_sampler

Result = TypeVar("Result")

FIRST_BATCH = {1: 1024, 2: 2048, 3: 4096}
LEAST_BATCH = 256
# The bursts grow by this power of the factor that seems to be missing, since much of an error may
# be misfit that a finer basis removes. A batch over all before it stays within these limits.
CAUTION = 0.6
LEAST_GROWTH, MOST_GROWTH = 0.2, 3.0
# All bursts are kept, since a finer basis needs them again. This is 0.8 GB.
MOST_NUMBERS = 1e8
# Placing bursts well can cut an early prediction of their number by up to this factor.
PREDICTION_SLACK = 20
# With a budget to spend, the burst length is settled within this share of it.
RETIMING_SHARE = 0.2
# The aim is at most this many times the half-width at a place that may hide a root.
DOUBTFUL_AIM = 2.0


def map_field(
    sampler: Sampler | MicroModel,
    bounds: ArrayLike,
    *,
    tol: ArrayLike | None = None,
    estimator: Estimator = LeastSquares(),
    callback: Callback | None = None,
    burst: float | None = None,
) -> CoarseField:
    """Fit the drift and the diffusion over a box of one to three variables, by path regression.

    The basis is refined until the misfit is within noise, and each batch of bursts goes where it
    cuts the error most.

    Parameters
    ----------
    bounds
        ``(low, high)``, or one such pair for each variable.
    tol
        The half-width of the drift's 95% band, everywhere in the box; one, or one per variable.
        Without it the sampler's budget is spent, on the drift over the diffusion and on its
        integral, which densities and passage times depend on.
    estimator
        Its drift, and its level of the diffusion, are the ones reported.
    callback
        Sees the field after each batch, and stops the run by returning True.
    burst
        The length of a burst, in place of the automatic choice.

    Raises
    ------
    ScaleError, ConvergenceError, BudgetExceeded, SimulationError
        With the partial field as ``.result``.
    """
    survey, wanted = _begin(sampler, bounds, tol, estimator, burst)
    points = survey.domain.points

    def assess(field: CoarseField) -> tuple[CoarseField, Targets]:
        if wanted is not None:
            widths = field.quantile * field.drift_fit.with_error(points)[1]
            squares = (widths / wanted).max(axis=1) ** 2
            return field, Targets(field.drift_fit.basis(points), squares, True, BAND_EVEN_SHARE)
        assert survey.loudness is not None
        return field, landscape_targets(
            field.drift_fit, points, survey.loudness.by_variable(points)
        )

    if wanted is not None:
        survey.aim = wanted
    field, is_done = _pursue(survey, assess, wanted is None, callback, "map_field")
    profile = field.profile
    known = survey.domain.sampler.can_lift(profile.x)
    profile = Profile(profile.x[known], profile.drift[known], profile.diffusion[known])
    return attrs.evolve(field, converged=is_done, profile=profile)


def find_roots(
    sampler: Sampler | MicroModel,
    bounds: ArrayLike,
    *,
    tol: ArrayLike | None = None,
    estimator: Estimator = LeastSquares(),
    callback: Callback | None = None,
    burst: float | None = None,
) -> list[Root]:
    """Find every zero of the coarse drift in a box, unstable ones too, sorted by first coordinate.

    One field is fitted to all bursts. They go to the roots, until each is known to ``tol``, and to
    wherever the drift is not yet clearly other than zero.
    Each root's ``cost`` is that of the whole search.

    Parameters
    ----------
    tol
        The half-width of each root's 95% interval; one, or one per variable.
    bounds, estimator, callback, burst
        As for ``map_field``. The callback sees the list of roots.
    """
    survey, wanted = _begin(sampler, bounds, tol, estimator, burst)
    domain = survey.domain
    checked_start(domain.sampler, domain.nearest(0.5), "bounds")
    doubt, widest = "", np.full(domain.dimension, np.inf)

    def assess(field: CoarseField) -> tuple[list[Root], Targets]:
        nonlocal doubt, widest
        census = take_census(field, domain, wanted)
        # Biases are allowed as shares of the aim, so it must shrink while they could hide a root.
        doubt, widest = census.doubt, np.minimum(widest, DOUBTFUL_AIM * census.doubtful_width)
        if wanted is not None and census.roots:
            slopes = field.drift_fit.jacobian(np.array([root.x.value for root in census.roots]))
            # An error in one drift moves a root most along its slowest direction.
            reach = np.abs(np.linalg.inv(slopes)) / wanted[:, None]
            survey.aim = np.minimum(1 / reach.max(axis=(0, 1)), widest)
        return census.roots, census.targets

    try:
        roots, is_done = _pursue(survey, assess, wanted is None, callback, "find_roots")
    except (BudgetExceeded, ConvergenceError) as error:
        raise type(error)(f"{error} {doubt}".strip(), error.result) from None
    if is_done and doubt:
        raise BudgetExceeded(f"The budget is spent. {doubt}", roots)
    return [attrs.evolve(root, converged=is_done) for root in roots]


def _begin(
    source: Sampler | MicroModel,
    bounds: ArrayLike,
    tol: ArrayLike | None,
    estimator: Estimator,
    burst: float | None,
) -> tuple[BoxSurvey, FloatArray | None]:
    sampler, estimator = as_sampler(source), as_estimator(estimator)
    domain, began = Domain.of(sampler, bounds), sampler.cost
    wanted = checked_tolerance(sampler, tol, domain.dimension)
    timing = choose_timing(domain, burst)
    # An estimator's own drift may not know what to do with twins.
    cancelling = Cancelling() if replaces(estimator, "drift") else choose_cancelling(domain, timing)
    aim = np.zeros(domain.dimension)
    return BoxSurvey(domain, estimator, timing, began, aim, cancelling), wanted


def _pursue(
    survey: BoxSurvey,
    assess: Callable[[CoarseField], tuple[Result, Targets]],
    spends_budget: bool,
    callback: Callback | None,
    name: str,
) -> tuple[Result, bool]:
    """Add batches until every target is met or the budget is spent; say whether that happened."""
    sampler, dimension = survey.domain.sampler, survey.domain.dimension
    most = int(MOST_NUMBERS / numbers_per_burst(survey.cancelling, ROWS, dimension))
    budget = sampler.remaining
    count, shares, result = FIRST_BATCH[dimension], None, None
    foreseen = math.inf

    def partial() -> Result | None:
        return result

    with reporting(sampler, name, partial):
        while True:
            survey.run(_affordable(survey, count) if spends_budget else count, shares)
            done, length = len(survey), survey.timing.clock.length
            survey.may_retime = (
                not spends_budget or sampler.remaining > (1 - RETIMING_SHARE) * budget
            )
            field = survey.fit()
            if field is None:
                count, shares = max(FIRST_BATCH[dimension], done // 4), None
                continue
            result, targets = assess(field)
            excess = _shortfall(survey, float(targets.squares.max(initial=0.0)))
            missing = sampler.remaining // length if spends_budget else done * (1.1 * excess - 1)
            LOGGER.info("%s: %d bursts, about %.3g to go", name, done, max(missing, 0))
            is_done = (
                missing < survey.cancelling.copies or done >= most if spends_budget else excess <= 1
            )
            if wants_stop(callback, partial) or is_done:
                return result, is_done
            if not spends_budget and (done >= most or not survey.is_unhealed):
                # One wild fit of the next terms must not end the run, so the last round has a say.
                _require_room(survey, min(missing, foreseen - done), most)
            foreseen = done + missing
            sampler.progress.expect(missing * length)
            growth = missing / done if spends_budget else 1.1 * excess**CAUTION - 1
            count = int(min(done * np.clip(growth, LEAST_GROWTH, MOST_GROWTH), most - done))
            shares = survey.plan(field, count / done, targets) if targets.squares.size else None


def _shortfall(survey: BoxSurvey, square: float) -> float:
    """Return the factor by which the bursts must grow, to bring a squared error down to one.

    The part of it that allows for rare events falls as the square of their number.
    """
    aim = np.where(survey.aim > 0, survey.aim, np.inf)
    rare = min(float(np.square(QUANTILE * survey.unseen / aim).max()), square)
    return (square - rare) / 2 + math.sqrt((square - rare) ** 2 / 4 + rare)


def _affordable(survey: BoxSurvey, count: int) -> int:
    """Cut a batch to the budget. The first leaves half of it, in case the bursts must change."""
    sampler, duration = survey.domain.sampler, survey.timing.clock.length
    left = int(sampler.remaining // duration)
    if len(survey):
        return min(count, left)
    if left < LEAST_BATCH:
        raise BudgetExceeded(
            f"A field needs at least {LEAST_BATCH} bursts of length {duration:.3g}, but only "
            f"{sampler.remaining:.3g} is left of the budget."
        )
    return min(count, max(left // 2, LEAST_BATCH))


def _require_room(survey: BoxSurvey, missing: float, most: int) -> None:
    """Refuse, as soon as that is plain, a tolerance that needs more bursts than can be kept."""
    done = len(survey)
    slack = PREDICTION_SLACK if done < most / 100 else 2
    if done < most and (
        done + missing <= slack * most or done <= 4 * FIRST_BATCH[survey.domain.dimension]
    ):
        return
    if survey.blur > 2 and not survey.timing.fixed:
        raise too_close(
            f"Bursts must last {survey.timing.clock.length:.3g} to outlast the fast variables, and "
            "are then too long to resolve the drift to this tol.",
            0.0,
        )
    time = missing * survey.timing.clock.length
    kind = BudgetExceeded if time > survey.domain.sampler.remaining else ConvergenceError
    raise kind(
        f"The tolerance needs about {done + missing:.2g} bursts, of micro time {time:.2g}, and a "
        f"field holds at most {most:.2g}. Loosen tol or shrink the box. One root can be refined "
        "further with find_root."
    )
