"""The kernels of one model class, compiled once for each version of its code."""

import contextlib
import contextvars
import functools
import linecache
import pathlib
import re
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

import numba
from numba.core import compiler, errors, untyped_passes

from eqfree.core.errors import InputError
from eqfree.kernels.cache import digest_of
from eqfree.kernels.jit import OPTIONS, kernel
from eqfree.micro.compiler.rewrite import RewriteModelCode
from eqfree.micro.compiler.values import callable_fields, model_values
from eqfree.micro.fingerprint import fingerprint
from eqfree.micro.model import MicroModel

_COMPILE_ERRORS = (errors.NumbaError, errors.UnsupportedBytecodeError)
_PROGRAMS: dict[str, "Program"] = {}
_LOCK = threading.Lock()
_DIGESTS: contextvars.ContextVar[dict[Any, Any]] = contextvars.ContextVar("digests")


@contextlib.contextmanager
def unchanging_code() -> Iterator[None]:
    """Read each model's code once in this stretch, since that costs more than a small batch."""
    token = _DIGESTS.set(_DIGESTS.get({}))
    try:
        yield
    finally:
        _DIGESTS.reset(token)


def loop_compiler(model: MicroModel) -> Callable[..., Callable[..., Any]]:
    """Return ``compile(loop, *sizes)``, which binds a compiled loop to the model's present values.

    ``loop(*sizes)`` returns a plain function whose first argument, ``self``, is the model.
    Changing a parameter never recompiles. Changing any code or global that the class reads does.
    """
    values, functions = model_values(model), callable_fields(model)
    known, key = _DIGESTS.get({}), (type(model), *values, *map(id, functions.values()))
    if key not in known:  # the functions are kept, so that their ids stay theirs
        known[key] = fingerprint(type(model), tuple(values), functions, _own_source()), functions
    digest = known[key][0]

    def compile_loop(loop: Callable[..., Any], *sizes: int) -> Callable[..., Any]:
        with _LOCK:
            if digest not in _PROGRAMS:
                _PROGRAMS[digest] = Program(type(model), tuple(values), functions, digest)
            return functools.partial(_PROGRAMS[digest].entry(loop, sizes), tuple(values.values()))

    return compile_loop


@functools.cache
def _own_source() -> str:
    """Digest the compiler and the base classes, whose code is compiled in with a model's."""
    return digest_of(pathlib.Path(__file__).parents[1].rglob("*.py"))


class Program:
    """Compiled copies of a class's methods and helpers. The user's own functions are untouched."""

    def __init__(
        self, cls: type, names: tuple[str, ...], functions: dict[str, Any], digest: str
    ) -> None:
        self.cls = cls
        self.names = names
        self.functions = functions
        self.digest = digest
        self.compiled: dict[Any, Any] = {}
        self.failure: InputError | None = None

    def member(self, name: str, after: type | None = None) -> tuple[Any, bool]:
        """Return the function called ``name``, if any, and whether it takes ``self``.

        With ``after``, look only among the bases that ``super()`` in that class would.
        """
        if name in self.functions:
            return self.functions[name], False
        bases = self.cls.__mro__
        for base in bases[bases.index(after) + 1 if after else 0 :]:
            member = vars(base).get(name)
            if isinstance(member, staticmethod):
                return member.__func__, False
            if member is not None:
                return (member, True) if hasattr(member, "__code__") else (None, False)
        return None, False

    def jitted(self, function: Any, model_arguments: frozenset[str]) -> Any:
        """Return a method or helper, to be inlined into its callers."""
        key = function, model_arguments
        if key not in self.compiled:
            options = OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
            jit = numba.njit(pipeline_class=_Pipeline, no_cfunc_wrapper=True, **options)
            self.compiled[key] = jit(self._copy(function, model_arguments, ()))
        return self.compiled[key]

    def entry(self, loop: Callable[..., Any], sizes: tuple[int, ...]) -> Callable[..., Any]:
        """Return a loop that Python calls, cached on disk under the fingerprint."""
        if (loop, sizes) not in self.compiled:
            copy = self._copy(loop(*sizes), frozenset({"self"}), sizes)
            self.compiled[loop, sizes] = kernel(copy, pipeline_class=_Pipeline)
        return functools.partial(self._call, self.compiled[loop, sizes])

    def _call(self, dispatcher: Any, *arguments: Any) -> Any:
        try:
            return dispatcher(*arguments)
        except _COMPILE_ERRORS as error:
            raise self.failure or self.explain(error, dispatcher.py_func) from error

    def _copy(self, function: Any, model_arguments: frozenset[str], sizes: tuple[int, ...]) -> Any:
        parts = function.__code__, function.__globals__, function.__name__, function.__defaults__
        copy: Any = types.FunctionType(*parts, function.__closure__)
        copy.__kwdefaults__ = function.__kwdefaults__
        # numba names cache files and machine symbols after this, so it must not repeat.
        copy.__qualname__ = "_".join(map(str, (function.__name__, self.digest, *sizes)))
        # A cache entry imports its function's module, and the user's may be gone by then.
        copy.__module__ = __name__
        copy.eqfree_source, copy.eqfree_model_arguments = self, model_arguments
        return copy

    def explain(self, error: Exception, function: Any) -> InputError:
        """Reduce numba's report to the user's line and the first cause."""
        code = function.__code__
        place = getattr(error, "loc", None)
        inside = place is not None and place.filename == code.co_filename
        line = place.line if place and inside else code.co_firstlineno
        text = linecache.getline(code.co_filename, line).strip()
        report = re.sub(r"\x1b\[[0-9;]*m|Failed in \w+ mode pipeline.*", "", str(error))
        cause = " ".join(report.strip().split("\n\n")[0].split("During:")[0].split())[:300]
        return InputError(
            f"numba cannot compile {function.__name__} for {self.cls.__name__}, at "
            f"{code.co_filename}, line {line}:\n    {text or '(no source file)'}\n{cause}\n"
            f"Rewrite it with numbers, tuples and math functions, or run it as slow, plain Python "
            f"with {self.cls.__name__}(jit=False)."
        )


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(RewriteModelCode, untyped_passes.InlineClosureLikes)
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        try:
            return super().compile_extra(function)
        except _COMPILE_ERRORS as error:
            # The innermost function fails first, and its callers only repeat the news.
            program = function.eqfree_source
            program.failure = program.failure or program.explain(error, function)
            raise
