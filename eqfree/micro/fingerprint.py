"""A digest of code and of everything that it reads, to key caches on.

It follows the user's functions and classes through their constants, defaults, closures and
globals. Installed libraries count by name and version. It does not depend on line numbers, file
names, object addresses or the hash seed.
"""

import enum
import functools
import hashlib
import inspect
import pathlib
import sys
import types
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

_PLAIN = (bool, int, float, complex, str, bytes, range, slice, np.generic, pathlib.PurePath)


def fingerprint(subject: Any, *others: Any) -> str:
    """Digest objects. The package that defines ``subject`` counts as the user's own code."""
    walk = _Walk(_package_of(subject))
    walk.visit((subject, *others))
    return walk.digest.hexdigest()[:32]


@functools.cache
def names_in(code: types.CodeType) -> list[str]:
    """List the globals and attributes that code names, inner functions included."""
    inner = [item for item in code.co_consts if isinstance(item, types.CodeType)]
    return sorted({*code.co_names, *(name for item in inner for name in names_in(item))})


@functools.cache
def is_library(package: str) -> bool:
    """Say whether a top-level package is Python's, eqfree, or installed from elsewhere."""
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    if "site-packages" in file or "dist-packages" in file or package == "eqfree":
        return True
    return package in sys.stdlib_module_names and (not file or file.startswith(sys.base_prefix))


def _package_of(value: Any) -> str:
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return str(name or type(value).__module__).partition(".")[0]


@functools.cache
def _version(package: str) -> str:
    """Return a library's version. One that states none counts by its source."""
    if package == "eqfree" or package in sys.stdlib_module_names:
        return ""
    module = sys.modules[package]
    if hasattr(module, "__version__"):
        return str(module.__version__)
    folders = getattr(module, "__path__", ())
    files = [file for folder in folders for file in sorted(pathlib.Path(folder).rglob("*.py"))]
    sources = [file.read_bytes() for file in files or [pathlib.Path(str(module.__file__))]]
    return hashlib.sha256(b"".join(sources)).hexdigest()


class _Walk:
    def __init__(self, own_package: str) -> None:
        self.own_package = own_package
        self.digest = hashlib.sha256()
        # Objects are kept beside their order, so that no id is reused during the walk.
        self.seen: dict[int, tuple[int, Any]] = {}

    def write(self, *parts: object) -> None:
        self.digest.update(repr(parts).encode())

    def visit(self, value: Any) -> None:
        if value is None or value is ... or isinstance(value, (*_PLAIN, enum.Enum)):
            self.write(value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.write(value.dtype.str, value.shape)
            self.digest.update(value.tobytes())
        elif isinstance(value, tuple):
            self.write("tuple", getattr(value, "_fields", len(value)))
            for item in value:
                self.visit(item)
        elif id(value) in self.seen:
            self.write("again", self.seen[id(value)][0])
        else:
            self.seen[id(value)] = len(self.seen), value
            self.write(type(value).__name__)
            for part in self.parts(value):
                self.visit(part)

    def is_foreign(self, value: Any) -> bool:
        package = _package_of(value)
        return package == "eqfree" or (package != self.own_package and is_library(package))

    def parts(self, value: Any) -> Iterator[Any]:
        """Yield what an object's behaviour depends on."""
        if isinstance(value, list | np.ndarray):
            yield tuple(value)
        elif isinstance(value, dict):
            yield tuple(value.items())
        elif isinstance(value, set | frozenset):
            yield tuple(sorted(map(fingerprint, value)))
        elif isinstance(value, types.CodeType):
            yield value.co_code, value.co_consts, value.co_names, value.co_varnames
        elif isinstance(value, functools.partial):
            yield value.func, value.args, value.keywords
        elif isinstance(value, types.MethodType):
            yield value.__func__, value.__self__
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, functools.cached_property):
            yield value.func
        elif inspect.isfunction(value) and not self.is_foreign(value):
            yield from self.function_parts(value)
        elif inspect.ismodule(value):
            yield _version(_package_of(value)) if self.is_foreign(value) else None
            yield value.__name__
        elif not isinstance(value, type) and hasattr(value, "__wrapped__"):
            yield value.__wrapped__
        elif isinstance(value, type) and not self.is_foreign(value):
            yield from self.class_parts(value)
        elif hasattr(value, "__name__"):
            yield _package_of(value), value.__name__, _version(_package_of(value))
        else:
            yield type(value)
            yield from self.state_parts(value)

    def function_parts(self, function: types.FunctionType) -> Iterator[Any]:
        yield function.__code__, function.__defaults__, function.__kwdefaults__
        names = names_in(function.__code__)
        scope = {name: function.__globals__[name] for name in names if name in function.__globals__}
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope |= {name: cell.cell_contents for name, cell in cells if _is_filled(cell)}
        yield from self.scope_parts(scope, names, ())

    def scope_parts(
        self, scope: dict[str, Any], names: list[str], entered: tuple[Any, ...]
    ) -> Iterator[Any]:
        """Yield named values and, of the user's modules among them, the attributes in use."""
        for name, value in scope.items():
            yield name, value
            if inspect.ismodule(value) and not self.is_foreign(value) and value not in entered:
                inner = {key: vars(value)[key] for key in names if key in vars(value)}
                yield from self.scope_parts(inner, names, (*entered, value))

    def class_parts(self, cls: type) -> Iterator[Any]:
        yield cls.__name__, cls.__bases__
        for name, member in vars(cls).items():
            if not _is_generated(name, member):
                yield name, member
        # A slotted attrs class keeps its cached properties in a generated __getattr__.
        yield getattr(vars(cls).get("__getattr__"), "__defaults__", None)

    def state_parts(self, value: Any) -> Iterator[Any]:
        if attrs.has(type(value)):
            yield tuple(getattr(value, field.name, None) for field in attrs.fields(type(value)))
        elif not self.is_foreign(value) or isinstance(value, types.SimpleNamespace):
            yield getattr(value, "__dict__", None)
            yield tuple(getattr(value, name, None) for name in getattr(value, "__slots__", ()))
        elif hasattr(value, "__array__"):
            yield np.asarray(value)


def _is_filled(cell: types.CellType) -> bool:
    return cell != types.CellType()


def _is_generated(name: str, member: Any) -> bool:
    """Say whether a class member was put there by Python, attrs or dataclasses."""
    if inspect.ismemberdescriptor(member) or name == "_abc_impl":
        return True
    hand_written = ("__call__", "__getitem__", "__attrs_post_init__", "__post_init__")
    return name.startswith("__") and name not in hand_written
