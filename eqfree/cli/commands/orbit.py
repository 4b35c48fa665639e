"""``eqfree orbit``."""

import argparse
from typing import Any

import eqfree as eq
from eqfree.cli.model_options import add_estimator_option, build_estimator
from eqfree.cli.output import add_output_options, report
from eqfree.cli.sampling_options import add_sampling_options, build_sampler
from eqfree.cli.vectors import add_start_and_tolerance


def register(commands: Any) -> None:
    parser = commands.add_parser("orbit", help="find the coarse orbit of a forced model")
    add_sampling_options(parser)
    add_start_and_tolerance(parser)
    parser.add_argument("--period", type=float, help="by default, the model's parameter `period`")
    add_estimator_option(parser)
    add_output_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    report(arguments, lambda: _find(arguments))


def _find(arguments: argparse.Namespace) -> "eq.Orbit":
    sampler, estimator = build_sampler(arguments), build_estimator(arguments)
    period = (
        getattr(sampler.model, "period", None) if arguments.period is None else arguments.period
    )
    if period is None:
        raise eq.InputError("Give --period, since the model has no parameter of that name.")
    return eq.find_orbit(
        sampler, arguments.x0, period=period, tol=arguments.tol, estimator=estimator
    )
