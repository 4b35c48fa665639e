"""Where a search goes while no zero lies within its design."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.estimators.drift.surface import Surface

REVERSALS_AT_A_DEAD_END = 3
FEWEST_FLOW_STEPS = 3
MOST_FLOW_STEPS = 24
MOST_LOOKS_BACK = 4


def damped_newton(surface: Surface) -> FloatArray:
    """Return the Levenberg-Marquardt step, in radii, damped by the Jacobian's own variance."""
    centre, scale = surface.basis.centre, surface.basis.scale
    jacobian, ratios = surface.jacobian(centre), scale / scale[:, None]
    rows = np.vstack([jacobian.value * ratios, *(jacobian.deviations * ratios)])
    wanted = np.zeros(len(rows))
    wanted[: scale.size] = -surface.value(centre) / scale
    return np.asarray(np.linalg.lstsq(rows, wanted)[0], dtype=np.float64)


def _zero_behind(surface: Surface, newton: FloatArray) -> float:
    """In one dimension, return a step against Newton's if the fit bends to a nearer zero there."""
    if newton.size > 1 or not newton.any():
        return 0.0
    zeros = np.polynomial.polynomial.polyroots(surface.coefficients.values[:, 0])
    distances = -np.sign(newton[0]) * zeros.real[zeros.imag == 0]
    distance = distances[distances > 0].min(initial=np.inf)
    if distance > min(4.0, 0.8 * abs(newton[0])):
        return 0.0
    step = -np.sign(newton[0]) * min(distance, 1.0)
    centre, scale = surface.basis.centre, surface.basis.scale
    here, there = (surface.drift(centre + offset * scale) for offset in (0.0, step))
    bend = there.value - here.value - surface.slope(centre) @ (step * scale)
    return float(step) if abs(bend[0]) > 3 * there.noise[0] - 2 * here.noise[0] else 0.0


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
    looks_back: int = 0
    last_flow: FloatArray | None = None
    overshot: bool = False
    previous: FloatArray | None = None
    expected: tuple[FloatArray, FloatArray] | None = None

    @property
    def lost(self) -> bool:
        return self.flow_steps > MOST_FLOW_STEPS * (1 + self.overshot) or self.dead_ends > 3

    def step(self, surface: Surface, flat: bool, sure: bool) -> FloatArray:
        """Return the next move. Only a drift that is ``sure`` justifies one past the radius."""
        centre, scale = surface.basis.centre, surface.basis.scale
        drift = surface.value(centre)
        newton, flow = damped_newton(surface) * (not flat), drift / scale
        if self.looks_back < MOST_LOOKS_BACK and (back := _zero_behind(surface, newton)):
            self.looks_back += 1
            return back * scale
        self.looks_back = MOST_LOOKS_BACK
        self._adjust_trust(newton, drift, scale)
        if self.flow_steps >= FEWEST_FLOW_STEPS and newton @ flow > 0:
            self.flow_steps, self.reversals, self.trust = 0, 0, 1.0
            self.last_flow, self.overshot = None, False
        stuck = self.reversals >= REVERSALS_AT_A_DEAD_END or np.abs(newton).max() < 0.05
        if self.flow_steps or stuck:
            self.dead_ends += not self.flow_steps
            self.previous = self.expected = None
            return self._follow(flow / np.abs(flow).max(), scale, 2.0 if flat else 1.3)
        limit = self.trust if sure else min(self.trust, 1.0)
        self.previous = newton * min(1.0, limit / np.abs(newton).max()) * scale
        self.expected = drift, drift + surface.slope(centre) @ self.previous
        return self.previous

    def _follow(self, direction: FloatArray, scale: FloatArray, growth: float) -> FloatArray:
        """Go with the flow in growing steps; once it has turned back, bisect."""
        size = 1.0
        if self.last_flow is not None:
            last = self.last_flow / scale
            self.overshot |= bool(direction @ last < 0)
            size = np.abs(last).max() * (0.55 if self.overshot else growth)
        self.flow_steps += 1
        self.last_flow = max(size, 0.5) * direction * scale
        return self.last_flow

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
