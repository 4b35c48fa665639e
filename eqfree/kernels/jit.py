"""How eqfree's kernels are compiled."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numba.extending

Function = TypeVar("Function", bound=Callable[..., Any])

# Python's error model tests every division, which stops loops from vectorising. Each option is
# set even where it is the default, since a callee would otherwise inherit its first caller's.
OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": False, "forceinline": False}


def kernel(function: Function, **options: Any) -> Function:
    """Compile an entry point on first call, and keep it on disk where a folder is writable."""
    dispatcher = numba.njit(**(OPTIONS | options))(function)
    # numba raises if neither the install folder nor the user's cache folder can be written.
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
    return dispatcher


def inline(function: Function, **options: Any) -> Function:
    """Compile a helper into the kernels that call it."""
    hidden = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.extending.register_jitable(**(OPTIONS | hidden | options))(function)
