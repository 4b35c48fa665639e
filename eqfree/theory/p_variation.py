"""Formulas of "Coarse-grained modeling of multiscale diffusions: the p-variation estimates".

They stand here as Anastasia Papavasiliou published them, under the paper's equation numbers, for
the process dx = sigma y dt / eps, dy = -y dt / eps^2 + dW / eps. Where measurement departs from a
formula, its docstring says so and names what to use.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate, optimize

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_count, as_floats, as_positive
from eqfree.kernels.variation.total import p_variation

K1 = math.sqrt(2)
K2 = 2 * math.sqrt(2) * math.log(2)


def K_p(p: float) -> float:
    """Equation (18): the integral of t^p H(t), which is infinite for p up to 1/2."""
    p = as_positive(p, "p")
    if p <= 0.5:
        return math.inf

    def smooth_part(t: float) -> float:
        """H(t) t^(3/2)."""
        ratio = t / -math.expm1(-2 * t) if t else 0.5
        return 2 * math.sqrt(2) / math.pi * math.exp(-t) * ratio**1.5

    near = integrate.quad(smooth_part, 0, 1, weight="alg", wvar=(p - 1.5, 0))[0]
    far = integrate.quad(lambda t: t ** (p - 1.5) * smooth_part(t), 1, math.inf)[0]
    return near + far


def c_p(p: float) -> float:
    """Equation (24). The paper has E V_p = c_p T at sigma = eps = 1, which simulation does not."""
    p = as_positive(p, "p")
    normal_moment = 2 ** (p / 2) * math.gamma((p + 1) / 2) / math.sqrt(math.pi)
    return normal_moment * K_p(p / 2) / math.sqrt(2)


def E_p(p: float) -> float:
    """E(p) of equation (28): the paper's relative mean-square error of (16), times T / eps^2."""
    return c_p(2 * _at_least_one(p)) / c_p(p) ** 2 + 4 * math.log(2)


def subsampled_estimate(path: ArrayLike, dt: float, stride: int) -> FloatArray:
    """Equation (7) for sigma^2, from every ``stride``-th point of (m,) or (n, m) paths."""
    points = np.atleast_1d(as_floats(path, "path"))[..., :: as_count(stride, "stride")]
    if points.shape[-1] < 2:
        raise InputError(f"The path is too short for a stride of {stride}.")
    return np.square(np.diff(points)).mean(axis=-1) / (stride * as_positive(dt, "dt"))


def subsampling_mse(lag: float, eps: float, increments: int) -> float:
    """Equation (8): the relative mean-square error of (7). Exact for a stationary fast start."""
    ratio = as_positive(lag, "lag") / as_positive(eps, "eps") ** 2
    count = as_count(increments, "increments")
    memory = math.exp(-ratio)
    bias = -math.expm1(-ratio) / ratio
    variance = (2 - 4 * bias + bias**2 * (3 + memory) / (1 + memory)) / count
    ends = (bias / (1 + memory) / count) ** 2 * math.expm1(-2 * ratio * count)
    return bias**2 + variance + ends


def optimal_lag(duration: float, eps: float) -> float:
    """The lag that attains the rate (10): eps^(4/3) duration^(1/3)."""
    return as_positive(eps, "eps") ** (4 / 3) * as_positive(duration, "duration") ** (1 / 3)


def p_variation_estimate(
    path: ArrayLike, duration: float, p: float = 2.0, eps: float | None = None
) -> FloatArray:
    """Estimator (16) of sigma^p, from (m,) or (n, m) paths. ``eps`` is needed unless p = 2.

    It is biased: at p = 2 it reads over five times too high for duration / eps^2 = 1e4.
    ``eqfree.PVariation`` is the calibrated form.
    """
    if _at_least_one(p) == 1:
        raise InputError("Estimator (16) needs p > 1, since c_1 is infinite.")
    if eps is None and p != 2:
        raise InputError(f"Estimator (16) needs eps, unless p = 2; here p = {p:g}.")
    scale = 1.0 if eps is None else as_positive(eps, "eps") ** (p - 2)
    paths = as_floats(path, "path")
    variation = p_variation(paths, p, batch=paths.ndim > 1)
    return variation / (scale * c_p(p) * as_positive(duration, "duration"))


def scale_separation_estimate(path: ArrayLike, duration: float) -> float:
    """The estimator of eps in section 3.3, from one path that lasts less than one unit of time.

    It depends on that unit, and can be out by a large factor. ``eqfree.estimate_eps`` is not.
    """
    if as_positive(duration, "duration") >= 1:
        raise InputError(f"The estimator of section 3.3 needs a duration under 1: {duration:g}.")
    sigma = math.sqrt(p_variation(path, 2) / duration)

    def mismatch(p: float) -> float:
        return abs((p_variation(path, p) / c_p(p)) ** (1 / p) - sigma)

    # The mismatch can have several minima, so a grid picks the bracket.
    grid = np.linspace(1, 2, 41)
    nearest = 1 + int(np.argmin([mismatch(p) for p in grid[1:-1]]))
    bounds = grid[nearest - 1], grid[nearest + 1]
    p = optimize.minimize_scalar(mismatch, bounds=bounds, method="bounded").x
    return float(duration ** (1 / (2 - p)))


def _at_least_one(p: float) -> float:
    if as_positive(p, "p") < 1:
        raise InputError(f"The paper's formulas are for p of at least 1, not {p:g}.")
    return p
