"""Getting a model to a worker process as it is now, and running a chunk there."""

import contextlib
import faulthandler
import functools
import io
import os
import pathlib
import pickle
import platform
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import attrs
import cloudpickle

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.micro.commands import CALLED_OFF, CalledOff
from eqfree.micro.fingerprint import Survey
from eqfree.micro.model import MicroModel
from eqfree.micro.request import Request, describe, run_checked

_CACHED_FUNCTION = type(functools.cache(int))
_INTERPRETER = uuid.uuid4().hex
_LOCK = threading.Lock()
# The models of runs that this process leads. Its own threads take them from here, since
# unpickling a class in the process that defined it would rebind the class's methods.
_AT_HOME: dict[str, tuple[MicroModel, threading.Event]] = {}


@attrs.frozen
class Parcel:
    """A pickled model, with the digest that it must have if the worker imports its modules."""

    ticket: str
    content: bytes = attrs.field(repr=False)
    digest: str | None


@attrs.frozen(eq=False)
class Outcome:
    paths: FloatArray
    seconds: float
    worker: tuple[str, int, int]


@contextlib.contextmanager
def at_home(model: MicroModel) -> Iterator[str]:
    """Give the ticket under which this process's threads find the model during a run."""
    ticket, ended = _this_process() + uuid.uuid4().hex, threading.Event()
    _AT_HOME[ticket] = model, ended
    try:
        yield ticket
    finally:
        ended.set()
        del _AT_HOME[ticket]


def _this_process() -> str:
    return f"{_INTERPRETER} {os.getpid()} "


def pack(model: MicroModel, ticket: str, *, with_source: bool) -> Parcel:
    """Pickle a model; ``with_source``, the user's modules travel too and are not imported."""
    survey = Survey(model)
    modules = [sys.modules[name] for name in survey.modules if with_source and name in sys.modules]
    content = io.BytesIO()
    with _LOCK, contextlib.ExitStack() as stack:
        for module in modules:
            is_source = str(getattr(module, "__file__", "")).endswith(".py")
            if is_source and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            _Pickler(content, survey.modules if with_source else set()).dump(model)
        except Exception as error:
            raise InputError(
                f"{type(model).__name__} cannot be sent to workers: {error}. Keep live simulator "
                "objects out of its fields and globals: return them from build_engine(), and read "
                "self.engine."
            ) from error
    return Parcel(ticket, content.getvalue(), None if with_source else survey.digest)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, shipped: set[str]) -> None:
        super().__init__(file)
        self.shipped = shipped | {"__main__"}

    def reducer_override(self, value: Any) -> Any:
        # A cached function is pickled by its name, which the worker could not look up.
        if type(value) is _CACHED_FUNCTION and value.__module__ in self.shipped:
            return _with_cache, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _with_cache(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


# Only the last model is kept, since loading a class again changes its earlier instances.
@functools.lru_cache(maxsize=1)
def _unpack(content: bytes, digest: str | None) -> MicroModel | None:
    try:
        model = pickle.loads(content)
    except Exception as error:
        if digest:
            return None
        raise InputError(f"A worker cannot load the model: {describe(error)}") from error
    return model if digest in (None, Survey(model).digest) else None


def run_chunk(
    parcel: Parcel, request: Request, deadline: tuple[float, pathlib.Path] | None
) -> Outcome | None:
    """Run bursts on a worker. Past the deadline's seconds, write where it is stuck, and exit.

    Return None if this worker cannot import the user's modules, or its copies of them differ.
    """
    model: MicroModel | None
    if parcel.ticket in _AT_HOME:
        model, ended = _AT_HOME[parcel.ticket]
    elif parcel.ticket.startswith(_this_process()):
        raise CalledOff
    else:
        with _LOCK:
            model, ended = _unpack(parcel.content, parcel.digest), threading.Event()
    if model is None:
        return None
    with contextlib.ExitStack() as stack:
        stack.callback(CALLED_OFF.reset, CALLED_OFF.set(ended))
        runner = model.runner(request)
        if deadline:
            # This watchdog needs no GIL, so it also ends a burst that is stuck in C.
            file = stack.enter_context(deadline[1].open("w"))
            faulthandler.dump_traceback_later(deadline[0], file=file, exit=True)
            stack.callback(faulthandler.cancel_dump_traceback_later)
        began = time.perf_counter()
        paths = run_checked(runner, request)
    worker = platform.node(), os.getpid(), threading.get_ident()
    return Outcome(paths, time.perf_counter() - began, worker)
