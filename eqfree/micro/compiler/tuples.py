"""Moving a model's tuples in and out of lane arrays, unrolled so that loops over lanes vectorise.

A user may return a tuple of mixed number types, a list, an array or, for one value, a number.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from eqfree.kernels.streams import LANES

literal_intrinsic: Callable[[Callable[..., Any]], Any] = intrinsic(prefer_literal=True)


def _checked_entry(values: Any, index: int, count: int) -> Any:
    if len(values) != count:
        raise ValueError("a method returned a sequence whose length changed")
    return values[index]


def _entries(context: Any, builder: Any, kind: Any, value: Any, count: int) -> list[Any]:
    """Split a sequence into (type, value) pairs."""
    if isinstance(kind, types.BaseTuple):
        return list(zip(kind, cgutils.unpack_tuple(builder, value), strict=True))
    if not isinstance(kind, types.Array | types.List):
        return [(kind, value)]
    entry = kind.dtype if getattr(kind, "ndim", 1) == 1 else kind.copy(ndim=1, layout="A")
    signature = entry(kind, types.intp, types.intp)
    size = context.get_constant(types.intp, count)
    indices = [context.get_constant(types.intp, index) for index in range(count)]
    return [
        (entry, context.compile_internal(builder, _checked_entry, signature, (value, index, size)))
        for index in indices
    ]


def _floats(context: Any, builder: Any, kind: Any, value: Any, count: int) -> list[Any]:
    entries = _entries(context, builder, kind, value, count)
    return [context.cast(builder, item, entry, types.float64) for entry, item in entries]


def _lane_pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Point at ``size`` rows of one lane, for arguments (array, first index, size)."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    first = builder.gep(array.data, [arguments[1]], inbounds=True)
    rows = range(signature.args[2].literal_value)
    offsets = [context.get_constant(types.intp, row * LANES) for row in rows]
    return [builder.gep(first, [offset], inbounds=True) for offset in offsets]


@literal_intrinsic
def load_lane(typing: Any, array: Any, first: Any, size: Any) -> Any:
    """Read a tuple of ``size`` floats, LANES apart, from index ``first``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _lane_pointers(context, builder, signature, arguments)
        return context.make_tuple(builder, signature.return_type, list(map(builder.load, pointers)))

    return types.UniTuple(types.float64, size.literal_value)(array, types.intp, size), build


@literal_intrinsic
def store_lane(typing: Any, array: Any, first: Any, size: Any, values: Any) -> Any:
    """Write ``size`` values, LANES apart, from index ``first``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = _floats(context, builder, values, arguments[3], size.literal_value)
        pointers = _lane_pointers(context, builder, signature, arguments)
        for value, pointer in zip(floats, pointers, strict=True):
            builder.store(value, pointer)
        return context.get_dummy_value()

    return types.void(array, types.intp, size, values), build


def euler_step(z: Any, drift: Any, noise: Any, normals: Any, dt: float) -> tuple[float, ...]:
    """Return z + drift dt + noise . normals sqrt(dt), for a diagonal or a matrix of noise."""
    kick = np.dot(noise, normals) if np.ndim(noise) == 2 else np.multiply(noise, normals)
    return tuple(np.add(z, np.multiply(drift, dt)) + kick * np.sqrt(dt))


@literal_intrinsic
def _unrolled_euler_step(
    typing: Any, z: Any, drift: Any, noise: Any, normals: Any, dt: Any, root_dt: Any
) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        states = cgutils.unpack_tuple(builder, arguments[0])
        velocities = _floats(context, builder, drift, arguments[1], len(z))
        rows = _entries(context, builder, noise, arguments[2], len(z))
        draws = cgutils.unpack_tuple(builder, arguments[3])
        moved = []
        for axis, (kind, row) in enumerate(rows):
            is_row = isinstance(kind, types.BaseTuple | types.Array | types.List)
            weights = _floats(context, builder, kind, row, len(normals))
            kicks = [
                builder.fmul(builder.fmul(weight, arguments[5]), draw)
                for weight, draw in zip(weights, draws if is_row else [draws[axis]], strict=True)
            ]
            change = builder.fmul(velocities[axis], arguments[4])
            for kick in kicks:
                change = builder.fadd(change, kick)
            moved.append(builder.fadd(states[axis], change))
        return context.make_tuple(builder, z, moved)

    return z(z, drift, noise, normals, types.float64, types.float64), build


@overload(euler_step, inline="always")
def _compiled_euler_step(z, drift, noise, normals, dt):  # type: ignore[no-untyped-def]
    return lambda z, drift, noise, normals, dt: _unrolled_euler_step(
        z, drift, noise, normals, dt, np.sqrt(dt)
    )
