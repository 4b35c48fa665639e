import math

import numpy as np
import pytest
from scipy.integrate import quad

import eqfree as eq


@pytest.mark.parametrize("h", [1e-12, 1e-4, 0.05, 1.0, 30.0])
@pytest.mark.parametrize("ratio", [0.0, 0.01, 1.0, 3.0, -0.1])
def test_the_step_matches_the_integrals_of_the_impulse_response(h, ratio):
    def response(s):
        gap = 1 - ratio
        return math.exp(-ratio * s) * (-math.expm1(-gap * s) / gap if gap else s)

    def integral(function):
        return quad(function, 0, h, epsabs=0, epsrel=1e-12)[0]

    eps, sigma = 0.2, 3.0
    a, b, c, d, e, f = eq.multiscale_ou_step(h * eps**2, sigma, eps, ratio / eps**2)
    unit = sigma * eps
    expected = [
        math.exp(-ratio * h),
        unit * response(h),
        unit**2 * integral(lambda s: response(s) ** 2),
        unit * integral(lambda s: response(s) * math.exp(-s)),
        math.exp(-h),
        integral(lambda s: math.exp(-2 * s)),
    ]
    assert [a, b, c * c + d * d, c * f, e, f * f] == pytest.approx(expected, rel=1e-11, abs=0)


@pytest.mark.parametrize("steps", [1, 7, 700])
def test_paths_have_the_stationary_mean_square_displacement(steps):
    paths = eq.multiscale_ou_path(steps, 0.003, eps=0.1, sigma=2, x0=1, size=20_000, rng=steps)
    time = steps * 0.003
    expected = 4 * (time + 0.01 * math.expm1(-time / 0.01))
    assert np.mean((paths[:, -1] - 1) ** 2) == pytest.approx(expected, rel=4 * (2 / 20_000) ** 0.5)
    assert np.unique(paths[:, -1]).size == 20_000


def test_increments_have_the_covariance_of_the_two_variable_step():
    a, b, c, d, e, f = eq.multiscale_ou_step(0.4, 1.0, 1.0, 0.3)
    # Each variable as a combination of the 60 normals that 30 steps take.
    x, y, rows = np.zeros(60), np.zeros(60), []
    for first, second in np.eye(60).reshape(30, 2, 60):
        rows.append((a - 1) * x + b * y + c * first + d * second)
        x, y = x + rows[-1], e * y + f * first
    steps = np.diff(eq.multiscale_ou_path(30, 0.4, eps=1, rate=0.3, y0=0, size=50_000, rng=2))
    whitened = np.linalg.solve(np.linalg.cholesky(np.inner(rows, rows)), steps.T)
    assert np.abs(np.cov(whitened) - np.eye(30)).max() < 4 * (2 / 50_000) ** 0.5


def test_the_mean_follows_the_restoring_drift_and_the_fast_start():
    options = {"eps": 0.5, "rate": 2, "centre": 3, "x0": 1, "y0": 1.5, "size": 20_000, "rng": 1}
    ends = eq.multiscale_ou_path(5, 0.1, **options)[:, -1]
    expected = 3 - 2 * math.exp(-1) + 1.5 / 0.5 * (math.exp(-1) - math.exp(-2)) / (4 - 2)
    assert abs(ends.mean() - expected) < 4 * ends.std() / 20_000**0.5


def test_a_path_past_the_size_limit_is_refused():
    with pytest.raises(eq.InputError, match="limit"):
        eq.multiscale_ou_path(10**12, 0.1, eps=1)
