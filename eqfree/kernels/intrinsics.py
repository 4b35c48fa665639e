"""Single machine instructions that numba has no name for. All of them vectorise."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic

intrinsic: Callable[[Callable[..., Any]], Any] = numba_intrinsic


def _call(builder: Any, name: str, arguments: Any) -> Any:
    signature = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@intrinsic
def float_bits(typing: Any, value: Any) -> Any:
    """Reinterpret a float64 as a uint64."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(64))

    return types.uint64(types.float64), build


@intrinsic
def bits_float(typing: Any, bits: Any) -> Any:
    """Reinterpret a uint64 as a float64."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.DoubleType())

    return types.float64(types.uint64), build


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute a b + c with one rounding, so that the bits are the same on every processor."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "llvm.fma.f64", arguments)

    return types.float64(types.float64, types.float64, types.float64), build


@intrinsic
def nearest_whole(typing: Any, value: Any) -> Any:
    """Round to the nearest whole float, ties to even."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "llvm.rint.f64", arguments)

    return types.float64(types.float64), build


@intrinsic
def select(typing: Any, condition: Any, when_true: Any, when_false: Any) -> Any:
    """Choose between two floats without a branch."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return types.float64(types.boolean, types.float64, types.float64), build


@intrinsic
def rotate_left(typing: Any, bits: Any, count: Any) -> Any:
    """Rotate a uint64."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, shift = arguments
        return _call(builder, "llvm.fshl.i64", [word, word, shift])

    return types.uint64(types.uint64, types.uint64), build


@intrinsic
def horner(typing: Any, x: Any, coefficients: Any) -> Any:
    """Evaluate the polynomial whose tuple of coefficients starts with the constant."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *lower, total = cgutils.unpack_tuple(builder, arguments[1])
        for coefficient in reversed(lower):
            total = _call(builder, "llvm.fma.f64", [total, arguments[0], coefficient])
        return total

    return types.float64(types.float64, coefficients), build
