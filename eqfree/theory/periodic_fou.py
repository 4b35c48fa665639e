"""Closed forms for dX = (mu . phi(t) - alpha X) dt + sigma dB^H.

``basis`` is a list of periodic functions; by default 1, sqrt2 cos, sqrt2 sin, and so on.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import quad
from scipy.special import binom, gamma, owens_t, zeta

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_count, as_floats, as_number, as_positive
from eqfree.kernels.forcing import Forcing, PeriodicFunctions
from eqfree.kernels.fractional import as_hurst
from eqfree.kernels.fractional_ou import as_forcing

# Integrals over a period take functions as constant on this many cells.
CELLS = 4096
MIDPOINTS = (np.arange(CELLS) + 0.5) / CELLS


def periodic_mean(
    t: ArrayLike,
    *,
    alpha: float,
    mu: ArrayLike,
    period: float = 1.0,
    basis: PeriodicFunctions | None = None,
) -> FloatArray:
    """Return h(t), the periodic solution without noise. It repels if ``alpha`` is negative."""
    if as_number(alpha, "alpha") == 0:
        raise InputError("With alpha = 0 there is no unique periodic mean.")
    times = as_floats(t, "t")
    forcing, weights = as_forcing(mu, period, basis)
    return (forcing.response(times.ravel(), alpha) @ weights).reshape(times.shape)[()]


def fou_variance(*, alpha: float, sigma: float, hurst: float) -> float:
    """Return the stationary variance, sigma^2 H Gamma(2H) / alpha^2H."""
    order = 2 * as_hurst(hurst)
    return sigma**2 * math.gamma(order + 1) / 2 * as_positive(alpha, "alpha") ** -order


def fou_autocovariance(lag: ArrayLike, *, alpha: float, sigma: float, hurst: float) -> FloatArray:
    """Return the stationary covariance of X(t) and X(t + lag)."""
    order = 2 * as_hurst(hurst)

    def second_difference(u: float, x: float) -> float:
        # Differencing under the integral avoids the cancellation of the closed form at long lags.
        if u >= x:
            return math.exp(-u) * ((x + u) ** order + (u - x) ** order - 2 * x**order)
        rise, fall = (math.expm1(order * math.log1p(shift / x)) for shift in (u, -u))
        return math.exp(-u) * x**order * (rise + fall)

    def integral(x: float) -> float:
        kink = min(x, 50.0)
        pieces = (0, kink), (kink, kink + 50)
        return sum(quad(second_difference, *ends, (x,), epsabs=1e-13)[0] for ends in pieces)

    scaled = as_positive(alpha, "alpha") * np.abs(as_floats(lag, "lag"))
    return sigma**2 / (4 * alpha**order) * np.vectorize(integral, otypes=[float])(scaled)


def limit_ingredients(
    alpha: float, mu: ArrayLike, sigma: float, hurst: float, basis: PeriodicFunctions | None
) -> tuple[FloatArray, FloatArray]:
    """Return (phi, -h) on the cells of a unit period, and the limit C of n Q_n^-1."""
    forcing, weights = as_forcing(mu, 1.0, basis)
    variance = fou_variance(alpha=alpha, sigma=sigma, hurst=hurst)
    mean = forcing.response(MIDPOINTS, alpha) @ weights
    regressors = np.column_stack([forcing.sum(forcing.series, MIDPOINTS), -mean])
    moments = regressors.T @ regressors / CELLS
    moments[-1, -1] += variance
    return regressors, np.linalg.inv(moments).astype(np.float64)


def fou_limit_covariance(
    *,
    alpha: float,
    mu: ArrayLike,
    sigma: float,
    hurst: float,
    basis: PeriodicFunctions | None = None,
) -> FloatArray:
    """Return the limit covariance of n^(1 - H) times the error of least squares in (mu, alpha).

    For period 1, 1/2 < H < 3/4, and the Skorokhod integral taken at the true alpha. The matrix
    has rank one: only the means of the regressors over a period feel the noise's long memory.
    """
    regressors, inverse = limit_ingredients(alpha, mu, sigma, hurst, basis)
    direction = sigma * inverse @ regressors.mean(axis=0)
    return np.outer(direction, direction)


def ratio_cdf(r: ArrayLike, scale: float, shift: float) -> FloatArray:
    """Return the distribution function of scale N1 / (N2 + shift), for independent normals."""
    slope = as_floats(r, "r") / scale
    # Owen's T gives the mass of the double wedge |N1| < slope |N2 + shift|.
    distance = abs(shift) * np.abs(slope) / np.hypot(1, slope)
    with np.errstate(divide="ignore"):
        wedge = 1 - 4 * owens_t(distance, 1 / np.abs(slope))
    return (1 + np.sign(slope) * wedge) / 2


def explosive_shift(
    alpha: float,
    hurst: float,
    mu: ArrayLike,
    x0: float,
    period: float,
    basis: PeriodicFunctions | None,
) -> float:
    """Return the start's distance from the periodic solution, in units of the noise at sigma 1."""
    if not as_number(alpha, "alpha") < 0:
        raise InputError(f"The explosive law needs alpha < 0, not {alpha:g}.")
    offset = x0 - periodic_mean(0.0, alpha=alpha, mu=mu, period=period, basis=basis)
    return float(offset) / math.sqrt(fou_variance(alpha=-alpha, sigma=1.0, hurst=hurst))


