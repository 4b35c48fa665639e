"""Where a search goes while no zero lies within its design."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.estimators.surface import Surface

REVERSALS_AT_A_DEAD_END = 3
FEWEST_FLOW_STEPS = 3
MOST_FLOW_STEPS = 20


def damped_newton(surface: Surface) -> FloatArray:
    """Return the Levenberg-Marquardt step, in radii, damped by the Jacobian's own variance."""
    centre, scale = surface.basis.centre, surface.basis.scale
    jacobian, ratios = surface.jacobian(centre), scale / scale[:, None]
    rows = np.vstack([jacobian.value * ratios, *(jacobian.deviations * ratios)])
    wanted = np.zeros(len(rows))
    wanted[: scale.size] = -surface.value(centre) / scale
    return np.asarray(np.linalg.lstsq(rows, wanted)[0], dtype=np.float64)


@attrs.define(eq=False)
class Stepper:
    """Newton steps in a trust region. From a minimum that is no root, it follows the flow.

    Following the flow whenever the Jacobian is unclear would walk away from saddles and spirals.

    Attributes
    ----------
    trust
        The longest step, in radii.
    flow_steps
        Steps taken along the flow since the last dead end; 0 while Newton leads.
    """

    trust: float = 1.0
    reversals: int = 0
    flow_steps: int = 0
    dead_ends: int = 0
    previous: FloatArray | None = None
    expected: tuple[FloatArray, FloatArray] | None = None

    @property
    def lost(self) -> bool:
        return self.flow_steps > MOST_FLOW_STEPS or self.dead_ends > 3

    def step(self, surface: Surface, flat: bool, sure: bool) -> FloatArray:
        """Return the next move. Only a drift that is ``sure`` justifies one past the radius."""
        centre, scale = surface.basis.centre, surface.basis.scale
        drift = surface.value(centre)
        newton, flow = damped_newton(surface) * (not flat), drift / scale
        self._adjust_trust(newton, drift, scale)
        if self.flow_steps >= FEWEST_FLOW_STEPS and newton @ flow > 0:
            self.flow_steps, self.reversals, self.trust = 0, 0, 1.0
        stuck = self.reversals >= REVERSALS_AT_A_DEAD_END or np.abs(newton).max() < 0.05
        if self.flow_steps or stuck:
            self.dead_ends += not self.flow_steps
            move = flow / np.abs(flow).max() * (2.0 if flat else 1.3) ** self.flow_steps
            self.flow_steps += 1
            self.previous = self.expected = None
            return move * scale
        limit = self.trust if sure else min(self.trust, 1.0)
        self.previous = newton * min(1.0, limit / np.abs(newton).max()) * scale
        self.expected = drift, drift + surface.slope(centre) @ self.previous
        return self.previous

    def _adjust_trust(self, newton: FloatArray, drift: FloatArray, scale: FloatArray) -> None:
        if self.previous is None or self.expected is None:
            return
        before, predicted = self.expected
        last = self.previous / scale
        improved = np.linalg.norm(drift / scale) < 0.7 * np.linalg.norm(before / scale)
        surprise = np.linalg.norm((drift - predicted) / scale)
        if newton @ last < 0 and not improved:
            self.reversals += 1
            self.trust = np.abs(last).max() / 2
        elif surprise < 0.5 * np.linalg.norm((before - predicted) / scale):
            self.trust = max(self.trust, 2 * np.abs(last).max())
        elif not improved:
            self.trust = min(max(self.trust / 2, 1.0), 1.5 * self.trust)
