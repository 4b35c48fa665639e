"""Turning users' arguments into checked arrays and numbers."""

import difflib
import math
import numbers
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.limits import MOST_COARSE_VARIABLES, MOST_VALUES, require_size


def as_floats(values: ArrayLike, name: str, *, gaps: bool = False) -> FloatArray:
    """Return ``values`` as finite float64. May share memory.

    With ``gaps``, NaN is allowed, and masked entries become NaN.
    """
    require_readable(values, name)
    try:
        array = _real_array(values)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be real numbers in a regular array: {error}") from None
    good = ~np.isinf(array) if gaps else np.isfinite(array)
    if not good.all():
        index = np.unravel_index(good.argmin(), good.shape)
        kind = "NaN" if np.isnan(array[index]) else "an infinity"
        place = f" at index {', '.join(map(str, index))}" if index else ""
        raise InputError(f"{name} must be finite, but holds {kind}{place}.")
    return array


def require_readable(values: object, name: str) -> None:
    """Refuse too many values unread: a memory map, an HDF5 data set or a range knows its size."""
    size = len(values) if isinstance(values, range) else math.prod(getattr(values, "shape", ()))
    require_size(f"values in {name}", size, MOST_VALUES, "Thin them, or take a part.")


def _real_array(values: Any) -> FloatArray:
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise TypeError("they are complex")
    if array.dtype.kind in "mM":
        raise TypeError("they are dates or durations. Divide by a unit, as np.timedelta64(1, 's')")
    array = array.astype(np.float64, copy=False)
    masked = isinstance(values, np.ndarray) and hasattr(values, "mask")
    return np.where(values.mask, np.nan, array) if masked else array


def as_number(value: ArrayLike, name: str) -> float:
    """Return one finite number."""
    if type(value) is float and math.isfinite(value):
        return value
    array = as_floats(value, name)
    if array.size != 1:
        raise InputError(f"{name} must be one number, not {value!r}.")
    return float(array.item())


def as_point(x: ArrayLike, name: str, dimension: int | None = None) -> FloatArray:
    """Return one coarse state as a new (d,) array."""
    point = np.array(as_floats(x, name), ndmin=1)
    if point.ndim != 1 or point.size == 0:
        raise InputError(f"{name} must be one coarse state, of shape (d,), not {point.shape}.")
    require_size(f"coarse variables in {name}", point.size, MOST_COARSE_VARIABLES)
    if dimension is not None and point.size != dimension:
        raise InputError(f"{name} has {point.size} values, for {dimension} coarse variable(s).")
    return point


def as_positive(value: Any, name: str) -> float:
    """Return one finite number above zero."""
    if type(value) is float and 0 < value < math.inf:
        return value
    array = as_floats(value, name)
    if array.size != 1 or not array.item() > 0:
        raise InputError(f"{name} must be one positive number, not {value!r}.")
    return float(array.item())


def as_count(value: Any, name: str, least: int = 1, most: int = sys.maxsize) -> int:
    """Return a whole number from ``least`` to ``most``. Floats such as 1e4 are accepted."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and least <= value < math.inf and value == int(value)):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if value > most:
        raise InputError(f"{name} = {value!r} is over the limit of {most:,}.")
    return int(value)


def as_tolerance(tol: ArrayLike, dimension: int) -> FloatArray:
    """Return a positive half-width per variable, as (d,)."""
    array = as_floats(tol, "tol")
    if array.ndim > 1 or array.size not in (1, dimension):
        raise InputError(f"tol must be one number, or one for each of {dimension} variable(s).")
    if (array <= 0).any():
        raise InputError(f"tol is the half-width of an interval and must be positive: {tol!r}.")
    return np.full(dimension, array)


def as_times(times: ArrayLike, name: str = "times") -> FloatArray:
    """Return two or more increasing times as a new (m,) array."""
    array = np.array(as_floats(times, name))
    if array.ndim != 1 or array.size < 2:
        raise InputError(f"{name} must list the start and at least one later time.")
    if (np.diff(array) <= 0).any():
        row = int(np.argmax(np.diff(array) <= 0))
        raise InputError(f"{name} must increase, but {array[row + 1]:g} follows {array[row]:g}.")
    return array


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Build the error for a name that is not in ``known``, with the nearest that is."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Known: {', '.join(choices) or 'none'}.")
