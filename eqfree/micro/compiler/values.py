"""The values that compiled methods read from ``self``."""

import functools
import inspect
import numbers
from typing import Any

import attrs
import numpy as np

from eqfree.core.errors import InputError
from eqfree.micro.model import MicroModel

_NOT_DATA = object()


def model_values(model: MicroModel) -> dict[str, Any]:
    """Return the fields, class constants and properties that a kernel can take.

    Properties are evaluated here, once and in Python, so they may hold any code. Numbers follow
    their annotation, so that ``c=1`` and ``c=0.5`` share one kernel.
    """
    values = {}
    for name, annotation in _data_names(type(model)).items():
        try:
            value = getattr(model, name)
        except Exception as error:
            raise InputError(f"{type(model).__name__}.{name} cannot be read: {error!r}") from error
        if annotation == "float" and not isinstance(value, numbers.Real | np.ndarray | None):
            raise InputError(f"{type(model).__name__}.{name} must be a number, not {value!r}.")
        values[name] = _as_data(value, "float" in annotation)
    return {name: value for name, value in values.items() if value is not _NOT_DATA}


def callable_fields(model: MicroModel) -> dict[str, Any]:
    """Return the fields that hold functions, which are compiled in."""
    values = {name: getattr(model, name) for name in _field_annotations(type(model))}
    return {name: value for name, value in values.items() if callable(value)}


def _field_annotations(cls: type) -> dict[str, str]:
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return {field.name: "float" if field.type is float else str(field.type) for field in fields}


def _data_names(cls: type) -> dict[str, str]:
    """Map each data attribute that the user's classes define to its annotation."""
    names = {
        name: ""
        for base in cls.__mro__[:-1]
        if not base.__module__.startswith("eqfree.micro.")
        for name, member in vars(base).items()
        if not name.startswith("__")
        and (isinstance(member, functools.cached_property) or not inspect.isroutine(member))
    }
    return dict(sorted((names | _field_annotations(cls)).items()))


def _as_data(value: Any, as_float: bool) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | str | complex):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, int) and not as_float else float(value)
    if isinstance(value, list | tuple):
        mixed = any(isinstance(item, float) for item in value)
        items = [_as_data(item, as_float or mixed) for item in value]
        if any(item is _NOT_DATA for item in items):
            return _NOT_DATA
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        return np.asarray(value, dtype=np.float64 if as_float else None, order="C")
    return _NOT_DATA
