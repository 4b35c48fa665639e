"""``eqfree models``."""

import argparse
from typing import Any

import eqfree as eq


def register(commands: Any) -> None:
    parser = commands.add_parser("models", help="list the registered models and their parameters")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    for name in eq.available_models():
        print(name)
        try:
            model = eq.load_model(name)
        except eq.InputError as error:
            print(f"    {error}")
        else:
            summary = (type(model).__doc__ or "").strip().partition("\n")[0]
            print(f"    {summary}\n    {model!r}" if summary else f"    {model!r}")
