"""Printing, plotting and saving a command's result."""

import argparse
import contextlib
import pathlib
import sys
from collections.abc import Callable
from typing import Any

import eqfree as eq
from eqfree.core.errors import InputError


def add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--plot", metavar="FILE", help="write a figure (.png, .pdf, .svg)")
    parser.add_argument("--save", metavar="FILE", help="write the whole result, for eq.load")


def report(arguments: argparse.Namespace, compute: Callable[[], Any]) -> Any:
    """Check that the output files can be written, then compute a result and give it out."""
    from eqfree.io.plain import as_json

    for file in filter(None, (arguments.plot, arguments.save)):
        if not pathlib.Path(file).parent.is_dir() or pathlib.Path(file).is_dir():
            raise InputError(f"Cannot write {file}: it must be a file in a folder that exists.")
    if arguments.save:
        from eqfree.io.archive import check_target

        check_target(arguments.save)
    figure_format = _figure_format(arguments.plot) if arguments.plot else None
    # What a model prints must not end up inside the JSON.
    with contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout):
        result = compute()
    if arguments.json:
        print(as_json(result))
    else:
        print("\n".join(map(str, result)) or "None found." if isinstance(result, list) else result)
    if arguments.save:
        eq.save(result, arguments.save)
    if arguments.plot:
        eq.plot(result).savefig(arguments.plot, format=figure_format, dpi=150)
    return result


def _figure_format(file: str) -> str:
    from matplotlib.backend_bases import FigureCanvasBase

    ending = pathlib.Path(file).suffix.lower().removeprefix(".") or "png"
    if ending not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"Cannot write a figure as .{ending}. Use .png, .pdf or .svg.")
    return ending
