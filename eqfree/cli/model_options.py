"""The options that name a model and set its parameters."""

import argparse
import contextlib
import os
import sys
import tomllib
from typing import Any

import eqfree as eq
from eqfree.core.errors import InputError


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a name from `eqfree models`, module:Class or file.py:Class")
    parser.add_argument(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME=VALUE",
        help="set a parameter of the model; may be repeated",
    )


def build_model(arguments: argparse.Namespace) -> "eq.MicroModel":
    # As under `python -m`, modules in the working folder can be named.
    sys.path.append(os.getcwd())
    return eq.load_model(arguments.model, **dict(map(parse_setting, arguments.set)))


def parse_setting(setting: str) -> tuple[str, Any]:
    name, equals, text = (part.strip() for part in setting.partition("="))
    if not (name and equals):
        raise InputError(f"--set takes NAME=VALUE, as in --set c=0.1, not {setting!r}.")
    return name, _parse_value(text)


def _parse_value(text: str) -> Any:
    """Read a number, true, false, none or a list; anything else stays text."""
    words = {"true": True, "false": False, "none": None}
    if text.lower() in words:
        return words[text.lower()]
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    if "," in text or text.startswith("["):
        with contextlib.suppress(tomllib.TOMLDecodeError):
            items = text[1:-1] if text[0] in "[(" else text
            return tuple(tomllib.loads(f"items = [{items}]")["items"])
    return text
