"""A steady state in the making, and the judgement of its biases."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ConvergenceError, ScaleError
from eqfree.core.estimate import Estimate
from eqfree.core.uncertainty import Uncertain
from eqfree.drivers.large_systems.answer import Answer
from eqfree.drivers.large_systems.calibration import calibrated, stretched
from eqfree.drivers.large_systems.conditioning import solving_error
from eqfree.drivers.large_systems.equations import Equations, Plane
from eqfree.drivers.large_systems.linearisation import Linearisation
from eqfree.drivers.large_systems.modes import Modes
from eqfree.drivers.large_systems.newton import Stalled
from eqfree.drivers.large_systems.timestepper import Timestepper
from eqfree.drivers.survey.campaign import STOPPING_WIDENING

# The share of the tolerance that a bias may take before the bursts are changed for it.
BIAS_SHARE = 0.2
# Unless differences show a transient too, signs of one are let be while under this many times the
# bias from curvature, whose correction bends the mean path, or under the noise that more bursts are
# yet to remove. The second is the standard error at the end, as a share of the tolerance.
CURVED_PATH, FINAL_NOISE = 4.0, 0.45
# Bursts are not lengthened past this many e-folds of the leading mode, whether it grows or decays.
MOST_GROWTH, MOST_DECAY = 2.5, 4.0
# The relative error of the slowest rate past which it may be zero.
NO_SLOPE = 0.5


class Singular(Stalled):
    """The drift vanishes, but its Jacobian cannot be told from a singular one."""

    def __init__(self) -> None:
        super().__init__(
            "The drift there cannot be told from zero, but neither can one of its rates, as with a "
            "conserved quantity or a free translation, so no isolated root is resolved. Leave out "
            "one variable for each conserved quantity, or pin the phase."
        )


@attrs.define(eq=False)
class Candidate:
    """A lifted point, with the answer and the modes that are known there so far.

    Attributes
    ----------
    point
        The lifted point, in the time-stepper's scale, as are ``plane`` and ``answer``.
    tolerance
        In the user's units, for each entry of a point. None spends the budget.
    fixed
        Whether the user has set the burst length.
    most_bursts
        The most that may be averaged.
    tried, unhealed
        The steps of the clocks that have been used, and the longest that did not heal.
    """

    stepper: Timestepper
    point: FloatArray
    tolerance: FloatArray | None
    plane: Plane | None = None
    fixed: bool = False
    most_bursts: float = np.inf
    answer: Uncertain | None = None
    modes: Modes | None = None
    equations: Equations = attrs.field(init=False)
    tried: set[float] = attrs.Factory(set)
    unhealed: float = 0.0

    def position(self) -> Estimate:
        """Return the answer in the user's units, or NaN with no limits while there is none."""
        if self.answer is None:
            return Estimate.unknown(self.point.shape)
        x = self.answer.estimate(STOPPING_WIDENING)
        return Estimate(*(part * self.stepper.scale for part in attrs.astuple(x, recurse=False)))

    def recalibrate(self, factor: float = 1.0) -> None:
        """Measure the scale and the differences anew, on bursts ``factor`` times as long."""
        old, size = self.stepper, self.stepper.dimension
        tolerance = None if self.tolerance is None else self.tolerance[:size]
        state, clock = (self.point * old.scale)[:size], stretched(old.clock, factor)
        new = calibrated(old.sampler_at(self.point), clock, state, tolerance)
        self.stepper = new.along(old.parameter, old.bounds) if old.parameter else new
        scale = self.stepper.scale
        self.point = self.point * old.scale / scale
        if self.plane:
            normal = self.plane.normal * scale / old.scale
            through = self.plane.through * old.scale / scale
            self.plane = Plane(normal / np.linalg.norm(normal), through)

    def goal(self, otherwise: FloatArray | float) -> FloatArray | float:
        return otherwise if self.tolerance is None else self.tolerance / self.stepper.scale

    def linearise(self) -> None:
        self.equations = Equations(Linearisation(self.stepper, self.point), self.plane)

    def is_isolated(self, slack: float) -> bool:
        """Say whether the inverse Jacobian, which carries all errors, is known to this share."""
        assert self.answer is not None
        assert self.modes is not None
        if self.modes.vagueness() < slack:
            return True
        return solving_error(self.equations, float(np.linalg.norm(self.answer.stderr))) < slack

    def retiming(self, answer: Answer, goal: FloatArray | float, modes: Modes) -> float:
        """Return by what factor the bursts should be longer, to leave less bias."""
        clock = self.stepper.clock
        healing, curvature = (np.max(bias / goal) for bias in (answer.healing, answer.curvature))
        growth = modes.values.real.max() * clock.length
        if self.fixed:
            return 1
        doubt = max(CURVED_PATH * curvature, np.max(answer.noise / goal) - FINAL_NOISE)
        if healing > max(BIAS_SHARE / 2, curvature / 2 if modes.settling else doubt):
            self.unhealed = max(self.unhealed, clock.step)
            untried = stretched(clock, 2).step not in self.tried or healing > 2 * BIAS_SHARE
            return 2 if untried and -MOST_DECAY < 2 * growth < MOST_GROWTH else 1
        wanted = curvature > BIAS_SHARE or not -MOST_DECAY < growth < MOST_GROWTH
        return 0.5 if wanted and self.unhealed < stretched(clock, 0.5).step < clock.step else 1

    def require_narrow(self, answer: Answer) -> None:
        width = self.position().half_width
        if self.tolerance is None or (width <= self.tolerance).all():
            return
        if not np.isfinite(width).all() or (self.modes and not self.is_isolated(NO_SLOPE)):
            raise Singular
        if self.unhealed or answer.healing.max() > np.max([answer.curvature, answer.solving]):
            way_out = (
                "Give a longer burst=, or none."
                if self.fixed
                else "Improve the lift, add the next slowest variables to the coarse state, or ask "
                "for a wider tol."
            )
            raise ScaleError(
                f"The lift heals too slowly: bursts of {self.stepper.clock.length:.3g} time units "
                f"leave a half-width of {width.max():.2g}, above tol. {way_out}"
            )
        raise ConvergenceError(
            f"The half-width has stopped at {width.max():.2g}, above tol. What is left is bias "
            "from curvature or rounding, which more bursts cannot remove. Ask for a wider tol."
        )
