"""Seconds for a root of the double well: find_root beside Newton's method on a NumPy ensemble.

The ensemble is vectorised, stays in the cache and allocates nothing in its loop. Newton's method is
handed a good lift, a burst short enough to have no bias that matters, a difference step, common
random numbers, and the number of bursts that gives the tolerance. "Plain" takes five equal steps.
"Staged" takes its slope and its early steps from small ensembles, and so comes near the
information limit.

Usage: python benchmarks/root_wall_clock.py [REPEATS]
find_root, being quick, runs nine times as often.
"""

import sys
import time

import numpy as np
from root_coverage import CASES

import eqfree as eq

CASE = CASES["well stable"]
WELL = CASE.model
STEPS, DIFFERENCE, CHUNK = 2, 0.02, 8192


def drift(x0, bursts, seed):
    rng, total = np.random.Generator(np.random.SFC64(seed)), 0.0
    kicks = np.sqrt(WELL.dt) * np.array([[WELL.sigma], [0.5 * np.sqrt(2 / WELL.eps)]])
    x, y, work = np.empty((3, CHUNK))
    noise, chunks = np.empty((2, CHUNK)), int(bursts) // CHUNK + 1
    for _ in range(chunks):
        x[:] = x0
        rng.standard_normal(out=y)
        y *= 0.5
        y += x0
        for _ in range(STEPS):
            rng.standard_normal(out=noise)
            noise *= kicks
            np.multiply(x, x, out=work)
            work *= x
            np.subtract(y, work, out=work)
            work += WELL.c
            work *= WELL.dt
            noise[0] += work
            np.subtract(x, y, out=work)
            work *= WELL.dt / WELL.eps
            noise[1] += work
            x += noise[0]
            y += noise[1]
        total += x.mean() - x0
    return total / (chunks * STEPS * WELL.dt)


def newton(shares, tol, seed):
    """Take a step for each pair of shares of the final ensemble: for the value, and the slope."""
    x = CASE.x0
    bursts = WELL.sigma**2 * (1.96 / (CASE.jacobian * tol)) ** 2 / (STEPS * WELL.dt)
    for step, (value, slope) in enumerate(shares):
        here = drift(x, value * bursts, [seed, step])
        base = here if slope == value else drift(x, slope * bursts, [seed, step])
        x -= DIFFERENCE * here / (drift(x + DIFFERENCE, slope * bursts, [seed, step]) - base)
    return x


METHODS = {
    "find_root": lambda tol, seed: eq.find_root(
        eq.Sampler(WELL, rng=seed), CASE.x0, tol=tol
    ).x.value[0],
    "Newton, plain": lambda tol, seed: newton([(1, 1)] * 5, tol, seed),
    "Newton, staged": lambda tol, seed: newton([(0.01, 0)] * 3 + [(1, 0)], tol, seed),
}

if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 1
    METHODS["find_root"](0.01, 0)
    print(f"{'tol':>7} {'method':15} {'seconds':>8} {'over ours':>9} {'worst error / tol':>18}")
    for tol in (0.005, 0.001, 0.0005):
        ours = None
        for name, method in METHODS.items():
            seconds, errors = [], []
            for seed in range(repeats if ours else 9 * repeats):
                began = time.perf_counter()
                errors.append(abs(method(tol, seed) - CASE.root) / tol)
                seconds.append(time.perf_counter() - began)
            taken = np.median(seconds)
            ours = ours or taken
            print(
                f"{tol:7g} {name:15} {taken:8.3f} {taken / ours:9.1f} {max(errors):18.2f}",
                flush=True,
            )
