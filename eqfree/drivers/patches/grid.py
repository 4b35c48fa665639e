"""Arrays over all patches, and a user's functions on them."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import EqfreeError, InputError, SimulationError
from eqfree.drivers.patches.axis import Axis
from eqfree.micro.patch import PatchModel

Initial = Callable[[FloatArray], ArrayLike] | ArrayLike
Boundary = Callable[[FloatArray, float], ArrayLike] | ArrayLike | None

# The gaps are looked into at this many places along an axis, by dimensions. The counts are prime
# so that they do not keep in phase with a medium.
SAMPLES = {1: 4093, 2: 127}
MOST_SAMPLED_POINTS = 500_000
# Central differences over this share of a field's size. The lattice's rates are huge and nearly
# cancel, so rounding matters more than it usually does.
DIFFERENCE = 1e-4


class Grid:
    """The patches of all axes. Arrays on it are (fields, patches, points[, points])."""

    def __init__(self, axes: Sequence[Axis], fields: int) -> None:
        self.axes, self.fields = axes, fields
        self.counts = tuple(axis.count for axis in axes)
        self.inner: tuple[Any, ...] = (..., *[slice(1, -1)] * len(axes))
        positions = self.spread([axis.positions for axis in axes])
        self.x = positions[0] if len(axes) == 1 else positions
        self.x.flags.writeable = False
        self.shape = (fields, *positions.shape[1:])
        self.inner_shape = (*self.shape[:2], *(axis.size for axis in axes))

    def dense(self) -> "Grid":
        """Return patches of one period that sample the gaps too."""
        rank, cell = len(self.axes), math.prod(axis.period + 2 for axis in self.axes)
        most = min(SAMPLES[rank], int((MOST_SAMPLED_POINTS / cell) ** (1 / rank)))
        axes = [
            attrs.evolve(
                a,
                size=a.period,
                count=min(a.cells // a.period, max(most, 2 * a.count + 1)),
                order=2,
            )
            for a in self.axes
        ]
        return Grid(axes, self.fields)

    def spread(self, values: Sequence[Any]) -> Any:
        """Spread a (count, points) array per axis over the grid, as (axes, patches, points...)."""
        rank = len(values)
        parts = [
            np.expand_dims(part, [k for k in range(2 * rank) if k % rank != axis])
            for axis, part in enumerate(values)
        ]
        stacked = np.array(np.broadcast_arrays(*parts))
        return stacked.reshape(rank, -1, *stacked.shape[1 + rank :])

    def evaluate(self, source: Any, name: str, x: FloatArray, *arguments: float) -> FloatArray:
        """Return a user's function of position, or constant, with a first axis of fields."""
        points = x.shape[len(self.axes) - 1 :]
        values = call(source, name, x, *arguments) if callable(source) else source
        try:
            if self.fields == 1 or np.isscalar(values):
                values = [values] * self.fields
            parts = [np.asarray(part).astype(float, casting="same_kind") for part in values]
            if not callable(source) and any(part.ndim for part in parts):
                raise ValueError("an array does not say where its values lie")
            shape = (self.fields, *points)
            array = np.array([np.broadcast_to(part, points) for part in parts]).reshape(shape)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{name} must be a number or a function of position, for each of {self.fields} "
                f"field(s) that the model's variables name: {error}"
            ) from None
        if not np.isfinite(array).all():
            raise InputError(f"{name} must be finite, but gives NaN or an infinity.")
        return array

    def level(self, u: FloatArray) -> FloatArray:
        """Return each field's mean in ``u``, at every point and edge."""
        means = u.reshape(self.fields, -1).mean(axis=1)
        return np.multiply.outer(means, np.ones(self.shape[1:]))

    def coarse(self, inner: FloatArray) -> FloatArray:
        """Average each patch over its middle period, as (patches[, patches], fields)."""
        middle: tuple[Any, ...] = (..., *(axis.middle for axis in self.axes))
        means = inner[middle].reshape(self.fields, *self.counts, -1).mean(axis=-1)
        return np.moveaxis(means, 0, -1)

    def rates(self, model: PatchModel, u: FloatArray, t: float) -> FloatArray:
        """Ask the model for its rates at the inner points, given the edges too."""
        name, single = f"{type(model).__name__}.rate", self.fields == 1
        rates = call(model.rate, name, u[0] if single else u, self.x, t)
        wanted = self.inner_shape[single:]
        try:
            rates = np.asarray(rates).astype(float, casting="same_kind")
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must return an array of real numbers: {error}") from None
        if rates.shape != wanted:
            raise InputError(
                f"{name} returned shape {rates.shape}. It must return {wanted}: the shape of u "
                "less one edge point on each side of a patch."
            )
        return rates.reshape(self.inner_shape)

    def slopes(
        self, model: PatchModel, u: FloatArray, t: float, sizes: FloatArray
    ) -> Iterator[tuple[FloatArray, IntArray]]:
        """Yield derivatives of all rates, each with the flat index in ``u`` that it is taken by.

        A rate has one neighbour among every third point, so those can all be moved at once.
        """
        numbers = np.arange(u.size).reshape(u.shape)
        for field, *firsts in itertools.product(range(self.fields), *[range(3)] * len(self.axes)):
            move, step = np.zeros(u.shape), DIFFERENCE * sizes[field]
            move[field][:, *(slice(first, None, 3) for first in firsts)] = step
            change = self.rates(model, u + move, t) - self.rates(model, u - move, t)
            moved = [
                np.arange(axis.size) + (first - np.arange(axis.size)) % 3
                for axis, first in zip(self.axes, firsts, strict=True)
            ]
            columns = numbers[field][:, *np.ix_(*moved)]
            yield change / (2 * step), np.broadcast_to(columns, change.shape)


def call(function: Callable[..., Any], name: str, *arguments: Any) -> Any:
    """Run a user's function, and name it if it fails."""
    try:
        return function(*arguments)
    except EqfreeError:
        raise
    except Exception as error:
        raise SimulationError(f"{name} failed: {type(error).__name__}: {error}") from error
