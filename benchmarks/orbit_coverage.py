"""Coverage of find_orbit on the periodic fractional OU process, and on a forced double well.

Usage: python benchmarks/orbit_coverage.py [REPEATS] [CASE ...]
"""

import math
import sys

import attrs
import numpy as np
from scipy import linalg, optimize

import eqfree as eq


@attrs.frozen(kw_only=True)
class ForcedWell(eq.SDEModel):
    dt: float = 0.001

    def drift(self, z, t):
        return (z[0] - z[0] ** 3 + 0.5 * math.cos(2 * math.pi * t),)

    def noise(self, z, t):
        return (0.4,)


def fokker_planck_orbit(bracket, points=301, steps=100):
    """Return a fixed point of x -> E[x(1) | x] and its multiplier, from the backward equation."""
    grid, width = np.linspace(-2.2, 2.2, points, retstep=True)
    mean = grid.copy()
    for t in (np.arange(steps, 0, -1) - 0.5) / steps:
        flow = ForcedWell().drift((grid,), t)[0] / (2 * width)
        jumps = np.diag((0.08 / width**2 + flow)[:-1], 1) + np.diag(
            (0.08 / width**2 - flow)[1:], -1
        )
        mean = linalg.expm((jumps - np.diag(jumps.sum(axis=1))) / steps) @ mean
    x = optimize.brentq(lambda x: np.interp(x, grid, mean) - x, *bracket)
    return x, np.interp(x, grid, np.gradient(mean, grid))


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 200
    cases = {
        f"periodic-fou, H = {hurst}": (
            eq.load_model("periodic-fou", hurst=hurst),
            0.0,
            1.2893936,
            math.exp(-1),
        )
        for hurst in (0.3, 0.5, 0.7)
    }
    cases["forced well, stable"] = ForcedWell(), 1.2, *fokker_planck_orbit((0.5, 1.5))
    cases["forced well, unstable"] = ForcedWell(), 0.1, *fokker_planck_orbit((-0.4, 0.4))
    print(f"{'case':26} covers x  multiplier  median bursts")
    for name, (model, x0, x, multiplier) in cases.items():
        if sys.argv[2:] and not any(word in name for word in sys.argv[2:]):
            continue
        samplers = (eq.Sampler(model, rng=seed, workers=1) for seed in range(repeats))
        orbits = [eq.find_orbit(sampler, x0, period=1, tol=0.02) for sampler in samplers]
        hits = np.mean(
            [(o.x.covers(x)[0], o.multipliers.covers(multiplier)[0]) for o in orbits], axis=0
        )
        bursts = np.median([orbit.cost.bursts for orbit in orbits])
        print(f"{name:26} {hits[0]:8.3f} {hits[1]:11.3f} {bursts:14.0f}", flush=True)
