"""What steering saves: the double well's drift, and Schloegl's passage time, beside direct runs."""

import argparse

import numpy as np
from scipy.integrate import cumulative_trapezoid

import eqfree as eq


def drift_errors(seed, time):
    """Return the RMS error on [-1.5, 1.5] of bursts, and of the true model fitted to one path."""
    model, x = eq.load_model("double-well"), np.linspace(-1.5, 1.5, 61)
    field = eq.map_field(eq.Sampler(model, rng=seed, budget=time), (-1.5, 1.5))
    step = 5 * model.dt
    times = np.arange(round(time / step) + 1) * step
    path = eq.Sampler(model, rng=seed).sample([1.0], times, 1).paths[0, :, 0]
    cubic = np.polyfit(path[:-1], np.diff(path) / step, 3)
    fits = field.drift(x).value[:, 0], np.polyval(cubic, x)
    return [np.sqrt(np.mean((fit - model.limit_drift(x)) ** 2)) for fit in fits]


def passage_times(model, start, target):
    """Return the mean time of the jump process, and of its diffusion approximation."""
    birth, death = model.propensities((np.arange(target, dtype=float),), 0.0)
    steps = [1 / birth[0]]
    for up, down in zip(birth[1:], death[1:], strict=True):
        steps.append((1 + down * steps[-1]) / up)
    x = np.linspace(0, target, 100 * target + 1)
    action = cumulative_trapezoid(2 * model.limit_drift(x) / model.limit_diffusion(x), x, initial=0)
    mass = cumulative_trapezoid(np.exp(action) / model.limit_diffusion(x), x, initial=0)
    return sum(steps[start:]), 2 * np.trapezoid((mass * np.exp(-action))[x >= start], x[x >= start])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repeats", type=int, nargs="?", default=20)
    seeds = range(parser.parse_args().repeats)
    bursts, path = np.median([drift_errors(seed, 2000) for seed in seeds], axis=0)
    print(f"Double well, micro time 2000, median drift error: bursts {bursts:.4f}, path {path:.3f}")

    model, budget = eq.load_model("schloegl"), 20_000
    exact, limit = passage_times(model, 85, 570)
    print(
        f"Schloegl, 85 to 570: exact {exact:.0f}, diffusion {limit:.0f} ({limit / exact - 1:+.1%})"
    )
    rows = []
    for seed in seeds:
        field = eq.map_field(eq.Sampler(model, rng=seed, budget=budget), (20, 600))
        time = field.passage_time(85, 570)
        reach = np.log(time.high / time.value)
        # Passage times are nearly exponential, so n direct runs give 1.96 / sqrt(n) on a log scale.
        saving = (1.96 / reach) ** 2 * exact / field.cost.micro_time
        within = max(time.high / limit - 1, 1 - time.low / limit) <= 0.3
        rows.append(
            [
                time.covers(limit),
                abs(time.value / limit - 1) <= 0.3,
                within,
                np.expm1(reach),
                saving,
            ]
        )
    shares, (*_, reach, saving) = np.mean(rows, axis=0), np.median(rows, axis=0)
    print(f"Time {budget}: covers {shares[0]:.2f}; median reach +{reach:.0%}, saving {saving:.0f}x")
    print(
        f"Within 30%: the value in {shares[1]:.2f} of runs, the whole interval in {shares[2]:.2f}"
    )
