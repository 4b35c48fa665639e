"""Results as plain data, for JSON."""

import json
import math
from typing import Any

import attrs
import numpy as np


def as_plain(value: Any) -> Any:
    """Mirror a record's attributes in dictionaries, lists and numbers.

    JSON has no NaN or infinity, so they become None. A field that is marked
    ``metadata={"json": False}``, as bulky working data are, is left out.
    """
    if attrs.has(type(value)):
        return {
            field.alias: as_plain(getattr(value, field.name))
            for field in attrs.fields(type(value))
            if field.metadata.get("json", True)
        }
    if isinstance(value, np.ndarray | np.generic):
        return as_plain(value.tolist())
    if isinstance(value, dict):
        return {key: as_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(result: Any) -> str:
    return json.dumps(as_plain(result), allow_nan=False)
