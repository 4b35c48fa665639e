"""How long a lift disturbs the coarse velocity, from drift-compensated bursts."""

import itertools

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.bursts import Bursts
from eqfree.core.uncertainty import Uncertain
from eqfree.estimators.diffusion.hidden_mode import ONE_SIDED
from eqfree.estimators.drift.groups import dense_labels, group_sums
from eqfree.estimators.drift.regression import MOST_BLOCKS

MOST_SEGMENTS = 32
# The gain in chi-square from which a decaying exponential is believed. One that lasts over a
# sixth of the burst calls for longer bursts, and so must gain more.
BELIEVED_GAIN = 7.0
SLOW_GAIN = 14.0
CLEAR_GAIN = 30.0
DECAY_TIMES = np.geomspace(0.02, 2.0, 24)
# A faint decay is sought up to this share of the burst. It begins to count at HINT standard errors,
# and counts in full from HINT_RANGE more.
SLOWEST_FAINT, HINT, HINT_RANGE = 0.55, 1.3, 0.7


@attrs.frozen(eq=False)
class Velocities:
    """The mean residual velocity in each segment of the bursts.

    Attributes
    ----------
    edges : (k + 1,) array
        The recorded rows that bound the segments.
    mean : (k, d) array
    deviations : (blocks, k, d) array
        A square root of its covariance.
    """

    edges: IntArray
    mean: FloatArray
    deviations: FloatArray

    @classmethod
    def of(cls, residuals: Bursts) -> "Velocities":
        steps = residuals.times.size - 1
        edges = np.unique(np.linspace(0, steps, min(steps, MOST_SEGMENTS) + 1).round().astype(int))
        blocks = dense_labels(residuals.groups) % MOST_BLOCKS
        moves = group_sums(residuals.paths, blocks, from_start=True)
        sums = np.diff(moves[:, edges], axis=1)
        sums /= np.diff(residuals.times[edges])[:, None] * len(residuals)
        mean = sums.sum(axis=0)
        shares = np.bincount(blocks)[:, None, None] / len(residuals)
        freedom = np.sqrt(len(sums) / max(len(sums) - 1, 1))
        return cls(edges, mean, (sums - shares * mean) * freedom)

    def times(self, matrix: FloatArray) -> "Velocities":
        """Apply a (d, d) matrix, such as the one that turns a drift's error into a root's."""
        return Velocities(self.edges, self.mean @ matrix.T, self.deviations @ matrix.T)

    def combined(self, weights: FloatArray) -> Uncertain:
        """Return sums of the segments, with (..., k) weights."""
        return Uncertain(weights @ self.mean, weights @ self.deviations, len(self.deviations) - 1)

    def trend_at_start(self, degree: int, earlier: int = 0) -> Uncertain:
        """Fit a polynomial in time; return it at row ``-earlier``, less the mean velocity."""
        middles = ((self.edges[1:] + self.edges[:-1]) / 2 + earlier) / self.edges[-1]
        weights = np.linalg.pinv(np.vander(middles, min(degree + 1, len(middles))))[-1]
        return self.combined(weights - np.diff(self.edges) / self.edges[-1])


@attrs.frozen(eq=False)
class Transient:
    """The bias that a lift leaves in the mean velocity, for each choice of healing.

    Attributes
    ----------
    rows : (h,) array
        The choices, up to half the burst.
    leftover : (h, d) array
    decay
        A lower bound on the slowest clear decay time, as a share of the burst; 0 if none is seen.
    relaxes
        Whether the velocity changes as a decay does, rather than as a forcing may.
    """

    rows: IntArray
    leftover: FloatArray
    decay: float
    relaxes: bool

    def healing(self, allowance: FloatArray, least: int = 0) -> int | None:
        """Return the first row from ``least`` that leaves less than ``allowance``, if any."""
        enough = (self.leftover <= allowance).all(axis=1) & (self.rows >= least)
        return int(self.rows[np.argmax(enough)]) if enough.any() else None

    def left_at(self, row: int) -> FloatArray:
        return self.leftover[np.searchsorted(self.rows, row, side="right") - 1]


