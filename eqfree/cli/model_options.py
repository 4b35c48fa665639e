"""The options that name a model, and say how its bursts are run and fitted."""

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
    return eq.load_model(arguments.model, **dict(map(_parse_setting, arguments.set)))


def _parse_setting(setting: str) -> tuple[str, Any]:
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


def add_burst_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--burst", type=float, metavar="T", help="override the burst length")


def add_estimator_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--estimator",
        default="least-squares",
        metavar="NAME",
        help="least-squares (default), p-variation, or with settings: p-variation:p=1.5,eps=0.1",
    )


def build_estimator(arguments: argparse.Namespace) -> "eq.Estimator":
    from eqfree.core.inputs import unknown_name

    classes = {"least-squares": "LeastSquares", "p-variation": "PVariation"}
    name, _, text = arguments.estimator.partition(":")
    plain = name.lower().replace("-", "").replace("_", "")
    for class_name in classes.values():
        if plain == class_name.lower():
            settings = [item if "=" in item else f"p={item}" for item in text.split(",") if item]
            try:
                return getattr(eq, class_name)(**dict(map(_parse_setting, settings)))
            except TypeError as error:
                raise InputError(f"--estimator {arguments.estimator}: {error}") from None
    raise unknown_name("estimator", name, classes)
