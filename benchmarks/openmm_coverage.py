"""Coverage and cost of find_root, untuned, on the OpenMM example.

Usage: python benchmarks/openmm_coverage.py [REPEATS]
"""

import pathlib
import sys

import numpy as np

import eqfree as eq

EXAMPLE = pathlib.Path(__file__).parents[1] / "examples" / "simulators" / "openmm_well.py"
BOLTZMANN = 0.0083144626
STARTS_AND_TOLERANCES = (-0.9, 0.05), (0.0, 0.1), (0.9, 0.05)


def main(repeats):
    model = eq.load_model(f"{EXAMPLE}:OpenMMWell")
    mobility = 1 / (model.mass * model.friction)
    diffusion = 2 * BOLTZMANN * model.temperature * mobility
    print("root     tol   coverage  median cost over the information limit")
    roots = np.sort(np.roots([20, 0, -20, 1.5]))
    for truth, (start, tol) in zip(roots, STARTS_AND_TOLERANCES, strict=True):
        limit = 1.96**2 * diffusion / (mobility * (60 * truth**2 - 20) * tol) ** 2
        found = [eq.find_root(eq.Sampler(model, rng=s), start, tol=tol) for s in range(repeats)]
        coverage = np.mean([root.x.covers(truth)[0] for root in found])
        cost = np.median([root.cost.micro_time for root in found]) / limit
        print(f"{truth:6.3f}  {tol:5.2f}  {coverage:8.2f}  {cost:5.2f}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50)