def fit_transient(velocities: Velocities, allowance: FloatArray, trend: int = 0) -> Transient:
    """Fit a constant plus A exp(-t / T) to each variable, and extrapolate what healing leaves.

    A test on single segments would stop where the transient sinks into their noise, although its
    sum over the later ones still matters. Changes under ``allowance`` (d,) are not looked for.
    ``trend`` is the degree of a polynomial in time that is not a transient, for forced models.
    """
    edges = velocities.edges / velocities.edges[-1]
    count, dimension = velocities.mean.shape
    choices = count // 2 + 1
    leftover, decay, relaxes = np.zeros((choices, dimension)), 0.0, True
    if count < trend + 3:
        return Transient(velocities.edges[:1], leftover[:1], decay, relaxes)
    times = np.append(0.3 / count, DECAY_TIMES[0.3 / count < DECAY_TIMES])
    times = times[times < 1 / 8] if trend else times
    integrals = times * np.exp(-edges[:, None] / times)
    shapes = _decays(edges, times)
    tails = (integrals[:choices] - integrals[-1]) / (1 - edges[:choices, None])
    steady = np.vander(edges[1:], trend + 1)
    for axis in range(dimension):
        data, curves = _whitened(velocities, axis, allowance[axis], shapes, steady)
        sizes = np.square(curves).sum(axis=0)
        gains = np.square(data @ curves) / sizes
        excess = gains - 2 * np.log(dimension) - np.where(times > 1 / 6, SLOW_GAIN, BELIEVED_GAIN)
        if excess.max() > 0:
            likely = (excess > 0) & (gains >= gains[excess > 0].max() - 1)
            amplitudes = np.abs(data @ curves[:, likely]) / sizes[likely]
            leftover[:, axis] = (amplitudes * tails[:, likely]).max(axis=1)
            if gains.max() > CLEAR_GAIN and leftover[0, axis] > allowance[axis]:
                decay = max(decay, float(times[gains >= gains.max() - 4].min()))
        relaxes &= bool(data @ data - gains.max() < 2 * count + 10 + 0.002 * gains.max())
    if not trend:
        leftover = np.maximum(leftover, _model_free_leftover(velocities, choices))
    return Transient(velocities.edges[:choices], leftover, decay, relaxes)


def faint_transient(
    velocities: Velocities, healing: int, allowance: FloatArray, hint: float = HINT
) -> FloatArray:
    """Return the (d,) bias, with its sign, that a slow decay may leave after the row ``healing``.

    A decay that lasts for much of the bursts biases their mean by several times the change that
    it shows. So a mere hint of one counts here, where ``fit_transient`` asks for proof.
    """
    edges = velocities.edges / velocities.edges[-1]
    count, dimension = velocities.mean.shape
    biases = np.zeros(dimension)
    if count < 4:
        return biases
    times = DECAY_TIMES[(0.3 / count < DECAY_TIMES) & (DECAY_TIMES < SLOWEST_FAINT)]
    shapes, first = _decays(edges, times), healing / velocities.edges[-1]
    tails = times * (np.exp(-first / times) - np.exp(-1 / times)) / (1 - first)
    for axis in range(dimension):
        data, curves = _whitened(velocities, axis, allowance[axis], shapes, np.ones((count, 1)))
        sizes = np.linalg.norm(curves, axis=0)
        evidence = data @ curves / sizes
        room = ONE_SIDED**2 + evidence**2 - np.square(evidence).max()
        weights = np.clip((np.abs(evidence) - hint) / HINT_RANGE, 0, 1) * (room > 0)
        bounds = weights * tails * (evidence + np.sign(evidence) * np.sqrt(room.clip(0))) / sizes
        biases[axis] = bounds[np.abs(bounds).argmax()]
    return biases


def _decays(edges: FloatArray, times: FloatArray) -> FloatArray:
    """Return the mean of exp(-t / time) over each segment, as (segments, times)."""
    return -np.diff(times * np.exp(-edges[:, None] / times), axis=0) / np.diff(edges)[:, None]


def _whitened(
    velocities: Velocities, axis: int, allowance: float, shapes: FloatArray, steady: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return one variable's velocities and the ``shapes``, whitened, less what is ``steady``."""
    whiten = _whitener(velocities.deviations[:, :, axis], allowance)
    known = np.linalg.qr(whiten @ steady)[0]
    data, curves = whiten @ velocities.mean[:, axis], whiten @ shapes
    return data - known @ (known.T @ data), curves - known @ (known.T @ curves)


def _whitener(deviations: FloatArray, allowance: float) -> FloatArray:
    """Invert the square root of the segments' covariance, which is taken to be stationary."""
    count = deviations.shape[1]
    products = deviations.T @ deviations
    by_lag = np.array([np.trace(products, lag) / count for lag in range(count)])
    # Lags whose correlation is lost in the noise would only spoil the inverse.
    clear = np.abs(by_lag) > 3 * by_lag[0] / np.sqrt(deviations.size)
    reach = len(list(itertools.takewhile(bool, clear)))
    by_lag *= np.clip(2 - np.arange(count) / max(reach, 1), 0, 1)
    covariance = by_lag[np.abs(np.subtract.outer(np.arange(count), np.arange(count)))]
    variances, axes = np.linalg.eigh(covariance)
    variances = np.maximum(variances, 0.05 * by_lag[0]) + (0.3 * allowance) ** 2
    return (axes / np.sqrt(np.where(variances > 0, variances, 1.0))).T


def _model_free_leftover(velocities: Velocities, choices: int) -> FloatArray:
    """Compare the mean from each choice of healing with that of the later two thirds of it.

    This finds what one exponential misses: oscillations, and a weak second decay.
    """
    count = len(velocities.mean)
    segments = np.arange(count)
    firsts = np.arange(choices)[:, None]
    whole, late = segments >= firsts, segments >= firsts + np.maximum((count - firsts) // 3, 1)
    gap = velocities.combined(whole / whole.sum(1)[:, None] - late / late.sum(1)[:, None])
    clear = np.maximum(np.abs(gap.value) - 2 * gap.quantile() * gap.noise, 0.0)
    return np.maximum.accumulate(1.5 * clear[::-1])[::-1]
