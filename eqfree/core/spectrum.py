"""The eigenvalues of an uncertain matrix."""

import functools

import numpy as np
from numpy.typing import NDArray

from eqfree.core.arrays import FloatArray
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate

DRAWS = 400


def perturbed_eigenvalues(
    matrix: FloatArray, deviations: FloatArray
) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
    """Return the (d,) eigenvalues of ``matrix``, and (DRAWS, d) of normal draws around it.

    ``deviations`` (k, d, d) are a square root of its covariance. Derivatives would not do, since
    they diverge where two eigenvalues meet. The draws are fixed, as a quadrature's nodes are.
    """
    count = DRAWS * len(deviations)
    weights = _normals(count.bit_length())[:count].reshape(DRAWS, -1)
    draws = matrix + (weights @ deviations.reshape(len(deviations), -1)).reshape(-1, *matrix.shape)
    return np.linalg.eigvals(matrix).astype(complex), _eigenvalues(draws)


@functools.lru_cache(maxsize=4)
def _normals(bits: int) -> FloatArray:
    return np.random.default_rng(0).standard_normal(2**bits)


def _eigenvalues(matrices: FloatArray) -> NDArray[np.complex128]:
    """Return those of (n, d, d) matrices. For one or two variables, LAPACK is all overhead."""
    if matrices.shape[1] == 1:
        return matrices[:, 0].astype(complex)
    if matrices.shape[1] > 2:
        return np.linalg.eigvals(matrices).astype(complex)
    a, b, c, d = matrices.reshape(-1, 4).T
    root = np.sqrt(np.square((a - d) / 2) + b * c + 0j)
    return (a + d)[:, None] / 2 + root[:, None] * [1, -1]


def scatter_estimate(value: FloatArray, draws: FloatArray, quantile: float) -> Estimate:
    """Give ``value`` the root-mean-square distance of ``draws`` as its standard error."""
    return Estimate.symmetric(value, np.sqrt(np.mean((draws - value) ** 2, axis=0)), quantile)


def rates_and_frequencies(
    jacobian: FloatArray, deviations: FloatArray, quantile: float = NORMAL_QUANTILE
) -> tuple[Estimate, Estimate]:
    """Return the real and imaginary parts of the eigenvalues, largest real part first."""
    values, draws = (
        np.sort(part)[..., ::-1] for part in perturbed_eigenvalues(jacobian, deviations)
    )
    rates = scatter_estimate(values.real, draws.real, quantile)
    return rates, scatter_estimate(values.imag, draws.imag, quantile)


def is_stable(rates: Estimate) -> bool | None:
    """Say whether all rates are negative, or None where their intervals cannot tell."""
    if (rates.low > 0).any():
        return False
    return True if (rates.high < 0).all() else None
