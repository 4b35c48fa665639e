"""``eqfree trace``."""

import argparse
from typing import Any

import eqfree as eq
from eqfree.cli.driver_options import add_driver_options, run_driver
from eqfree.cli.sampling_options import add_sampling_options
from eqfree.cli.vectors import add_start_and_tolerance, add_vector


def register(commands: Any) -> None:
    parser = commands.add_parser("trace", help="follow a root as a parameter changes")
    add_sampling_options(parser)
    add_start_and_tolerance(parser)
    parser.add_argument("--parameter", required=True, metavar="NAME", help="the field to vary")
    add_vector(parser, "--bounds", "its lowest and highest value, such as -0.6,0.6", required=True)
    parser.add_argument(
        "--parameter-tol",
        type=float,
        metavar="TOL",
        help="for events; by default 1%% of the bounds",
    )
    add_driver_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    given = arguments.x0, arguments.parameter, arguments.bounds
    run_driver(arguments, eq.trace_branch, *given, parameter_tol=arguments.parameter_tol)
