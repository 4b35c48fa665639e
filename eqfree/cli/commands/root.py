"""``eqfree root``."""

import argparse
from typing import Any

import eqfree as eq
from eqfree.cli.driver_options import add_driver_options, run_driver
from eqfree.cli.sampling_options import add_sampling_options
from eqfree.cli.vectors import add_start_and_tolerance


def register(commands: Any) -> None:
    parser = commands.add_parser("root", help="find the coarse root nearest a start")
    add_sampling_options(parser)
    add_start_and_tolerance(parser)
    add_driver_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    run_driver(arguments, eq.find_root, arguments.x0)
