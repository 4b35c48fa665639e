import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import toeplitz

import eqfree as eq
from eqfree.theory import periodic_fou as theory
from eqfree.theory import periodic_fou_published as published

BASE = {"alpha": 1.0, "sigma": 0.5, "hurst": 0.7}
FOURIER = [
    lambda t: 1.0,
    lambda t: np.sqrt(2) * np.cos(2 * np.pi * t),
    lambda t: np.sqrt(2) * np.sin(2 * np.pi * t),
]
SINGLE = [lambda t: (1 + np.cos(2 * np.pi * t)) / np.sqrt(1.5)]


def test_periodic_mean_is_the_integral_over_the_past():
    def force(t):
        return 2 * SINGLE[0](t)

    exact = quad(lambda u: np.exp(-3 * u) * force(0.3 - u), 0, 12, limit=200)[0]
    assert theory.periodic_mean(0.3, alpha=3, mu=2, basis=SINGLE) == pytest.approx(exact)


def test_autocovariance_has_the_known_limits():
    lags = np.array([0, 0.3, 7])
    markov = theory.fou_autocovariance(lags, alpha=2, sigma=3, hurst=0.5)
    np.testing.assert_allclose(markov, 9 / 4 * np.exp(-2 * lags), atol=1e-11)
    near, far = theory.fou_autocovariance([0, 1e4], **BASE)
    assert near == pytest.approx(theory.fou_variance(**BASE)) == pytest.approx(0.15527117)
    assert far == pytest.approx(0.25 * 0.7 * 0.4 * 1e4**-0.6, rel=1e-6)


@pytest.mark.parametrize(
    ("forcing", "entries", "corrected", "printed"),
    [
        ({"mu": (1, 2, -1)}, [0, 1, 3], [0.25, 0, 0], [-0.106, -0.038, -0.395]),
        ({"mu": 2, "basis": SINGLE}, [0, 1], [0.004, 0.066], [0.099, 0.100]),
    ],
)
def test_limit_variances(forcing, entries, corrected, printed):
    found = np.diag(theory.fou_limit_covariance(**BASE, **forcing))[entries]
    np.testing.assert_allclose(found, corrected, atol=6e-4)
    found = np.diag(published.published_limit_covariance(**BASE, **forcing))[entries]
    np.testing.assert_allclose(found, printed, atol=6e-4)


@pytest.mark.parametrize("shift", [0.0, 1.5, -4.0])
def test_ratio_law_matches_drawn_ratios(shift):
    top, bottom = np.random.default_rng(0).standard_normal((2, 100_000))
    points = np.array([-5, -0.4, 0, 0.1, 2])
    found = np.mean(2 * top / (bottom + shift) < points[:, None], axis=1)
    np.testing.assert_allclose(theory.ratio_cdf(points, 2, shift), found, atol=4 * 0.0016)


def test_explosive_errors_follow_the_corrected_law_and_not_the_printed_one():
    model = {"alpha": -1.0, "sigma": 0.3, "hurst": 0.7, "x0": 0.2}
    paths = eq.fractional_ou(400, 0.05, **model, size=2000, rng=0)
    before, after = paths[:, :-1], paths[:, 1:]
    residual = after - np.exp(0.05) * before
    slope_error = np.sum(before * residual, axis=1) / np.sum(before**2, axis=1)
    share = np.mean(np.exp(20) * slope_error / (0.05 * np.exp(0.05)) < 1)
    assert share == pytest.approx(theory.explosive_ratio_cdf(1, **model), abs=4 * 0.011)
    assert share != pytest.approx(published.published_ratio_cdf(1, **model), abs=4 * 0.011)


def test_zeta_series_sums_to_the_closed_form():
    closed = theory.harmonic_variance(1, sigma=1, hurst=0.7)
    assert closed == pytest.approx(0.48179968)
    assert 0.28 * theory.zeta_series(FOURIER[1], 0.7) == pytest.approx(closed, rel=1e-4)
    printed = published.published_zero_mean_variance(FOURIER[1], sigma=1, hurst=0.7)
    assert printed == pytest.approx(0.135, abs=5e-4)


def test_zeta_series_of_a_square_wave_matches_a_sum_of_covariances():
    powers = np.abs(np.arange(-1, 2001) / 2) ** 1.4
    signs = (-1.0) ** np.arange(2000)
    exact = signs @ toeplitz(np.diff(powers, 2) / 2) @ signs / 1000
    series = theory.zeta_series(lambda t: np.sign(np.sin(2 * np.pi * t)), 0.7)
    assert 0.28 * series == pytest.approx(exact, rel=5e-3)


def test_least_squares_needs_the_trace_in_the_ergodic_case():
    paths = eq.fractional_ou(20_000, 0.05, **BASE, mu=(1, 2, -1), size=40, rng=0)
    trace = published.skorokhod_trace(1000, **BASE)
    assert abs(published.published_least_squares(paths, 0.05, FOURIER)[:, -1].mean()) < 0.01
    rates = published.published_least_squares(paths, 0.05, FOURIER, trace=trace)[:, -1]
    assert rates.mean() == pytest.approx(1, abs=4 * rates.std() / np.sqrt(40))
