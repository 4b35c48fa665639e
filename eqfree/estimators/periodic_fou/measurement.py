"""White measurement noise on top of the process, which passes for a lower H and a lower alpha.

Its size is one more unknown. The spectrum of the whitened residuals is refitted at one size after
another, and the intervals stretch over every fit that the data allow.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import attrs
import numpy as np
import scipy.fft
from scipy.special import gamma, zeta

from eqfree.core.arrays import FloatArray
from eqfree.estimators.diffusion.hidden_mode import EVIDENCE_GAIN, ONE_SIDED, UNSEEN

BANDS = 32
ALIASES = np.arange(-4, 5)
# The noise has at most this share of a step's variance, raised by the squared evidence. Short or
# rough records would otherwise allow nearly any.
SLIGHT, SLIGHT_GAIN = 0.02, 10.0
# The walk's steps, in standard errors of the size, and the most that one step may move H or log z.
STRIDE, LONGEST_MOVE = 0.3, 0.25
MOST_STEPS, SCORINGS = 40, 3
NUDGE = 1e-5
# Limits of H, of log z and of the logarithm of the scale.
LOWEST, HIGHEST = np.array([0.005, -np.inf, -np.inf]), np.array([0.995, math.log(4.0), np.inf])
# A record of fewer relaxation times takes its alpha from the mean path, and not from the spectrum.
LEAST_RELAXATIONS = 3.0


class Shift(NamedTuple):
    """How an allowed noise changes H, log alpha and the log of the noise's size over one step.

    ``room`` is the number of standard errors by which they may still differ from that.
    """

    hurst: float
    log_alpha: float
    log_size: float
    room: float


@attrs.frozen(eq=False)
class Spectrum:
    """The mean power of whitened residuals in bands, and the fit (H, log z, log scale) behind it.

    ``free`` lists the parameters that the spectrum may move.
    """

    frequencies: FloatArray
    counts: FloatArray
    power: FloatArray
    fitted: FloatArray
    free: list[int]

    @classmethod
    def of(
        cls, noise: FloatArray, hurst: float, damping: float, known_hurst: bool, widening: float
    ) -> Self:
        power = np.abs(scipy.fft.rfft(noise)[1:]) ** 2 / noise.size
        edges = np.unique((power.size * np.linspace(0, 1, BANDS + 1) ** 2.5).astype(int))
        counts = np.diff(edges)
        middles = np.pi * (edges[:-1] + edges[1:] + 1) / noise.size
        moves = [not known_hurst, damping * noise.size > LEAST_RELAXATIONS, True]
        fitted = np.array([hurst, math.log(max(abs(damping), 0.1 / noise.size)), 0.0])
        means = np.add.reduceat(power, edges[:-1]) / counts
        return cls(middles, counts / widening, means, fitted, np.flatnonzero(moves).tolist())

    def evidence(self) -> float:
        """Return the score test for noise, in standard errors."""
        slopes, pull = self._slopes(self.fitted, 0.0)
        rest = pull - slopes @ np.linalg.lstsq(slopes, pull)[0]
        return float(rest @ (np.sqrt(self.counts) * (self.power - 1)) / np.linalg.norm(rest))

    def allowed_shifts(self) -> list[Shift]:
        walk = list(self._walk())
        first = walk[0][0]
        least = min(-(min(self.evidence(), 0.0) ** 2), *(deviance for _, deviance in walk))
        return [
            Shift._make([*(fit - first) * [1, 1, 0.5], math.sqrt(ONE_SIDED**2 + least - deviance)])
            for fit, deviance in walk
            if deviance - least < ONE_SIDED**2
        ]

    def _walk(self) -> Iterator[tuple[FloatArray, float]]:
        """Yield the best fit at ever larger noise, and its deviance less that with none."""
        fit, noise = self._refitted(self.fitted, 0.0), 0.0
        first = least = deviance = self._deviance(fit, noise)
        evidence = max(self.evidence(), 0.0)
        left, most = UNSEEN + EVIDENCE_GAIN * evidence, SLIGHT * (1 + SLIGHT_GAIN * evidence**2)
        for _ in range(MOST_STEPS):
            yield fit, deviance - first
            if min(left, most - noise) < NUDGE or deviance > least + ONE_SIDED**2:
                return
            slopes, pull = self._slopes(fit, noise)
            turn = np.linalg.lstsq(slopes, pull)[0]
            error = 1 / np.linalg.norm(pull - slopes @ turn)
            step = min(min(STRIDE, left) * error, LONGEST_MOVE / np.abs(turn).max(), most - noise)
            noise, left = noise + step, left - step / error
            fit = self._refitted(self._moved(fit, -step * turn), noise)
            deviance = self._deviance(fit, noise)
            least = min(least, deviance)

    def _process(self, fits: FloatArray) -> FloatArray:
        """Return the spectrum of the sampled process for (..., 3) fits, as (..., bands)."""
        hurst, damping, scale = fits[..., :1], np.exp(fits[..., 1:2]), np.exp(fits[..., 2:])
        waves = np.abs(self.frequencies + 2 * np.pi * ALIASES[:, None])
        near = waves ** (1 - 2 * hurst[..., None]) / (damping[..., None] ** 2 + waves**2)
        far = 2 * zeta(1 + 2 * hurst, ALIASES[-1] + 1) / (2 * np.pi) ** (1 + 2 * hurst)
        return scale * gamma(2 * hurst + 1) * np.sin(np.pi * hurst) * (near.sum(axis=-2) + far)

    def _deviance(self, fit: FloatArray, noise: float) -> float:
        own, clean = self._process(np.array([fit, self.fitted]))
        expected = (own + noise) / clean
        return float(2 * self.counts @ (np.log(expected) + self.power / expected))

    def _slopes(self, fit: FloatArray, noise: float) -> tuple[FloatArray, FloatArray]:
        """Return how each band's log power moves with the free parameters, and with the noise."""
        spectra = self._process(fit + NUDGE * np.eye(4, 3, -1)) + noise
        weights = np.sqrt(self.counts)
        slopes = np.log(spectra[1:] / spectra[0])[self.free] / NUDGE
        return (slopes * weights).T, weights / spectra[0]

    def _moved(self, fit: FloatArray, change: FloatArray) -> FloatArray:
        return np.clip(fit + change @ np.eye(3)[self.free], LOWEST, HIGHEST)

    def _refitted(self, fit: FloatArray, noise: float) -> FloatArray:
        """Improve a fit by Fisher's scoring."""
        observed = self.power * self._process(self.fitted)
        for _ in range(SCORINGS):
            slopes, pull = self._slopes(fit, noise)
            misfit = pull * observed - np.sqrt(self.counts)
            change = np.linalg.lstsq(slopes, misfit)[0]
            if fit[0] >= HIGHEST[0] and self.free[0] == 0 and change[0] > 0:
                change = np.append(0.0, np.linalg.lstsq(slopes[:, 1:], misfit)[0])
            fit = self._moved(fit, change / max(np.abs(change).max() / LONGEST_MOVE, 1))
        return fit
