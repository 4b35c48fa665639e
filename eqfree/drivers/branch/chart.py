"""A local polynomial in state and parameter, from which answers are read."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import standard_error
from eqfree.core.estimate import Estimate
from eqfree.core.uncertainty import Uncertain, widened
from eqfree.drivers.branch.aims import Aim
from eqfree.drivers.branch.brackets import SIGNIFICANT
from eqfree.drivers.branch.conditions import Solution
from eqfree.drivers.branch.design import ChartTuner
from eqfree.drivers.common.domain import pulled_inside
from eqfree.drivers.survey.campaign import STOPPING_WIDENING
from eqfree.drivers.survey.survey import Fits, Survey
from eqfree.estimators.drift.surface import Surface

# In radii: an answer further than this from the centre gets a design of its own.
TRUSTED = 0.75
# Leaning towards a richer fit adds at most this many times the noise that there was.
MOST_ADDED_NOISE = 1.5
# The share of a slope's bias that may be left on half the radius.
INNER_BIAS = 0.25
# In radii: what rounding costs a fit whose noise has cancelled exactly.
ARITHMETIC = 1e-9


@attrs.frozen(eq=False)
class Chart:
    """The fits in one place, and their scales to start the next chart from.

    Attributes
    ----------
    leftover, misfit, unseen : (d,) arrays
        The drift's error from healing and from the basis, and the allowance for events too rare to
        have been seen.
    bursts, share
        How many bursts were run, and the share of them in groups.
    inner
        A fit on a smaller design, against which the slopes are checked.
    cautious
        Whether answers lean towards the richer fit.
    """

    fits: Fits | None
    leftover: FloatArray
    tuner: ChartTuner
    bursts: int
    noiseless: bool = False
    share: float = 0.0
    unseen: FloatArray | float = 0.0
    cautious: bool = False
    misfit: FloatArray | float = 0.0
    inner: Surface | None = None

    def measure(self, solution: Solution, rows: FloatArray) -> Uncertain:
        """Return ``rows @ solution.value``, with its noise and all of its bias."""
        rare = standard_error(self.rare_events(solution, rows))
        return self.measure_seen(solution, rows).with_bias(rare)

    def rare_events(self, solution: Solution, rows: FloatArray) -> FloatArray:
        """Return the (d, q) deviations that allow for events too rare to have been seen."""
        return (solution.gain(rows) * self.unseen).T

    def measure_seen(self, solution: Solution, rows: FloatArray) -> Uncertain:
        """Do as ``measure`` does, with no allowance for rare events."""
        assert self.fits
        own, richer, later = (
            solution.on(fit, rows) for fit in attrs.astuple(self.fits, recurse=False)
        )
        gain, dt = np.abs(solution.gain(rows)), self.tuner.survey.clock.dt or np.inf
        healing = np.maximum(own.bias_against(later), gain @ self.leftover)
        # The floating-point numbers of a simulator hide a drift that moves them by under a bit.
        last_bit = np.spacing(np.abs(solution.point) + solution.radius)[:-1]
        rounding = gain @ last_bit / min(dt, solution.length / 16)
        rounding += ARITHMETIC * np.abs(rows).sum(axis=1)
        answer = leaning(own, richer) if self.cautious else own
        basis = np.maximum(own.bias_against(richer), misfit_effect(solution, rows, self.misfit))
        basis = np.maximum(basis, slope_bias(solution, rows, self.inner))
        return answer.with_bias(basis, healing, rounding)

    def holds(self, point: FloatArray) -> bool:
        survey = self.tuner.survey
        return bool((np.abs(point - survey.centre) <= TRUSTED * survey.radius).all())

    def read(self, aim: Aim, guess: FloatArray) -> tuple[Solution, float] | None:
        """Solve without sampling. Also give the worst half-width, as a multiple of the aim's."""
        if not self.fits or not self.holds(guess):
            return None
        solution = aim.solve(self.fits.main, self.tuner.survey.clock.length, guess)
        if (
            not solution
            or not self.holds(solution.point)
            or lies_outside(self.tuner.survey, solution)
        ):
            return None
        answer = interval(self.measure(solution, aim.rows(solution)))
        return solution, float(answer.half_width.max())


def misfit_effect(solution: Solution, rows: FloatArray, misfit: FloatArray | float) -> FloatArray:
    """Return how far an error of this size (d,) across the design moves ``rows @ value``.

    It bends the drift's slopes too, by about as much for each radius.
    """
    response = np.tensordot(rows, solution.response, 1)
    error = misfit * solution.length / solution.radius[:-1]
    return np.linalg.norm(response * error[:, None], axis=(1, 2))


def slope_bias(solution: Solution, rows: FloatArray, inner: Surface | None) -> FloatArray:
    """Return how far the slopes of a smaller design would move ``rows @ value``.

    Every basis on one design misses the same high powers, but a smaller design hardly feels them.
    """
    if inner is None:
        return np.zeros(len(rows))
    units = solution.length * solution.radius / solution.radius[:-1, None]
    weights = np.tensordot(rows, solution.response, 1)[:, :, 1:] * units
    jacobians = [fit.jacobian(solution.point) for fit in (solution.surface, inner)]
    own, other = (np.einsum("qij,ij->q", weights, j.value[:-1]) for j in jacobians)
    own_variance, variance = (
        np.square(np.einsum("qij,kij->kq", weights, j.deviations[:, :-1])).sum(axis=0)
        for j in jacobians
    )
    # The gap counts in full if the smaller design is the more precise, and else only if clear.
    strictness = np.minimum(variance / 2 / np.maximum(own_variance, 1e-300), SIGNIFICANT**2)
    return np.sqrt(np.maximum((own - other) ** 2 - strictness * variance, 0.0)) / (1 - INNER_BIAS)


def interval(answer: Uncertain) -> Estimate:
    """Return the interval that a campaign holds to its tolerance."""
    return widened(attrs.evolve(answer, bias=0.0).estimate(STOPPING_WIDENING), answer.bias)


def leaning(own: Uncertain, richer: Uncertain) -> Uncertain:
    """Move an answer to the richer fit's, or part of the way if that is far noisier.

    A bias as large as the noise often passes a comparison of the two unseen.
    """
    ratio = np.divide(richer.noise, own.noise, out=np.ones_like(own.noise), where=own.noise > 0)
    share = MOST_ADDED_NOISE / np.sqrt(np.maximum(ratio**2 - 1, MOST_ADDED_NOISE**2))
    deviations = own.deviations * np.minimum(ratio, np.hypot(1, MOST_ADDED_NOISE))
    return Uncertain(own.value + share * (richer.value - own.value), deviations, own.freedom)


def lies_outside(survey: Survey, solution: Solution) -> bool:
    """Say whether an answer lies clearly outside what the model can lift."""
    point = solution.point
    inside = pulled_inside(survey.sampler, survey.centre, point[None])[0]
    noise = solution.on(solution.surface, solution.rows(0, point.size)).noise
    return bool((np.abs(inside - point) / solution.radius > 4 * noise + 1e-3)[:-1].any())