def explosive_ratio_cdf(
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
    """Return the limit distribution function of exp(-alpha T) times the error in alpha < 0.

    It is Cauchy's with scale -2 alpha, whatever sigma, if the start is on the periodic solution.
    """
    shift = explosive_shift(alpha, hurst, mu, x0, period, basis)
    return ratio_cdf(r, -2 * alpha, shift / as_positive(sigma, "sigma"))


def harmonic_variance(harmonic: int, *, sigma: float, hurst: float) -> float:
    """Return the limit of n Var for the weight of a normalised harmonic of period 1."""
    frequency, order = 2 * math.pi * as_count(harmonic, "harmonic"), 2 * as_hurst(hurst)
    return sigma**2 * gamma(order + 1) * math.sin(math.pi * hurst) * frequency ** (1 - order)


def singular_kernel(hurst: float) -> FloatArray:
    """Integrate |t - s|^(2H - 2) over pairs of cells that lie 0, 1, ... cells apart."""
    if not as_hurst(hurst) > 0.5:
        raise InputError(f"This formula needs hurst > 1/2, not {hurst:g}.")
    powers = np.abs(np.arange(-1, CELLS + 1) / CELLS) ** (2 * hurst)
    return np.diff(powers, 2) / (2 * hurst * (2 * hurst - 1))


def zeta_series(
    function: Callable[[FloatArray], ArrayLike], hurst: float, *, terms: int = 1000
) -> float:
    """Sum the zeta series of a function of period 1 and mean zero, for H > 1/2.

    Times sigma^2 H (2H - 1), it is the limit of n Var for that function's weight.
    """
    forcing = Forcing.of(1.0, [function])
    values = forcing.sum(forcing.series, MIDPOINTS)[:, 0]
    if abs(forcing.cosines[0, 0]) > 1e-3 * values.std():
        raise InputError("The zeta series needs a function whose mean over a period is zero.")
    products = np.correlate(values, values, "full")[CELLS - 1 :]
    products[1:] *= 2
    orders = 2 * np.arange(1, as_count(terms, "terms") + 1)
    total = singular_kernel(hurst) @ products
    weights = 2 * binom(2 * hurst - 2, orders) * zeta(orders + 2 - 2 * hurst)
    tail = np.polynomial.polynomial.polyval((np.arange(CELLS) / CELLS) ** 2, np.append(0, weights))
    return float(total + tail @ products / CELLS**2)
