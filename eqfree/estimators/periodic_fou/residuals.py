"""Checking a fit by its whitened residuals, which should be white noise."""

import math
from typing import NoReturn

import numpy as np
import scipy.fft
from scipy.special import chdtrc, ndtr

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.estimators.hurst.flatness import band_test, level_test
from eqfree.estimators.periodic_fou.design import Design
from eqfree.estimators.periodic_fou.measurement import Spectrum
from eqfree.estimators.periodic_fou.profile import Widening
from eqfree.estimators.periodic_fou.record import MOST_HARMONICS, highest_harmonic
from eqfree.kernels.fractional import step_covariance
from eqfree.kernels.toeplitz import prediction_filter

# A pattern is acted on if the model would show it less often than SUSPECT, and the data are
# refused below PLAIN. No real record follows a model exactly, so the second is far out.
SUSPECT, PLAIN = 1e-3, 1e-7
# The whitening filter has too little past on the first rows.
UNSETTLED = 3
LAGS = 20
# Autocorrelations whose squares sum to more than this are refused on weaker evidence.
LARGE_CORRELATION, LARGE_CHANCE = 0.05, 1e-4
# A missing regressor is refused beyond this many standard errors, which a unit root seldom gives.
STRONG = 4.8
OUTLIER = 8.0
# The variance may change by this factor along the record or with the season.
VARIANCE_RATIO = 6.0
MOST_WIDENING = 2.0


def autocorrelation(values: FloatArray, lags: int) -> FloatArray:
    """Return the sample autocorrelation of values with mean zero, at lags from 1."""
    return np.array([values[lag:] @ values[:-lag] for lag in range(1, lags + 1)]) / (
        values @ values
    )


