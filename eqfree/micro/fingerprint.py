"""A digest of code and of everything that it reads, to key caches on.

It follows the user's functions and classes through their constants, defaults, closures and
globals. Installed libraries count by name and version, and their objects by state. It does not
depend on line numbers, file names, object addresses or the hash seed.
"""

import contextlib
import dataclasses
import dis
import enum
import functools
import hashlib
import importlib
import importlib.util
import inspect
import os
import pathlib
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

_COMMON = frozenset({str, float, int, bool, bytes, type(None)})
_PLAIN = (int, float, complex, str, bytes, range, slice, np.generic, enum.Enum, type(...))
# These differ in every process, and libraries hold them without the user's asking.
_GLOBAL_DRAWS: tuple[Any, ...] = np.random.random, random.random
_AMBIENT = {id(os.environ), *(id(draw.__self__) for draw in _GLOBAL_DRAWS)}


def fingerprint(subject: Any, *others: Any) -> str:
    """Digest objects. The package that defines ``subject`` counts as the user's own code."""
    return Survey(subject, *others).digest


@functools.cache
def names_in(code: types.CodeType) -> list[str]:
    """List the globals and attributes that code names, inner functions included."""
    inner = [item for item in code.co_consts if isinstance(item, types.CodeType)]
    return sorted({*code.co_names, *(name for item in inner for name in names_in(item))})


@functools.cache
def _imports_in(code: types.CodeType) -> list[str]:
    """List the modules that code may import when it runs. Relative ones begin with dots."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    found = []
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            name = "." * level.argval + step.argval
            stem = f"{name}." if step.argval else name
            found += [name, *(stem + member for member in members.argval or ())]
    inner = [item for item in code.co_consts if isinstance(item, types.CodeType)]
    return found + [name for item in inner for name in _imports_in(item)]


@functools.cache
def _code_digest(code: types.CodeType) -> str:
    shape = code.co_code, code.co_exceptiontable, code.co_argcount, code.co_kwonlyargcount
    return fingerprint(None, shape, code.co_consts, code.co_names, code.co_varnames)


@functools.cache
def is_library(package: str) -> bool:
    """Say whether a top-level package is Python's, eqfree, or installed from elsewhere."""
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    if "site-packages" in file or "dist-packages" in file or package == "eqfree":
        return package != "__main__"
    return package in sys.stdlib_module_names and (not file or file.startswith(sys.base_prefix))


def _module_of(value: Any) -> str:
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    # A function that was generated from text, as by SymPy, belongs to no module.
    return str(name or ("" if inspect.isfunction(value) else type(value).__module__))


def _package_of(value: Any) -> str:
    return _module_of(value).partition(".")[0]


