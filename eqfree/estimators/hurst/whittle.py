"""The Hurst exponent, by Whittle's likelihood for fractional Gaussian noise."""

import functools
import math
from typing import Literal, NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike
from scipy.special import expit, zeta

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate
from eqfree.core.inputs import as_floats, unknown_name
from eqfree.estimators.hurst.flatness import band_test
from eqfree.kernels.log_bins import condense, node_frequencies

LEAST_VALUES = 32
# The likelihood is tabulated at even steps in logit H, for H from 0.001 to 0.999.
LOGITS = np.linspace(-7, 7, 141)
HURSTS = expit(LOGITS)
FINE = np.linspace(-2, 2, 5)
# Turns five values on that grid into the coefficients of the quartic through them.
QUARTIC = np.linalg.inv(np.vander(FINE, increasing=True))
# Below this H, the ends of the series leak into the faint low frequencies and bias the estimate
# upwards, so the interval comes from a tapered copy.
ROUGH = 0.2
# A misfit is refused if true noise would show it less often than this.
MISFIT_CHANCE = 1e-5


def as_series(values: ArrayLike, *, gaps: bool = False) -> FloatArray:
    """Return one variable's record as (N,), from that shape or a column."""
    series = as_floats(values, "values", gaps=gaps)
    if series.shape[1:] not in ((), (1,)) or not series.ndim:
        raise InputError(f"values must be one series, of shape (N,) or (N, 1), not {series.shape}.")
    return series.ravel()


def estimate_hurst(values: ArrayLike, *, kind: Literal["noise", "path"]) -> Estimate:
    """Estimate the Hurst exponent of fractional Gaussian noise, or of its cumulative sum.

    The mean and scale of the noise are unknown. The interval comes from the likelihood ratio, so
    it stays within [0, 1]. A series whose spectrum is plainly not of this form is refused.

    Parameters
    ----------
    values : (N,) array
        Evenly spaced, with no gaps.
    kind
        "noise" for stationary increments; "path" for their sum, a fractional Brownian motion.
    """
    if kind not in ("noise", "path"):
        raise unknown_name("kind", str(kind), ("noise", "path"))
    series = as_series(values)
    noise = np.diff(series) if kind == "path" else series
    if noise.size < LEAST_VALUES:
        raise InputError(
            f"The series is too short: {noise.size} values of noise, and {LEAST_VALUES} are needed."
        )
    spread = noise.max() - noise.min()
    if spread <= 8 * math.ulp(max(series.max(), -series.min())):
        shape = "a straight line" if kind == "path" else "constant"
        raise InputError(f"The series is {shape}, so it has no Hurst exponent.")
    noise = (noise - noise[0]) / spread
    fit = _whittle(noise)
    value, widening = expit(fit.logit), 1.0
    if value < ROUGH:
        tapered, widening = _taper(noise)
        fit = _whittle(tapered)
    _check_spectrum(noise, fit, widening, kind)
    # The signed root of the deviance is close to linear, so that interpolation is accurate.
    root = np.sqrt(fit.deviance / widening) * np.sign(LOGITS - fit.logit)
    # Whittle's bias and the estimated scale both cost coverage in proportion to 1 / N.
    reach = NORMAL_QUANTILE * (1 + 6 / noise.size)
    low, high = expit(np.interp((-reach, reach), root, LOGITS, -np.inf, np.inf))
    low, high = min(low, value), max(high, value)
    return Estimate(value, (high - low) / (2 * NORMAL_QUANTILE), low, high)


class _Whittle(NamedTuple):
    """The best logit H, the deviance at LOGITS, and by node, periodogram over fitted spectrum."""

    logit: float
    deviance: FloatArray
    ratios: FloatArray
    weight: FloatArray


def _whittle(noise: FloatArray) -> _Whittle:
    power, weight = condense(scipy.fft.rfft(noise), noise.size)
    inverse, logarithm = _spectra(power.size)
    deviance = 2 * (noise.size // 2 * np.log(inverse @ power) + logarithm @ weight)
    best = int(deviance.argmin())
    logit, least = _minimum(deviance, best)
    # A long series tells neighbouring rows of the table apart, so the spectrum is interpolated.
    other = best + int(np.sign(logit - LOGITS[best]))
    share = abs(logit - LOGITS[best]) / (LOGITS[1] - LOGITS[0])
    ratios = power * np.exp((share - 1) * logarithm[best] - share * logarithm[other])
    return _Whittle(logit, np.maximum(deviance - least, 0), ratios, weight)


def _taper(noise: FloatArray) -> tuple[FloatArray, float]:
    """Fade out a tenth at each end. Also return the factor by which this raises variances."""
    edge = noise.size // 10
    taper = np.ones(noise.size)
    taper[:edge] = taper[: -edge - 1 : -1] = np.sin(np.arange(0.5, edge) * (np.pi / 2 / edge)) ** 2
    squares = taper * taper
    widening = noise.size * (squares @ squares) / squares.sum() ** 2
    return taper * (noise - taper @ noise / taper.sum()), widening


@functools.lru_cache(maxsize=16)
def _spectra(nodes: int) -> tuple[FloatArray, FloatArray]:
    """Return 1 / f and log f for each tabulated H, as (hursts, nodes), up to a factor in H."""
    cycles, order = node_frequencies(nodes), 2 * HURSTS[:, None] + 1
    spectra = np.sin(np.pi * cycles) ** 2 * (zeta(order, cycles) + zeta(order, 1 - cycles))
    return 1 / spectra, np.log(spectra)


def _minimum(deviance: FloatArray, best: int) -> tuple[float, float]:
    """Return the logit and the value of the least deviance, between the grid's points."""
    if not 2 <= best < len(LOGITS) - 2:
        return LOGITS[best], deviance[best]
    a, b, c, d, e = (QUARTIC @ (deviance[best - 2 : best + 3] - deviance[best])).tolist()
    x = 0.0
    for _ in range(3):
        x -= (b + x * (2 * c + x * (3 * d + x * 4 * e))) / (2 * c + x * (6 * d + x * 12 * e))
    change = a + x * (b + x * (c + x * (d + x * e)))
    return LOGITS[best] + x * (LOGITS[1] - LOGITS[0]), deviance[best] + change


def _check_spectrum(noise: FloatArray, fit: _Whittle, widening: float, kind: str) -> None:
    """Refuse a series whose periodogram, over the fitted spectrum, is not flat across bands."""
    levels, chance = band_test(fit.ratios[::-1], fit.weight[::-1] / widening)
    # Short series have too few bands. Even as H nears 1, this ratio is about 3 / log N.
    near_one = fit.logit > LOGITS[-1] - 3
    smooth = near_one and np.diff(noise).var() / noise.var() < 1 / math.log(noise.size)
    if chance > MISFIT_CHANCE and not smooth:
        return
    advice = "Remove any trend or cycle; for a series that reverts to a mean, use fit_periodic_fou."
    if near_one:
        other = 'If it is a cumulative sum, use kind="path". ' if kind == "noise" else ""
        advice = f"It is smoother than any H below 1 allows. {other}{advice}"
    elif expit(fit.logit) < ROUGH and kind == "path":
        advice = f'If it is stationary, use kind="noise". {advice}'
    raise InputError(
        f"The series is not a fractional {kind}: across frequencies, its power is from "
        f"{levels.min():.2g} to {levels.max():.2g} times that of the best fit. {advice}"
    )
