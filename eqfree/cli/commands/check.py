"""``eqfree check``."""

import argparse
from typing import Any

import eqfree as eq
from eqfree.cli.output import report
from eqfree.cli.sampling_options import add_sampling_options, build_sampler
from eqfree.cli.vectors import add_vector


def register(commands: Any) -> None:
    parser = commands.add_parser("check", help="test what the drivers assume of a model")
    add_sampling_options(parser)
    add_vector(parser, "--x0", "the coarse state to test at, such as 0.9 or -1,2.5", required=True)
    parser.add_argument("--time", type=float, default=0.0, metavar="T", help="when bursts start")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(run=run, plot=None, save=None)


def run(arguments: argparse.Namespace) -> int:
    """The exit status is 1 if a check fails."""
    found = report(
        arguments, lambda: eq.check_model(build_sampler(arguments), arguments.x0, t=arguments.time)
    )
    return 0 if found.ok else 1
