"""One sweep over the times: choosing where to read the drift."""

from collections.abc import Iterator

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.projective.pulses import SCAN_POINTS
from eqfree.drivers.projective.quadrature import integration_weights
from eqfree.drivers.projective.reading import Effort, Probe, Reading

# Not a whole number, so that growing steps cannot keep in phase with a periodic forcing.
MOST_GROWTH = 1.83
# The step times a rate. The corrector is stable to 6 on decay; growth and rotation must be
# resolved for errors to be carried rightly. Noise hides a step's error, so it gets less room.
DECAY_STEP, NOISY_DECAY_STEP, TURN_STEP = 3.0, 1.0, 0.5
FIRST_STEP = 1 / 16
# A reading has been paid for, so it is let go only if its step is far too long.
REJECTED = 4.0
MOST_AIMS = 4
# Standard errors of a step's error that are put down to noise.
NOISE_CUT = 2.5


@attrs.frozen(eq=False)
class Node:
    """A reading, with the state and the velocity of the path at its time."""

    reading: Reading
    x: FloatArray
    velocity: FloatArray

    @property
    def time(self) -> float:
        return self.reading.time


@attrs.define(eq=False)
class Sweep:
    """Projects the state over a step, reads the drift there, and corrects the step.

    The corrector is Adams-Moulton on three readings, solved with the newest one's Jacobian, so a
    reading need not lie exactly on the path. Steps close in on the ``abrupt`` times.
    """

    probe: Probe
    effort: Effort
    x0: FloatArray
    first: float
    last: float
    max_step: float
    abrupt: FloatArray
    nodes: list[Node] = attrs.Factory(list)

    def run(self) -> Iterator[None]:
        """Fill ``nodes``, yielding after each attempt at a step."""
        step = self.max_step * FIRST_STEP
        self.nodes.append(self._advance(self.first, step))
        step = min(step, self._longest_step() / (1 if self.effort.limits else 8))
        while len(self.nodes) < 4 or self.nodes[-1].time < self.last - self.probe.shortest_step:
            now, least = self.nodes[-1].time, self.probe.shortest_step
            step, left = min(step, self._longest_step()), self.last - now
            if 0 < left < 2 * step and len(self.nodes) >= 3:
                step = left / np.ceil(left / step)
            step = max(step, least)
            node = self._advance(now + step, step)
            yield
            if node.time < now + step / 4:  # the bursts' healing has changed under the reading
                continue
            error = self._error(node) / self.effort.step_error
            if error <= REJECTED or step <= 1.5 * least:
                self.nodes.append(node)
            elif len(self.nodes) == 3:
                del self.nodes[1:]  # these steps had no estimate of their own
            if len(self.nodes) > 3 or error:
                step *= float(np.clip(0.9 * max(error, 1e-9) ** -0.25, 0.2, MOST_GROWTH))

    def _longest_step(self) -> float:
        reading = self.nodes[-1].reading
        rates = np.linalg.eigvals(reading.jacobian)
        decay = NOISY_DECAY_STEP if reading.checks else DECAY_STEP
        turn = max(rates.real.max(), np.abs(rates.imag).max())
        clear = np.abs(self.abrupt - reading.time).min(initial=np.inf)
        longest = min(self.max_step, max(clear, (self.last - self.first) / SCAN_POINTS) / 2)
        if self.effort.limits:
            longest = min(longest, np.interp(reading.time, *self.effort.limits))
        return 1 / max(np.abs(rates).max() / decay, turn / TURN_STEP, 1 / longest)

    def _advance(self, t: float, step: float) -> Node:
        x = self._project(t) if self.nodes else self.x0
        before = np.inf
        for _ in range(MOST_AIMS):
            node = self._correct(self.probe.read(x, t, step, self.effort))
            x = node.x - node.velocity * (node.time - t) * bool(self.nodes)
            miss = np.abs((node.x - node.reading.x) / node.reading.reach).max()
            if miss <= 1 or miss > 0.8 * before or self._error(node) > self._rejection:
                break
            before = miss
        return node

    @property
    def _rejection(self) -> float:
        return REJECTED * self.effort.step_error

    def _project(self, t: float) -> FloatArray:
        """Extrapolate to second order, implicitly in the part that the Jacobian explains."""
        node = self.nodes[-1]
        step, jacobian = t - node.time, node.reading.jacobian
        velocity = node.velocity
        if len(self.nodes) > 1:
            older = self.nodes[-2]
            unexplained = node.velocity - older.velocity - jacobian @ (node.x - older.x)
            velocity = velocity + unexplained * step / (2 * (node.time - older.time))
        return node.x + step * np.linalg.solve(
            np.eye(len(jacobian)) - step / 2 * jacobian, velocity
        )

    def _correct(self, reading: Reading) -> Node:
        known = self.nodes[-2:]
        x, now = (known[-1].x, known[-1].time) if known else (self.x0, self.first)
        times = np.array([*(node.time for node in known), reading.time])
        if known and reading.time <= now:
            return Node(reading, reading.x, reading.velocity.value)
        weights = integration_weights(times, now, reading.time)
        change = weights @ np.array([*(node.velocity for node in known), reading.at(x)])
        x = x + np.linalg.solve(np.eye(x.size) - weights[-1] * reading.jacobian, change)
        return Node(reading, x, reading.at(x))

    def _error(self, node: Node) -> float:
        """Return what a fourth reading changes in the step, less its noise, in units of tol."""
        if len(self.nodes) < 3 or node.time <= self.nodes[-1].time:
            return 0.0
        nodes = [*self.nodes[-3:], node]
        times = np.array([item.time for item in nodes])
        weights = integration_weights(times, *times[-2:])
        weights[1:] -= integration_weights(times[1:], *times[-2:])
        error = np.abs(weights @ np.array([item.velocity for item in nodes]))
        noises = np.array([item.reading.velocity.noise for item in nodes])
        # Shorter steps would not lower the part that comes from the readings' own errors.
        biases = np.median([item.reading.velocity.bias for item in nodes], axis=0)
        clear = error - NOISE_CUT * np.sqrt(weights**2 @ noises**2) - np.abs(weights).sum() * biases
        return float(max((clear / self.effort.tol).max(), 0.0))
