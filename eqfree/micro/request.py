"""The bursts that a model is asked to run, and the report on one that fails."""

import re
from collections.abc import Callable
from typing import Literal, Self, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray, IntArray, WordArray
from eqfree.core.errors import MOST_SHOWN, EqfreeError, InputError, SimulationError, shown
from eqfree.core.inputs import as_point, as_times
from eqfree.core.seeds import MIRRORED

# How a model that shows its noise lets it be cancelled.
Reduction: TypeAlias = Literal["antithetic", "martingale"] | None


class BurstFault(SimulationError):
    """The cause of a failure, raised by code that does not know which burst it is running."""


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, BurstFault) else f"{type(error).__name__}: {error}"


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
    martingale
        Whether each recorded state is followed by its martingale, in d more columns.
    """

    starts: FloatArray
    numbers: IntArray
    times: FloatArray
    key: WordArray
    martingale: bool = False

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def dimension(self) -> int:
        return self.starts.shape[1]

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of the recorded paths."""
        return len(self), self.times.size, self.dimension * (2 if self.martingale else 1)

    @property
    def duration(self) -> float:
        return float(self.times[-1] - self.times[0])

    @property
    def groups(self) -> IntArray:
        """Labels that carry the stream, so that joined ensembles are grouped by shared noise."""
        return (self.numbers & ~MIRRORED) + int(self.key[0] >> np.uint64(2))

    def part(self, rows: slice | IntArray) -> "Request":
        return attrs.evolve(self, starts=self.starts[rows], numbers=self.numbers[rows])

    def seed(self, row: int) -> str:
        """Return the text that fixes one burst's noise."""
        return f"{self.key[0]:016x}{self.key[1]:016x}-{self.numbers[row]}"

    @classmethod
    def from_seed(cls, x: ArrayLike, times: ArrayLike, seed: str) -> Self:
        """Build the request for the one burst that has this ``seed``."""
        match = re.fullmatch(r"([0-9a-f]{16})([0-9a-f]{16})-(\d{1,19})", str(seed))
        if not match or int(match[3]) >= 2 * MIRRORED:
            raise InputError(f"seed must be the text that a SimulationError gives, not {seed!r}.")
        key = np.array([int(match[1], 16), int(match[2], 16)], dtype=np.uint64)
        return cls(as_point(x, "x")[None], np.array([int(match[3])]), as_times(times), key)

    def failure(self, row: int, cause: str) -> SimulationError:
        """Build the error for one burst."""
        start = self.starts[row]
        code = shown(start) if start.size <= MOST_SHOWN else "error.start"
        error = SimulationError(
            f"Burst {self.numbers[row]}, from x = {shown(start)} over t = {self.times[0]:g} to "
            f"{self.times[-1]:g}, failed: {cause}\n"
            f"Replay it with: model.replay({code}, {_as_code(self.times)}, seed={self.seed(row)!r})"
        )
        error.start, error.times = start.copy(), self.times
        return error


def _as_code(times: FloatArray) -> str:
    if times.size <= MOST_SHOWN:
        return shown(times)
    if np.allclose(times, np.linspace(times[0], times[-1], times.size), rtol=1e-15, atol=0):
        return f"np.linspace({times[0]}, {times[-1]}, {times.size})"
    return "error.times"


def split_records(records: FloatArray, dimension: int) -> tuple[FloatArray, FloatArray | None]:
    """Return the paths of what a request recorded, and their martingale if it asked for one."""
    if records.shape[2] == dimension:
        return records, None
    return records[..., :dimension].copy(), records[..., dimension:].copy()


Runner: TypeAlias = Callable[[Request], FloatArray]


def run_checked(runner: Runner, request: Request) -> FloatArray:
    """Return finite paths, or raise the error that names the burst at fault."""
    with np.errstate(all="ignore"):
        try:
            paths = runner(request)
        except (Exception, SystemExit) as error:
            if isinstance(error, EqfreeError) and not isinstance(error, BurstFault):
                raise
            raise _locate(runner, request).failure(0, describe(error)) from error
    finite = np.isfinite(paths)
    if not finite.all():
        burst = int(np.argmin(finite.all(axis=(1, 2))))
        raise request.failure(burst, blow_up(paths[burst], request.times))
    return paths


def blow_up(path: FloatArray, times: FloatArray) -> str:
    """Describe the first value of an (m, d) path that is not finite."""
    row, axis = np.argwhere(~np.isfinite(path))[0]
    kind = "NaN" if np.isnan(path[row, axis]) else "an infinity (overflow)"
    return (
        f"it blew up, giving {kind} at t = {times[row]:g}. Try a smaller dt or another start, or "
        "keep the starts in the model's domain with bounds in its variables."
    )


def _locate(runner: Runner, request: Request) -> Request:
    """Find the first burst that raises, by halving."""
    while len(request) > 1:
        half = len(request) // 2
        try:
            runner(request.part(slice(half)))
            request = request.part(slice(half, None))
        except (Exception, SystemExit):
            request = request.part(slice(half))
    return request