class Residuals:
    """The innovations of a record at given parameters, scaled to unit variance."""

    def __init__(self, design: Design, hurst: float, damping: float, weights: FloatArray) -> None:
        self.design, self.hurst, self.damping = design, hurst, damping
        record = design.record
        columns, _ = design.columns(np.array(damping))
        gaps, forcing, response = np.split(columns, [record.gaps.size, -1], axis=1)
        residual = response[:, 0] - forcing @ weights / design.scale
        rows = np.column_stack([gaps, forcing, design.state, residual]).T @ design.frame
        rows = np.vstack([rows, np.linspace(-1, 1, record.steps)])
        size = scipy.fft.next_fast_len(2 * record.steps, real=True)
        column, _ = prediction_filter(step_covariance(record.steps, hurst, damping))
        response = scipy.fft.rfft(column, size)
        for row in rows:
            row[:] = scipy.fft.irfft(scipy.fft.rfft(row, size) * response, size)[: row.size]
        axes = np.linalg.qr(rows[:-2, UNSETTLED:].T)[0]
        filling, self.regressors = np.split(axes, [record.gaps.size], axis=1)
        noise, self.ramp = rows[-2:, UNSETTLED:] - rows[-2:, UNSETTLED:] @ filling @ filling.T
        self.noise = noise / np.sqrt(np.mean(noise**2))
        self.times = record.times[UNSETTLED:-1]

    @property
    def excess_spread(self) -> float:
        """The variance of the squares, over that of Gaussian noise; at least 1."""
        return max(float(np.var(self.noise**2)) / 2, 1.0)

    def by_row(self) -> FloatArray:
        """Return the residual of the step that ends at each row of the record."""
        padded = np.append(np.full(UNSETTLED + 1, np.nan), self.noise)
        padded[self.design.record.gaps] = np.nan
        return padded

    def harmonic_chances(self) -> FloatArray:
        """Return how rarely white noise has so much power at harmonic 0, 1, ... of the period."""
        record = self.design.record
        count = min(highest_harmonic(record.forcing.period, record.dt), MOST_HARMONICS)
        turn = np.exp(2j * np.pi * self.times / record.forcing.period)
        waves, power = self.noise.astype(complex), np.empty(count + 1)
        for harmonic in range(count + 1):
            power[harmonic] = abs(waves.sum()) ** 2 / waves.size
            waves *= turn
        return (count + 1) * np.append(chdtrc(1, power[0]), np.exp(-power[1:]))

    def spectrum(self, widening: float, known_hurst: bool = False) -> Spectrum:
        return Spectrum.of(self.noise, self.hurst, self.damping, known_hurst, widening)

    def check(self) -> Widening:
        """Refuse data that plainly do not follow the model, and allow for lesser departures."""
        self._check_outliers()
        self._check_cycles()
        widening = self._check_variance()
        self._check_correlation(widening.dynamics)
        self._check_linearity()
        self._check_measurement_noise(widening.dynamics)
        self._check_rounding()
        return widening

    def _check_outliers(self) -> None:
        row = np.abs(self.noise).argmax()
        # A quantile keeps a few wild values from hiding behind the variance that they add.
        typical = np.quantile(np.abs(self.noise), 0.9) / 1.645
        if abs(self.noise[row]) > OUTLIER * max(typical, 1 / OUTLIER):
            _refuse(
                f"the step to t = {self.times[row] + self.design.record.dt:.8g} is far outside "
                "Gaussian noise of one size. If a value there is faulty, replace it by NaN; if "
                "the noise grows with the value, fit the logarithm."
            )

    def _check_cycles(self) -> None:
        chances = self.harmonic_chances()
        if chances.min() < PLAIN:
            part = (
                f"harmonic {chances.argmin()} of the period" if chances.argmin() else "a constant"
            )
            _refuse(f"the residuals hold {part}, which the basis lacks. Add it to basis.")
        size = scipy.fft.next_fast_len(2 * self.noise.size, real=True)
        power = np.abs(scipy.fft.rfft(self.noise, size)[1:-1]) ** 2 / self.noise.size
        top = int(power.argmax())
        # A line stands out from its neighbours. A broad hump is left to the check of correlation.
        around = np.median(power[max(top - 100, 0) : top + 100]) / math.log(2)
        if self.noise.size * math.exp(-power[top] / max(around, 1)) < PLAIN:
            cycle = size * self.design.record.dt / (top + 1)
            _refuse(
                f"the residuals hold a cycle with a period of about {cycle:.4g}. Check period and "
                "dt; for a slow drift, try trend=True."
            )

    def _check_variance(self) -> Widening:
        squares = self.noise**2
        places = {
            "along the record": np.arange(squares.size) / squares.size,
            "with the season": self.times / self.design.record.forcing.period % 1,
        }
        for where, place in places.items():
            parts = (4 * place + 1e-6).astype(int) % 4
            sums = np.array([np.bincount(parts, squares), np.bincount(parts)], dtype=np.float64)
            levels, chance = level_test(*sums[:, sums[1] > 0])
            if chance < PLAIN and levels.max() > VARIANCE_RATIO * levels.min():
                _refuse(
                    f"the noise's variance changes {levels.max() / levels.min():.3g}-fold {where}. "
                    "If it grows with the value, fit the logarithm."
                )
        # A parameter is less certain if the noise is large where its regressor is.
        leverage = self.regressors**2
        ratios, freedoms = squares @ leverage, 1 / np.sum(leverage**2, axis=0)
        chances = chdtrc(freedoms, ratios * freedoms)
        if (ratios[chances < PLAIN] > MOST_WIDENING).any():
            _refuse("the noise depends on the state. If it grows with it, fit the logarithm.")
        dynamics = min(ratios.max(where=chances < SUSPECT, initial=1.0), MOST_WIDENING)
        clustering = autocorrelation(squares - 1, self._lags)
        clustering = clustering.sum(where=clustering > 3 / math.sqrt(squares.size))
        return Widening(dynamics, max(self.excess_spread * (1 + 2 * clustering), dynamics))

    def _check_linearity(self) -> None:
        state = self.design.record.values[UNSETTLED:-1]
        state = (state - state.mean()) / np.ptp(state)
        curved = "the drift is not linear in x. Try fit_series, or fit_linear_drift on bursts."
        terms = [(state**2, curved), (state**3, curved)]
        if not self.design.record.trend:
            terms.append((self.ramp, "the mean has a trend. Use trend=True."))
        for term, reason in terms:
            rest = term - self.regressors @ (term @ self.regressors)
            products = rest * self.noise
            if abs(products.sum()) > STRONG * math.sqrt(max(products @ products, rest @ rest)) > 0:
                _refuse(reason)

    def _check_measurement_noise(self, widening: float) -> None:
        if ndtr(-self.spectrum(widening).evidence()) < LARGE_CHANCE:
            _refuse(
                "they hold measurement noise, which would bias alpha and H downwards. Keep every "
                "tenth value, say, so that the process moves much further than that noise."
            )

    def _check_rounding(self) -> None:
        """Refuse values on a lattice so coarse that it shifts H by about its standard error."""
        record = self.design.record
        distances = np.diff(np.unique(np.delete(record.values, record.gaps)))
        spacing = distances.min()
        near = distances[distances < 1000 * spacing] / spacing
        lattice = near.size > 3 and np.abs(near - np.rint(near)).max() < 0.01
        if lattice and (spacing / self.design.scale) ** 2 / 12 * math.sqrt(self.noise.size) > 1:
            _refuse(
                f"they are rounded to {spacing:.3g}, against noise of {self.design.scale:.3g} a "
                "step, which would bias alpha and H downwards. Keep more digits, or fewer rows "
                "at a longer step."
            )

    @property
    def _lags(self) -> int:
        return min(LAGS, self.noise.size // 4)

    def _check_correlation(self, widening: float) -> None:
        size = self.noise.size
        found = autocorrelation(self.noise, self._lags)
        total = found**2 @ ((size + 2) / (size - 1 - np.arange(found.size)))
        chance = chdtrc(found.size, size * total / widening)
        power = np.abs(scipy.fft.rfft(self.noise)[1:]) ** 2
        levels, band_chance = band_test(power, np.full(power.size, 1 / widening))
        large = total - found.size / size > LARGE_CORRELATION and chance < LARGE_CHANCE
        if large or min(chance, band_chance) < PLAIN:
            lag = np.abs(found).argmax()
            _refuse(
                f"the residuals are correlated ({found[lag]:.2g} at lag {lag + 1}; their spectrum "
                f"runs from {levels.min():.2g} to {levels.max():.2g} of its mean). Likely causes "
                "are measurement noise, smoothing, a second time scale, a trend, or a wrong "
                "period or hurst."
            )


def _refuse(reason: str) -> NoReturn:
    raise InputError(f"The data do not follow a periodic fractional OU process: {reason}")
