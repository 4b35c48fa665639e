import numpy as np
import pytest
from scipy.linalg import solve_toeplitz, toeplitz

from eqfree.kernels.fractional import step_covariance
from eqfree.kernels.toeplitz import Whitener


@pytest.mark.parametrize("hurst", [0.02, 0.7, 0.98])
@pytest.mark.parametrize("size", [30, 2601])
def test_form_and_determinant_match_dense_algebra(size, hurst):
    covariance = step_covariance(size, hurst, 0.1)
    rows = np.vstack([np.ones(size), np.random.default_rng(0).standard_normal(size)])
    form, volume = Whitener(rows).exact(covariance)
    dense = rows @ solve_toeplitz(covariance, rows.T)
    scale = np.sqrt(np.outer(dense.diagonal(), dense.diagonal()))
    np.testing.assert_allclose(form / scale, dense / scale, atol=1e-5)
    exact = 2 * np.log(np.linalg.cholesky(toeplitz(covariance)).diagonal()).sum()
    assert volume == pytest.approx(exact, abs=1e-3)
