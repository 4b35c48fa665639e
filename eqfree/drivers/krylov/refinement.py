"""From a guess to a steady state whose interval is narrow enough, which roots and branches share."""

from collections.abc import Generator, Iterator

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import BudgetExceeded, ConvergenceError, ScaleError
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate
from eqfree.core.uncertainty import Uncertain
from eqfree.drivers.campaign import MOST_BURSTS, STOPPING_WIDENING
from eqfree.drivers.krylov.answer import Answer, batch_mean, exact_answer, noisy_answer
from eqfree.drivers.krylov.calibration import calibrated, stretched
from eqfree.drivers.krylov.ensemble import Ensemble, run_ensemble
from eqfree.drivers.krylov.equations import Equations, Plane
from eqfree.drivers.krylov.linearisation import Linearisation
from eqfree.drivers.krylov.modes import Modes, leading_modes, remeasured
from eqfree.drivers.krylov.newton import Newton, Stalled
from eqfree.drivers.krylov.timestepper import Timestepper

# With no noise, a digit more costs little. Newton's steps go on to this share of the state's size.
FINE = 1e-6
# The share of the tolerance that a bias may take before the bursts are changed for it.
BIAS_SHARE = 0.2
# Bursts are not lengthened past this many e-folds of the leading mode, whether it grows or decays.
MOST_GROWTH, MOST_DECAY = 2.5, 4.0
# A bias this large, without noise and with it, may have led Newton's steps to another root.
ASTRAY = {False: 1e-3, True: 0.5}
FIRST_BURSTS, GROWTH = 300, 5.0
MOST_UNSETTLED = 8
# The error of the Jacobian, relative to the slowest rate, that is enough to carry the noise.
FINAL_SLOPE = 0.25


class Singular(Stalled):
    """The drift vanishes, but its Jacobian cannot be told from a singular one."""


