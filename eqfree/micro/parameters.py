"""A model's fields: checking their names, and describing their values."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import attrs
import numpy as np

from eqfree.core.errors import EqfreeError, InputError
from eqfree.core.inputs import unknown_name
from eqfree.micro.model import MicroModel

Model = TypeVar("Model", bound=MicroModel)


def parameter_fields(cls: type) -> dict[str, "attrs.Attribute[Any]"]:
    """Return the fields of a model class by the names that its constructor takes."""
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return {field.alias: field for field in fields if field.init}


def build(cls: type[Model], parameters: Mapping[str, Any]) -> Model:
    """Construct a model, naming any parameter that it does not have."""
    cls.__new__(cls)  # refuses a missing decorator, which would hide the parameters
    return _construct(cls, cls, parameters)


def with_parameters(model: Model, changes: Mapping[str, Any]) -> Model:
    """Copy a model with some parameters changed."""
    original: Any = model
    return _construct(type(model), lambda **new: attrs.evolve(original, **new), changes)


def _construct(cls: type, make: Callable[..., Model], parameters: Mapping[str, Any]) -> Model:
    known = parameter_fields(cls)
    for name in parameters.keys() - known:
        raise unknown_name(f"parameter of {cls.__name__}:", name, known)
    for name, value in parameters.items():
        if (
            isinstance(value, str)
            and known[name].type in (float, int, "float", "int")
            and not known[name].converter
        ):
            raise InputError(f"{cls.__name__}.{name} must be a number, not {value!r}.")
    try:
        return make(**parameters)
    except EqfreeError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{cls.__name__} cannot be built: {error}") from error


def plain_parameters(model: MicroModel) -> dict[str, Any]:
    """Return the fields as numbers, text and lists, with anything else by its name."""
    fields = parameter_fields(type(model))
    return {alias: _plain(getattr(model, field.name)) for alias, field in fields.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return getattr(value, "__qualname__", None) or str(value)
