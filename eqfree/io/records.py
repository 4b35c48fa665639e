"""Records to tagged JSON values and back, without loss."""

import functools
import importlib
import math
import pkgutil
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import attrs
import numpy as np

from eqfree.core.errors import InputError

Arrays: TypeAlias = dict[str, np.ndarray]

# Where records may be defined, lightest to import first. Models and samplers are not results.
LAYERS = ("core", "coarse", "kernels", "estimators", "drivers")


def encode(value: Any, arrays: Arrays, place: str = "the result") -> Any:
    """Return ``value`` as JSON data, and add the arrays that it refers to to ``arrays``."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufc":
        return {"scalar": value.dtype.name, "value": encode(value.item(), arrays, place)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, complex):
        return {"complex": encode([value.real, value.imag], arrays, place)}
    if type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = value
        return {"array": name, "writeable": value.flags.writeable}
    if type(value) in (list, tuple):
        items = [encode(item, arrays, f"{place}[{index}]") for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        pairs = [
            [encode(key, arrays, f"a key of {place}"), encode(item, arrays, f"{place}[{key!r}]")]
            for key, item in value.items()
        ]
        return {"dict": pairs}
    kind = type(value)
    if kind not in _records_named(kind.__name__):
        raise InputError(
            f"Cannot save {place}: a {kind.__name__} is not one of eqfree's results, nor a number, "
            "text, plain array, list, tuple or dictionary."
        )
    fields = {
        field.alias: encode(getattr(value, field.name), arrays, f"{place}.{field.alias}")
        for field in attrs.fields(kind)
    }
    return {"record": kind.__name__, "fields": fields}


def decode(data: Any, read_array: Callable[[str], np.ndarray]) -> Any:
    """Undo ``encode``."""
    inner = functools.partial(decode, read_array=read_array)
    match data:
        case None | bool() | int() | float() | str():
            return data
        case list():
            return list(map(inner, data))
        case {"scalar": str(kind), "value": value}:
            return np.dtype(kind).type(inner(value))
        case {"float": text}:
            return float(text)
        case {"complex": parts}:
            return complex(*inner(parts))
        case {"array": name, "writeable": writeable}:
            array = read_array(name)
            array.flags.writeable = writeable
            return array
        case {"tuple": items}:
            return tuple(inner(items))
        case {"dict": pairs}:
            return dict(inner(pairs))
        case {"record": name, "fields": fields}:
            return _build(name, {key: inner(item) for key, item in fields.items()})
    raise ValueError(f"unknown entry {str(data)[:80]}")


def _build(name: str, values: dict[str, Any]) -> Any:
    """Fill the record that has this name and these fields, wherever it is now defined."""
    for kind in _records_named(name):
        fields = {field.alias: field for field in attrs.fields(kind)}
        required = {alias for alias, field in fields.items() if field.default is attrs.NOTHING}
        if required <= values.keys() <= fields.keys():
            # The constructor would convert values that are converted already.
            record: Any = object.__new__(kind)
            for alias, field in fields.items():
                value = values[alias] if alias in values else _default(field.default, record)
                object.__setattr__(record, field.name, value)
            return record
    raise InputError(
        f"this version of eqfree has no record {name!r} with the fields {', '.join(values)}. "
        "If a later version wrote the file, upgrade eqfree."
    )


def _default(default: Any, record: Any) -> Any:
    if not hasattr(default, "takes_self"):
        return default
    return default.factory(record) if default.takes_self else default.factory()


def _records_named(name: str) -> Iterator[Any]:
    for layer in LAYERS:
        yield from (kind for kind in _records_of(layer) if kind.__name__ == name)


@functools.cache
def _records_of(layer: str) -> list[type]:
    """List a layer's attrs classes. What is imported never depends on a file's contents."""
    package = importlib.import_module(f"eqfree.{layer}")
    names = [info.name for info in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    return [
        member
        for name in names
        for member in vars(importlib.import_module(name)).values()
        if isinstance(member, type) and member.__module__ == name and attrs.has(member)
    ]
