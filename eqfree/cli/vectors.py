"""Numbers on the command line."""

import argparse
from typing import Any


class _Vector(argparse.Action):
    """Take numbers that are parted by spaces or commas, with or without brackets."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: str | None = None) -> None:
        words = " ".join(values).translate(str.maketrans(",[]()", "     ")).split()
        try:
            setattr(namespace, self.dest, [float(word) for word in words])
        except ValueError:
            parser.error(f"{option} takes numbers, such as 0.9 or -1,2.5, not {' '.join(values)!r}")


def add_vector(parser: argparse.ArgumentParser, option: str, help: str, **options: Any) -> None:
    """Add an option whose value is a list of floats."""
    parser.add_argument(option, action=_Vector, nargs="+", help=help, **options)


def add_start_and_tolerance(parser: argparse.ArgumentParser) -> None:
    add_vector(parser, "--x0", "the start, such as 0.9 or -1,2.5", required=True)
    add_vector(parser, "--tol", "the half-width of the 95%% interval; one, or one per variable")
