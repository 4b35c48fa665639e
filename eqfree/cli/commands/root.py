"""``eqfree root``."""

import argparse
from typing import Any

import eqfree as eq
from eqfree.cli.model_options import add_burst_option, add_estimator_option, build_estimator
from eqfree.cli.output import add_output_options, report
from eqfree.cli.sampling_options import add_sampling_options, build_sampler
from eqfree.cli.vectors import add_start_and_tolerance


def register(commands: Any) -> None:
    parser = commands.add_parser("root", help="find the coarse root nearest a start")
    add_sampling_options(parser)
    add_start_and_tolerance(parser)
    add_burst_option(parser)
    add_estimator_option(parser)
    add_output_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    report(
        arguments,
        lambda: eq.find_root(
            build_sampler(arguments),
            arguments.x0,
            tol=arguments.tol,
            estimator=build_estimator(arguments),
            burst=arguments.burst,
        ),
    )
