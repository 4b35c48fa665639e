"""Measure how often the intervals of estimate_hurst and of the fits to bursts cover."""

import numpy as np

import eqfree as eq
from eqfree.core.text import table

REPEATS = 400
PHASES = (0.0, 0.25, 0.5, 0.75)
WELL = [lambda t, x: x, lambda t, x: x**3, lambda t, x: np.cos(2 * np.pi * t)]
rng = np.random.default_rng(0)


def coverage(trial, repeats=REPEATS):
    """Return the shares covered among the trials that are not refused, then the share refused."""
    covered = []
    for _ in range(repeats):
        try:
            covered.append(np.hstack(trial()))
        except eq.InputError:
            continue
    return [f"{share:.3f}" for share in (*np.mean(covered, axis=0), 1 - len(covered) / repeats)]


def noise_trial(n, hurst):
    return [eq.estimate_hurst(eq.fractional_noise(n, hurst, rng=rng), kind="noise").covers(hurst)]


def ou_trial(count, alpha, hurst):
    truth = {"alpha": alpha, "sigma": 0.5, "hurst": hurst, "mu": (1, 2, -1)}
    starts, times = np.linspace(0, 2, count // len(PHASES)), 0.02 * np.arange(11)
    bursts = [
        eq.Bursts(t0 + times, eq.fractional_ou(10, 0.02, **truth, x0=starts, t0=t0, rng=rng))
        for t0 in PHASES
    ]
    fit = eq.fit_periodic_fou_bursts(bursts, period=1)
    return [getattr(fit, name).covers(value) for name, value in truth.items()]


def well_trial(hurst):
    bursts = []
    for t0 in PHASES:
        times, paths = t0 + 0.002 * np.arange(101), [np.linspace(-1.5, 1.5, 100)]
        noise = 0.3 * 0.002**hurst * eq.fractional_noise(100, hurst, size=100, rng=rng)
        for t, kick in zip(times, noise.T, strict=False):
            x = paths[-1]
            paths.append(x + 0.002 * (x - x**3 + np.cos(2 * np.pi * t) / 2) + kick)
        bursts.append(eq.Bursts(times[::5], np.transpose(paths)[:, ::5]))
    return eq.fit_linear_drift(bursts, WELL).theta.covers((1, -1, 0.5))


hursts = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9)
rows = [
    (n, *(coverage(lambda n=n, h=h: noise_trial(n, h), 2000)[0] for h in hursts))
    for n in (32, 64, 256, 1024)
]
print(table("estimate_hurst, 2000 series a cell", [("n \\ H", *hursts), *rows]))

cases = ((40, 1, 0.7), (200, 1, 0.3), (200, -1, 0.7))
rows = [(*case, *coverage(lambda case=case: ou_trial(*case))) for case in cases]
names = "bursts", "alpha", "H", "alpha", "sigma", "hurst", "mu_0", "mu_cos", "mu_sin", "refused"
print(table("fit_periodic_fou_bursts", [names, *rows]))

rows = [(hurst, *coverage(lambda hurst=hurst: well_trial(hurst))) for hurst in (0.3, 0.8)]
print(table("fit_linear_drift, forced double well", [("H", "x", "x^3", "cos", "refused"), *rows]))
