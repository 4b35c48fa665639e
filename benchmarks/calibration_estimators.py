"""The calibration table's questions to the estimators, on data that the models simulate."""

import functools

import numpy as np
from calibration_drivers import FOU, score_local, true_roots
from calibration_models import SUBJECTS, as_flow
from calibration_scores import Cell, misses

import eqfree as eq

BURSTS, RECORDS = 1000, 16
MULTISCALE = SUBJECTS["multiscale-ou"]


def fit_local(subject, sampler):
    """Start within a twentieth of the box of the point, and record 17 times."""
    low, high = subject.box
    offsets = np.random.default_rng(0).uniform(-0.05, 0.05, (BURSTS, low.size)) * (high - low)
    bursts = sampler.sample(subject.point + offsets, np.linspace(0, subject.burst, 17), 1)
    yield from score_local(subject, eq.fit_local(bursts))


def p_variation(subject, sampler):
    times = subject.model.dt * np.arange(round(subject.burst / subject.model.dt) + 1)
    fit = eq.fit_local(sampler.sample(subject.point, times, 100), estimator=eq.PVariation())
    yield "diffusion", misses(fit.diffusion, subject.diffusion(fit.x[None]))


def records(subject, sampler, count=RECORDS):
    """Return (count, N, d) paths from the last root, without their first two units of time."""
    step, duration = subject.series.step, subject.series.duration
    times = step * np.arange(round((duration / count + 2) / step))
    return sampler.sample(true_roots(subject)[-1], times, count).paths[:, round(2 / step) :]


def fit_series(subject, sampler):
    paths = records(subject, sampler)
    field = eq.fit_series(list(paths), subject.series.step)
    x = np.quantile(paths, [0.05, 0.25, 0.5, 0.75, 0.95], axis=(0, 1))
    shown = as_flow(subject) if x.shape[1] > 1 else subject  # only the stiff model's step shows
    yield "drift", misses(field.drift(x), shown.drift(x))
    yield "diffusion", misses(field.diffusion(x), shown.diffusion(x))
    if subject.series.passage:
        density, passage_time = subject.landscape()
        yield "density", misses(field.density(x), density(x))
        ends = subject.series.passage
        yield "passage", misses(field.passage_time(*ends), passage_time(*ends))


def one_path(subject, sampler):
    return records(subject, sampler, 1)[0, :, 0], subject.series.step


def subsampled_qv(subject, sampler):
    estimate = eq.subsampled_qv(*one_path(subject, sampler)).diffusion
    yield "diffusion", misses(estimate, subject.diffusion(subject.point))


def subsampled_drift(subject, sampler):
    fit = eq.subsampled_drift(*one_path(subject, sampler), basis=[subject.drift])
    yield "drift", misses(fit.coefficients, 1.0)


def smooth_bursts(subject, sampler, steps=2000):
    return sampler.sample(
        true_roots(subject)[-1], subject.model.dt * np.arange(steps + 1), 200_000 // steps
    )


def extrema_variation(subject, sampler):
    estimate = eq.extrema_variation(smooth_bursts(subject, sampler, 10_000))
    yield "diffusion", misses(estimate, subject.diffusion(subject.point))


def estimate_eps(sampler):
    truth = (1 / sampler.model.eps**2 + sampler.model.rate) ** -0.5
    yield "eps", misses(eq.estimate_eps(smooth_bursts(MULTISCALE, sampler)), truth)


def score_forcing(fit):
    for name in ("alpha", "mu", "sigma", "hurst"):
        yield name, misses(getattr(fit, name), getattr(FOU, name))


def fit_periodic_fou(sampler):
    path = sampler.sample(1.0, 0.1 * np.arange(2001), 1).paths[0, :, 0]
    yield from score_forcing(eq.fit_periodic_fou(path, 0.1, period=FOU.period))


def phased_bursts(sampler):
    starts, times = np.linspace(0, 2, 5)[:, None], np.linspace(0, 0.2, 11)
    return [sampler.sample(starts, phase + times, 10) for phase in (0, 0.25, 0.5, 0.75)]


def fit_periodic_fou_bursts(sampler):
    yield from score_forcing(eq.fit_periodic_fou_bursts(phased_bursts(sampler), period=FOU.period))


def fit_linear_drift(sampler):
    functions = [
        lambda t, x: 1.0,
        lambda t, x: np.sqrt(2) * np.cos(2 * np.pi * t),
        lambda t, x: np.sqrt(2) * np.sin(2 * np.pi * t),
        lambda t, x: -x,
    ]
    fit = eq.fit_linear_drift(phased_bursts(sampler), functions)
    yield "theta", misses(fit.theta, [*FOU.mu, FOU.alpha])


def estimate_hurst(sampler):
    path = sampler.with_params(alpha=0.0, mu=(0.0,)).sample(0.0, 0.01 * np.arange(1025), 1)
    yield "hurst", misses(eq.estimate_hurst(path.paths[0, :, 0], kind="path"), FOU.hurst)


def cells():
    recorded = [name for name, subject in SUBJECTS.items() if subject.series]
    stepped = [
        name for name in recorded if not isinstance(SUBJECTS[name].model, eq.ReactionNetwork)
    ]
    additive = ["double-well", "multiscale-ou", "kicked-well", "two-fast-scales"]
    for method, ask, names in [
        ("fit_local", fit_local, SUBJECTS),
        ("PVariation", p_variation, stepped),
        ("fit_series", fit_series, recorded),
        ("subsampled_qv", subsampled_qv, additive),
        ("subsampled_drift", subsampled_drift, additive),
        ("extrema_variation", extrema_variation, ["multiscale-ou", "lorenz-well"]),
    ]:
        for name in names:
            yield Cell(method, name, SUBJECTS[name].model, functools.partial(ask, SUBJECTS[name]))
    yield Cell("estimate_eps", "multiscale-ou", MULTISCALE.model, estimate_eps)
    for ask in (fit_periodic_fou, fit_periodic_fou_bursts, fit_linear_drift, estimate_hurst):
        yield Cell(ask.__name__, "periodic-fou", FOU, ask)
