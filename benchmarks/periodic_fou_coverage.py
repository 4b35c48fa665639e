"""Measure how often fit_periodic_fou's intervals cover: `[GROUP ...] [--repeats N]`."""

import argparse
import zlib

import numpy as np

import eqfree as eq
from eqfree.theory.periodic_fou import periodic_mean

BASE = {"alpha": 1.0, "sigma": 0.5, "hurst": 0.7, "period": 1.0, "dt": 0.1, "periods": 50}
MU = (1.0, 2.0, -1.0, 0.5, 0.7, -0.4, 0.3)
SQUARE = [lambda t: 1.0, lambda t: t % 1 < 0.3, lambda t: np.exp(np.sin(2 * np.pi * t))]
EXPLOSIVE = {"alpha": -1.0, "x0": 0.0}
KNOWN = {"known": ("hurst", "sigma")}
GROUPS = {
    "main": [
        {"hurst": hurst, "periods": periods, "harmonics": harmonics}
        for hurst in (0.3, 0.5, 0.7, 0.85)
        for periods in (50, 200)
        for harmonics in (1, 2, 3)
    ],
    "explosive": [
        EXPLOSIVE | {"hurst": hurst, "periods": periods}
        for hurst in (0.3, 0.7, 0.9)
        for periods in (5, 10, 50)
    ],
    "hard": [
        *({"alpha": alpha, "hurst": hurst} for alpha in (3, 5, 10) for hurst in (0.3, 0.7)),
        *({"hurst": hurst} for hurst in (0.05, 0.15, 0.95)),
        {"alpha": 5, "hurst": 0.85},
        {"hurst": 0.05, "x0": 0.0},
        {"hurst": 0.05, "known": ("hurst",)},
        {"hurst": 0.3, "alpha": 10, "known": ("hurst",)},
    ],
    "other": [
        {"periods": 3},
        {"periods": 10},
        {"alpha": 0.0, "x0": 0.0},
        {"alpha": -0.06, "x0": 16.0},
        {"alpha": 0.1, "trend": True},
        {"x0": 20.0},
        {"gaps": 10, "period": 1.234},
        {"basis": SQUARE},
        KNOWN | {"method": "skorokhod"},
        KNOWN | {"method": "skorokhod", "basis": SQUARE},
        KNOWN | EXPLOSIVE | {"method": "pathwise"},
    ],
}


def measure(cell, repeats):
    """Return the share refused, the share covered for each parameter, and alpha's median width."""
    case = BASE | cell
    mu = MU[: 2 * case.get("harmonics", 1) + 1]
    model = {name: case.get(name) for name in ("alpha", "sigma", "hurst", "period", "basis", "x0")}
    options = {
        name: case[name] for name in ("harmonics", "basis", "trend", "method") if name in case
    }
    options["exact_values"] = True
    options |= {name: case[name] for name in case.get("known", ())}
    rng = np.random.default_rng(zlib.crc32(describe(cell).encode()))
    steps = round(case["periods"] * case["period"] / case["dt"])
    mean = case["alpha"] and periodic_mean(
        0.25, mu=mu, **{name: model[name] for name in ("alpha", "period", "basis")}
    )
    covered, widths = [], []
    for path in eq.fractional_ou(steps, case["dt"], mu=mu, size=repeats, rng=rng, **model):
        path[rng.choice(np.arange(1, steps), case.get("gaps", 0))] = np.nan
        try:
            fit = eq.fit_periodic_fou(path, case["dt"], period=case["period"], **options)
        except eq.InputError:
            continue
        scalars = [getattr(fit, name).covers(case[name]) for name in ("alpha", "sigma", "hurst")]
        covered.append([*scalars, fit.mean(0.25).covers(mean), *fit.mu.covers(mu)])
        widths.append(fit.alpha.half_width)
    return 1 - len(covered) / repeats, np.mean(covered, axis=0), np.median(widths)


def describe(cell):
    return " ".join(name if name == "basis" else f"{name}={value}" for name, value in cell.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS))
    parser.add_argument("--repeats", type=int, default=400)
    arguments = parser.parse_args()
    print("refused  alpha  sigma  hurst  mean   mu (worst)  alpha's half-width  case")
    for group in arguments.groups:
        for cell in GROUPS[group]:
            refused, covered, width = measure(cell, arguments.repeats)
            shares = "  ".join(f"{share:.3f}" for share in (*covered[:4], covered[4:].min()))
            print(f"{refused:.3f}    {shares}       {width:<18.2g}  {describe(cell)}", flush=True)
