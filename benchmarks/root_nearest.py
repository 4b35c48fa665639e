"""The share of searches that end at the nearer root, from up to a third of the way to the next.

Usage: python benchmarks/root_nearest.py [REPEATS]
"""

import itertools
import sys

import numpy as np
from root_coverage import BAD, GOOD, INDUCED, RIPPLED

import eqfree as eq

WELL_ROOTS = (-0.8788851, -0.2091488, 1.0880339)
CASES = {
    "double well": (GOOD, WELL_ROOTS, 0.02),
    "double well, bad lift": (BAD, WELL_ROOTS, 0.02),
    "noise-induced drift": (INDUCED, (-0.487, 0.0, 0.487), 0.05),
    "two-scale potential": (RIPPLED, (-1.0, 0.0, 1.0), 0.06),
}


def ends_at_nearer_root(model, roots, tol, seed):
    rng = np.random.default_rng(seed)
    pairs = [*itertools.pairwise(roots), *itertools.pairwise(roots[::-1])]
    near, far = pairs[seed % len(pairs)]
    start = near + (far - near) * rng.uniform(0, 1 / 3)
    try:
        found = eq.find_root(eq.Sampler(model, rng=rng, workers=1), start, tol=tol).x.value[0]
    except eq.EqfreeError:
        return False
    return min(roots, key=lambda root: abs(root - found)) == near


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 200
    for name, case in CASES.items():
        share = np.mean([ends_at_nearer_root(*case, seed) for seed in range(repeats)])
        print(f"{name:24} {share:.3f}", flush=True)