@functools.cache
def _version(package: str) -> str:
    """Return a library's version. One that states none counts by its source."""
    module = sys.modules.get(package)
    if module is None or package == "eqfree" or package in sys.stdlib_module_names:
        return ""
    if hasattr(module, "__version__"):
        return str(module.__version__)
    folders = getattr(module, "__path__", ())
    files = [file for folder in folders for file in sorted(pathlib.Path(folder).rglob("*.py"))]
    files += map(pathlib.Path, filter(None, [getattr(module, "__file__", None)]))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class Survey:
    """A walk over all that some objects depend on.

    A ``deep`` one follows the ``import`` statements inside functions, and so runs them.
    It does not enter ``omit``.

    Attributes
    ----------
    digest
    modules
        The names of the user's modules that were met.
    paths, texts
        The ``pathlib`` paths that were met, and in a deep walk all text, which may name files.
        The digest does not hold what is in the files.
    """

    def __init__(self, subject: Any, *others: Any, deep: bool = False, omit: Any = None) -> None:
        self.own_package = _package_of(subject) if subject is not None else "eqfree"
        self.deep = deep
        self.modules: set[str] = set()
        self.paths: set[str] = set()
        self.texts: set[str] = set()
        # Objects are kept beside their order, so that no id is reused during the walk.
        self.seen: dict[int, tuple[int, Any]] = {id(omit): (0, omit)}
        self.digest = self.walk((subject, *others))

    def walk(self, root: Any) -> str:
        tokens: list[Any] = []
        stack = [root]
        while stack:
            value = stack.pop()
            kind = type(value)
            if kind in _COMMON:
                tokens.append(value)
            elif kind is tuple:
                tokens.append([len(value)])
                stack += value
            elif kind is types.CodeType:
                tokens.append([_code_digest(value)])
            elif isinstance(value, _PLAIN):
                tokens.append([repr(value)])
            elif isinstance(value, tuple):
                stack.append((kind, tuple(value)))
            elif isinstance(value, pathlib.PurePath):
                self.paths.add(str(value))
                tokens.append(["path", str(value)])
            elif kind is np.ndarray and not value.dtype.hasobject:
                content = hashlib.sha256(value.tobytes()).digest()
                tokens.append([value.dtype.descr, value.shape, content])
            elif id(value) in self.seen:
                tokens.append(["again", self.seen[id(value)][0]])
            else:
                self.seen[id(value)] = len(self.seen), value
                stack.append((kind.__name__.encode(), *self.parts(value)))
        if self.deep:
            self.texts.update(token for token in tokens if type(token) is str)
        return hashlib.sha256(repr(tokens).encode()).hexdigest()[:32]

    def is_foreign(self, value: Any) -> bool:
        package = _package_of(value)
        return package == "eqfree" or (package != self.own_package and is_library(package))

    def parts(self, value: Any) -> Iterator[Any]:
        """Yield what an object's behaviour depends on."""
        if inspect.isfunction(value) or isinstance(value, type) or inspect.ismodule(value):
            yield from self.definition_parts(value)
        elif type(value) is list:
            yield from value
        elif type(value) in (dict, types.MappingProxyType):
            yield from tuple(value.items())
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.member_digest, value))
        elif isinstance(value, types.MethodType):
            yield value.__func__, value.__self__
        elif isinstance(value, property):
            yield value.fget, value.fset
        elif isinstance(value, functools.cached_property):
            yield value.func
        elif isinstance(value, staticmethod | classmethod):
            yield value.__func__
        elif "__wrapped__" in getattr(value, "__dict__", ()) and self.is_foreign(type(value)):
            yield value.__wrapped__
        elif inspect.isbuiltin(value) or isinstance(value, np.ufunc):
            yield _package_of(value), value.__name__, _version(_package_of(value))
            yield getattr(value, "__self__", None)
        elif id(value) not in _AMBIENT:
            yield type(value)
            yield from self.state_parts(value)

    def member_digest(self, member: Any) -> str:
        """Digest a member of a set, leaving no trace that would depend on the set's order."""
        known = len(self.seen)
        digest = self.walk(member)
        while len(self.seen) > known:
            self.seen.popitem()
        return digest

    def definition_parts(self, value: Any) -> Iterator[Any]:
        if self.is_foreign(value):
            yield _module_of(value), value.__name__, _version(_package_of(value))
            if inspect.isfunction(value):
                yield _closure_of(value), vars(value).get("__wrapped__")
            return
        self.modules.add(_module_of(value))
        if inspect.isfunction(value):
            yield from self.function_parts(value)
        elif isinstance(value, type):
            yield from self.class_parts(value)

    def function_parts(self, function: types.FunctionType) -> Iterator[Any]:
        code = function.__code__
        yield code, function.__defaults__, function.__kwdefaults__, tuple(vars(function).items())
        names = names_in(code)
        scope = {name: function.__globals__[name] for name in names if name in function.__globals__}
        scope |= _closure_of(function)
        if self.deep:
            scope |= self.imported(function)
        yield from self.scope_parts(scope, names, ())

    def imported(self, function: types.FunctionType) -> dict[str, Any]:
        modules = {}
        for name in _imports_in(function.__code__):
            # It may name a function, or a package that only the workers have.
            with contextlib.suppress(ImportError):
                full = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
                top = importlib.import_module(full.partition(".")[0])
                module = top if self.is_foreign(top) else importlib.import_module(full)
                modules[f"import {name}"] = module
        return modules

    def scope_parts(
        self, scope: dict[str, Any], names: list[str], entered: tuple[Any, ...]
    ) -> Iterator[Any]:
        """Yield named values and, of the user's modules among them, the attributes in use."""
        for name, value in scope.items():
            yield name.encode(), value
            if inspect.ismodule(value) and not self.is_foreign(value) and value not in entered:
                inner = {key: vars(value)[key] for key in names if key in vars(value)}
                yield from self.scope_parts(inner, names, (*entered, value))

    def class_parts(self, cls: type) -> Iterator[Any]:
        yield cls.__name__, cls.__bases__
        members = vars(cls)
        for name in sorted(members):
            if not _is_generated(name, members[name]):
                yield name.encode(), members[name]
        # A slotted attrs class keeps its cached properties in a generated __getattr__.
        yield getattr(members.get("__getattr__"), "__defaults__", None)
        for field in _keyed_fields(cls):
            yield getattr(field.default, "factory", field.default), field.converter
        if dataclasses.is_dataclass(cls):
            yield tuple((item.default, item.default_factory) for item in dataclasses.fields(cls))

    def state_parts(self, value: Any) -> Iterator[Any]:
        if attrs.has(type(value)):
            yield tuple(getattr(value, field.name, None) for field in _keyed_fields(type(value)))
            return
        try:
            # The copy protocol lists the state of splines, tables, graphs and most other objects.
            recipe = value.__reduce_ex__(4)
        except Exception:
            yield getattr(value, "__dict__", None)
            return
        if isinstance(recipe, str):
            yield recipe, _version(_package_of(value))
        else:
            yield *recipe[:3], *(tuple(items or ()) for items in recipe[3:5])


def _keyed_fields(cls: type) -> list[Any]:
    """List the attrs fields of a class, but for those that it says have no effect on results."""
    inert = getattr(cls, "_inert_fields", ())
    return [field for field in getattr(cls, "__attrs_attrs__", ()) if field.name not in inert]


def _closure_of(function: types.FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}


def _is_generated(name: str, member: Any) -> bool:
    """Say whether a class member was put there by Python, attrs or dataclasses."""
    if inspect.ismemberdescriptor(member) or name == "_abc_impl":
        return True
    if not name.startswith("__"):
        return False
    code = getattr(getattr(member, "__wrapped__", member), "__code__", None)
    if code is None or name in ("__annotate_func__", "__getstate__", "__setstate__"):
        return True
    # attrs and dataclasses compile their methods outside any class body.
    return code.co_qualname == name or code.co_qualname.startswith("__create_fn__")
