"""Averaging ever larger ensembles until a noisy steady state is known well enough."""

from collections.abc import Callable, Generator
from typing import TypeVar

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ConvergenceError, SimulationError
from eqfree.drivers.common.growth import growth_needed
from eqfree.drivers.large_systems.answer import Answer, noisy_answer
from eqfree.drivers.large_systems.candidate import NO_SLOPE, Candidate, Singular
from eqfree.drivers.large_systems.conditioning import disagreement, linear_share
from eqfree.drivers.large_systems.ensemble import Ensemble, run_ensemble
from eqfree.drivers.large_systems.modes import Modes, leading_modes, remeasured
from eqfree.drivers.large_systems.newton import NO_ZERO, Stalled
from eqfree.drivers.large_systems.pooling import AnswerPool
from eqfree.drivers.survey.campaign import MOST_BURSTS, STOPPING_WIDENING

FIRST_BURSTS, GROWTH = 300, 5.0
MOST_SETBACKS = 6
# Steps of this many standard errors find no root, once this many of them have turned back or have
# been cut to this share: the drift bends before it is near zero.
SURE_STEP, MOST_BOUNCES, DAMPED = 4.0, 3, 0.25
# The relative error of the Jacobian that is enough to carry the noise.
FINAL_SLOPE = 0.25
# The relative error of the slowest rate to aim at, and the factor on the pairs of each try.
SHARP, SHARPENING = 0.1, 3

Result = TypeVar("Result")


class TooDear(ConvergenceError):
    """The tolerance would take more bursts than are allowed."""


