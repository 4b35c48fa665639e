"""A value that holds one float for each of ``WIDTH`` bursts, in vector registers.

Loops this short cost more to enter than to run, and numba cannot keep their sums in registers.
LLVM splits each operation here into whatever vectors the processor has.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from eqfree.core.arrays import FloatArray
from eqfree.kernels.intrinsics import intrinsic

WIDTH = 32
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_LANES = [ir.IntType(32)(lane) for lane in range(WIDTH)]


def padded_rows(rows: tuple[int, ...], count: int) -> FloatArray:
    """Allocate rows of ``count`` bursts for ``store_first``, which touches a width past each.

    Long rows take an odd number of widths, so that they do not compete for cache sets.
    """
    length = (-(-count // WIDTH) | 1) * WIDTH if count > WIDTH else count
    return np.empty(math.prod(rows) * length + WIDTH)[:-WIDTH].reshape(*rows, length)


class _Wide(types.Type):  # type: ignore[misc]
    pass


_WIDE = _Wide("eqfree_wide")
register_model(_Wide)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _vector(builder: Any, value: Any) -> Any:
    """Repeat a float in every lane, and leave a wide value as it is."""
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, _LANES[0])
    return builder.shuffle_vector(first, first, ir.VectorType(_LANES[0].type, WIDTH)(None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """Put a float in every lane."""
    return _WIDE(types.float64), lambda context, builder, _, values: _vector(builder, values[0])


@intrinsic
def load(typing: Any, array: Any, first: Any) -> Any:
    """Read a contiguous array from the flat index ``first``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _WIDE(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, first: Any, value: Any) -> Any:
    """Write to a contiguous array from the flat index ``first``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.none(array, types.intp, _WIDE), build


@intrinsic
def store_first(typing: Any, array: Any, first: Any, value: Any, count: Any) -> Any:
    """Do the same with the first ``count`` lanes, and write back what follows them unchanged."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, (*_, wide, lanes) = _address(context, builder, signature, arguments), arguments
        with builder.if_else(builder.icmp_signed("<", lanes, lanes.type(WIDTH))) as (part, whole):
            with part:
                limit = _vector(builder, builder.sitofp(lanes, ir.DoubleType()))
                kept = builder.fcmp_ordered("<", _VECTOR(list(map(float, range(WIDTH)))), limit)
                mixed = builder.select(kept, wide, builder.load(address, align=8))
                builder.store(mixed, address, align=8)
            with whole:
                builder.store(wide, address, align=8)

    return types.none(array, types.intp, _WIDE, types.intp), build


@intrinsic
def gather(typing: Any, paths: Any, first: Any, time: Any, axis: Any) -> Any:
    """Read ``paths[first:, time, axis]``. Lanes past the end repeat the last burst."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, (_, start, *place) = signature.args[0], arguments
        array = context.make_array(kind)(context, builder, arguments[0])
        last, wide = (
            builder.sub(builder.extract_value(array.shape, 0), start.type(1)),
            _VECTOR(None),
        )
        for lane in range(WIDTH):
            burst = builder.add(start, start.type(lane))
            burst = builder.select(builder.icmp_signed("<", burst, last), burst, last)
            entry = cgutils.get_item_pointer(context, builder, kind, array, [burst, *place])
            wide = builder.insert_element(wide, builder.load(entry), _LANES[lane])
        return wide

    return _WIDE(paths, types.intp, types.intp, types.intp), build


def _operation(name: str) -> Any:
    def typed(typing: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            sides = (_vector(builder, side) for side in arguments)
            return getattr(builder, name)(*sides, flags=["contract"])

        return _WIDE(left, right), build

    return intrinsic(typed)


# Each side is a wide value or a float.
add, subtract, multiply = map(_operation, ["fadd", "fsub", "fmul"])
