"""Where the bursts of a chart start, and how long they run."""

import contextlib
from typing import TYPE_CHECKING, Self

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.basis import standard_error
from eqfree.core.bursts import Bursts
from eqfree.drivers.branch.augmented import AugmentedSampler
from eqfree.drivers.branch.brackets import SIGNIFICANT
from eqfree.drivers.common.domain import pulled_inside, widest_radius
from eqfree.drivers.survey.activity import Activity
from eqfree.drivers.survey.pilot import spread_radius
from eqfree.drivers.survey.pool import Pool
from eqfree.drivers.survey.survey import Fits, Survey
from eqfree.drivers.survey.tuning import MOST_GROWTH, Tuner
from eqfree.estimators.drift.regression import Undetermined
from eqfree.estimators.drift.surface import Surface

# The least radius, as a share of the diagram: a long lever on slopes, unless curvature forbids it.
WIDEST_REACH, NARROWEST_REACH = 0.08, 1e-6
LONGEST_LEVER = 6.0
# A transient that shows again after this many shortenings is real.
MOST_DOUBTS = 2
# Fewer groups often give a wild fit.
FEWEST_INNER_GROUPS = 100
# Up to this many axes, every product of three is fitted.
MOST_FULL_CUBIC = 4
# An answer that rests on slopes may widen its design up to this share.
FULL_REACH = 0.32
# Fitting costs the same for a burst of any length, so where many are needed they are made long.
SHORT_ACTIVITY, LONGEST_ACTIVITY = 0.2, 1.2


