"""Answers that owe nothing to eqfree's fits: quadrature, root finding and a transfer matrix."""

import functools

import numpy as np
from scipy import integrate, interpolate, optimize, stats

import eqfree as eq


def roots_in(drift, bounds):
    """Return the zeros of a drift in a closed box, sorted, as (n, d)."""
    low, high = np.array(bounds, ndmin=2, dtype=float).T
    found, slack = [], 1e-6 * (high - low)
    for start in np.random.default_rng(0).uniform(low, high, (200, low.size)):
        x, _, status, _ = optimize.fsolve(drift, start, full_output=True)
        is_new = not any((np.abs(x - other) < 100 * slack).all() for other in found)
        if status == 1 and (x > low - slack).all() and (x < high + slack).all() and is_new:
            found.append(np.where(np.abs(x) < slack, 0.0, x))
    return np.array(sorted(found, key=tuple))


def landscape(drift, diffusion, span):
    """Return the stationary density on ``span``, and the mean time to pass up, as functions."""
    x = np.linspace(*span, 20_001)

    def integral(values):
        return integrate.cumulative_trapezoid(values, x, initial=0)

    action = integral(2 * drift(x) / diffusion(x))
    scale = np.exp(action - action.max())
    mass = integral(scale / diffusion(x))

    def density(points):
        return np.interp(points, x, scale / diffusion(x)) / mass[-1]

    def passage_time(start, target):
        on_the_way = (x >= start) & (x <= target)
        return np.trapezoid(2 * mass[on_the_way] / scale[on_the_way], x[on_the_way])

    return density, passage_time


@functools.cache
def kicked_landscape():
    """Return the same two functions for the kicked well, from the transfer matrix of its step."""
    model = eq.load_model("kicked-well")
    x, cell = np.linspace(-3, 3, 1201, retstep=True)
    means = x + model.dt * (model.limit_drift(x) - model.kick_rate * model.kick_size)
    calm = np.exp(-((x - means[:, None]) ** 2) / (2 * model.sigma**2 * model.dt))
    kicked = stats.t.pdf((x - means[:, None]) / model.kick_size - 1, model.freedom)
    chance = model.kick_rate * model.dt
    step = sum(
        share * law / law.sum(axis=1, keepdims=True)
        for share, law in ((1 - chance, calm), (chance, kicked))
    )
    generator = (np.eye(x.size) - step) / model.dt
    weights = np.linalg.solve(generator.T + 1, np.ones(x.size))

    @functools.cache
    def passage_time(start, target):
        short = x < target
        times = np.linalg.solve(generator[np.ix_(short, short)], np.ones(short.sum()))
        return np.interp(start, x[short], times)

    return functools.partial(np.interp, xp=x, fp=weights / cell), passage_time


@functools.cache
def hops_between_ripples():
    """Return the drift and diffusion of the two-scale potential as simulated, Euler's step and all.

    The slow modes of the step's transfer matrix, one a ripple, give the rates of hopping.
    """
    model = eq.load_model("two-scale-potential")
    ripple, cells = 2 * np.pi * model.eps, 45
    x = (np.arange(14 * cells) + 0.5) * ripple / cells - 7 * ripple
    means = x + model.dt * (x - x**3 + np.sin(x / model.eps) / model.eps)
    step = np.exp(-((x - means[:, None]) ** 2) / (4 * model.temperature * model.dt))
    factors, modes = np.linalg.eig(step / step.sum(axis=1, keepdims=True))
    slow = np.argsort(-factors.real)[:14]
    at_minima = modes[cells // 2 :: cells, slow]
    sites = (at_minima @ np.linalg.solve(modes, x)[slow]).real
    rates = (at_minima * np.log(factors[slow]) / model.dt @ np.linalg.inv(at_minima)).real
    hops = sites - sites[:, None]
    return tuple(
        interpolate.CubicSpline(sites[1:-1], (rates * hops**power).sum(axis=1)[1:-1])
        for power in (1, 2)
    )
