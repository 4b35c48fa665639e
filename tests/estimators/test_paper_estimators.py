"""estimate_eps, subsampled_qv, subsampled_drift and extrema_variation."""

import math

import numpy as np
import pytest
from scipy.signal import lfilter

import eqfree as eq
from eqfree.estimators.p_variation.extrema import extrema_sum

# 95% less three standard errors of a share of 40.
LEAST_COVERAGE = 0.845


def confined(seed):
    return eq.multiscale_ou_path(30_000, 0.001, eps=0.1, sigma=2, rate=3, centre=1, x0=1, rng=seed)


def test_eps_nears_the_likelihood_bound_and_covers_despite_a_drift():
    drift = 0.5 * np.arange(4001)
    fits = [
        eq.estimate_eps(eq.multiscale_ou_path(4000, 5e-4, eps=0.1, rng=seed) + drift, 5e-4)
        for seed in range(200)
    ]
    rmse = math.sqrt(np.mean([(fit.value / 0.1 - 1) ** 2 for fit in fits]))
    # An RMSE over 200 runs is good to 5%.
    assert rmse == pytest.approx(math.sqrt(1 / 400), rel=0.2)
    assert np.mean([fit.stderr for fit in fits]) == pytest.approx(0.1 * rmse, rel=0.2)
    assert np.mean([fit.covers(0.1) for fit in fits]) >= 0.95 - 3 * 0.0154


def test_eps_is_found_on_a_long_confined_path():
    fit = eq.estimate_eps(eq.multiscale_ou_path(10**6, 5e-4, eps=0.1, rate=2, rng=1), 5e-4)
    assert abs(fit.value - (100 + 2) ** -0.5) < 4 * fit.stderr < 0.002


def test_eps_is_refused_where_there_is_no_ou_forcing():
    noise = np.random.default_rng(1).normal(size=20_000)
    with pytest.raises(eq.ScaleError, match="no fast scale"):
        eq.estimate_eps(noise.cumsum(), 0.1)
    with pytest.raises(eq.ScaleError, match="not like an Ornstein-Uhlenbeck"):
        eq.estimate_eps(np.cumsum(lfilter([1], [1, -0.95], noise) ** 3), 0.1)


def test_a_given_lag_gives_the_textbook_values():
    path = confined(1)
    points = path[::20]
    variation = eq.subsampled_qv(path, 0.001, lag=0.02)
    assert variation.diffusion.value == pytest.approx(np.mean(np.diff(points) ** 2) / 0.02)
    drift = eq.subsampled_drift(path, 0.001, basis=[lambda x: x, lambda x: 1], lag=0.02)
    assert drift.coefficients.value == pytest.approx(
        np.polyfit(points[:-1], np.diff(points) / 0.02, 1)
    )
    assert "0.02" in str(variation)
    assert "basis[1]" in str(drift)


@pytest.mark.parametrize("lag", [None, 0.001])
def test_subsampled_intervals_cover_even_at_a_bad_lag(lag):
    paths = [confined(seed) for seed in range(40)]
    diffusions = [eq.subsampled_qv(path, 0.001, lag=lag).diffusion for path in paths]
    rates = [
        eq.subsampled_drift(path, 0.001, basis=[lambda x: 1 - x], lag=lag).coefficients
        for path in paths
    ]
    for fits, truth in ((diffusions, 4), (rates, 3)):
        assert np.mean([fit.covers(truth) for fit in fits]) >= LEAST_COVERAGE
        assert np.median([fit.high for fit in fits]) < 1.5 * truth


def test_the_automatic_lag_is_near_the_optimal_one():
    path = eq.multiscale_ou_path(400_000, 0.002, eps=0.1, rng=1)
    # Within this factor of the best lag, the error of equation 8 grows by under a tenth.
    assert 1 / 1.35 < eq.subsampled_qv(path, 0.002).lag / (0.01 * 80_000 ** (1 / 3)) < 1.35


def test_the_extrema_sum_adds_squared_legs():
    paths = np.array([[0, 3, 2.5, 5, 1, 1, 2, -1], [0, 0, -1, -1, -2, -4, -4, -3]])
    assert extrema_sum(paths) * 14 == pytest.approx(41.5 + 17)


def test_the_step_correction_removes_the_bias_of_the_extrema_sum():
    paths = eq.multiscale_ou_path(40_000, 0.025, eps=1, sigma=2, size=40, rng=1)
    fits = [eq.extrema_variation(path, 0.025) for path in paths]
    values = np.array([fit.value for fit in fits])
    error = values.std() / math.sqrt(40)
    assert abs(values.mean() - 4) < 4 * error < extrema_sum(paths) / 0.025 - 4
    assert np.mean([fit.covers(4) for fit in fits]) >= LEAST_COVERAGE


def test_the_extrema_sum_refuses_rough_and_oscillating_paths():
    noise = np.random.default_rng(1).normal(size=200_000)
    with pytest.raises(eq.ScaleError, match="smooth paths"):
        eq.extrema_variation(noise.cumsum(), 0.01)
    ringing = lfilter([1], [1, -np.exp((-1 + 5j) * 0.01)], noise).real
    with pytest.raises(eq.ScaleError, match="model-free estimate"):
        eq.extrema_variation(ringing.cumsum(), 0.01)


@pytest.mark.parametrize("estimator", [eq.estimate_eps, eq.subsampled_qv, eq.extrema_variation])
@pytest.mark.parametrize(
    ("data", "dt", "cause"),
    [
        (np.zeros((5, 40)), 0.1, "eq.Bursts"),
        ([0.0, np.nan, 1.0], 0.1, "NaN"),
        (np.arange(500.0), None, "needs dt"),
        (np.arange(500.0), 0.1, "straight"),
        ([0.0, 2.0, 1.0], 0.1, "too short"),
    ],
)
def test_bad_data_are_refused_by_name(estimator, data, dt, cause):
    with pytest.raises(eq.EqfreeError, match=cause):
        estimator(data, dt)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"basis": [math.sin]}, "must map an array"),
        ({"basis": [lambda x: x, lambda x: 2 * x]}, "linearly dependent"),
        ({"basis": np.sin}, "list of functions"),
        ({"basis": [np.sin], "lag": 1e-6}, "lag is a time"),
    ],
)
def test_a_bad_basis_or_lag_is_refused(options, cause):
    with pytest.raises(eq.InputError, match=cause):
        eq.subsampled_drift(confined(1), 0.001, **options)
