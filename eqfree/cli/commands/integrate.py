"""``eqfree integrate``."""

import argparse
from typing import Any

import eqfree as eq
from eqfree.cli.driver_options import add_driver_options, run_driver
from eqfree.cli.sampling_options import add_sampling_options
from eqfree.cli.vectors import add_start_and_tolerance, add_vector

POINTS = 101


def register(commands: Any) -> None:
    parser = commands.add_parser("integrate", help="follow the coarse drift over a long time")
    add_sampling_options(parser)
    add_start_and_tolerance(parser)
    add_vector(
        parser,
        "--times",
        f"the times to report, from the start on; two give {POINTS} evenly spaced ones",
        required=True,
    )
    parser.add_argument("--max-step", type=float, metavar="T", help="the longest coarse step")
    add_driver_options(parser, burst=False)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from eqfree.core.inputs import as_times

    times = as_times(arguments.times, "--times")
    times = np.linspace(times[0], times[1], POINTS) if times.size == 2 else times
    run_driver(arguments, eq.integrate_projective, arguments.x0, times, max_step=arguments.max_step)
