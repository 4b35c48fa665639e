"""Woerner's slides on the periodic fractional OU process: each claim beside a simulation."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import eqfree as eq
from eqfree.core.text import table
from eqfree.theory import periodic_fou as corrected
from eqfree.theory import periodic_fou_published as published

HURST, SIGMA, MU, DT = 0.7, 0.5, (1.0, 2.0, -1.0), 0.05
NOISE = {"sigma": SIGMA, "hurst": HURST}
FOURIER = [
    lambda t: 1.0,
    lambda t: np.sqrt(2) * np.cos(2 * np.pi * t),
    lambda t: np.sqrt(2) * np.sin(2 * np.pi * t),
]
PERIODS = np.array([100, 400, 1600, 6400])
PATHS = 200

rng = np.random.default_rng(0)
figure = Figure(figsize=(10, 7.5), layout="constrained")
(failure, rates), (growth, law) = figure.subplots(2, 2)
rows = [("claim", "slides", "corrected", "measured")]


def report(claim, *numbers):
    rows.append((claim, *(f"{number:.3f}" for number in numbers)))


def slope(x, errors):
    return np.polyfit(x, np.log(errors), 1)[0]


# The ergodic case: least squares with the pathwise integral, and Skorokhod's at the true alpha.
pathwise, skorokhod = [], []
for n in PERIODS:
    paths = eq.fractional_ou(round(n / DT), DT, alpha=1, mu=MU, **NOISE, size=PATHS, rng=rng)
    trace = published.skorokhod_trace(n, alpha=1, **NOISE)
    pathwise.append(published.published_least_squares(paths[:50], DT, FOURIER))
    skorokhod.append(published.published_least_squares(paths, DT, FOURIER, trace=trace))
report("pathwise alpha, true value 1", 0, 0, pathwise[-1][:, -1].mean())
report("Skorokhod alpha, true value 1", 1, 1, skorokhod[-1][:, -1].mean())
for name, found in (("pathwise", pathwise), ("Skorokhod, at the true alpha", skorokhod)):
    failure.semilogx(PERIODS, [np.median(each[:, -1]) for each in found], "o-", label=name)
failure.axhline(1, color="grey", linestyle=":")
failure.set(xlabel="periods", ylabel="median estimate of alpha", title="Ergodic case, alpha = 1")

# The error of mu_0 is alpha's error times the mean, plus a slow part that this difference isolates.
errors = {
    "mu_0 - alpha": ([each[:, 0] - each[:, -1] for each in skorokhod], HURST - 1, HURST - 1),
    "mu_cos": ([each[:, 1] for each in skorokhod], -0.5, -0.5),
    "alpha": ([each[:, -1] for each in skorokhod], HURST - 1, -0.5),
}
for name, (found, *exponents) in errors.items():
    spreads = np.std(found, axis=1)
    report(f"exponent of n in the error of {name}", *exponents, slope(np.log(PERIODS), spreads))
    rates.loglog(PERIODS, spreads, "o-", label=name)
    rates.loglog(PERIODS, spreads[-1] * (PERIODS / PERIODS[-1]) ** exponents[1], ":", color="grey")
rates.set(
    xlabel="periods", ylabel="standard deviation", title="Rates n^(H-1) and n^(-1/2) (dotted)"
)

contrast = np.array([1, 0, 0, -1])
limits = [
    formula(alpha=1, mu=MU, **NOISE)
    for formula in (published.published_limit_covariance, corrected.fou_limit_covariance)
]
scaled = PERIODS[-1] ** (2 - 2 * HURST) * np.cov(skorokhod[-1].T)
for name, weights in (("mu_0 - alpha", contrast), ("mu_0", np.eye(4)[0]), ("alpha", np.eye(4)[3])):
    report(f"n^(2-2H) Var of {name}", *(weights @ each @ weights for each in (*limits, scaled)))


def explosive_errors(duration, paths):
    """Return the errors of least squares on the exact step, in (mu, alpha), for alpha = -1."""
    steps, rho = round(duration / DT), np.exp(DT)
    # A path from 0 without noise gives each function's push over a step.
    pure = [
        eq.fractional_ou(steps, DT, alpha=-1, hurst=HURST, sigma=0, mu=unit, x0=0)
        for unit in np.eye(3)
    ]
    pushes = np.transpose([path[1:] - rho * path[:-1] for path in pure])
    found = []
    for x in eq.fractional_ou(steps, DT, alpha=-1, mu=MU, x0=START, **NOISE, size=paths, rng=rng):
        axes, triangle = np.linalg.qr(np.column_stack([pushes, -DT * rho * x[:-1]]))
        found.append(np.linalg.solve(triangle, (x[1:] - rho * x[:-1] - pushes @ MU) @ axes))
    return np.array(found)


# The explosive case. From a start on the periodic solution the limit law is Cauchy's.
START = corrected.periodic_mean(0, alpha=-1, mu=MU)
durations = np.array([10, 15, 20, 25])
found = [explosive_errors(duration, 2000 if duration == 25 else 500) for duration in durations]
medians = [np.median(np.abs(each[:, -1])) for each in found]
report("explosive: rate of the error of alpha", -1, -1, slope(durations, medians))
growth.semilogy(durations, medians, "o-", label="measured")
growth.semilogy(durations, 2 * np.exp(-durations), ":", color="grey", label="2 exp(-T)")
growth.set(xlabel="T", ylabel="median error of alpha", title="Explosive case, alpha = -1")

ratios = np.sort(np.exp(durations[-1]) * found[-1][:, -1])
report("explosive: median of exp(T) |error|", 2 * SIGMA, 2, np.median(np.abs(ratios)))
law.plot(ratios, (np.arange(ratios.size) + 0.5) / ratios.size, linewidth=4, label="measured")
for name, cdf in (
    ("slide 32", published.published_ratio_cdf),
    ("corrected", corrected.explosive_ratio_cdf),
):
    law.plot(ratios, cdf(ratios, alpha=-1, mu=MU, x0=START, **NOISE), label=name)
law.set(xlim=(-10, 10), xlabel="exp(T) times the error of alpha", title="Distribution at T = 25")

report(
    "explosive: n Var of mu_cos / sigma^2",
    published.published_zero_mean_variance(FOURIER[1], sigma=1, hurst=HURST),
    corrected.harmonic_variance(1, sigma=1, hurst=HURST),
    durations[-1] * found[-1][:, 1].var() / SIGMA**2,
)

print(table(f"The slides against simulation, H = {HURST}, sigma = {SIGMA}", rows))
print(eq.fit_periodic_fou(paths[0, :4001], DT, period=1))
for ax in figure.axes:
    ax.legend()
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/periodic_fou_slides.png")
