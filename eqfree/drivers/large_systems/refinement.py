"""From a guess to a steady state with a narrow interval, which roots and branches share."""

from collections.abc import Iterator

import attrs
import numpy as np

from eqfree.core.errors import BudgetExceeded
from eqfree.drivers.large_systems.answer import exact_answer
from eqfree.drivers.large_systems.averaging import Averaging
from eqfree.drivers.large_systems.candidate import NO_SLOPE, Candidate, Singular
from eqfree.drivers.large_systems.modes import leading_modes
from eqfree.drivers.large_systems.newton import Newton

# With no noise, a digit more costs little. Newton's steps go on to this share of the state's size.
FINE = 1e-6
# A bias this large, without noise and with it, may have led Newton's steps to another root.
ASTRAY = {False: 1e-3, True: 0.5}


@attrs.define(eq=False)
class Refinement(Candidate):
    """Newton's steps, then averaging until the interval is narrow, on bursts with little bias."""

    def rounds(self) -> Iterator[None]:
        """Yield after each Newton step and each batch, until the answer is final."""
        origin = self.point * self.stepper.scale
        while True:
            self.answer = self.modes = None
            self.tried.add(self.stepper.clock.step)
            goal = np.minimum(0.03 * self.goal(np.inf), FINE) + np.zeros(self.point.size)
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
                    factor = yield from Averaging(self).rounds()
                except BudgetExceeded:
                    if self.tolerance is not None or not (self.answer and self.modes):
                        raise
                    return
            if factor == 1:
                return
            if factor > 1 and self.answer and np.max(self.answer.bias) > ASTRAY[self.stepper.noisy]:
                self.point = origin / self.stepper.scale
            self.recalibrate(factor)

    def _finish_exact(self, newton: Newton) -> float:
        self.equations = newton.equations
        if np.abs(self.equations.linear.point - self.point).max() > self.stepper.error:
            self.linearise()
        answer = exact_answer(self.equations, self.point, newton.path)
        self.answer = answer.root
        self.modes = leading_modes(self.equations.linear)
        # The Jacobian may have been kept from a point nearby.
        moved = np.abs(self.equations.linear.point - self.point).max()
        stale = moved * np.abs(self.modes.values).max()
        self.modes = attrs.evolve(self.modes, rate_errors=self.modes.rate_errors + stale)
        factor = self.retiming(answer, self.goal(FINE), self.modes)
        if factor == 1:
            self.require_narrow(answer)
            if not self.plane and not self.is_isolated(NO_SLOPE):
                raise Singular
        return factor
