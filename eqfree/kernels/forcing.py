"""Periodic functions of time, and the response of dx = (f(t) - alpha x) dt to them."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import attrs
import numpy as np
import scipy.fft
from numpy.typing import ArrayLike
from scipy.special import exprel

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_floats
from eqfree.core.limits import MOST_FUNCTIONS, require_size
from eqfree.kernels.circulant import ComplexArray

PeriodicFunctions = Sequence[Callable[[FloatArray], ArrayLike]]

# A user's function is sampled at this many phases, which places a jump to 3e-5 of a period.
PHASES = 2**14
# A longer series is summed once on those phases and interpolated.
MOST_SUMMED = 64
CHUNK = 2**14


def evaluate(functions: Any, name: str, *arguments: FloatArray) -> FloatArray:
    """Call a user's list of functions on arrays of one shape, and stack them on a last axis."""
    if not (isinstance(functions, list | tuple) and functions and all(map(callable, functions))):
        raise InputError(f"{name} must be a list of functions, not {functions!r}.")
    require_size(f"functions in {name}", len(functions), MOST_FUNCTIONS)
    columns = []
    for index, function in enumerate(functions):
        try:
            values = np.broadcast_to(function(*map(np.copy, arguments)), arguments[0].shape)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{name}[{index}] must take {len(arguments)} NumPy array(s) and give a value for "
                f"each entry (use np.sin and np.where, not math.sin and if): {error}"
            ) from error
        columns.append(as_floats(values, f"The result of {name}[{index}]"))
    return np.stack(columns, axis=-1)


@attrs.frozen(eq=False)
class Forcing:
    """p periodic functions, held as Fourier series so that they can be saved.

    Attributes
    ----------
    cosines, sines : (harmonics + 1, p) arrays
        The weights of cos and sin(2 pi j t / period), from j = 0.
    """

    period: float
    cosines: FloatArray
    sines: FloatArray

    @classmethod
    def fourier(cls, period: float, harmonics: int) -> Self:
        """Return 1, sqrt2 cos, sqrt2 sin, and so on: orthonormal over a period."""
        cosines, sines = np.zeros((2, harmonics + 1, 2 * harmonics + 1))
        orders = np.arange(1, harmonics + 1)
        cosines[0, 0] = 1.0
        cosines[orders, 2 * orders - 1] = sines[orders, 2 * orders] = np.sqrt(2)
        return cls(period, cosines, sines)

    @classmethod
    def of(cls, period: float, functions: PeriodicFunctions) -> Self:
        """Expand a user's functions of time."""
        # Midpoints, so that no sample falls on a jump at a simple fraction of the period.
        times = (np.arange(PHASES) + 0.5) * (period / PHASES)
        values, later = (evaluate(functions, "basis", t) for t in (times, times + period))
        sizes = np.abs(values).max(axis=0)
        unequal = (np.abs(later - values) > 1e-6 * sizes).mean(axis=0) > 1e-3
        if unequal.any():
            raise InputError(f"basis[{unequal.argmax()}] does not repeat with period {period:g}.")
        series = scipy.fft.rfft(values, axis=0, norm="forward")[:-1]
        series[1:] *= 2 * np.exp(-1j * np.pi * np.arange(1, len(series)) / PHASES)[:, None]
        present = np.flatnonzero((np.abs(series) > 1e-13 * sizes).any(axis=1))
        series = series[: present.max(initial=0) + 1]
        return cls(period, series.real.copy(), -series.imag)

    @property
    def size(self) -> int:
        return self.cosines.shape[1]

    @property
    def frequencies(self) -> FloatArray:
        return np.arange(len(self.cosines), dtype=np.float64) * (2 * np.pi / self.period)

    @property
    def series(self) -> ComplexArray:
        return self.cosines - 1j * self.sines

    def joined(self, other: "Forcing", column: int) -> Self:
        """Return these functions and one of another's."""
        rows = max(len(self.cosines), len(other.cosines))
        series = np.zeros((rows, self.size + 1), dtype=complex)
        series[: len(self.cosines), :-1] = self.series
        series[: len(other.cosines), -1] = other.series[:, column]
        return type(self)(self.period, series.real.copy(), -series.imag)

    def step_series(self, alpha: float, dt: float) -> ComplexArray:
        """Return the series of ``step``."""
        turns = 1j * dt * self.frequencies[1:]
        gains = np.exp(turns) * -np.expm1(-alpha * dt - turns) / (alpha * dt + turns)
        return self.series * (dt * np.append(exprel(-alpha * dt), gains))[:, None]

    def step(self, t: FloatArray, alpha: float, dt: float) -> FloatArray:
        """Return what each function adds to x between ``t`` (n,) and ``t + dt``, as (n, p)."""
        return self.sum(self.step_series(alpha, dt), t)

    def response(self, t: FloatArray, alpha: float) -> FloatArray:
        """Return the periodic solution for each function, as (n, p). ``alpha`` is not zero."""
        return self.sum(self.series / (alpha + 1j * self.frequencies)[:, None], t)

    def sum(self, series: ComplexArray, t: FloatArray) -> FloatArray:
        """Evaluate the real parts of (harmonics + 1, r) series at (n,) times, as (n, r)."""
        phases = np.mod(t, self.period)
        if len(series) > MOST_SUMMED:
            table = (scipy.fft.irfft(series, PHASES, axis=0, norm="forward") + series[0].real) / 2
            grid = np.linspace(0, self.period, PHASES + 1)
            return np.stack([np.interp(phases, grid, np.append(f, f[0])) for f in table.T], axis=1)
        out = np.empty((t.size, series.shape[1]))
        for start in range(0, t.size, CHUNK):
            waves = np.exp(np.outer(phases[start : start + CHUNK], 1j * self.frequencies))
            out[start : start + CHUNK] = (waves @ series).real
        return out


def ramp_step(alpha: float, dt: float) -> tuple[float, float]:
    """Return (a, b) such that the forcing f(t) = t adds a t + b to x between t and t + dt."""
    z = alpha * dt
    curve = (1 - exprel(-z)) / z if abs(z) > 1e-5 else 1 / 2 - z / 6
    return dt * exprel(-z), dt * dt * curve
