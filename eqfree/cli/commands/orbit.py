"""``eqfree orbit``."""

import argparse
from typing import Any

import eqfree as eq
from eqfree.cli.driver_options import add_driver_options, run_driver
from eqfree.cli.sampling_options import add_sampling_options
from eqfree.cli.vectors import add_start_and_tolerance


def register(commands: Any) -> None:
    parser = commands.add_parser("orbit", help="find the coarse orbit of a forced model")
    add_sampling_options(parser)
    add_start_and_tolerance(parser)
    parser.add_argument("--period", type=float, help="by default, the model's parameter `period`")
    add_driver_options(parser, burst=False)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    run_driver(arguments, _find, arguments.x0, arguments.period)


def _find(sampler: "eq.Sampler", x0: list[float], period: Any, **options: Any) -> "eq.Orbit":
    period = getattr(sampler.model, "period", None) if period is None else period
    if period is None:
        raise eq.InputError("Give --period, since the model has no parameter of that name.")
    return eq.find_orbit(sampler, x0, period=period, **options)
