"""Micro time for a root to one tolerance: find_root beside Newton's method and scipy.optimize.root.

The peers are handed good settings: the burst and healing, a difference step, common random
numbers. Their cost is scaled, by the square of their measured error, to find_root's tolerance.

Usage: python benchmarks/root_peers.py [REPEATS]
"""

import sys

import numpy as np
from root_coverage import CASES
from scipy import optimize

import eqfree as eq

TIMES = np.array([0, 0.02])
BURSTS, STEP, ITERATIONS = 20_000, 0.1, 5


def drift(sampler, x, stream):
    paths = sampler.sample(x, TIMES, BURSTS, stream=stream).paths
    return (paths[:, 1] - paths[:, 0]).mean(axis=0) / TIMES[1]


def newton(sampler, x):
    for stream in range(ITERATIONS):
        here = drift(sampler, x, stream)
        x = x - STEP * here / (drift(sampler, x + STEP, stream) - here)
    return x[0]


def scipy_frozen(sampler, x):
    return optimize.root(lambda x: drift(sampler, x, 0), x, options={"xtol": 1e-3}).x[0]


def scipy_default(sampler, x):
    return optimize.root(lambda x: drift(sampler, x, None), x).x[0]


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 100
    print(
        f"{'case':14} {'method':32} {'RMSE':>8} {'micro time':>11} {'at tol':>9} {'over ours':>9}"
    )
    for name in ("well stable", "well unstable"):
        case, ours = CASES[name], None
        methods = {
            "find_root, as a black box": lambda s, x, tol=case.tol: eq.find_root(
                s, x, tol=tol
            ).x.value[0],
            "Newton, common numbers": newton,
            "scipy root, frozen seed": scipy_frozen,
            "scipy root, defaults": scipy_default,
        }
        for label, method in methods.items():
            samplers = [
                eq.Sampler(case.model, rng=seed, workers=1, black_box=True)
                for seed in range(repeats)
            ]
            errors = [method(sampler, np.array([case.x0])) - case.root for sampler in samplers]
            error = np.sqrt(np.mean(np.square(errors)))
            cost = np.mean([sampler.cost.micro_time for sampler in samplers])
            scaled = cost * (1.96 * error / case.tol) ** 2 if ours else cost
            ours = ours or cost
            print(
                f"{name:14} {label:32} {error:8.4f} {cost:11.0f} {scaled:9.0f} {scaled / ours:9.1f}"
            )
