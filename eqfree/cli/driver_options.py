"""What the commands that run a driver share."""

import argparse
from collections.abc import Callable
from typing import Any

import eqfree as eq
from eqfree.cli.model_options import parse_setting
from eqfree.cli.output import add_output_options, report
from eqfree.cli.sampling_options import build_sampler
from eqfree.core.errors import InputError

ESTIMATORS = {"least-squares": "LeastSquares", "p-variation": "PVariation"}


def add_driver_options(parser: argparse.ArgumentParser, *, burst: bool = True) -> None:
    """Add --burst, --estimator and the output options."""
    if burst:
        parser.add_argument("--burst", type=float, metavar="T", help="override the burst length")
    parser.add_argument(
        "--estimator",
        default="least-squares",
        metavar="NAME",
        help="least-squares (default), p-variation, or with settings: p-variation:p=1.5,eps=0.1",
    )
    add_output_options(parser)


def run_driver(
    arguments: argparse.Namespace, driver: Callable[..., Any], *given: Any, **options: Any
) -> None:
    """Report ``driver(sampler, *given, **options)``, with the options that drivers share."""
    options |= {"tol": arguments.tol, "estimator": _build_estimator(arguments.estimator)}
    if "burst" in arguments:
        options["burst"] = arguments.burst
    report(arguments, lambda: driver(build_sampler(arguments), *given, **options))


def _build_estimator(choice: str) -> "eq.Estimator":
    from eqfree.core.inputs import unknown_name

    name, _, text = choice.partition(":")
    plain = name.lower().replace("-", "").replace("_", "")
    for class_name in ESTIMATORS.values():
        if plain == class_name.lower():
            settings = [item if "=" in item else f"p={item}" for item in text.split(",") if item]
            try:
                return getattr(eq, class_name)(**dict(map(parse_setting, settings)))
            except TypeError as error:
                raise InputError(f"--estimator {choice}: {error}") from None
    raise unknown_name("estimator", name, ESTIMATORS)
