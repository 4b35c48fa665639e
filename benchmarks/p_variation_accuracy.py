"""Bias, error and coverage of PVariation, through fit_local, and of estimate_eps.

python benchmarks/p_variation_accuracy.py [share of the full number of repeats]
"""

import math
import sys
from collections.abc import Callable

import attrs
import numpy as np
from scipy.special import i0

import eqfree as eq
from eqfree.core.text import table
from eqfree_models.lorenz_well import LorenzWell
from eqfree_models.multiscale_ou import MultiscaleOU

BURSTS = 100
STEP = 0.05
Source = Callable[[int], eq.Bursts]


@attrs.frozen(kw_only=True)
class Forced(eq.SDEModel):
    """dx = y^power dt, with Euler's step."""

    power: int = 1
    dt: float = STEP

    def lift(self, x, t, rng):
        return x[0], math.sqrt(0.5) * rng.normal()

    def drift(self, z, t):
        return z[1] ** self.power, -z[1]

    def noise(self, z, t):
        return (0.0,), (1.0,)

    def restrict(self, z):
        return (z[0],)


@attrs.frozen(kw_only=True)
class Ripples(eq.SDEModel):
    """The two-scale potential, in units of its ripples."""

    dt: float = 0.005

    def lift(self, x, t, rng):
        return (x[0] + math.pi + rng.normal(),)

    def drift(self, z, t):
        return (math.sin(z[0]),)

    def noise(self, z, t):
        return (math.sqrt(2),)


def source(
    model: eq.MicroModel, length: float, fast_time: float = 1.0, noise: float = 0.0
) -> Source:
    times = np.arange(round(length / STEP) + 1) * STEP * fast_time

    def sample(seed: int) -> eq.Bursts:
        bursts = eq.Sampler(model, rng=seed, workers=1).sample(0.0, times, BURSTS)
        errors = np.random.default_rng([seed, 1]).normal(0, noise, bursts.paths.shape)
        return bursts.with_paths(bursts.paths + errors)

    return sample


def two_modes(size: float) -> Source:
    """Add a second OU mode whose correlation time is 20, a fifth of a burst."""
    fast, slow = (
        source(MultiscaleOU(eps=1), 100),
        source(MultiscaleOU(eps=20**0.5, sigma=size, dt=STEP), 100),
    )

    def sample(seed: int) -> eq.Bursts:
        bursts = fast(2 * seed)
        return bursts.with_paths(bursts.paths + slow(2 * seed + 1).paths)

    return sample


def summary(estimates: list[eq.Estimate | None], truth: float) -> dict[str, float]:
    given = [each for each in estimates if each is not None]
    errors = np.array([each.value / truth - 1 for each in given] or [np.nan])
    covered = sum(bool(each.covers(truth)) for each in given)
    return {
        "bias": errors.mean(),
        "rmse": math.sqrt(np.square(errors).mean()),
        "half-width": np.median([each.half_width / truth for each in given] or [np.nan]),
        "coverage": covered / len(given) if given else math.nan,
        "refused": 1 - len(given) / len(estimates),
        "covers or refuses": 1 - (len(given) - covered) / len(estimates),
    }


def attempt(call: Callable[..., eq.Estimate], *arguments: object) -> eq.Estimate | None:
    try:
        return call(*arguments)
    except eq.ScaleError:
        return None


def diffusion(bursts: eq.Bursts, estimator: eq.Estimator) -> eq.Estimate:
    return eq.fit_local(bursts, estimator=estimator).diffusion[0, 0]


def study(sample: Source, estimators: list, truth: float, repeats: int) -> list[dict[str, float]]:
    runs = [
        [attempt(diffusion, bursts, estimator) for estimator in estimators]
        for bursts in map(sample, range(repeats))
    ]
    return [summary(list(column), truth) for column in zip(*runs, strict=True)]


def on_ou(share: float) -> str:
    estimators = [eq.PVariation(p) for p in (1, 1.5, 2)] + [eq.PVariation(1, eps=1)]
    rows = [("T/eps^2", "runs", "p", "eps", "bias", "RMSE", "/ bound", "+-", "coverage", "refused")]
    for length, repeats in ((10, round(1000 * share)), (100, round(300 * share))):
        results = study(source(MultiscaleOU(eps=1), length), estimators, 1.0, repeats)
        for estimator, row in zip(estimators, results, strict=True):
            # The bound is for an unknown eps.
            ratio = "" if estimator.eps else f"{row['rmse'] / math.sqrt(8 / length / BURSTS):.2f}"
            errors = f"{row['bias']:+.3f}", f"{row['rmse']:.3f}", ratio, f"{row['half-width']:.3f}"
            shares = f"{row['coverage']:.3f}", f"{row['refused']:.3f}"
            given = "given" if estimator.eps else "fitted"
            rows.append((length, repeats, estimator.p, given, *errors, *shares))
    return table(f"PVariation on {BURSTS} bursts of the multiscale OU process", rows)


def on_other_forcing(share: float) -> str:
    lorenz = LorenzWell(eps=0.002)
    cases = {
        "y^3": (source(Forced(power=3, dt=0.01), 100), 2.75),
        "two-scale potential": (source(Ripples(), 100), 2 / i0(1) ** 2),
        "Lorenz": (source(lorenz, 100, lorenz.eps**2), float(lorenz.limit_diffusion(0))),
        "Euler's step": (source(Forced(), 100), 1.0),
    }
    for noise in (0.001, 0.01, 0.1):
        cases[f"observation noise {noise}"] = source(MultiscaleOU(eps=1), 100, noise=noise), 1.0
    for size in (1.0, 0.6):
        cases[f"second mode, size {size}"] = two_modes(size), 1 + size**2
    rows = [("forcing", "p", "refused", "covers or refuses", "bias when given")]
    repeats = round(100 * share)
    for name, (sample, truth) in cases.items():
        results = study(sample, [eq.PVariation(1), eq.PVariation(2)], truth, repeats)
        for p, row in enumerate(results, start=1):
            shares = f"{row['refused']:.2f}", f"{row['covers or refuses']:.2f}"
            rows.append((name, p, *shares, f"{row['bias']:+.3f}" if row["refused"] < 1 else ""))
    return table(f"Other forcing: {BURSTS} bursts of 100 fast times, {repeats} runs", rows)


def scale_separation(share: float) -> str:
    rows = [("T/eps^2", "paths", "runs", "bias", "RMSE / bound", "coverage", "refused")]
    for length, count, full in ((10, 1, 2000), (100, 1, 2000), (10_000, 1, 400), (10, 100, 1000)):
        times = np.arange(round(length / STEP) + 1) * STEP
        estimates = []
        for seed in range(round(full * share)):
            paths = eq.multiscale_ou_path(times.size - 1, STEP, eps=1, size=count, rng=seed)
            estimates.append(attempt(eq.estimate_eps, eq.Bursts(times, paths)))
        row = summary(estimates, 1.0)
        errors = f"{row['bias']:+.3f}", f"{row['rmse'] * math.sqrt(2 * length * count):.2f}"
        shares = f"{row['coverage']:.3f}", f"{row['refused']:.3f}"
        rows.append((length, count, len(estimates), *errors, *shares))
    return table(f"estimate_eps at dt = {STEP} eps^2", rows)


if __name__ == "__main__":
    for section in (on_ou, on_other_forcing, scale_separation):
        print(section(float(sys.argv[1]) if sys.argv[1:] else 1.0), flush=True)
