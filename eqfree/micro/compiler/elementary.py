"""The vectorised stand-ins for ``math`` and ``numpy`` functions in a user's methods."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from eqfree.kernels import vector_math
from eqfree.kernels.jit import OPTIONS

_INLINED = {**OPTIONS, "forceinline": True}
# Up to here, repeated multiplication is faster than exp(y log x), and as accurate.
LARGEST_MULTIPLIED_POWER = 16


def _is_real(kind: Any) -> bool:
    return isinstance(kind, types.Float | types.Integer)


def _stand_in(original: Any, vectorised: Callable[[float], float]) -> Callable[[Any], Any]:
    """Use ``vectorised`` on real scalars, and ``original`` on arrays and complex numbers."""

    def function(x: Any) -> Any:
        return original(x)

    @overload(function, jit_options=_INLINED)
    def choose(x):  # type: ignore[no-untyped-def]
        return (lambda x: vectorised(np.float64(x))) if _is_real(x) else (lambda x: original(x))

    return function


def power(x: Any, y: Any) -> Any:
    return x**y


@overload(power, jit_options=_INLINED)
def _choose_power(x, y):  # type: ignore[no-untyped-def]
    whole = isinstance(x, types.Integer) and isinstance(y, types.Integer)
    if _is_real(x) and _is_real(y) and not whole:
        return lambda x, y: vector_math.power(np.float64(x), np.float64(y))
    return lambda x, y: x**y


STAND_INS: dict[Any, Callable[..., Any]] = {
    getattr(module, name): _stand_in(getattr(module, name), getattr(vector_math, name))
    for module in (math, np)
    for name in ("exp", "log", "sin", "cos", "tan", "tanh")
}
POWERS = (operator.pow, operator.ipow, pow, math.pow, np.power, np.float_power)
