"""Short recorded runs of a simulator."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_floats, as_times
from eqfree.core.provenance import Provenance
from eqfree.core.variables import Variable, as_variables, unwrap

# Times typed or stored with six digits still count as evenly spaced.
EVEN_SPACING = 1e-3


@attrs.frozen(init=False, eq=False, repr=False)
class Bursts:
    """An ensemble of paths on shared times.

    Parameters
    ----------
    times : (m,) array
        Absolute times.
    paths : (n, m, d) array
        ``(n, m)`` is read as one variable. Periodic variables are unwrapped.
    starts : (n, d) array, optional
        The starts that were asked for; by default the first recorded values.
    groups : (n,) array, optional
        Bursts with one label may be correlated. By default all are independent.
    martingale : (n, m, d) array, optional
        A part of each path whose increments have mean zero given the past, such as the noise that
        the simulator added. Drifts are fitted to the rest.
    """

    times: FloatArray
    paths: FloatArray
    starts: FloatArray
    groups: IntArray
    variables: tuple[Variable, ...]
    provenance: Provenance | None
    martingale: FloatArray | None = None

    def __init__(
        self,
        times: ArrayLike,
        paths: ArrayLike,
        starts: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        variables: Iterable[Variable | str] | None = None,
        provenance: Provenance | None = None,
        martingale: ArrayLike | None = None,
    ) -> None:
        times = as_times(times)
        paths = as_floats(paths, "paths")
        if paths.ndim == 2:
            paths = paths[:, :, None]
        if paths.ndim != 3 or paths.shape[1] != times.size or paths.size == 0:
            raise InputError(
                f"paths must have shape (bursts, {times.size} times, variables), not {paths.shape}."
            )
        count, _, dimension = paths.shape
        starts = paths[:, 0] if starts is None else _as_starts(starts, count, dimension)
        named = as_variables(variables, dimension)
        paths = unwrap(paths, named, starts)
        known = None if martingale is None else _as_martingale(martingale, paths.shape)
        self._fill(times, paths, starts, _as_labels(groups, count), named, provenance, known)

    def _fill(self, *values: Any) -> None:
        for name, value in itertools.zip_longest(_FIELDS, values):
            object.__setattr__(self, name, value)

    @classmethod
    def from_checked(cls, *fields: Any) -> Self:
        """Build from the fields, in order, already finite, unwrapped and of the right shape."""
        bursts = object.__new__(cls)
        bursts._fill(*fields)
        return bursts

    @classmethod
    def concatenate(cls, parts: Sequence["Bursts"]) -> Self:
        """Join ensembles that share their times. Equal group labels stay one group."""
        first = parts[0]
        for part in parts[1:]:
            if part.dimension != first.dimension or not np.array_equal(part.times, first.times):
                raise InputError("Only bursts with the same times and variables can be joined.")
        joined = [
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("paths", "starts", "groups")
        ]
        martingale = None
        if any(part.martingale is not None for part in parts):
            martingale = np.concatenate(
                [0 * part.paths if part.martingale is None else part.martingale for part in parts]
            )
        return cls.from_checked(first.times, *joined, first.variables, first.provenance, martingale)

    @property
    def dimension(self) -> int:
        return self.paths.shape[2]

    @property
    def duration(self) -> float:
        return float(self.times[-1] - self.times[0])

    @functools.cached_property
    def step(self) -> float:
        """The spacing of the recorded times, which must be even."""
        step = self.duration / (self.times.size - 1)
        if np.abs(np.diff(self.times) - step).max() > EVEN_SPACING * step:
            raise InputError("This estimate needs bursts that are recorded at evenly spaced times.")
        return step

    @property
    def euler_dt(self) -> float:
        """The step of the Euler scheme that made the bursts; 0 if none is known."""
        return self.provenance.euler_dt if self.provenance else 0.0

    @property
    def quiet_paths(self) -> FloatArray:
        """The paths less their martingale: the same on average, with less noise."""
        return self.less_martingale(self.paths)

    def less_martingale(self, paths: FloatArray) -> FloatArray:
        """Subtract the martingale, if any, from (n, m, d) values that hold these bursts' noise."""
        return paths if self.martingale is None else paths - self.martingale

    @property
    def quiet_moves(self) -> FloatArray:
        """The (n, d) change of each quiet path from its first row to its last."""
        ends = self.window(0, None, self.times.size - 1).quiet_paths
        return ends[:, 1] - ends[:, 0]

    def __len__(self) -> int:
        return len(self.paths)

    def select(self, index: Any) -> Self:
        """Return the bursts that a slice, a mask or an array of indices picks."""
        picked = self.paths[index], self.starts[index], self.groups[index]
        martingale = None if self.martingale is None else self.martingale[index]
        return self.from_checked(self.times, *picked, self.variables, self.provenance, martingale)

    def window(self, first: int, stop: int | None = None, stride: int = 1) -> Self:
        """Return the recorded rows ``first:stop:stride``. The starts stay those of the lift."""
        rows = slice(first, stop, stride)
        martingale = None if self.martingale is None else self.martingale[:, rows]
        return self.with_paths(self.paths[:, rows], self.times[rows], martingale)

    def with_paths(
        self,
        paths: FloatArray,
        times: FloatArray | None = None,
        martingale: FloatArray | None = None,
    ) -> Self:
        """Return the same starts and groups with other recorded values."""
        times = self.times if times is None else times
        rest = self.starts, self.groups, self.variables, self.provenance, martingale
        return self.from_checked(times, paths, *rest)

    def __repr__(self) -> str:
        names = ", ".join(variable.name for variable in self.variables)
        span = f"{self.times.size} times from {self.times[0]:g} to {self.times[-1]:g}"
        return f"<Bursts: {len(self)} of ({names}), at {span}>"


_FIELDS = tuple(attrs.fields_dict(Bursts))


def _as_martingale(martingale: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
    array = np.atleast_3d(as_floats(martingale, "martingale"))
    if array.shape != shape:
        raise InputError(f"martingale must have the shape of paths, {shape}, not {array.shape}.")
    return array


def _as_starts(starts: ArrayLike, count: int, dimension: int) -> FloatArray:
    array = as_floats(starts, "starts")
    if dimension == 1 and array.ndim == 1:
        array = array[:, None]
    try:
        return np.broadcast_to(array, (count, dimension)).copy()
    except ValueError:
        raise InputError(
            f"starts must have shape ({count}, {dimension}), a row per burst, not {array.shape}."
        ) from None


def _as_labels(groups: ArrayLike | None, count: int) -> IntArray:
    if groups is None:
        return np.arange(count)
    labels = np.asarray(groups)
    if labels.shape != (count,):
        raise InputError(f"groups must hold one label for each of {count} bursts: {labels.shape}.")
    if labels.dtype.kind not in "iu":
        labels = np.unique(labels, return_inverse=True)[1]
    return labels.astype(np.int64)
