"""Fractional Gaussian noise, plain or damped within each step."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import factorial, hyp1f1, poch

from eqfree.core.arrays import FloatArray, IntArray, RngLike
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_count, as_floats
from eqfree.kernels.circulant import Embedding, check_size, normal_source

# The quadrature and the series below are good to 1e-12 up to this damping in one step.
MOST_DAMPING = 8.0
# From this lag on, four terms in 1 / lag^2 reach rounding error.
FAR_LAG = 64
FAR_ORDERS = 2 * np.arange(4)
FAR_SERIES = 1 / factorial(FAR_ORDERS)
SINH_ORDERS = 2 * np.arange(24)
SINH_SERIES = 1 / factorial(SINH_ORDERS + 1)
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(24)
NODES, WEIGHTS = (_ROOTS + 1) / 2, _WEIGHTS / 2
# Longer spectra are not kept, which bounds the cache at about 500 MB.
LONGEST_KEPT = 2**22


def as_hurst(hurst: Any) -> float:
    value = as_floats(hurst, "hurst")
    if value.size != 1 or not 0 < value.item() < 1:
        raise InputError(f"hurst must be one number in the open interval (0, 1), not {hurst!r}.")
    return float(value.item())


def step_variance(hurst: ArrayLike, damping: ArrayLike) -> FloatArray:
    """Return the variance of the integral of exp(-damping (1 - u)) dB^H(u) from 0 to 1."""
    order, z = 2 * np.asarray(hurst), np.asarray(damping)
    return (hyp1f1(order, order + 1, -z) + np.exp(-z) * hyp1f1(1, order + 1, -z)) / 2


def step_covariance(lags: int | IntArray, hurst: float, damping: ArrayLike) -> FloatArray:
    """Return the autocovariance of those integrals over successive unit steps, as (..., lags).

    At lag k > 0 and damping z it is exp(-z) H (2H - 1) times the integral from 0 to 1 of
    sinh(z (1 - u)) / z [(k + u)^(2H - 2) + (k - u)^(2H - 2)]. No term cancels another.

    ``lags`` is their number, or a rising list of them that leaves out none below ``FAR_LAG``.
    """
    listed = lags if isinstance(lags, np.ndarray) else np.arange(lags)
    z = np.asarray(damping, dtype=np.float64)[..., None]
    power = 2 * hurst - 2
    series = z**SINH_ORDERS * SINH_SERIES
    weights = series @ ((1 - NODES) ** (SINH_ORDERS[:, None] + 1) * WEIGHTS)
    out = np.empty((*z.shape[:-1], max(listed.size, FAR_LAG)))
    near = np.arange(1, FAR_LAG)
    out[..., 1:FAR_LAG] = weights @ (near + NODES[:, None]) ** power
    out[..., 2:FAR_LAG] += weights @ (near[1:] - NODES[:, None]) ** power
    # At lag 1 the second term is singular, so its series is integrated term by term.
    out[..., 1] += series @ (1 / (2 * hurst + SINH_ORDERS))
    far = listed[FAR_LAG:].astype(np.float64)
    terms = np.empty((FAR_ORDERS.size, far.size))
    terms[0] = far**power
    far *= far
    for order in range(1, len(terms)):
        np.divide(terms[order - 1], far, out=terms[order])
    moments = weights @ NODES[:, None] ** FAR_ORDERS
    binomials = poch(-power, FAR_ORDERS) * FAR_SERIES
    out[..., FAR_LAG:] = (2 * binomials * moments) @ terms
    out[..., 1:] *= hurst * (2 * hurst - 1) * np.exp(-z)
    out[..., 0] = step_variance(hurst, z[..., 0])
    return out[..., : listed.size]


def _embed(length: int, hurst: float, damping: float) -> Embedding:
    return Embedding.of(lambda lags: step_covariance(lags, hurst, damping), length)


_embed_and_keep = functools.lru_cache(maxsize=8)(_embed)


def step_embedding(length: int, hurst: float, damping: float) -> Embedding:
    """Return the sampler of ``length`` such integrals. Recent ones are reused."""
    return (_embed_and_keep if length <= LONGEST_KEPT else _embed)(length, hurst, damping)


def fractional_noise(
    n: int, hurst: float, *, size: int | None = None, rng: RngLike = None
) -> FloatArray:
    """Draw fractional Gaussian noise of unit variance, exactly.

    Its cumulative sum, times ``dt**hurst``, is fractional Brownian motion at steps of ``dt``.
    ``rng`` is a seed, SeedSequence or Generator.

    Returns
    -------
    (n,) array, or (size, n) for ``size`` independent paths. At most 2^28 values in all.
    """
    length, paths = as_count(n, "n"), 1 if size is None else as_count(size, "size")
    check_size(paths, length)
    noise = step_embedding(length, as_hurst(hurst), 0.0).sample(paths, normal_source(rng))
    return noise[0] if size is None else noise
