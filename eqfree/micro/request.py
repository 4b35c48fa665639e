"""The bursts that a model is asked to run."""

from collections.abc import Callable
from typing import TypeAlias

import attrs

from eqfree.core.arrays import FloatArray, IntArray, WordArray
from eqfree.core.errors import SimulationError


@attrs.frozen(eq=False)
class Request:
    """Bursts on shared times. The noise of each depends only on ``key`` and its number.

    Attributes
    ----------
    starts : (n, d) array
    numbers : (n,) array
    times : (m,) array
    key
        The random stream, as two words.
    """

    starts: FloatArray
    numbers: IntArray
    times: FloatArray
    key: WordArray

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of the recorded paths."""
        return len(self), self.times.size, self.starts.shape[1]

    def part(self, rows: slice) -> "Request":
        return attrs.evolve(self, starts=self.starts[rows], numbers=self.numbers[rows])

    def failure(self, row: int, cause: str) -> SimulationError:
        """Build the error for one burst."""
        return SimulationError(
            f"Burst {self.numbers[row]}, from x = {self.starts[row].tolist()} over "
            f"t = {self.times[0]:g} to {self.times[-1]:g}, failed: {cause}"
        )


Runner: TypeAlias = Callable[[Request], FloatArray]
