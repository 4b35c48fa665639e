"""Printing, plotting and saving a command's result."""

import argparse
import contextlib
import pathlib
import sys
from collections.abc import Callable
from typing import Any

import eqfree as eq
from eqfree.core.errors import InputError
from eqfree.core.files import as_target, atomic_write


def add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--plot", metavar="FILE", help="write a figure (.png, .pdf, .svg)")
    parser.add_argument("--save", metavar="FILE", help="write the whole result, for eq.load")


def report(arguments: argparse.Namespace, compute: Callable[[], Any]) -> Any:
    """Check that the output files can be written, then compute a result and give it out."""
    from eqfree.io.archive import check_target
    from eqfree.io.plain import as_json

    saved = check_target(arguments.save) if arguments.save else None
    figure = as_target(arguments.plot) if arguments.plot else None
    if saved and saved == figure:
        raise InputError(f"--plot and --save both name {saved}. Give each a file of its own.")
    figure_format = _figure_format(arguments.plot) if figure else None
    # What a model prints must not end up inside the JSON.
    with contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout):
        result = compute()
    try:
        print(as_json(result) if arguments.json else _as_text(result))
    finally:
        # A closed pipe must not cost the result of a long run.
        if saved:
            eq.save(result, saved)
    if figure:
        with atomic_write(figure) as file:
            eq.plot(result).savefig(file, format=figure_format, dpi=150)
    return result


def _as_text(result: Any) -> str:
    return "\n".join(map(str, result)) or "None found." if isinstance(result, list) else str(result)


def _figure_format(file: str) -> str:
    from matplotlib.backend_bases import FigureCanvasBase

    ending = pathlib.Path(file).suffix.lower().removeprefix(".") or "png"
    if ending not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"Cannot write a figure as .{ending}. Use .png, .pdf or .svg.")
    return ending