@attrs.define(eq=False)
class Averaging:
    """Runs each ensemble from the root that those before it gave.

    Attributes
    ----------
    bursts
        The size of the next ensemble.
    sure_step
        The last step that noise did not explain.
    overheads
        The bursts that each kind of work last took, which a budget must leave room for.
    """

    candidate: Candidate
    bursts: float = FIRST_BURSTS
    setbacks: int = 0
    bounces: int = 0
    sure_step: FloatArray | None = None
    overheads: dict[str, int] = attrs.Factory(dict)

    def rounds(self) -> Generator[None, None, float]:
        """Yield after each ensemble. Return by what factor to lengthen the bursts; 1 if done."""
        candidate = self.candidate
        pool, modes = AnswerPool(candidate.stepper.cancelling), self._new_modes()
        while self.setbacks <= MOST_SETBACKS:
            first = pool.previous is None
            ensemble = self._ensemble(first)
            answer = self._metered(noisy_answer, candidate.equations, ensemble, modes.settling)
            pooled = pool.add(answer, ensemble.bursts)
            sure, bounced = self._move(pooled or answer)
            if pooled is None or bounced:
                candidate.answer = candidate.modes = None
                if bounced or not first:
                    pool.restart()
                    self.setbacks, modes = self.setbacks + 1, self._new_modes()
                    self.bursts *= 1 if sure else 2
                yield
                continue
            candidate.answer, count = pooled.root, pool.bursts
            if candidate.tolerance is None and candidate.modes is None:
                candidate.modes = self._metered(self._final_modes, ensemble)
            goal, may_restart = self._aim(count)
            if may_restart and (factor := candidate.retiming(pooled, goal, modes)) != 1:
                return factor
            if more := self._missing(pooled, count, goal):
                yield
                candidate.stepper.sampler.progress.expect(more * candidate.stepper.clock.length)
                self.bursts = float(np.clip(more, 0.1 * count, GROWTH * count))
                if self._sharpening_pays(modes, more):
                    candidate.stepper = candidate.stepper.sharpened(SHARPENING)
                    modes = self._new_modes()
                continue
            used, candidate.modes = candidate.equations, self._sharp_modes(ensemble, count)
            yield
            if candidate.tolerance is None:
                return 1
            sharp = candidate.plane or candidate.is_isolated(FINAL_SLOPE)
            if sharp and disagreement(used, candidate.equations) < NO_SLOPE:
                return 1
            # The interval rests on a Jacobian that is vague, or from elsewhere. Begin again.
            candidate.stepper, candidate.modes = candidate.stepper.sharpened(SHARPENING), None
            self.setbacks, self.bursts, modes = self.setbacks + 2, 2.0 * count, self._new_modes()
            pool.restart()
        if candidate.answer is None:
            raise Stalled("The estimates of the root do not settle as the bursts grow.")
        raise Singular

    def _ensemble(self, first: bool) -> Ensemble:
        try:
            return run_ensemble(self.candidate.stepper, self.candidate.point, self.bursts)
        except SimulationError as error:
            if first:
                raise
            raise Stalled("Newton's steps lead to where the bursts fail.") from error

    def _move(self, answer: Answer) -> tuple[bool, bool]:
        """Go towards an answer while the drift is linear. Say if the step is sure, and bounces."""
        candidate, last = self.candidate, self.sure_step
        point, step = candidate.point, answer.lifted - candidate.point
        share = linear_share(candidate.equations, point, step)
        candidate.point = candidate.stepper.inside(point, (point + share * step)[None])[0]
        if np.linalg.norm(step) < SURE_STEP * np.linalg.norm(answer.noise):
            return False, False
        bounced = share <= DAMPED or (last is not None and step @ last < -(last @ last) / 2)
        self.sure_step, self.bounces = share * step, self.bounces + int(bounced)
        if self.bounces == MOST_BOUNCES:
            raise Stalled(NO_ZERO)
        return True, bool(bounced)

    def _new_modes(self) -> Modes:
        self.candidate.linearise()
        return leading_modes(self.candidate.equations.linear)

    def _final_modes(self, ensemble: Ensemble) -> Modes:
        """Linearise where the averaging has led, which may be well away from where it began."""
        modes, answer = self._new_modes(), self.candidate.answer
        assert answer is not None
        linear = self.candidate.equations.linear
        return remeasured(modes, linear, answer.deviations, ensemble.fluctuations)

    def _sharpening_pays(self, modes: Modes, more: float) -> bool:
        """Say whether a noisy Jacobian adds more to the root's noise than a better one costs."""
        stepper = self.candidate.stepper
        cost = 2 * SHARPENING * stepper.pairs * stepper.dimension
        change = np.abs(modes.values).min() * stepper.clock.length
        return bool(stepper.error > SHARP * change and more > 5 * cost)

    def _sharp_modes(self, ensemble: Ensemble, count: int) -> Modes:
        """Measure vague rates again with more pairs, while that costs less than the root did."""
        candidate = self.candidate
        while True:
            modes = self._metered(self._final_modes, ensemble)
            dear = SHARPENING * self.overheads[self._final_modes.__name__] > count
            if candidate.tolerance is None or candidate.plane or dear or modes.vagueness() < SHARP:
                return modes
            candidate.stepper = candidate.stepper.sharpened(SHARPENING)

    def _metered(self, work: Callable[..., Result], *arguments: object) -> Result:
        sampler = self.candidate.stepper.sampler
        before = sampler.cost.bursts
        result = work(*arguments)
        self.overheads[work.__name__] = sampler.cost.bursts - before
        return result

    def _affordable(self) -> float:
        stepper = self.candidate.stepper
        bursts = stepper.sampler.remaining / stepper.clock.length
        return max(bursts - 1.1 * sum(self.overheads.values()), 0.0)

    def _aim(self, count: int) -> tuple[FloatArray | float, bool]:
        """Return the tolerance or what the budget should reach, and whether a restart is paid."""
        candidate, affordable = self.candidate, self._affordable()
        if candidate.tolerance is not None:
            return candidate.tolerance / candidate.stepper.scale, True
        reached = candidate.position().half_width / candidate.stepper.scale
        may_restart = affordable > 3 * candidate.stepper.sampler.cost.bursts
        return reached * np.sqrt(count / (count + affordable)), may_restart

    def _missing(self, pooled: Answer, count: int, goal: FloatArray | float) -> float:
        """Return how many more bursts the goal or the budget calls for; 0 if none."""
        candidate, root, affordable = self.candidate, pooled.root, self._affordable()
        if candidate.tolerance is None:
            return affordable if affordable > 0.1 * count else 0.0
        if (candidate.position().half_width <= candidate.tolerance).all():
            return 0.0
        quantile = STOPPING_WIDENING * root.quantile()
        noise, unseen = quantile * root.noise, quantile * pooled.unseen
        if (quantile * pooled.noise < goal / 3).all() or not np.isfinite(root.bias).all():
            candidate.require_narrow(pooled)
        bias = quantile**2 * (root.stderr**2 - pooled.noise**2)
        room = np.sqrt(np.maximum(goal**2 - bias, 0.3 * goal**2))
        needed = 1.1 * count * growth_needed(noise / room, unseen / room)
        limit = min(
            candidate.most_bursts,
            MOST_BURSTS if candidate.stepper.sampler.budget is None else np.inf,
        )
        if needed > limit:
            raise TooDear(
                f"This tolerance would take about {needed:.1g} bursts, past the limit of "
                f"{limit:.0g}. The cost goes as 1 / tol^2: ask for a wider tol."
            )
        return max(needed - count, 1.0)
