"""What is timed: every public function and every command.

A case's ``make(size)`` prepares an input, and returns a function of a seed that does the work. A
driver's returns its sampler's cost. Cases run in an empty folder of their own.
"""

import functools
import io
import pathlib
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import timing_data as data

import eqfree as eq

MODELS = pathlib.Path(__file__).resolve().with_name("timing_models.py")


class Case(NamedTuple):
    """``label`` describes the usual input, and ``sizes`` are the small, usual and tenfold ones."""

    name: str
    label: str
    sizes: tuple
    make: Callable


CASES = []


def case(name, label="", usual=None, small=100):
    """Register a case whose input grows with a count, or one with no size."""
    sizes = (None,) if usual is None else (usual // small, usual, 10 * usual)
    return lambda make: CASES.append(Case(name, label.format(usual), sizes, make))


def tolerances(tol):
    """The cost of a noisy answer goes as 1 / tol^2."""
    return tol * 10**0.5, tol, tol / 10**0.5


def model(name):
    return eq.load_model(f"{MODELS}:{name}")


def cost_of(function, name, *arguments, black_box=False, **options):
    subject = model(name)

    def run(seed):
        sampler = eq.Sampler(subject, rng=seed, black_box=black_box)
        getattr(eq, function)(sampler, *arguments, **options)
        return sampler.cost

    return run


def driver(function, name, *arguments, tol, **options):
    def make(size):
        return cost_of(function, name, *arguments, tol=size, **options)

    label = f"{name}{', black box' * options.get('black_box', False)}, tol {tol:g}"
    CASES.append(Case(function, label, tolerances(tol), make))


def on_data(function, make_data, label, usual, *arguments, small=10, **options):
    @case(function, label, usual, small)
    def _(size):
        given = make_data(size)
        return lambda seed: getattr(eq, function)(given, *arguments, **options)


def command(name, label, sizes, line):
    def make(size):
        words = [word.format(models=MODELS, size=size) for word in line.split()]
        words += [data.table("series.csv", size)] if name == "eqfree fit" else []
        python = [sys.executable, *(["-m"] if words[0] == "eqfree" else [])]
        return lambda seed: subprocess.run([*python, *words], check=True, capture_output=True)

    CASES.append(Case(name, label, sizes, make))


driver("find_root", "Budworm", 6.5, tol=0.003)
driver("find_root", "Budworm", 6.5, tol=0.02, black_box=True)
driver("find_root", "Glycolysis", [0.7, 1.2], tol=0.001)
driver("find_root", "Repressors", [0.9] * 6, tol=0.003)
driver("find_root", "Epidemic", 0.4, tol=1e-4)
case("find_root", "Rod (NumPy), {} variables", 200, 5)(
    lambda cells: cost_of("find_root", "Rod", np.ones(cells), tol=1e-4)
)
driver("estimate_local", "Budworm", 5.0, tol=0.001)
driver("find_orbit", "Fishery", 1.5, period=1.0, tol=0.0003)
driver("trace_branch", "Budworm", 7.3, "growth", (0.3, 0.65), tol=0.1)
driver("find_roots", "Budworm", (0.3, 9), tol=0.05)
driver("map_field", "Budworm", (0.3, 9), tol=0.05)
driver("map_field", "Glycolysis", [(0.2, 1.2), (0.8, 2)], tol=0.02)
driver("integrate_projective", "Budworm", 3.0, np.linspace(0, 20, 41), tol=0.05)


@case("integrate_patches", "Soil (NumPy), {} patches", 16, 2)
def _(patches):
    from timing_models import Soil

    soil, times = Soil(spacing=1 / (100 * patches)), np.linspace(0, 0.02, 5)
    start = lambda x: np.sin(2 * np.pi * x)  # noqa: E731
    return lambda seed: eq.integrate_patches(soil, start, times, domain=(0, 1), patches=patches)


@case("check_model", "Budworm")
def _(_):
    subject = model("Budworm")
    return lambda seed: eq.check_model(subject, 6.5, rng=seed)


@case("Sampler.sample", "Budworm, {:,} bursts of 320 steps", 10_000)
def _(count):
    subject, times = model("Budworm"), np.linspace(0, 0.32, 17)
    return lambda seed: eq.Sampler(subject, rng=seed).sample(6.5, times, count)


@case("open_store", "{:,} bursts", 10_000)
def _(count):
    folder = f"store of {count}"
    eq.Sampler(model("Budworm"), rng=0, store=folder).sample(6.5, np.linspace(0, 0.32, 17), count)
    return lambda seed: eq.open_store(folder)


case("load_model", "From a file")(lambda _: lambda seed: model("Budworm"))
case("available_models")(lambda _: lambda seed: eq.available_models())
case("plain_seed")(lambda _: lambda seed: eq.plain_seed(np.random.default_rng(seed)))


def bursts(count):
    return eq.Bursts(*data.bursts(count))


def forced_bursts(count):
    return [eq.Bursts(*data.bursts(count // 4, start, 2.0)) for start in (0, 0.25, 0.5, 0.75)]


LINEAR = [lambda t, x: 1.0, lambda t, x: -x]
on_data("fit_local", bursts, "{:,} bursts", 10_000)
on_data("fit_linear_drift", bursts, "{:,} bursts", 10_000, LINEAR)
on_data("fit_periodic_fou_bursts", forced_bursts, "{:,} bursts", 10_000, period=1.0)
on_data("fit_series", data.rough_series, "{:,} points", 1_000_000, data.STEP, small=100)
two_variables = functools.partial(data.rough_series, variables=2)
on_data("fit_series", two_variables, "{:,} points of two variables", 100_000, data.STEP)
on_data("fit_periodic_fou", data.seasonal_series, "{:,} points", 100_000, 1, period=50, small=100)
on_data("estimate_hurst", data.persistent_noise, "{:,} points", 100_000, kind="noise")
for function in ("estimate_eps", "extrema_variation", "subsampled_qv"):
    on_data(function, data.smooth_series, "{:,} points", 1_000_000, data.STEP)
on_data(
    "subsampled_drift", data.smooth_series, "{:,} points", 1_000_000, data.STEP, basis=[lambda x: x]
)
for function in ("p_variation", "p_variation_partition"):
    on_data(function, lambda size: data.rough_series(size)[:, 0], "{:,} points", 1_000_000, 2.5)


@case("multiscale_ou_path", "{:,} steps", 1_000_000)
def _(steps):
    return lambda seed: eq.multiscale_ou_path(steps, 0.01, eps=0.2, rng=seed)


case("multiscale_ou_step")(lambda _: lambda seed: eq.multiscale_ou_step(0.01, 1.0, 0.2))


@case("fractional_noise", "{:,} points", 100_000)
def _(points):
    return lambda seed: eq.fractional_noise(points, 0.6 + seed / 1000, rng=seed)


@case("fractional_ou", "{:,} steps", 100_000)
def _(steps):
    options = {"alpha": 1.5, "mu": (1, 0.5, 0.2)}
    return lambda seed: eq.fractional_ou(steps, 0.05, hurst=0.6 + seed / 1000, rng=seed, **options)


@case("theory", "`fou_autocovariance` at {:,} lags", 1000)
def _(lags):
    return lambda seed: eq.theory.fou_autocovariance(
        0.1 * np.arange(lags), alpha=1.5, sigma=1, hurst=0.65
    )


def field():
    return eq.fit_series(data.rough_series(100_000), data.STEP)


@case("CoarseField.drift", "{:,} points", 10_000)
def _(points):
    fitted, x = field(), np.linspace(-1, 1, points)[:, None]
    return lambda seed: fitted.drift(x)


@case("CoarseField.passage_time")
def _(_):
    fitted = field()
    return lambda seed: fitted.passage_time(0.0, 1.0)


@case("CoarseField.simulate", "{:,} paths", 1000)
def _(count):
    fitted = field()
    return lambda seed: fitted.simulate(0.0, np.linspace(0, 10, 101), count, rng=seed)


on_data("read_series", lambda rows: data.table("series.csv", rows), "{:,} rows of CSV", 100_000)


@case("save", "{:,} bursts", 10_000)
def _(count):
    result = bursts(count)
    return lambda seed: eq.save(result, "result.eqfree")


@case("load", "{:,} bursts", 10_000)
def _(count):
    eq.save(bursts(count), "result.eqfree")
    return lambda seed: eq.load("result.eqfree")


@case("plot", "A periodic fit to {:,} points, as PNG", 10_000, 10)
def _(points):
    fit = eq.fit_periodic_fou(data.seasonal_series(points), 1, period=50, hurst=0.65)
    return lambda seed: eq.plot(fit).savefig(io.BytesIO(), format="png")


command("import numpy", "For comparison", (None,), "-c __import__('numpy')")
command("import eqfree", "", (None,), "-c __import__('eqfree')")
command("eqfree --help", "", (None,), "eqfree --help")
command("eqfree models", "", (None,), "eqfree models")
command("eqfree check", "Budworm", (None,), "eqfree check {models}:Budworm --x0 6.5 --seed 1")
for verb, name, tol, rest in [
    ("root", "Budworm", 0.003, "--x0 6.5"),
    ("orbit", "Fishery", 0.0003, "--x0 1.5"),
    ("trace", "Budworm", 0.1, "--x0 7.3 --parameter growth --bounds 0.3 0.65"),
    ("roots", "Budworm", 0.05, "--bounds 0.3 9"),
    ("map", "Budworm", 0.05, "--bounds 0.3 9"),
    ("integrate", "Budworm", 0.05, "--x0 3 --times 0 10 20"),
]:
    line = f"eqfree {verb} {{models}}:{name} {rest} --tol {{size}} --seed 1"
    command(f"eqfree {verb}", f"{name}, tol {tol:g}", tolerances(tol), line)
command("eqfree fit", "100,000 rows of CSV", (10_000, 100_000, 1_000_000), "eqfree fit")
