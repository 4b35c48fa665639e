"""Rebuild the table of mean p-variations that PVariation is calibrated with.

    python benchmarks/calibrate_p_variation.py > eqfree/estimators/p_variation/table.csv

It takes about three minutes of CPU time, and gives the same digits on every run.
"""

import itertools
import math
import sys

import numpy as np

import eqfree as eq
from eqfree.theory.multiscale_ou import displacement

EXPONENTS = (1.0, 1.1, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0)
STEPS = tuple(2**power for power in range(2, 11))
MEMORIES = (-0.5, -0.25, 0.0, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
POINTS_PER_CELL = 2**25
MOST_PATHS = 2**19


def unit_paths(steps: int, memory: float) -> np.ndarray:
    """Sample paths with sigma^2 dt = 1. Cells of one length share a seed, to vary smoothly."""
    count = min(POINTS_PER_CELL // steps, MOST_PATHS)
    eps = math.sqrt(max(memory, 1e-12))
    paths = eq.multiscale_ou_path(steps, 1.0, eps=eps, size=count, rng=steps)
    if memory < 0:
        paths += np.random.default_rng([steps, 1]).normal(0, math.sqrt(-memory / 2), paths.shape)
    return paths


def cell(paths: np.ndarray, memory: float, p: float) -> tuple[float, float]:
    """Return the table's entry and its standard error."""
    if p == 1:
        return math.log(2 / math.pi), 0.0
    steps = paths.shape[1] - 1
    variations = eq.p_variation(paths, p, batch=True) / steps
    # The total variation has a known mean, so it serves as a control variate.
    control = eq.p_variation(paths, 1, batch=True) / steps
    control -= math.sqrt(2 / math.pi * displacement(1, memory))
    variations -= np.polyfit(control, variations, 1)[0] * control
    mean = variations.mean()
    gain = 2 / p * math.log(mean) - math.log(displacement(1, memory))
    return gain, 2 / p * variations.std() / mean / math.sqrt(len(paths))


if __name__ == "__main__":
    rows = []
    for steps, memory in itertools.product(STEPS, MEMORIES):
        paths = unit_paths(steps, memory)
        rows += [(steps, memory, p, *cell(paths, memory, p)) for p in EXPONENTS]
    formats = ["%g", "%g", "%g", "%.5f", "%.5f"]
    np.savetxt(sys.stdout, rows, formats, delimiter=",", header="steps,memory,p,gain,stderr")
