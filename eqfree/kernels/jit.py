"""How eqfree's kernels are compiled."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numba
import numba.extending
from numba.core.sigutils import normalize_signature

from eqfree.core.errors import EqfreeError
from eqfree.kernels import cache

Function = TypeVar("Function", bound=Callable[..., Any])

# Python's error model tests every division, which stops loops from vectorising. Each option is
# set even where it is the default, since a callee would otherwise inherit its first caller's.
OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": False, "forceinline": False}


def kernel(function: Function, **options: Any) -> Function:
    """Compile an entry point on first call, and keep it on disk where a folder is writable."""
    if numba.config.DISABLE_JIT:
        raise EqfreeError(
            "eqfree's kernels cannot run with NUMBA_DISABLE_JIT set. Unset it; to debug a model in "
            "plain Python, give it jit=False."
        )
    # numba names the cache files after this.
    function.__qualname__ = f"{function.__qualname__.removesuffix(cache.stamp())}{cache.stamp()}"
    dispatcher = numba.njit(no_cfunc_wrapper=True, **(OPTIONS | options))(function)
    # numba raises if neither the install folder nor the user's cache folder can be written.
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
        cache.prune(dispatcher.stats.cache_path)
    return dispatcher


def typed_kernel(
    inputs: Sequence[str], others: Sequence[str], **options: Any
) -> Callable[[Function], Function]:
    """Make a kernel whose arguments have these numba types: arrays that it only reads, then others.

    A plain kernel is compiled again for each layout, and for read-only arrays. This one is
    compiled once, on first call.
    """

    def decorate(function: Function) -> Function:
        @functools.cache
        def compiled() -> Any:
            types, _ = normalize_signature(f"({', '.join([*inputs, *others])},)")
            read = [array.copy(readonly=True) for array in types[: len(inputs)]]
            dispatcher: Any = kernel(function, **options)
            dispatcher.compile((*read, *types[len(inputs) :]))
            dispatcher.disable_compile()
            return dispatcher

        return cast(Function, functools.wraps(function)(lambda *arrays: compiled()(*arrays)))

    return decorate


def inline(function: Function, **options: Any) -> Function:
    """Compile a helper into the kernels that call it."""
    hidden = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.extending.register_jitable(**(OPTIONS | hidden | options))(function)


def callee(function: Function, **options: Any) -> Function:
    """Compile a large helper once, for kernels to call. Python gets the plain function."""
    return inline(function, forceinline=False, **options)
