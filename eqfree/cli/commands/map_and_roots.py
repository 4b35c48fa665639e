"""``eqfree map`` and ``eqfree roots``."""

import argparse
from typing import Any

import eqfree as eq
from eqfree.cli.driver_options import add_driver_options, run_driver
from eqfree.cli.sampling_options import add_sampling_options
from eqfree.cli.vectors import add_vector
from eqfree.core.errors import InputError


def register(commands: Any) -> None:
    for name, driver, summary, subject in (
        ("map", "map_field", "fit the drift and diffusion over a box", "the drift's band"),
        ("roots", "find_roots", "find every coarse root in a box", "each root's interval"),
    ):
        parser = commands.add_parser(name, help=summary)
        add_sampling_options(parser)
        add_vector(parser, "--bounds", "low and high for each variable: -2,2 0,5", required=True)
        add_vector(parser, "--tol", f"the 95%% half-width of {subject}; one, or one per variable")
        add_driver_options(parser)
        parser.set_defaults(run=run, driver=driver)


def run(arguments: argparse.Namespace) -> None:
    if len(arguments.bounds) % 2:
        raise InputError("--bounds takes two numbers for each variable, its low and its high.")
    pairs = list(zip(arguments.bounds[::2], arguments.bounds[1::2], strict=True))
    run_driver(arguments, getattr(eq, arguments.driver), pairs)
