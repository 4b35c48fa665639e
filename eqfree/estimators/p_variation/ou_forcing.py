"""Fitting the multiscale OU law to finely recorded paths, and checking that they follow it."""

import math
from typing import Self

import attrs
import numpy as np
from scipy.special import gammainc

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ScaleError
from eqfree.core.estimate import Estimate
from eqfree.estimators.one_variable.block_means import Blocks, is_nonzero
from eqfree.theory.multiscale_ou import displacement, memory_from_roughness, roughness

# A stretch of this many steps holds enough second differences at lag 2 to check them.
LEAST_STEPS = 6
# Departures under this share are left to pass, however much data there is to show them.
SLACK = 0.005
# Thinning may hide a fault of the finest steps, but not the fast variable itself.
LEAST_THINNED_MEMORY = 0.5
# In three memories, the variance of a badly lifted fast variable settles to within exp(-6).
SETTLING_MEMORIES = 3
TRANSIENT_LEVEL = 1e-3
# Two estimates disagree when their intervals, stretched by this factor, do not meet.
STRETCH = 1.6


def not_ou(evidence: str) -> ScaleError:
    return ScaleError(
        f"The fast forcing is not like an Ornstein-Uhlenbeck process: {evidence}. This estimator "
        "is exact only for such forcing. LeastSquares, the default, assumes no model."
    )


def disagree(first: Estimate, second: Estimate) -> bool:
    """Say whether two estimates of one positive number are clearly apart."""
    lower, upper = sorted((first, second), key=lambda each: float(each.value))
    reach = (lower.high - lower.value) + (upper.value - upper.low)
    return bool(upper.value - lower.value > STRETCH * reach + SLACK * upper.value)


def bends(paths: FloatArray, lag: int) -> FloatArray:
    """Return the second differences at ``lag``. A constant drift leaves them unchanged."""
    moves = paths[:, lag:] - paths[:, :-lag]
    return moves[:, lag:] - moves[:, :-lag]


def rough_memory(paths: FloatArray) -> float:
    """Estimate eps^2 / dt, unchecked, from (n, m) ``paths`` that have no drift."""
    if paths.shape[1] <= LEAST_STEPS:
        raise ScaleError(f"Paths of {paths.shape[1]} points are too short. Record more points.")
    bending = np.square(bends(paths, 1)).mean()
    if bending == 0:
        raise ScaleError("The paths are straight lines, with no fast forcing to measure.")
    return float(memory_from_roughness(bending / (2 * np.square(np.diff(paths)).mean())))


def settled(paths: FloatArray, independent: int) -> FloatArray:
    """Drop the first steps if their size shows that the fast variable did not start stationary."""
    memory = rough_memory(paths)
    squares = np.square(np.diff(paths))
    level = gammainc(independent / 2, independent / 2 * squares[:, 0].mean() / squares.mean())
    if TRANSIENT_LEVEL < level < 1 - TRANSIENT_LEVEL:
        return paths
    skipped = math.ceil(SETTLING_MEMORIES * max(memory, 0)) + 1
    return paths[:, min(skipped, paths.shape[1] // 2) :]


@attrs.frozen(eq=False)
class OUFit:
    """The memory of paths that keep every ``stride``-th recorded point.

    ``bending`` (the mean square second difference), ``roughness`` and ``memory`` are jackknifed,
    and refer to the kept points.
    """

    paths: FloatArray
    blocks: Blocks
    stride: int
    bending: FloatArray
    roughness: FloatArray
    memory: FloatArray

    @classmethod
    def at_stride(cls, recorded: FloatArray, blocks: Blocks, stride: int) -> Self:
        paths = recorded[:, ::stride]
        bending = blocks.means(np.square(bends(paths, 1)))
        if not bending.all():
            raise not_ou("the paths are straight nearly everywhere")
        rough = bending / (2 * blocks.means(np.square(np.diff(paths))))
        return cls(paths, blocks, stride, bending, rough, memory_from_roughness(rough))

    @classmethod
    def checked(cls, recorded: FloatArray, blocks: Blocks, memories: float = math.inf) -> Self:
        """Fit (n, m) paths, and check them against the law at lags up to so many ``memories``.

        An Euler step, rounding or slight noise spoils only the finest scales. The paths are then
        thinned until the fault no longer shows, and once more, to bury what is left of it.
        """
        stride = 1
        finest = fit = cls.at_stride(recorded, blocks, stride)
        while fit.wrong_lag(longest=4) is not None:
            stride *= 2
            if (recorded.shape[1] - 1) // (2 * stride) < LEAST_STEPS * blocks.parts:
                raise not_ou(str(finest.wrong_lag(longest=4)))
            fit = cls.at_stride(recorded, blocks, stride)
        if stride > 1:
            fit = cls.at_stride(recorded, blocks, 2 * stride)
            if fit.memory[0] < LEAST_THINNED_MEMORY:
                raise not_ou(str(finest.wrong_lag(longest=4)))
        longest = memories * max(fit.memory[0], 1)
        if evidence := fit.wrong_tails() or fit.wrong_lag(longest):
            raise not_ou(evidence)
        return fit

    @property
    def variance(self) -> FloatArray:
        """The jackknifed diffusion times the kept step, as the finest steps imply it."""
        return self.bending / (2 * self.roughness * displacement(1, self.memory))

    def wrong_lag(self, longest: float) -> str | None:
        """Describe the first lag at which the second differences have the wrong size."""
        longest = min(longest, (self.paths.shape[1] - 1) / (3 * self.blocks.parts))
        finest = self.bending / (roughness(1, self.memory) * displacement(1, self.memory))
        for lag in (1 << power for power in range(1, int(longest).bit_length())):
            expected = finest * roughness(lag, self.memory) * displacement(lag, self.memory)
            # Neighbouring windows say nearly the same, so a long lag needs only some of them.
            spacing = max(lag // 8, 1)
            ratio = self.blocks.means(np.square(bends(self.paths[:, ::spacing], lag // spacing)))
            ratio /= expected
            if not ratio.all() or is_nonzero(np.log(ratio), SLACK):
                return (
                    f"over {lag * self.stride} recorded steps the paths bend {ratio[0]:.3g} times "
                    "as much, in mean square, as their finest steps imply"
                )
        return None

    def log_spread(self, lag: int) -> FloatArray:
        """Return the jackknifed log of the mean-square displacement over the law's, at ``lag``."""
        moves = self.blocks.means(np.square(self.paths[:, lag:] - self.paths[:, :-lag]))
        return np.log(moves / (self.variance * displacement(lag, self.memory)))

    def wrong_tails(self) -> str | None:
        """Describe how the second differences depart from a normal law, if they do."""
        ratio = self.blocks.means(np.abs(bends(self.paths, 1))) ** 2 / self.bending
        if not is_nonzero(np.log(ratio * math.pi / 2), 2 * SLACK):
            return None
        return (
            f"its increments are not normal (their squared mean size is {ratio[0]:.3f} of their "
            f"mean square, not {2 / math.pi:.3f})"
        )
