"""Simulators that hold a state which can be advanced and read."""

import itertools
import math
from typing import Any

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.micro.model import MicroModel
from eqfree.micro.python_runners import as_output


@attrs.frozen(kw_only=True)
class SteppedModel(MicroModel):
    """A simulator with an opaque state, which is never copied, pickled or looked into.

    Give it ``dt``, ``lift``, ``advance`` and ``restrict``.
    """

    def lift(self, x: FloatArray, t: float, rng: np.random.Generator) -> Any:
        """Return a new state at time ``t`` whose coarse state is near ``x`` (d,)."""
        raise self.missing("lift(x, t, rng)")

    def advance(self, state: Any, t: float, duration: float, rng: np.random.Generator) -> Any:
        """Return the state at ``t + duration``, a whole number of steps on. It may be mutated."""
        raise self.missing("advance(state, t, duration, rng)")

    def restrict(self, state: Any) -> Any:
        """Return the coarse state, as d numbers."""
        raise self.missing("restrict(state)")

    def simulate(self, x: FloatArray, times: FloatArray, rng: np.random.Generator) -> FloatArray:
        x, times = np.array(x, dtype=np.float64, ndmin=1), np.asarray(times, dtype=np.float64)
        path = np.empty((times.size, x.size))
        state = self.lift(x, float(times[0]), rng)
        path[0] = as_output(self.restrict(state), x.shape, "restrict", "(variables,)")
        for row, (t, duration) in enumerate(_legs(times.tolist(), self.time_step()), start=1):
            advanced = self.advance(state, t, duration, rng)
            if advanced is None and state is not None:
                raise InputError(f"{type(self).__name__}.advance must return the state, not None.")
            state = advanced
            path[row] = as_output(self.restrict(state), x.shape, "restrict", "(variables,)")
        return path


def _legs(times: list[float], dt: float) -> list[tuple[float, float]]:
    """Return the start and the duration of each stretch between recorded times."""
    legs = []
    for t, end in itertools.pairwise(times):
        steps = round((end - t) / dt)
        # Rounded so that int(duration / dt) loses no step.
        duration = steps * dt if steps * dt / dt >= steps else math.nextafter(steps * dt, math.inf)
        legs.append((t, duration))
    return legs
