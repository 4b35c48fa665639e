"""How often trace_branch finds known events, covers them, and invents others; and what it costs.

Usage: python benchmarks/branch_coverage.py [--repeats N] [--first SEED] [--black-box] [CASE ...]
       python benchmarks/branch_coverage.py --cost
"""

import argparse
import time

import attrs
import numpy as np
from branch_models import Brusselator, NeuralMass, Rotor, SteepSwitch, Subcritical, Toggle
from scipy.optimize import root

import eqfree as eq


@attrs.frozen
class Case:
    """``events`` holds the kinds and parameters of all the events, at the model's own size."""

    model: eq.MicroModel
    x0: object
    parameter: str
    bounds: tuple
    tol: float
    events: tuple

    def trace(self, seed, black_box):
        sampler = eq.Sampler(self.model, rng=seed, workers=1, black_box=black_box)
        return eq.trace_branch(sampler, self.x0, self.parameter, self.bounds, tol=self.tol)

    def points_covered(self, branch):
        """Compare each point's interval with the nearest exact root at its parameter, if any."""
        for index, value in enumerate(branch.parameter):
            model, x = attrs.evolve(self.model, **{self.parameter: value}), branch.x[index]
            exact = root(model.limit_drift, x.value)
            if np.abs(exact.fun).max() < 1e-9:
                yield from x.covers(exact.x)


def folds(*values):
    return tuple(("fold", value) for value in values)


WELL = eq.load_model("double-well")
CASES = {
    "double-well": Case(WELL, 1.0, "c", (-0.6, 0.6), 0.02, folds(0.3849002, -0.3849002)),
    "schloegl": Case(
        eq.load_model("schloegl"), 550, "inflow", (10, 300), 10, folds(52.58247, 245.40753)
    ),
    "co-oxidation": Case(
        eq.load_model("co-oxidation"), [0.1, 0.65], "beta", (1, 11), 0.02, folds(2.523146, 8.512785)
    ),
    "curie-weiss": Case(
        eq.load_model("curie-weiss", b=0.6), 0, "b", (0.4, 1.6), 0.04, (("branch", 1.001002),)
    ),
    "magnetised": Case(
        eq.load_model("curie-weiss"), 0.85, "b", (0.4, 1.6), 0.04, (("branch", 1.001002),)
    ),
    "brusselator": Case(Brusselator(), [1, 1.5], "b", (1, 3), 0.05, (("hopf", 2.0),)),
    "inert-gas": Case(
        eq.load_model("co-oxidation-inert"),
        [0.36, 0.02, 0.59],
        "beta",
        (19, 22.5),
        0.01,
        (("hopf", 20.299105), ("hopf", 21.347402)),
    ),
    "toggle": Case(Toggle(), [0.8, 0.8], "a", (1, 3), 0.02, (("branch", 2.0),)),
    "rotor": Case(Rotor(), 0.2, "w", (-1.5, 1.5), 0.03, folds(-1.0, 1.0)),
    "steep-switch": Case(SteepSwitch(), 1.0, "c", (-1, 1), 0.03, folds(0.655457, -0.655457)),
    "neural-mass": Case(NeuralMass(), [0, 0], "w", (0.5, 2.8), 0.02, (("hopf", 2.0),)),
    "subcritical": Case(
        Subcritical(), 1.1, "r", (-0.5, 0.5), 0.02, (*folds(-0.25, -0.25), ("branch", 0.0))
    ),
}


def study(case, seeds, black_box):
    """Return one row. A run finds an event if one of its kind lies within three tolerances."""
    covered, points, bursts, whole, false, notes = [], [], [], 0, 0, []
    began, near = time.process_time(), 0.03 * np.ptp(case.bounds)
    for seed in seeds:
        try:
            branch = case.trace(seed, black_box)
        except eq.EqfreeError as error:
            notes.append(f"{type(error).__name__} at seed {seed}")
            continue
        others = list(branch.events)
        for kind, truth in case.events:
            gaps = [abs(e.parameter.value - truth) if e.kind == kind else np.inf for e in others]
            if min(gaps, default=np.inf) < near:
                covered.append(others.pop(np.argmin(gaps)).parameter.covers(truth))
        found = len(branch.events) - len(others) == len(case.events)
        whole, false = whole + found, false + bool(others)
        if others or not found:
            notes.append(f"{[event.kind for event in branch.events]} at seed {seed}")
        points.extend(case.points_covered(branch))
        bursts.append(branch.cost.bursts)
    runs = len(seeds)
    return (
        f"{whole / runs:6.2f} {np.mean(covered):8.2f} {false / runs:6.2f} {np.mean(points):7.3f} "
        f"{np.median(bursts):8.0f} {max(bursts):8d} {(time.process_time() - began) / runs:6.1f}  "
        f"{', '.join(notes)}"
    )


def cost(black_box):
    """Time the whole double well at tol = 0.01, beside one search for its unstable root."""
    samplers = [eq.Sampler(WELL, rng=seed, black_box=black_box) for seed in range(5)]
    one_root = np.median([eq.find_root(s, -0.1, tol=0.01).cost.micro_time for s in samplers])
    for sampler in samplers:
        began = time.perf_counter()
        branch = eq.trace_branch(sampler, 1.0, "c", (-0.6, 0.6), tol=0.01)
        seconds, roots = time.perf_counter() - began, branch.cost.micro_time / one_root
        print(
            f"{branch.parameter.size} points, {seconds:.1f} s, the micro time of {roots:.1f} roots"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--black-box", action="store_true", help="cancel no noise")
    parser.add_argument("--cost", action="store_true")
    options = parser.parse_args()
    if options.cost:
        cost(options.black_box)
        return
    seeds = range(options.first, options.first + options.repeats)
    print(f"{'case':13}  found coverage  false  points   bursts     most  CPU s")
    for name in options.cases or CASES:
        print(f"{name:13} {study(CASES[name], seeds, options.black_box)}", flush=True)


if __name__ == "__main__":
    main()