@attrs.define(eq=False)
class Refinement:
    """Newton's steps, then bursts until the interval is narrow, on bursts that leave little bias.

    Attributes
    ----------
    point
        The lifted point, in the time-stepper's scale, as are ``plane`` and ``answer``.
    tolerance
        In the user's units, for each entry of a point. None spends the budget.
    fixed
        Whether the user has set the burst length.
    """

    stepper: Timestepper
    point: FloatArray
    tolerance: FloatArray | None
    plane: Plane | None = None
    fixed: bool = False
    answer: Uncertain | None = None
    modes: Modes | None = None
    equations: Equations = attrs.field(init=False)
    _tried: set[float] = attrs.Factory(set)
    _unhealed: float = 0.0

    def position(self) -> Estimate:
        """Return the answer in the user's units, or NaN with no limits while there is none."""
        if self.answer is None:
            return Estimate.unknown(self.point.shape)
        x = self.answer.estimate(STOPPING_WIDENING)
        return Estimate(*(part * self.stepper.scale for part in attrs.astuple(x, recurse=False)))

    def rounds(self) -> Iterator[None]:
        """Yield after each Newton step and each batch, until the answer is final."""
        origin = self.point * self.stepper.scale
        while True:
            self.answer = self.modes = None
            self._tried.add(self.stepper.clock.step)
            goal = np.minimum(0.03 * self._goal(np.inf), FINE) + np.zeros(self.point.size)
            newton = Newton(self.stepper, self.point, self.plane)
            try:
                for _ in newton.steps(goal):
                    self.stepper, self.point = newton.stepper, newton.point
                    yield
            finally:
                self.stepper, self.point = newton.stepper, newton.point
            if not self.stepper.noisy:
                factor = self._finish_exact(newton)
                yield
            else:
                factor = yield from self._average()
            if factor == 1:
                return
            if factor > 1 and self.answer and np.max(self.answer.bias) > ASTRAY[self.stepper.noisy]:
                self.point = origin / self.stepper.scale
            self.recalibrate(factor)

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

    def _goal(self, otherwise: FloatArray | float) -> FloatArray | float:
        return otherwise if self.tolerance is None else self.tolerance / self.stepper.scale

    def _linearise(self) -> None:
        self.equations = Equations(Linearisation(self.stepper, self.point), self.plane)

    def _finish_exact(self, newton: Newton) -> float:
        self.equations = newton.equations
        if np.abs(self.equations.linear.point - self.point).max() > self.stepper.error:
            self._linearise()
        answer = exact_answer(self.equations, self.point, newton.path)
        self.answer = answer.root
        self.modes = leading_modes(self.equations.linear)
        # The Jacobian may have been kept from a point nearby.
        moved = np.abs(self.equations.linear.point - self.point).max()
        stale = moved * np.abs(self.modes.values).max()
        self.modes = attrs.evolve(self.modes, rate_errors=self.modes.rate_errors + stale)
        factor = self._retiming(answer, self._goal(FINE), self.modes)
        if factor == 1:
            self._require_narrow(answer)
        return factor

    def _retiming(self, answer: Answer, goal: FloatArray | float, modes: Modes) -> float:
        """Return by what factor the bursts should be longer, to leave less bias."""
        clock = self.stepper.clock
        healing, curvature = (np.max(bias / goal) for bias in (answer.healing, answer.curvature))
        growth = modes.values.real.max() * clock.length
        if self.fixed:
            return 1
        if healing > max(BIAS_SHARE / 2, curvature / 2):
            self._unhealed = max(self._unhealed, clock.step)
            untried = stretched(clock, 2).step not in self._tried or healing > 2 * BIAS_SHARE
            return 2 if untried and -MOST_DECAY < 2 * growth < MOST_GROWTH else 1
        wanted = curvature > BIAS_SHARE or not -MOST_DECAY < growth < MOST_GROWTH
        return 0.5 if wanted and self._unhealed < stretched(clock, 0.5).step < clock.step else 1

    def _require_narrow(self, answer: Answer) -> None:
        width = self.position().half_width
        if self.tolerance is None or (width <= self.tolerance).all():
            return
        if not np.isfinite(width).all():
            raise Singular("The Jacobian there is singular, so no isolated root is resolved.")
        if answer.healing.max() > max(answer.curvature.max(), answer.solving.max()):
            way_out = (
                "Give a longer burst=, or none."
                if self.fixed
                else "Improve the lift, add the next slowest variables to the coarse state, or ask "
                "for a wider tol."
            )
            raise ScaleError(
                f"The lift had not healed in bursts of {self.stepper.clock.length:.3g} time units, "
                f"which leaves a half-width of {width.max():.2g}, above tol. {way_out}"
            )
        raise ConvergenceError(
            f"The half-width has stopped at {width.max():.2g}, above tol. What is left is bias from "
            "curvature or rounding, which more bursts cannot remove. Ask for a wider tol."
        )

    def _average(self) -> Generator[None, None, float]:
        """Run ever larger ensembles, each from the last one's root, and pool those that agree."""
        sampler, length = self.stepper.sampler, self.stepper.clock.length
        self._linearise()
        modes = leading_modes(self.equations.linear)
        pooled, count, unsettled = None, 0, 0
        bursts, previous, reserve = float(FIRST_BURSTS), None, 0.0
        while True:
            before = sampler.remaining
            try:
                ensemble = run_ensemble(self.stepper, self.point, bursts)
                answer = noisy_answer(self.equations, ensemble)
            except BudgetExceeded:
                if self.tolerance is None and self.answer and self.modes:
                    return 1
                raise
            latest, self.point = batch_mean(answer.roots), self._moved(answer.step)
            if previous is None or not _agree(latest, previous):
                unsettled += 1
                if unsettled > MOST_UNSETTLED:
                    raise Stalled("The estimates of the root do not settle as the bursts grow.")
                if previous is not None:
                    self._linearise()
                    modes, bursts = leading_modes(self.equations.linear), 2 * bursts
                pooled, count, previous, self.answer, self.modes = None, 0, latest, None, None
                yield
                continue
            count += ensemble.bursts
            pooled = _pool(pooled, answer, ensemble.bursts / count)
            previous, self.answer = latest, pooled.root
            width = self.answer.estimate(STOPPING_WIDENING).half_width
            if self.tolerance is None:
                reserve = max(reserve, 0.0) + before - sampler.remaining - ensemble.bursts * length
                if self.modes is None:
                    before = sampler.remaining
                    self.modes = self._remeasured(modes, ensemble)
                    reserve += before - sampler.remaining
                needed = count + (sampler.remaining - 1.1 * reserve) / length
            goal = self._goal(
                0.0 if self.tolerance is not None else width * np.sqrt(count / max(needed, count))
            )
            if (factor := self._retiming(pooled, goal, modes)) != 1 and (
                self.tolerance is not None or needed > 10 * count + 3 * sampler.cost.bursts
            ):
                return factor
            if self.tolerance is not None:
                needed = self._needed(pooled, count, goal)
            done = needed < 1.1 * count if self.tolerance is None else (width <= goal).all()
            if not done:
                yield
                sampler.progress.expect((needed - count) * length)
                bursts = max(min(needed - count, GROWTH * count), 0.1 * count)
                continue
            try:
                self.modes = self._remeasured(modes, ensemble)
            except BudgetExceeded:
                if self.tolerance is not None:
                    raise
            if self.plane or self.tolerance is None or self.modes.vagueness() < FINAL_SLOPE:
                yield
                return 1
            # The interval rests on a Jacobian that is still vague. Begin again with a better one.
            unsettled += 2
            if unsettled > MOST_UNSETTLED:
                raise Singular(
                    "The drift there cannot be told from zero, but neither can one of its rates, so "
                    "no isolated root is resolved."
                )
            self.stepper = self.stepper.sharpened(3)
            self._linearise()
            modes = leading_modes(self.equations.linear)
            pooled, count, bursts = None, 0, 3.0 * count

    def _moved(self, step: FloatArray) -> FloatArray:
        return self.stepper.inside(self.point, (self.point + step)[None])[0]

    def _remeasured(self, modes: Modes, ensemble: Ensemble) -> Modes:
        assert self.answer is not None
        linear, deviations = self.equations.linear, self.answer.deviations
        return remeasured(modes, linear, self.point, deviations, ensemble.fluctuations)

    def _needed(self, pooled: Answer, count: int, goal: FloatArray | float) -> float:
        """Return how many bursts in all would make every half-width as narrow as the goal."""
        root = pooled.root
        noise = batch_mean(pooled.roots).estimate(STOPPING_WIDENING).half_width
        if (noise < goal / 3).all() or not np.isfinite(root.bias).all():
            self._require_narrow(pooled)
        room = np.maximum(goal**2 - (NORMAL_QUANTILE * root.bias) ** 2, 0.3 * goal**2)
        needed = 1.1 * count * float((noise**2 / room).max())
        if needed > MOST_BURSTS and self.stepper.sampler.budget is None:
            raise ConvergenceError(
                f"This tolerance would take about {needed:.1g} bursts, past the limit of "
                f"{MOST_BURSTS:.0g}. The cost goes as 1 / tol^2: ask for a wider tol."
            )
        return needed


def _agree(latest: Uncertain, previous: Uncertain) -> bool:
    """Say whether two roots differ by no more than noise, so that Newton's steps have ended."""
    noise = np.hypot(latest.noise, previous.noise)
    gap = np.linalg.norm(latest.value - previous.value)
    return bool(gap < 3 * min(np.linalg.norm(noise), 2 * np.linalg.norm(previous.noise)))


def _pool(pooled: Answer | None, latest: Answer, share: float) -> Answer:
    """Average two answers. A bias that either shows is in both, so the larger one is kept."""
    if pooled is None:
        return latest
    roots = (1 - share) * pooled.roots + share * latest.roots
    healing = latest.healing if share > 0.5 else np.maximum(pooled.healing, latest.healing)
    curvature = np.maximum(pooled.curvature, latest.curvature)
    return attrs.evolve(latest, roots=roots, healing=healing, curvature=curvature)
