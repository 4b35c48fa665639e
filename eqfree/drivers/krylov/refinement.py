"""From a guess to a steady state with a narrow interval, which roots and branches share."""

from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import BudgetExceeded, ConvergenceError, ScaleError, SimulationError
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate
from eqfree.core.uncertainty import Uncertain
from eqfree.drivers.campaign import MOST_BURSTS, STOPPING_WIDENING
from eqfree.drivers.krylov.answer import Answer, batch_mean, exact_answer, noisy_answer
from eqfree.drivers.krylov.average import Average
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
MOST_SETBACKS = 6
# The relative error of the rates that is enough to carry the noise,
# and the one past which that rate may be zero.
FINAL_SLOPE, NO_SLOPE = 0.25, 0.5


Result = TypeVar("Result")


class Singular(Stalled):
    """The drift vanishes, but its Jacobian cannot be told from a singular one."""

    def __init__(self) -> None:
        super().__init__(
            "The drift there cannot be told from zero, but neither can one of its rates, as with a "
            "conserved quantity or a free translation, so no isolated root is resolved."
        )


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
    _overheads: dict[str, int] = attrs.Factory(dict)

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
                try:
                    factor = yield from self._average()
                except BudgetExceeded:
                    if self.tolerance is not None or not (self.answer and self.modes):
                        raise
                    return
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
            if not self.plane and self.modes.vagueness() > NO_SLOPE:
                raise Singular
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
        if not np.isfinite(width).all() or (self.modes and self.modes.vagueness() > NO_SLOPE):
            raise Singular
        if self._unhealed or answer.healing.max() > np.max([answer.curvature, answer.solving]):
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

    def _average(self) -> Generator[None, None, float]:
        """Run ever larger ensembles, each from the last one's root; return the retiming, or 1."""
        average, bursts, setbacks, modes = Average(), float(FIRST_BURSTS), 0, self._new_modes()
        while setbacks <= MOST_SETBACKS:
            try:
                ensemble = run_ensemble(self.stepper, self.point, bursts)
            except SimulationError as error:
                if self.answer or average.previous is None:
                    raise
                raise Stalled("Newton's steps lead to where the bursts fail.") from error
            answer = self._metered("solves", noisy_answer, self.equations, ensemble)
            self.point, first = self._moved(answer.step), average.previous is None
            pooled = average.add(answer, ensemble.bursts)
            if pooled is None:
                self.answer = self.modes = None
                if not first:
                    setbacks, bursts, modes = setbacks + 1, 2 * bursts, self._new_modes()
                yield
                continue
            self.answer, count = pooled.root, average.bursts
            if self.tolerance is None and self.modes is None:
                self.modes = self._metered("rates", self._remeasured, modes, ensemble)
            goal, may_restart = self._aim(count)
            if may_restart and (factor := self._retiming(pooled, goal, modes)) != 1:
                return factor
            if more := self._missing(pooled, count, goal):
                yield
                self.stepper.sampler.progress.expect(more * self.stepper.clock.length)
                bursts = float(np.clip(more, 0.1 * count, GROWTH * count))
                continue
            self.modes = self._remeasured(modes, ensemble)
            yield
            if self.plane or self.tolerance is None or self.modes.vagueness() < FINAL_SLOPE:
                return 1
            # The interval rests on a Jacobian that is still vague. Begin again with a better one.
            self.stepper = self.stepper.sharpened(3)
            setbacks, bursts, modes = setbacks + 2, 2.0 * count, self._new_modes()
            average.restart()
        if self.answer is None:
            raise Stalled("The estimates of the root do not settle as the bursts grow.")
        raise Singular

    def _new_modes(self) -> Modes:
        self._linearise()
        return leading_modes(self.equations.linear)

    def _metered(self, name: str, work: Callable[..., Result], *arguments: object) -> Result:
        """Do some work, and note its bursts, which a budget must leave room for next time."""
        before = self.stepper.sampler.cost.bursts
        result = work(*arguments)
        self._overheads[name] = self.stepper.sampler.cost.bursts - before
        return result

    def _affordable(self) -> float:
        bursts = self.stepper.sampler.remaining / self.stepper.clock.length
        return max(bursts - 1.1 * sum(self._overheads.values()), 0.0)

    def _aim(self, count: int) -> tuple[FloatArray | float, bool]:
        """Return the tolerance or what the budget should reach, and whether a restart is paid."""
        affordable = self._affordable()
        reachable = self.position().half_width / self.stepper.scale
        may_restart = (
            self.tolerance is not None or affordable > 3 * self.stepper.sampler.cost.bursts
        )
        return self._goal(reachable * np.sqrt(count / (count + affordable))), may_restart

    def _moved(self, step: FloatArray) -> FloatArray:
        return self.stepper.inside(self.point, (self.point + step)[None])[0]

    def _remeasured(self, modes: Modes, ensemble: Ensemble) -> Modes:
        assert self.answer is not None
        linear, deviations = self.equations.linear, self.answer.deviations
        return remeasured(modes, linear, self.point, deviations, ensemble.fluctuations)

    def _missing(self, pooled: Answer, count: int, goal: FloatArray | float) -> float:
        """Return how many more bursts the goal or the budget calls for; 0 if none."""
        root, affordable = pooled.root, self._affordable()
        if self.tolerance is None:
            return affordable if affordable > 0.1 * count else 0.0
        if (self.position().half_width <= self.tolerance).all():
            return 0.0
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
        return max(needed - count, 1.0)
