"""From a quantity's deviations and bias to its interval."""

import functools

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import standard_error, sum_of_squares
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate


def student_quantile(freedom: ArrayLike) -> FloatArray:
    """Return the two-sided 95% quantile of Student's t."""
    from scipy.special import stdtrit

    return stdtrit(np.minimum(np.maximum(freedom, 1.0), 1e9), 0.975)


@attrs.frozen(eq=False, slots=False)
class Uncertain:
    """A value with a square root of its covariance, as in ``Coefficients``, and a bias.

    ``bias`` is the size of the systematic error that a comparison has shown.
    """

    value: FloatArray
    deviations: FloatArray
    freedom: float = np.inf
    bias: FloatArray | float = 0.0

    @functools.cached_property
    def noise(self) -> FloatArray:
        return standard_error(self.deviations)

    @property
    def stderr(self) -> FloatArray:
        return np.hypot(self.noise, self.bias)

    def quantile(self) -> FloatArray:
        """Return Student's quantile, for fewer degrees of freedom if few blocks carry the error."""
        if not np.isfinite(self.freedom):
            return np.full(self.value.shape, NORMAL_QUANTILE)
        stderr = self.stderr
        shares = np.square(self.deviations / np.where(stderr > 0, stderr, 1.0))
        # Satterthwaite's rule. For normal blocks the squared shares add up to 3 / blocks.
        effective = 3 / np.maximum(sum_of_squares(shares), 1e-9)
        return student_quantile(np.minimum(effective, self.freedom))

    def estimate(self, widening: float = 1.0) -> Estimate:
        return Estimate.symmetric(self.value, self.stderr, widening * self.quantile())

    def all_deviations(self) -> FloatArray:
        """Return the deviations, and one more for the bias of each entry."""
        biases = np.diag(np.broadcast_to(self.bias, self.value.shape).ravel())
        return np.concatenate([self.deviations, biases.reshape(-1, *self.value.shape)])

    def with_bias(self, *biases: FloatArray | float) -> "Uncertain":
        total = np.sqrt(sum(np.square(bias) for bias in (self.bias, *biases)))
        return attrs.evolve(self, bias=total)

    def bias_against(self, other: "Uncertain", strictness: float = 2.0) -> FloatArray:
        """Return the part of the gap to a more careful estimate that noise does not explain.

        The gap's square is cut by ``strictness`` times its variance, and by more where the other
        estimate is so noisy that chance gaps would swamp this one's own error.
        """
        own = np.square(self.noise)
        if self.deviations.shape == other.deviations.shape:
            variance = np.square(standard_error(self.deviations - other.deviations))
        else:
            variance = np.abs(np.square(other.noise) - own)
        noisiness = np.divide(variance, own, out=np.zeros_like(own), where=own > 0)
        cut = np.minimum(strictness + 4 * noisiness, max(strictness, 9.0)) * variance
        return np.sqrt(np.maximum(np.square(self.value - other.value) - cut, 0.0))


def widened(estimate: Estimate, bias: ArrayLike) -> Estimate:
    """Add a systematic error to an estimate, in quadrature."""
    reach = NORMAL_QUANTILE * np.asarray(bias)
    return Estimate(
        estimate.value,
        np.hypot(estimate.stderr, bias),
        estimate.value - np.hypot(estimate.value - estimate.low, reach),
        estimate.value + np.hypot(estimate.high - estimate.value, reach),
    )
