"""Error, cost and coverage of integrate_projective.

python benchmarks/projective.py [REPEATS] [CASE ...]
"""

import itertools
import sys

import numpy as np
from projective_models import Bend, Forced, Oscillator
from scipy.integrate import solve_ivp

import eqfree as eq
from eqfree_models.double_well import DoubleWell
from eqfree_models.michaelis_menten import MichaelisMenten
from eqfree_models.noise_induced_drift import NoiseInducedDrift
from eqfree_models.schloegl import Schloegl


def flow(drift, x0, times):
    start = np.array(x0, dtype=float, ndmin=1)
    return solve_ivp(drift, times[[0, -1]], start, t_eval=times, rtol=1e-10, atol=1e-12).y.T


def deterministic():
    print(f"{'model':38} {'tol':>6} {'error':>8} {'width':>8} {'steps':>6} {'saving':>7}")
    short, long = np.linspace(0, 6, 61), np.linspace(0, 20, 81)
    direct = eq.Sampler(MichaelisMenten()).sample(1.0, short, 1).paths[0]
    cases = [
        (f"Michaelis-Menten, {name} lift", MichaelisMenten(good_lift=good), 1.0, short, tol, direct)
        for tol in (1e-3, 1e-5)
        for name, good in (("good", True), ("bad", False))
    ]
    model = Oscillator()
    truth = eq.Sampler(model).sample([2.0, 0.0], long, 1).paths[0]
    cases.append(
        ("Van der Pol, three periods, bad lift", model, truth[1], long[1:], 1e-2, truth[1:])
    )
    for name, model, x0, times, tol, truth in cases:
        path = eq.integrate_projective(model, x0, times, tol=tol)
        error, width = np.abs(path.x.value - truth).max(), path.x.half_width.max()
        steps, saving = path.steps.times.size, np.ptp(times) / path.cost.micro_time
        print(f"{name:38} {tol:6.0e} {error:8.1e} {width:8.1e} {steps:6} {saving:7.1f}")


def noisy_cases():
    well, induced, network = DoubleWell(good_lift=False), NoiseInducedDrift(), Schloegl()
    forced, bend = Forced(sigma=0.1), Bend()
    oscillator = Oscillator(sigma=0.02, eps=5e-3, dt=1e-3)
    # The double well's fast variable lags by eps, which slows the drift by that share.
    return {
        "double-well": (well, lambda t, x: well.limit_drift(x) / (1 + well.eps), 0.3, 3, 0.03),
        "noise-induced": (induced, lambda t, x: induced.limit_drift(x), 1.0, 2, 0.06),
        "schloegl": (network, lambda t, x: network.limit_drift(x), 700.0, 2, 6.0),
        "forced": (forced, forced.slow_drift, 0.5, 4, 0.02),
        "bend": (bend, bend.slow_drift, -1.5, 3, 0.03),
        "oscillator": (oscillator, oscillator.slow_drift, [2.0, 0.0], 4, 0.05),
    }


def noisy(repeats, names):
    print("\nmodel             tol  black box  runs  coverage  in tol  micro time")
    cases = itertools.product(noisy_cases().items(), (True, False))
    for (name, (model, drift, x0, end, tol)), black_box in cases:
        if names and name not in names:
            continue
        times = np.linspace(0, end, 9)
        truth, rows = flow(drift, x0, times), []
        for seed in range(repeats):
            sampler = eq.Sampler(model, rng=seed, black_box=black_box)
            try:
                path = eq.integrate_projective(sampler, x0, times, tol=tol)
            except eq.EqfreeError as error:
                print(f"  seed {seed}: {type(error).__name__}: {error}")
                continue
            within = (np.abs(path.x.value - truth) <= tol)[1:].mean()
            rows.append((path.x.covers(truth)[1:].mean(), within, path.cost.micro_time))
        coverage, within, cost = np.mean(rows, axis=0)
        print(
            f"{name:14} {tol:6g} {black_box!s:>10} {len(rows):5} {coverage:9.3f} {within:7.3f} "
            f"{cost:11.0f}",
            flush=True,
        )


if __name__ == "__main__":
    deterministic()
    noisy(int(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2:])
