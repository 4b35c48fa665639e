"""How often trace_branch finds known events, covers them, and invents others; and what it costs.

Usage: python benchmarks/branch_coverage.py [REPEATS] [CASE ...]
       python benchmarks/branch_coverage.py cost
"""

import collections
import sys
import time

import attrs
import numpy as np
from branch_models import Brusselator

import eqfree as eq


@attrs.frozen
class Case:
    model: eq.MicroModel
    x0: object
    parameter: str
    bounds: tuple
    tol: float
    parameter_tol: float
    events: tuple


WELL = eq.load_model("double-well")
CASES = {
    "double well": Case(
        WELL, 1.0, "c", (-0.6, 0.6), 0.06, 0.04, (("fold", 0.3849002), ("fold", -0.3849002))
    ),
    "schloegl": Case(
        eq.load_model("schloegl"),
        550,
        "inflow",
        (10, 300),
        25,
        12,
        (("fold", 52.58247), ("fold", 245.40753)),
    ),
    "co oxidation": Case(
        eq.load_model("co-oxidation"),
        [0.1, 0.65],
        "beta",
        (1, 11),
        0.02,
        0.2,
        (("fold", 2.5223265), ("fold", 8.4953319)),
    ),
    "curie-weiss": Case(
        eq.load_model("curie-weiss", b=0.6), 0, "b", (0.4, 1.6), 0.04, 0.03, (("branch", 1.001002),)
    ),
    "brusselator": Case(Brusselator(), [1, 1.5], "b", (1, 3), 0.05, 0.05, (("hopf", 2.0),)),
}


def study(case, repeats):
    """Return one row. An event is found if one of its kind lies within three tolerances."""
    found, covered, false, refusals = [], [], 0, collections.Counter()
    began = time.process_time()
    for seed in range(repeats):
        sampler = eq.Sampler(case.model, rng=seed, workers=1)
        options = {"tol": case.tol, "parameter_tol": case.parameter_tol}
        try:
            branch = eq.trace_branch(sampler, case.x0, case.parameter, case.bounds, **options)
        except eq.EqfreeError as error:
            refusals[f"{type(error).__name__} at seed {seed}"] += 1
            found += [False] * len(case.events)
            continue
        others = list(branch.events)
        for kind, truth in case.events:
            gaps = [abs(e.parameter.value - truth) if e.kind == kind else np.inf for e in others]
            found.append(min(gaps, default=np.inf) < 3 * case.parameter_tol)
            if found[-1]:
                covered.append(others.pop(np.argmin(gaps)).parameter.covers(truth))
        false += bool(others)
    seconds = (time.process_time() - began) / repeats
    return (
        f"{np.mean(found):6.2f} {np.mean(covered):8.2f} {false / repeats:6.2f} {seconds:6.1f}  "
        f"{', '.join(refusals)}"
    )


def cost():
    """Time the whole double well at tol = 0.01, beside one search for its unstable root."""
    roots = [eq.find_root(eq.Sampler(WELL, rng=seed), -0.1, tol=0.01) for seed in range(5)]
    one_root = np.median([root.cost.micro_time for root in roots])
    for seed in range(3):
        began = time.perf_counter()
        branch = eq.trace_branch(eq.Sampler(WELL, rng=seed), 1.0, "c", (-0.6, 0.6), tol=0.01)
        seconds, roots = time.perf_counter() - began, branch.cost.micro_time / one_root
        print(
            f"{branch.parameter.size} points, {seconds:.1f} s, the micro time of {roots:.1f} roots"
        )


if __name__ == "__main__":
    if sys.argv[1:] == ["cost"]:
        cost()
        sys.exit()
    print(f"{'case':14}  found coverage  false  CPU s  refused")
    for name, case in CASES.items():
        if not sys.argv[2:] or any(word in name for word in sys.argv[2:]):
            print(f"{name:14} {study(case, int(sys.argv[1]) if sys.argv[1:] else 50)}", flush=True)