@attrs.define(eq=False, slots=False, kw_only=True)
class ChartSurvey(Survey):
    """A survey whose answer may rest on slopes, and so need a larger share of groups.

    Attributes
    ----------
    random
        Whether the model is known to have noise. It may have none at the centre, as at extinction.
    """

    random: bool = False
    least_share: float = attrs.field(default=0.0, init=False)

    if TYPE_CHECKING:
        sampler: AugmentedSampler

    @property
    def noiseless(self) -> bool:
        """Whether the model is deterministic, so that errors are misfit."""
        if self.random or not self.pool.batches:
            return False
        return self.coincide(self.pool.largest.central(64))

    def coincide(self, bursts: Bursts) -> bool:
        ends = bursts.paths[:, -1]
        return len(ends) > 1 and bool((np.ptp(ends, axis=0) < 1e-7 * self.radius).all())

    @property
    def share_in_groups(self) -> float:
        return 3 * self.pool.groups * self.copies / len(self.pool)

    def unseen_noise(self, gain: FloatArray) -> FloatArray:
        """Add up the variables' own allowances, which are all that a finished chart keeps."""
        each = super().unseen_noise(np.eye(self.dimension))
        return np.linalg.norm(gain * each, axis=1)

    def group_share(self) -> float:
        return max(super().group_share(), self.least_share)

    def inner_fit(self, point: FloatArray) -> Surface | None:
        """Fit a few groups round ``point`` on half the radius, as briefly as healing allows."""
        inner = attrs.evolve(self, pool=Pool(), fine=None, level=lowest_level(self.dimension))
        inner.forget_bank()
        for _ in range(2):
            clock = inner.clock.halved()
            if clock and 2 * self.scales.healing <= clock.length:
                inner.set_clock(clock)
        inner.move(pulled_inside(self.sampler, self.centre, point[None])[0], self.radius / 2)
        groups = max(FEWEST_INNER_GROUPS, inner.missing_groups(), self.pool.groups // 4)
        inner.pool = Pool([inner.sample(0, groups)])
        with contextlib.suppress(Undetermined):  # a lattice may be too coarse
            return inner.fit()
        return None

    def recentre(self, centre: FloatArray) -> None:
        """Start afresh at ``centre``, with the model's reference state renewed there."""
        self.forget_bank()
        self.pool, self.sampler = Pool(), self.sampler.near(centre)
        self.move(centre)


@attrs.define(eq=False, slots=False, kw_only=True)
class ChartTuner(Tuner):
    """Sizes a design by the diagram as well as by the noise, and prefers long bursts.

    Attributes
    ----------
    reach : (d + 1,) array
        The share of the diagram that ``floor`` stands for.
    local_length
        Longer bursts have lately spread too far for the polynomial.
    levered
        Whether the state's radius is already wider than the noise asks, for the sake of slopes.
    """

    survey: ChartSurvey
    reach: FloatArray
    local_length: float = np.inf
    levered: bool = False
    _wandering: tuple[Fits, bool] | None = attrs.field(default=None, init=False)

    @property
    def at_floor(self) -> BoolArray:
        """Which radii the noise does not set."""
        return self.survey.radius <= 1.3 * self.floor

    def without_bursts(self) -> Self:
        survey = attrs.evolve(self.survey, pool=Pool(), fine=None)
        survey.forget_bank()
        return attrs.evolve(self, survey=survey, diffusion_from=None)

    def moved(self, guess: FloatArray, scale: FloatArray, noiseless: bool, slopes: bool) -> Self:
        """Return the design of a neighbouring chart, in a diagram of size ``scale``.

        With ``slopes``, its answer rests on the Jacobian.
        """
        old = self.survey
        centre = pulled_inside(old.sampler, old.centre, guess[None])[0]
        survey = attrs.evolve(old, sampler=old.sampler.near(centre), extra_groups=0)
        reach = np.minimum(1.25 * self.reach, WIDEST_REACH)
        floor = _extent(reach, scale)
        if not noiseless and old.parting:
            # The parameter needs as long a lever as the noise has given the state.
            lever = (old.radius / scale)[:-1].max() * old.by_parting((1.0, 2.5)) / WIDEST_REACH
            floor[-1] *= np.clip(lever, 1.0, LONGEST_LEVER)
            if slopes:
                wider = (1.0 if self.levered else old.by_parting((1.0, 2.0))) * reach / WIDEST_REACH
                floor[:-1] = np.maximum(floor, wider * old.radius)[:-1]
        survey.move(centre, np.maximum(floor, ~self.at_floor * np.append(old.radius[:-1], 0)))
        return attrs.evolve(
            self,
            survey=survey,
            floor=floor,
            reach=reach,
            local_length=1.25 * self.local_length,
            levered=slopes,
            # What neighbours showed of the fast variables fades: they change along the branch.
            least_healing=0.75 * self.least_healing,
            lengthenings=0,
            forced=0,
            doubts=MOST_DOUBTS,
            shortest=0.0,
            longest=max(self.longest, old.clock.length),
        )

    def adapt_length(self, activity: Activity, spent: float) -> bool:
        if activity.least > LONGEST_ACTIVITY or activity.growth > MOST_GROWTH:
            return self.shorten()
        wasteful = self.survey.healing > self.survey.clock.rows / 4
        return wasteful and activity.most < SHORT_ACTIVITY and super().adapt_length(activity, spent)

    def slope_wanders(self, fits: Fits, x: FloatArray) -> bool:
        """Answer once for each fit, since a chart asks twice."""
        if self._wandering is None or self._wandering[0] is not fits:
            self._wandering = fits, super().slope_wanders(fits, x)
        return self._wandering[1]

    def widen(self, scale: FloatArray, state: bool) -> bool:
        """Double the radius in the parameter, and maybe the state, if the diagram leaves room."""
        survey = self.survey
        ceiling = np.minimum(_extent(FULL_REACH, scale), widest_radius(survey.sampler, scale.size))
        ceiling[:-1] *= state
        radius = np.maximum(np.minimum(2 * survey.radius, ceiling), survey.radius)
        if (radius < 1.4 * survey.radius).all():
            return False
        self.floor = np.where(radius > survey.radius, radius, self.floor)
        survey.move(survey.centre, radius)
        return True

    def narrow(self, factor: float, towards: FloatArray | None, axes: BoolArray | bool) -> bool:
        """Shrink the radius along some axes, with shorter bursts if their spread is in the way."""
        survey = self.survey
        clock, radius, least = survey.clock, survey.radius, np.zeros(survey.dimension)
        factors = np.where(axes & (self.reach * factor > NARROWEST_REACH), factor, 1.0)
        if survey.pool.batches and not survey.noiseless:
            least[:-1] = spread_radius(survey, survey.pool.largest.central(1024), least)[:-1]
            if (least > 1.2 * factors * radius)[factors < 1].any() and self._shorten_anyway():
                least, self.local_length = least / np.sqrt(2), survey.clock.length
        survey.radius = np.clip(least, factors * radius, radius)
        if survey.clock is clock and (survey.radius > 0.85 * radius).all():
            return False
        self.reach, self.floor = self.reach * factors, np.minimum(self.floor, factors * radius)
        centre = np.clip(
            survey.centre if towards is None else towards,
            *survey.centre + np.outer([-1, 1], radius),
        )
        survey.recentre(pulled_inside(survey.sampler, survey.centre, centre[None])[0])
        return True

    def _shorten_anyway(self) -> bool:
        """Shorten the bursts, setting aside once or twice a need to heal that misfit may feign."""
        if self.shorten():
            return True
        if not self.doubts or not np.any(self.survey.misfit.size):
            return False
        return self.shorten_in_doubt()


def lowest_level(dimension: int) -> int:
    """A parameter often multiplies a product of variables, which the first basis may leave out."""
    return int(2 < dimension <= MOST_FULL_CUBIC)


def curved_axes(fits: Fits) -> BoolArray:
    """Say along which axes the richer fit has terms that the main one lacks.

    A misfit in the state leaks into the parameter's terms, so those count only if they lead.
    """
    powers, fitted = fits.richer.basis.powers, fits.richer.coefficients
    added = ~(powers[:, None] == fits.main.basis.powers).all(axis=2).any(axis=1)
    clear = np.abs(fitted.values) - SIGNIFICANT * standard_error(fitted.deviations)
    sizes = (np.maximum(clear, 0.0) / fits.main.basis.scale).sum(axis=1)
    weights = (added * sizes) @ powers
    return np.append(weights[:-1] >= weights.max() / 4, weights[-1] > weights[:-1].max())


def _extent(reach: FloatArray | float, scale: FloatArray) -> FloatArray:
    """Return a share of the diagram along each axis. Its scale counts all of x as one axis."""
    return reach * np.append(scale[:-1] / np.sqrt(scale.size - 1), scale[-1])
