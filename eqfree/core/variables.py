"""What a coarse variable is called, and where it lives."""

import functools
import math
from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_positive


def _as_period(period: float | None) -> float | None:
    return None if period is None else as_positive(period, "A variable's period")


def _as_bounds(bounds: Sequence[float | None] | None) -> tuple[float, float] | None:
    if bounds is None:
        return None
    try:
        low, high = bounds
        pair = (-math.inf if low is None else float(low), math.inf if high is None else float(high))
    except (TypeError, ValueError):
        raise InputError(f"A variable's bounds must be (low, high), not {bounds!r}.") from None
    if not pair[0] < pair[1]:
        raise InputError(f"A variable's lower bound must lie under its upper one: {bounds!r}.")
    return pair


@attrs.frozen
class Variable:
    """A coarse variable.

    Parameters
    ----------
    name, unit
        Shown in printouts, plots and tables. Nothing is converted.
    period
        For an angle. Paths are unwrapped, so they may leave the first period.
    bounds
        ``(low, high)``, with None for an open side. Nothing is lifted outside them.
    """

    name: str
    unit: str | None = None
    period: float | None = attrs.field(default=None, converter=_as_period)
    bounds: tuple[float, float] | None = attrs.field(default=None, converter=_as_bounds)

    @property
    def label(self) -> str:
        """The name, with the unit in brackets."""
        return f"{self.name} ({self.unit})" if self.unit else self.name


def as_variables(
    variables: Iterable[Variable | str] | Variable | str | None, dimension: int
) -> tuple[Variable, ...]:
    """Return one Variable per axis; unnamed ones are x, or x0, x1, ..."""
    if variables is None:
        return _unnamed(dimension)
    listed = [variables] if isinstance(variables, Variable | str) else list(variables)
    if len(listed) != dimension:
        raise InputError(
            f"variables lists {len(listed)} coarse variable(s), but the state has {dimension}."
        )
    return tuple(item if isinstance(item, Variable) else Variable(str(item)) for item in listed)


@functools.lru_cache(maxsize=16)
def _unnamed(dimension: int) -> tuple[Variable, ...]:
    names = ["x"] if dimension == 1 else [f"x{axis}" for axis in range(dimension)]
    return tuple(map(Variable, names))


def box(variables: Sequence[Variable]) -> tuple[FloatArray, FloatArray]:
    """Return the lower and upper bounds, each (d,). Open and periodic sides are infinite."""
    line = (-math.inf, math.inf)
    pairs = [line if variable.period else variable.bounds or line for variable in variables]
    low, high = np.array(pairs).T
    return low, high


def unwrap(paths: FloatArray, variables: Sequence[Variable], starts: FloatArray) -> FloatArray:
    """Make periodic variables continuous along (n, m, d) ``paths``, beginning near ``starts``."""
    if not any(variable.period for variable in variables):
        return paths
    paths = paths.copy()
    for axis, variable in enumerate(variables):
        if variable.period:
            turns = np.round((starts[:, axis] - paths[:, 0, axis]) / variable.period)
            continuous = np.unwrap(paths[:, :, axis], period=variable.period, axis=1)
            paths[:, :, axis] = continuous + variable.period * turns[:, None]
    return paths
