"""Rows for faults at the edge of detection, whose right answer is a wide interval or a refusal."""

import functools

import numpy as np
from calibration_drivers import FOU
from calibration_estimators import score_forcing
from calibration_scores import Cell, misses
from series_cases import hidden_second_noise

import eqfree as eq


def own_noise(sampler):
    return np.random.default_rng(list(sampler.entropy))


def slow_hidden_variable(sampler):
    """There is no coarse equation, so any narrow answer is wrong."""
    truth = sampler.model.limit_drift(1.3) / (1 + sampler.model.eps)
    yield "drift", misses(eq.estimate_local(sampler, 1.3, tol=0.05).drift, truth)


def unhealed_lift(count, sampler):
    model = sampler.model
    fit = eq.fit_local(sampler.sample(1.0, np.linspace(0, 2 * model.eps, 17), count))
    yield "drift", misses(fit.drift, model.limit_drift(1.0) / (1 + model.eps))


def second_mode(estimator, sampler):
    """A mode that is twenty times slower brings a quarter of the diffusion."""
    times = 0.2 * np.arange(501)
    slow = sampler.with_params(eps=20**0.5, sigma=3**-0.5).sample(0.0, times, 100)
    bursts = slow.with_paths(slow.paths + sampler.sample(0.0, times, 100).paths)
    yield "diffusion", misses(eq.fit_local(bursts, estimator=estimator).diffusion, 4 / 3)


def weak_hidden_variable(ratio, sampler):
    """It brings a tenth of the noise of a series of a thousand relaxation times."""
    values = hidden_second_noise(own_noise(sampler), memory=0.5 / ratio, share=0.1, dt=0.005)
    yield "diffusion", misses(eq.fit_series(values, 0.005).diffusion(0.0), 0.25)


def measurement_noise(share, sampler):
    """Its size is a ``share`` of the process's own noise over a step."""
    path = sampler.sample(1.0, 0.1 * np.arange(2001), 1).paths[0, :, 0]
    errors = own_noise(sampler).normal(0, share * FOU.sigma * 0.1**FOU.hurst, path.size)
    yield from score_forcing(eq.fit_periodic_fou(path + errors, 0.1, period=FOU.period))


def cells():
    slow = eq.load_model("double-well", good_lift=False, eps=1.0)
    unhealed = eq.load_model("double-well", good_lift=False, eps=0.016)
    forced = eq.load_model("multiscale-ou", eps=1.0, dt=0.2)
    name = "faint: a hidden variable as slow as x"
    yield Cell("estimate_local", name, slow, slow_hidden_variable)
    yield Cell("estimate_local", f"{name}, black box", slow, slow_hidden_variable, black_box=True)
    for count in (1000, 200):
        name = f"faint: a bad lift, {count} bursts of two fast times"
        yield Cell("fit_local", name, unhealed, functools.partial(unhealed_lift, count))
    for method, estimator in (("fit_local", eq.LeastSquares()), ("PVariation", eq.PVariation())):
        name = "faint: a second mode, 20 times slower"
        yield Cell(method, name, forced, functools.partial(second_mode, estimator))
    for ratio in (50, 20, 10):
        name = f"faint: a tenth of the noise hidden, {ratio} times faster"
        yield Cell("fit_series", name, forced, functools.partial(weak_hidden_variable, ratio))
    for share in (0.15, 0.3, 0.5):
        name = f"faint: measurement noise, {share} of a step's"
        yield Cell("fit_periodic_fou", name, FOU, functools.partial(measurement_noise, share))
