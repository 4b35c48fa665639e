import math

import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.optimize import minimize_scalar

import eqfree as eq
from eqfree.theory import p_variation as paper


def test_quadrature_gives_the_constants_that_the_paper_states():
    assert (paper.K_p(1), paper.K_p(2)) == pytest.approx((paper.K1, paper.K2), rel=1e-9)
    assert (paper.c_p(1), paper.c_p(2)) == pytest.approx((math.inf, 1))
    assert (paper.E_p(1), paper.E_p(2)) == pytest.approx((4 * math.log(2), 10 * math.log(2)))


@pytest.mark.parametrize(("lag", "count"), [(0.1, 10), (1, 10), (5, 20), (10, 100)])
def test_equation_8_equals_the_gaussian_trace_formula(lag, count):
    times = lag * np.abs(np.arange(-1, count + 1))
    covariance = toeplitz(np.diff(times + np.expm1(-times), 2) / 2) / (count * lag)
    expected = (np.trace(covariance) - 1) ** 2 + 2 * np.square(covariance).sum()
    assert paper.subsampling_mse(lag * 0.09, 0.3, count) == pytest.approx(expected, rel=1e-9)


def test_the_optimal_lag_minimises_equation_8():
    def error(lag):
        return paper.subsampling_mse(lag, 0.001, round(50 / lag))

    best = minimize_scalar(error, bounds=(1e-5, 1e-2), method="bounded", options={"xatol": 1e-8})
    assert paper.optimal_lag(50, 0.001) == pytest.approx(best.x, rel=0.01)


def test_equation_7_has_the_error_of_equation_8():
    paths = eq.multiscale_ou_path(100, 0.01, eps=0.1, sigma=2, size=20_000, rng=1)
    errors = (paper.subsampled_estimate(paths, 0.01, 5) / 4 - 1) ** 2
    assert (
        abs(errors.mean() - paper.subsampling_mse(0.05, 0.1, 20)) < 4 * errors.std() / 20_000**0.5
    )


def test_estimator_16_is_the_variation_over_the_published_constant():
    path = [0, 3, 2.5, 5, 1, 1, 2, -1]
    assert paper.p_variation_estimate(path, 2.0) == pytest.approx(61 / 2)
    expected = 25.877278344198 * 0.1**0.5 / (1.1866 * 2)
    assert paper.p_variation_estimate(path, 2.0, 1.5, 0.1) == pytest.approx(expected, rel=1e-4)
    with pytest.raises(eq.InputError, match="needs eps"):
        paper.p_variation_estimate(path, 2.0, 1.5)


def test_section_3_3_solves_its_equation_on_a_zigzag():
    # k unit zigzags have V_p = k, and p solves (k / c_p)^(1/p) = sqrt(k / duration).
    eps = paper.scale_separation_estimate(np.arange(101) % 2, 0.5)
    p = 2 - math.log(0.5) / math.log(eps)
    assert (100 / paper.c_p(p)) ** (1 / p) == pytest.approx(200**0.5, rel=1e-4)
