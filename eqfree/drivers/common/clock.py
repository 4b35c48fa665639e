"""The length of a driver's bursts, and the times at which they are recorded."""

from typing import Self

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.inputs import as_positive
from eqfree.micro.model import MicroModel

ROWS = 16
FEWEST_ROWS = 4
MOST_FINE_ROWS = 2048
# Events may come far faster than at the start, but steps must stay clear of rounding.
LEAST_WAIT = 1e-3


@attrs.frozen
class Clock:
    """``rows`` equal steps from ``start``.

    A model that takes any times has a ``dt`` of 0, and ``wait`` is then its time between events.
    """

    start: float
    step: float
    rows: int
    dt: float
    wait: float = 0.0

    @classmethod
    def first(cls, model: MicroModel, x: FloatArray, start: float, burst: float | None) -> Self:
        """Return the shortest usual clock, or the one nearest to a length that the user gave."""
        waiting_time = getattr(model, "waiting_time", None)
        dt, wait = (0.0, waiting_time(x, start)) if waiting_time else (model.time_step(), 0.0)
        if burst is None:
            return cls(start, dt or wait, ROWS, dt, wait)
        length = as_positive(burst, "burst")
        step = max(int(length / ROWS / dt + 1e-6), 1) * dt if dt else length / ROWS
        return cls(start, step, max(round(length / step), FEWEST_ROWS), dt, wait)

    @property
    def length(self) -> float:
        return self.step * self.rows

    def times(self, refinement: int = 1) -> FloatArray:
        return self.start + np.arange(self.rows * refinement + 1) * (self.step / refinement)

    def doubled(self) -> Self:
        if self.rows < ROWS:
            return attrs.evolve(self, rows=2 * self.rows)
        return attrs.evolve(self, step=2 * self.step)

    def halved(self) -> Self | None:
        """Return a clock of half the length, if the model's step allows one."""
        if self.step > 1.5 * (self.dt or LEAST_WAIT * self.wait):
            return attrs.evolve(self, step=self.step / 2)
        return attrs.evolve(self, rows=self.rows // 2) if self.rows > FEWEST_ROWS else None

    def refinement(self, wanted: float) -> int:
        """Return into how many parts to cut each step, to record about every ``wanted``."""
        most = max(min(round(self.step / wanted), MOST_FINE_ROWS // self.rows), 1)
        steps = round(self.step / self.dt) if self.dt else most
        return next(parts for parts in range(most, 0, -1) if steps % parts == 0)
