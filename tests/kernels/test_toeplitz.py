import numpy as np
import pytest
from scipy.linalg import solve_toeplitz, toeplitz

from eqfree.kernels.fractional import step_covariance
from eqfree.kernels.toeplitz import Whitener, Whittle


@pytest.mark.parametrize("hurst", [0.02, 0.7, 0.98])
@pytest.mark.parametrize("size", [30, 2601])
def test_form_and_determinant_match_dense_algebra(size, hurst):
    covariance = step_covariance(size, hurst, 0.1)
    rows = np.vstack([np.ones(size), np.random.default_rng(0).standard_normal(size)])
    form, volume = Whitener(rows)(covariance)
    dense = rows @ solve_toeplitz(covariance, rows.T)
    scale = np.sqrt(np.outer(dense.diagonal(), dense.diagonal()))
    np.testing.assert_allclose(form / scale, dense / scale, atol=1e-5)
    exact = 2 * np.log(np.linalg.cholesky(toeplitz(covariance)).diagonal()).sum()
    assert volume == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize("hurst", [0.02, 0.4, 0.97])
def test_binned_whittle_form_is_the_sum_over_all_frequencies(hurst):
    size, rng = 20_000, np.random.default_rng(1)
    rows = np.array([np.ones(size), rng.normal(size=size), rng.normal(size=size).cumsum()])
    tapered = step_covariance(size, hurst, 0.3) * (1 - np.arange(size) / size)
    spectrum = 2 * np.fft.fft(tapered).real - tapered[0]
    scaled = np.fft.fft(rows) / np.sqrt(size * spectrum)
    expected = (scaled @ scaled.conj().T).real
    whittle = Whittle(Whitener(rows))
    form, volume = whittle(step_covariance(whittle.lags, hurst, 0.3))
    np.testing.assert_allclose(np.diag(form), np.diag(expected), rtol=1e-3)
    assert volume == pytest.approx(np.log(spectrum).sum(), abs=1e-4 * size)
