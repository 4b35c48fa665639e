"""The estimator and limit laws of Woerner's slides on the periodic fOU process, as printed.

They are here for comparison. Where ``periodic_fou`` has the same name without "published", that
one agrees with simulation. The sign of alpha is eqfree's throughout: negative is explosive.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import matmul_toeplitz
from scipy.special import gammainc

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_floats, as_positive
from eqfree.kernels.forcing import PeriodicFunctions, evaluate
from eqfree.kernels.fractional import as_hurst
from eqfree.theory.periodic_fou import (
    explosive_shift,
    limit_ingredients,
    ratio_cdf,
    singular_kernel,
    zeta_series,
)


def skorokhod_trace(duration: float, *, alpha: float, sigma: float, hurst: float) -> float:
    """Return the pathwise integral of X dX less the Skorokhod one, from 0 to ``duration``."""
    order, decay = 2 * as_hurst(hurst), as_positive(alpha, "alpha") * duration
    moments = (1 + decay) * gammainc(order, decay) - order * gammainc(order + 1, decay)
    return sigma**2 * hurst * math.gamma(order) * alpha**-order * moments


def published_least_squares(
    values: ArrayLike, dt: float, basis: PeriodicFunctions, *, trace: float = 0.0
) -> FloatArray:
    """Return Q^-1 P of slide 17, the estimate of (mu, alpha), for paths that start at t = 0.

    ``values`` is (N + 1,) or (paths, N + 1). With ``trace = 0`` the integrals are pathwise. For
    the Skorokhod integral, pass ``skorokhod_trace``, which needs the true alpha.
    """
    paths, dt = as_floats(values, "values"), as_positive(dt, "dt")
    if paths.ndim not in (1, 2) or paths.shape[-1] < 3:
        raise InputError(f"values must be one path or a row of them, not shape {paths.shape}.")
    forcing = evaluate(basis, "basis", dt * np.arange(paths.shape[-1], dtype=np.float64))
    estimates = []
    for path in np.atleast_2d(paths):
        regressors = np.column_stack([forcing, -path])
        # With midpoints, the sum of X dX is (X_T^2 - X_0^2) / 2, as the pathwise integral is.
        middles = (regressors[1:] + regressors[:-1]) / 2
        integrals = np.diff(path) @ middles
        integrals[-1] += trace
        estimates.append(np.linalg.solve(dt * middles.T @ middles, integrals))
    return np.reshape(estimates, (*paths.shape[:-1], -1))


def published_limit_covariance(
    *,
    alpha: float,
    mu: ArrayLike,
    sigma: float,
    hurst: float,
    basis: PeriodicFunctions | None = None,
) -> FloatArray:
    """Return sigma^2 C Sigma_0 C of slides 21 and 22. Its diagonal can be negative."""
    regressors, inverse = limit_ingredients(alpha, mu, sigma, hurst, basis)
    weighted = matmul_toeplitz(singular_kernel(hurst), regressors)
    inner = hurst * (2 * hurst - 1) * regressors.T @ weighted
    means = regressors[:, :-1].mean(axis=0)
    inner[:-1, :-1] = np.outer(means, means)
    return sigma**2 * inverse @ inner @ inverse


def published_ratio_cdf(
    r: ArrayLike,
    *,
    alpha: float,
    sigma: float,
    hurst: float,
    mu: ArrayLike = 0.0,
    x0: float = 0.0,
    period: float = 1.0,
    basis: PeriodicFunctions | None = None,
) -> FloatArray:
    """Return the distribution function of slide 32, which is right for sigma = 1."""
    shift = explosive_shift(alpha, hurst, mu, x0, period, basis)
    return ratio_cdf(r, -2 * alpha * as_positive(sigma, "sigma"), shift)


def published_zero_mean_variance(
    function: Callable[[FloatArray], ArrayLike], *, sigma: float, hurst: float
) -> float:
    """Return the limit of n Var on slide 34, which has the factor H (2H - 1) once too often."""
    return (sigma * hurst * (2 * hurst - 1)) ** 2 * zeta_series(function, hurst)
