"""Coverage and cost of find_root, untuned, on the bundled reaction networks.

Usage: python benchmarks/network_roots.py [REPEATS] [CASE ...]
"""

import numpy as np
from root_coverage import Case, main
from scipy import optimize

import eqfree as eq


def case(name: str, x0: list[float], tol: float, near: list[float], **parameters) -> Case:
    """Take the true root, Jacobian and diffusion from the network's exact drift."""
    model = eq.load_model(name, **parameters)
    root = optimize.fsolve(model.limit_drift, near)
    jacobian = optimize.approx_fprime(root, model.limit_drift, 1e-7 * np.maximum(abs(root), 1))
    return Case(model, x0, tol, root, jacobian, model.limit_diffusion(root))


CASES = {
    "Schloegl low": case("schloegl", [110], 1, [85]),
    "Schloegl unstable": case("schloegl", [280], 4, [248]),
    "Schloegl high": case("schloegl", [520], 2, [570]),
    "Schloegl low, tight": case("schloegl", [110], 0.1, [85]),
    "Schloegl unstable, tight": case("schloegl", [280], 0.4, [248]),
    "Schloegl high, tight": case("schloegl", [520], 0.2, [570]),
    "CO oxidation, rich in O": case("co-oxidation", [0.15, 0.6], 0.002, [0.13, 0.62]),
    "CO oxidation, saddle": case("co-oxidation", [0.75, 0.08], 0.002, [0.8, 0.06]),
    "CO oxidation, rich in CO": case("co-oxidation", [0.95, 0.01], 0.0005, [0.97, 0.002]),
    "Curie-Weiss stable": case("curie-weiss", [0.7], 0.002, [0.86]),
    "Curie-Weiss unstable": case("curie-weiss", [0.1], 0.01, [0.0]),
}

if __name__ == "__main__":
    main(CASES)
