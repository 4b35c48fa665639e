"""Finding a model by name."""

import hashlib
import importlib
import importlib.metadata
import pathlib
import sys
import types
from typing import Any

from eqfree.core.errors import EqfreeError, InputError
from eqfree.core.inputs import unknown_name
from eqfree.micro.model import MicroModel
from eqfree.micro.parameters import build

ENTRY_POINTS = "eqfree.models"


def available_models() -> list[str]:
    """List the names that installed packages register in the group ``eqfree.models``."""
    return sorted(importlib.metadata.entry_points(group=ENTRY_POINTS).names)


def load_model(name: str, /, **parameters: Any) -> MicroModel:
    """Build a model from a registered name, ``module:Class`` or ``file.py:Class``.

    ``parameters`` set its fields.
    """
    return build(model_class(name), parameters)


def model_class(name: str) -> type[MicroModel]:
    """Import the class that ``load_model`` would build."""
    if ":" not in name or name.endswith(".py"):
        name = _registered(name)
    place, _, class_name = name.rpartition(":")
    try:
        module = _run_file(place) if place.endswith(".py") else importlib.import_module(place)
    except EqfreeError:
        raise
    except Exception as error:
        raise InputError(f"Cannot load {place}: {type(error).__name__}: {error}") from error
    models = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, MicroModel)
    }
    if class_name not in models:
        raise unknown_name(f"MicroModel subclass in {place}:", class_name, models)
    return models[class_name]


def _registered(name: str) -> str:
    if name.endswith(".py"):
        raise InputError(f"Name the class in the file too, as in {name}:MyModel.")
    points = importlib.metadata.entry_points(group=ENTRY_POINTS)
    if name not in points.names:
        raise unknown_name("model", name, points.names)
    return f"{points[name].module}:{points[name].attr}"


def _run_file(file: str) -> types.ModuleType:
    """Run a file afresh, under a name that cannot shadow a module, with its folder importable."""
    path = pathlib.Path(file).expanduser().resolve()
    source = path.read_bytes()
    module = types.ModuleType(f"{path.stem}_{hashlib.sha256(source).hexdigest()[:8]}")
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    sys.modules[module.__name__] = module
    # The import system's bytecode cache would miss an edit made within the same second.
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module
