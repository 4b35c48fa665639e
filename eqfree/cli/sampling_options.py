"""The options that set up a Sampler."""

import argparse

import eqfree as eq
from eqfree.cli.model_options import add_model_options, build_model


def add_sampling_options(parser: argparse.ArgumentParser) -> None:
    """Add MODEL, --set and the sampler's own options."""
    add_model_options(parser)
    parser.add_argument("--seed", type=int, metavar="N", help="makes the run repeatable")
    parser.add_argument(
        "--budget", type=float, metavar="T", help="the most micro time; without --tol, all is spent"
    )
    parser.add_argument("--workers", type=int, metavar="N", help="run bursts on N cores")
    parser.add_argument(
        "--store", metavar="FOLDER", help="keep finished bursts there; run again to resume"
    )
    parser.add_argument("--timeout", type=float, metavar="S", help="the most seconds for one burst")


def build_sampler(arguments: argparse.Namespace) -> "eq.Sampler":
    names = "workers", "store", "budget", "timeout"
    options = {name: getattr(arguments, name) for name in names}
    return eq.Sampler(build_model(arguments), rng=arguments.seed, **options)
