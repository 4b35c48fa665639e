"""Quadratic forms in the inverse of a stationary covariance, in O(N log N)."""

import functools
import itertools
import math

import numpy as np
import scipy.fft

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import ConvergenceError
from eqfree.kernels.jit import kernel

# Up to this order, Durbin's O(N^2) recursion is faster than iterating with transforms.
DIRECT_ORDER = 2048
# The relative error of the solution, times its length. The deviance is then as accurate.
TOLERANCE = 1e-3
MOST_ITERATIONS = 200
# Whittle's form takes lags, and bins of frequencies, at steps of these shares. That adds little to
# the error of the approximation itself.
LAG_STEP, FREQUENCY_STEP = 0.005, 0.02


@functools.partial(kernel, fastmath={"reassoc", "contract"})
def durbin(covariance: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the prediction-error filter of the highest order, and the variance at each order."""
    size = len(covariance)
    forward, backward, variances = np.zeros(size), np.zeros(size), np.empty(size)
    forward[0] = backward[-1] = 1.0
    variances[0] = covariance[0]
    later = np.zeros(size)
    later[:-1] = covariance[1:]
    overlap = later[0]
    for order in range(1, size):
        reflection, overlap = overlap / variances[order - 1], 0.0
        # The reversed filter grows leftwards, so the loop runs forwards and vectorises.
        mirror = backward[size - 1 - order :]
        for lag in range(order + 1):
            ahead, behind = forward[lag], mirror[lag]
            forward[lag] = ahead - reflection * behind
            behind -= reflection * ahead
            mirror[lag] = behind
            overlap += behind * later[lag]
        variances[order] = variances[order - 1] * (1 - reflection * reflection)
    return forward, variances


def tapered_spectrum(covariance: FloatArray, size: int) -> FloatArray:
    """Return the expected periodogram at the frequencies of a real transform of ``size``."""
    lags = covariance.shape[-1]
    tapered = covariance * (1 - np.arange(lags) / lags)
    return 2 * scipy.fft.rfft(tapered, size).real - covariance[..., :1]


def prediction_filter(covariance: FloatArray) -> tuple[FloatArray, float]:
    """Return the first column of the Toeplitz matrix's inverse, and its log determinant."""
    size = len(covariance)
    head, variances = durbin(covariance[:DIRECT_ORDER])
    logarithms = np.log(variances)
    column = np.zeros(size)
    column[: head.size] = head / variances[-1]
    if size <= DIRECT_ORDER:
        return column, logarithms.sum()
    _refine(column, covariance)
    # Prediction variances near their limit as 1 / order, so the rest are interpolated in that.
    places = 1 / (np.arange(DIRECT_ORDER - 1, size) + 0.5)
    rest = np.interp(places[1:], places[[-1, 0]], [-np.log(column[0]), logarithms[-1]])
    return column, logarithms.sum() + rest.sum()


def _refine(column: FloatArray, covariance: FloatArray) -> None:
    """Solve T column = (1, 0, ...) in place, by preconditioned conjugate gradients."""
    size = len(column)
    short = scipy.fft.next_fast_len(size, real=True)
    eigenvalues = 2 * scipy.fft.rfft(covariance, 2 * short).real - covariance[0]
    inverse = 1 / tapered_spectrum(covariance, short)

    def convolve(spectrum: FloatArray, values: FloatArray, length: int) -> FloatArray:
        return scipy.fft.irfft(spectrum * scipy.fft.rfft(values, length), length)[:size]

    residual = -convolve(eigenvalues, column, 2 * short)
    residual[0] += 1
    direction, previous = np.zeros(size), 1.0
    for _ in range(MOST_ITERATIONS):
        step = convolve(inverse, residual, short)
        energy = float(step @ residual)
        if energy <= (TOLERANCE / size) ** 2 * column[0]:
            return
        direction, previous = step + energy / previous * direction, energy
        image = convolve(eigenvalues, direction, 2 * short)
        length = energy / (direction @ image)
        column += length * direction
        residual -= length * image
    raise ConvergenceError("The noise's covariance is too nearly singular to invert.")


class Whitener:
    """The forms A T^-1 A' of fixed (k, N) rows A, for any number of Toeplitz matrices T."""

    def __init__(self, rows: FloatArray) -> None:
        self.size = rows.shape[1]
        self.lags = np.arange(self.size)
        self.short = scipy.fft.next_fast_len(self.size, real=True)
        self.transforms = scipy.fft.rfft(rows, 2 * self.short)

    def __call__(self, covariance: FloatArray) -> tuple[FloatArray, float]:
        """Return the (k, k) form and log det T, by the formula of Gohberg and Semencul."""
        column, log_determinant = prediction_filter(covariance)
        filters = scipy.fft.rfft([column, np.append(0.0, column[:0:-1])], 2 * self.short).conj()
        forms = []
        for response in filters:
            filtered = scipy.fft.irfft(self.transforms * response)[:, : self.size]
            forms.append(filtered @ filtered.T)
        return (forms[0] - forms[1]) / column[0], log_determinant


class Whittle:
    """The same forms in Whittle's approximation, at a cost that hardly grows with N.

    The covariance, which must be smooth in the logarithm of the lag, is read only at ``lags``.
    Tapered, and linear between those, it is a sum of triangles, whose spectra are Fejer's kernels.
    """

    def __init__(self, exact: Whitener) -> None:
        size, short, transforms = exact.size, exact.short, exact.transforms[:, ::2]
        counts = np.full(transforms.shape[1], 2 / short)
        counts[[0, -1 if short % 2 == 0 else 0]] /= 2
        scaled = transforms * np.sqrt(counts)
        edges = _spreading(counts.size, FREQUENCY_STEP)
        parts = (scaled[:, a:b].view(np.float64) for a, b in itertools.pairwise(edges))
        self.powers = np.array([part @ part.T for part in parts])
        self.counts = size * np.add.reduceat(counts, edges[:-1])
        self.knots = _spreading(size, LAG_STEP)
        self.lags = self.knots[:-1]
        # Between Fourier's frequencies, the end of the taper would ring.
        halves = np.pi * np.rint((edges[1:-1] + edges[2:] - 1) / 2)[:, None] / short
        widths = self.knots[1:]
        self.kernels = np.square(np.vstack([widths, np.sin(halves * widths) / np.sin(halves)]))

    def __call__(self, covariance: FloatArray) -> tuple[FloatArray, float]:
        tapered = np.append(covariance * (1 - self.lags / self.knots[-1]), 0.0)
        slopes = np.append(np.diff(tapered) / np.diff(self.knots), 0.0)
        spectrum = self.kernels @ np.diff(slopes)
        return np.tensordot(1 / spectrum, self.powers, axes=1), self.counts @ np.log(spectrum)


def _spreading(last: int, step: float) -> IntArray:
    """List whole numbers from 0 to ``last``: all at first, and then at steps of this share."""
    places = np.geomspace(1, last, math.ceil(math.log(last) / step) + 1)
    return np.append(0, np.unique(np.rint(places).astype(np.int64)))
