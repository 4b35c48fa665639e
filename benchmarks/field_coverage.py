"""Coverage and cost of map_field and find_roots, untuned, against each model's coarse limit."""

import argparse

import numpy as np
from field_models import Bends, Thomas, TiltedRing, Toggle
from scipy.optimize import fsolve

import eqfree as eq

# The simulated double well's diffusion, 3% over its limit: (0.3^2 + 0.5 eps) / (1 + eps)^2.
DIFFUSIONS = {"DoubleWell": 0.095 / 1.01**2}
CASES = {
    "double well": (eq.load_model("double-well"), (-1.5, 1.5), 0.05, 0.015),
    "double well, bad lift": (
        eq.load_model("double-well", good_lift=False),
        (-1.5, 1.5),
        0.1,
        0.015,
    ),
    "noise-induced drift": (eq.load_model("noise-induced-drift"), (-1, 1), 0.25, 0.08),
    "two-scale potential": (eq.load_model("two-scale-potential"), (-1.5, 1.5), 0.08, 0.12),
    "Lorenz-driven well": (eq.load_model("lorenz-well"), (-1.4, 1.4), 0.15, 0.04),
    "Schloegl": (eq.load_model("schloegl"), (20, 700), 15, 4),
    "tanh and sin": (Bends(), (-2.5, 2.5), 0.1, 0.05),
    "tilted ring": (TiltedRing(), (0, 2 * np.pi), 0.1, 0.05),
    "toggle switch": (Toggle(), [(0, 3.5)] * 2, 0.1, 0.03),
    "Thomas, three variables": (Thomas(), [(-2.5, 2.5)] * 3, 0.15, 0.08),
}


def true_roots(model, bounds):
    low, high = np.array(bounds, ndmin=2).T
    found = []
    for start in np.random.default_rng(0).uniform(low, high, (200, low.size)):
        x, _, status, _ = fsolve(model.limit_drift, start, full_output=True)
        is_new = not any(np.allclose(x, other, atol=1e-4) for other in found)
        if status == 1 and (x > low).all() and (x < high).all() and is_new:
            found.append(x)
    return np.array(sorted(found, key=tuple))


def field_scores(model, bounds, tol, seed):
    field = eq.map_field(eq.Sampler(model, rng=seed), bounds, tol=tol)
    drift, diffusion = field.profile.drift, field.profile.diffusion
    truth = model.limit_diffusion(field.profile.x).reshape(diffusion.shape)
    return (
        drift.covers(model.limit_drift(field.profile.x)).mean(),
        diffusion.covers(DIFFUSIONS.get(type(model).__name__, truth)).mean(),
        field.cost.micro_time,
    )


def root_scores(model, bounds, tol, seed):
    truths, roots = (
        true_roots(model, bounds),
        eq.find_roots(eq.Sampler(model, rng=seed), bounds, tol=tol),
    )
    if len(roots) != len(truths):
        return 0, 0, roots[0].cost.micro_time if roots else np.nan
    covered = [root.x.covers(truth) for root, truth in zip(roots, truths, strict=True)]
    return 1, np.mean(covered), roots[0].cost.micro_time


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repeats", type=int, nargs="?", default=20)
    parser.add_argument("name", nargs="?", default="")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"{'':24}| map_field{'':27}| find_roots")
    print(f"{'':24}|  tol  drift diffusion   time errors |  tol  found covers    time errors")
    for name, (model, bounds, *tolerances) in CASES.items():
        if arguments.name not in name:
            continue
        line = f"{name:24}"
        for score, tol in zip((field_scores, root_scores), tolerances, strict=True):
            rows = []
            for seed in range(arguments.seed, arguments.seed + arguments.repeats):
                try:
                    rows.append(score(model, bounds, tol, seed))
                except eq.EqfreeError as error:
                    print(f"{name}, seed {seed}: {error}")
            first, second, _ = np.mean(rows, axis=0)
            cost, errors = np.median(rows, axis=0)[2], arguments.repeats - len(rows)
            line += f"|{tol:5g}{first:7.3f}{second:8.3f}{cost:9.0f}{errors:7} "
        print(line, flush=True)
