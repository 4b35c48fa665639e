"""The entry point."""

import argparse
import importlib
import io
import pkgutil
import re
import sys
from collections.abc import Sequence
from typing import Any

import eqfree as eq
from eqfree.cli import commands
from eqfree.core.errors import EqfreeError, InputError


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # This is argparse's own rule from Python 3.14. Earlier, -1e-3 and -0.5,2 pass for options.
        self._negative_number_matcher = re.compile(r"-\.?\d")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 2 for bad input and 1 for any other failure."""
    parser = _Parser(prog="eqfree", description="Coarse answers from a noisy micro-simulator.")
    parser.add_argument("--version", action="version", version=f"eqfree {eq.__version__}")
    choices = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(choices)
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows cannot carry every name of a variable.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return arguments.run(arguments) or 0
    except (EqfreeError, OSError, MemoryError) as error:
        print(f"eqfree: {type(error).__name__}: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("eqfree: interrupted", file=sys.stderr)
        return 130
