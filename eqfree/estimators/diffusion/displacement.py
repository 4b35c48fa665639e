"""Diffusion from the slope of the mean-square displacement (MSD), at a lag on its plateau.

Fast variables add a constant to the MSD once they have decorrelated, and so does observation
noise. The slope S(k) = (MSD(2k) - MSD(k)) / (k dt) is free of it. Lags count recorded steps.
"""

import functools

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray, IntArray
from eqfree.core.bursts import Bursts
from eqfree.core.errors import ScaleError
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate
from eqfree.core.results.local_fit import LagCurve
from eqfree.core.uncertainty import student_quantile, widened
from eqfree.estimators.drift.groups import dense_labels, group_sums
from eqfree.kernels.fitting.increments import add_squared_gaps

# Relative variances of a slope above which it is not used, and not trusted to veto a plateau.
USABLE_VARIANCE = 0.5
PRECISE_VARIANCE = 0.1
# With no plateau in reach, a slope that still changes by more than this per octave is refused.
LARGEST_CHANGE = 0.25
# A slope within this share of the later ones shows that the fast variables have forgotten.
FORGOTTEN = 0.03
FEWEST_REPLICATES = 20
CACHED_VALUES = 40_000


@attrs.frozen(eq=False)
class Displacement:
    """The MSD of centred paths, and its slopes.

    Attributes
    ----------
    paths : (n, m, d) array
    lags : (k,) array
    first : (d,) array
        MSD(1) / dt, the plain quadratic variation.
    slopes, chords : (k, d) arrays
        S(k), and MSD(k) / (k dt).
    covariance : (k, k) array
        Of the slopes of a unit Brownian motion.
    """

    paths: FloatArray
    labels: IntArray
    step: float
    lags: IntArray
    first: FloatArray
    slopes: FloatArray
    chords: FloatArray
    covariance: FloatArray

    @property
    def samples(self) -> int:
        """The number of independent increments."""
        return max(int(self.labels.max()), 1) * (self.paths.shape[1] - 1)

    def gaps(self, index: int) -> tuple[FloatArray, FloatArray]:
        """Return how far each later slope is from this one, and that gap's standard error."""
        variances = np.diag(self.covariance)
        spread = variances[index] + variances[index + 1 :] - 2 * self.covariance[index, index + 1 :]
        size = np.maximum(self.slopes[index], self.chords[index])
        return np.abs(self.slopes[index + 1 :] - self.slopes[index]), np.sqrt(spread)[
            :, None
        ] * size

    def is_past_ballistic(self, index: int) -> BoolArray:
        """Smooth paths have S = 3 k MSD(1) / dt, which this excludes at small lags."""
        slope = self.slopes[index]
        return (self.first == 0) | ((slope > 0) & (self.lags[index] * self.first >= 0.7 * slope))

    def plateau(self) -> int:
        """Return the index of the first lag at which every variable's slope has levelled off."""
        found = np.zeros(self.first.size, dtype=bool)
        for index in range(len(self.lags)):
            gaps, errors = self.gaps(index)
            precise = np.diag(self.covariance)[index + 1 :] <= PRECISE_VARIANCE
            near = (gaps[:2] <= 2 * errors[:2]).all(axis=0)
            far = (gaps[precise] <= 4 * errors[precise]).all(axis=0)
            found |= self.is_past_ballistic(index) & near & far
            if found.all():
                break
        return index

    def memory(self) -> int:
        """Return the lag past which the increments show no memory that matters; 0 if white."""
        for index, lag in enumerate(self.lags):
            gaps, errors = self.gaps(index)
            level = (gaps <= 3.5 * errors + FORGOTTEN * np.abs(self.slopes[index])).all()
            if level and self.is_past_ballistic(index).all():
                return 0 if lag == 1 and self.is_white() else int(lag)
        return int(2 * self.lags[-1])

    def smoothness(self) -> int:
        """Return three correlation times of the velocity of smooth paths; 0 for rough ones."""
        smooth = self.slopes[0] > 1.5 * self.first
        # For a correlation time of k steps, the plateau is about 2 k + 0.9 times MSD(1) / dt.
        ratios = self.slopes[self.plateau(), smooth] / self.first[smooth]
        return int(np.ceil(1.5 * (ratios.max(initial=0.0) - 0.9).clip(0)))

    def is_white(self) -> bool:
        allowed = (FORGOTTEN + 7 / np.sqrt(self.samples)) * self.first
        return bool((np.abs(self.slopes[0] - self.first) <= allowed).all())

    def chosen(self) -> int | None:
        """Return the index of twice the plateau's lag, where what is left of the bias is small."""
        index = int(np.searchsorted(self.lags, 2 * self.lags[self.plateau()]))
        return index if index < len(self.lags) else None

    def curve(self) -> LagCurve:
        errors = np.sqrt(np.diag(self.covariance))[:, None] * np.maximum(self.slopes, self.chords)
        index = self.chosen()
        lag = self.lags[-1 if index is None else index] * self.step
        return LagCurve(
            self.lags.astype(np.float64) * self.step,
            Estimate.symmetric(self.slopes, errors),
            float(lag),
        )


def centred(bursts: Bursts) -> tuple[FloatArray, IntArray]:
    """Remove the mean path or, from a lone group, its chord. Also return dense group labels."""
    labels = dense_labels(bursts.groups)
    # With the bursts along the last axis in memory, every sum below runs over long rows.
    paths = np.array(bursts.paths.T, order="C")
    # Rounding would otherwise pass for noise in a deterministic model.
    rounding = 16 * np.spacing(np.abs(paths[:, -1]).max(axis=1))
    paths -= paths[:, :1].copy()
    if labels.max() == 0:
        paths -= paths[:, -1:] * np.linspace(0, 1, paths.shape[1])[:, None]
    else:
        paths -= paths.mean(axis=2, keepdims=True)
        paths *= 1 / np.sqrt(1 - np.square(np.bincount(labels) / len(labels)).sum())
    paths[np.abs(paths[:, -2:]).max(axis=(1, 2)) <= rounding] = 0.0
    return paths.T, labels


def mean_square_displacement(paths: FloatArray, lags: IntArray) -> FloatArray:
    """Average the squared increments of (n, m, d) paths over each of k lags, as (k, d)."""
    count, rows, dimension = paths.shape
    sums, size = np.zeros((len(lags), dimension)), CACHED_VALUES // rows + 1
    for first in range(0, count, size):
        run = np.ascontiguousarray(paths[first : first + size].T)
        add_squared_gaps(run.reshape(dimension, -1), run.shape[2] * lags, sums)
    return sums / (count * (rows - lags))[:, None]


def measure_displacement(bursts: Bursts) -> Displacement:
    """Compute the slopes of drift-compensated bursts at lags 1, 2, 3, 4, 6, 8, 12, ..."""
    steps = bursts.times.size - 1
    paths, labels = centred(bursts)
    alone = labels.max() == 0
    if steps < (6 if alone else 2):
        raise ScaleError(
            f"{steps + 1} recorded times are too few to tell diffusion from fast fluctuations. "
            "Record 17 or more."
        )
    lags, covariance = _brownian_covariance(steps, steps // (6 if alone else 2))
    covariance = covariance / max(labels.max(), 1)
    count = max(int(np.sum(np.diag(covariance) <= USABLE_VARIANCE)), 1)
    lags, covariance = lags[:count], covariance[:count, :count]
    needed = np.array(sorted({*lags.tolist(), *(2 * lags).tolist()}))
    squares, step = mean_square_displacement(paths, needed), bursts.step
    spans = (lags * step)[:, None]
    chords = squares[needed.searchsorted(lags)] / spans
    slopes = squares[needed.searchsorted(2 * lags)] / spans - chords
    if alone:
        slopes /= _chord_loss(lags, steps)[:, None]
    return Displacement(paths, labels, step, lags, chords[0], slopes, chords, covariance)


def _chord_loss(lag: IntArray, steps: int) -> FloatArray:
    """Return the share of the slope that a path keeps when its chord is removed."""
    return 1 - 3 * lag / steps


@functools.lru_cache(maxsize=64)
def _brownian_covariance(steps: int, top: int) -> tuple[IntArray, FloatArray]:
    """Return the lags up to ``top``, and the covariance of the slopes of one unit random walk."""
    octaves = 2 ** np.arange(steps.bit_length())
    lags = np.union1d(octaves, 3 * octaves)
    lags = lags[lags <= top]

    def between(first: IntArray, second: IntArray) -> FloatArray:
        return _square_covariance(
            steps, np.maximum.outer(first, second), np.minimum.outer(first, second)
        )

    crossed = between(2 * lags, lags)
    table = between(2 * lags, 2 * lags) - crossed - crossed.T + between(lags, lags)
    return lags, table / np.outer(lags, lags)


def _square_covariance(steps: int, long: IntArray, short: IntArray) -> FloatArray:
    """Return the covariance of a unit random walk's MSD at two lags.

    It adds up, over the shifts between two windows, their squared overlap times the number of such
    pairs. That is a cubic on each of three ranges, which two of Gauss's nodes sum exactly.
    """
    windows = steps - long + 1.0, steps - short + 1.0
    firsts = np.array([np.maximum(1 - short, -windows[0]), 0 * short, long - short + 1])
    lasts = np.array([0 * short - 1, long - short, np.minimum(long - 1, windows[1])])
    counts = np.maximum(lasts - firsts + 1, 0)
    offsets = np.sqrt(np.maximum(counts**2 - 1, 0) / 12)
    shifts = (firsts + lasts) / 2 + np.array([offsets, -offsets])
    overlap = np.minimum(long, shifts + short) - np.maximum(0, shifts)
    pairs = np.minimum(windows[0], windows[1] - shifts) - np.maximum(0, -shifts)
    return (counts * pairs * overlap**2).sum(axis=(0, 1)) / (windows[0] * windows[1])


def slope_of_each(paths: FloatArray, lag: int, step: float) -> FloatArray:
    """Return the slope matrix of each of (n, m, d) paths, as (n, d, d)."""
    count, rows, dimension = paths.shape
    slopes, size = np.zeros((dimension, dimension, count)), CACHED_VALUES // paths[0].size + 1
    for first in range(0, count, size):
        run = slice(first, first + size)
        series = np.ascontiguousarray(paths[run].T)
        for span, sign in (lag, -1), (2 * lag, 1):
            moves = series[:, span:] - series[:, :-span]
            squares = np.einsum("imn,jmn->ijn", moves, moves)
            slopes[:, :, run] += squares * (sign / ((rows - span) * lag * step))
    return slopes.transpose(2, 0, 1)


def plateau_diffusion(measured: Displacement) -> Estimate:
    """Estimate the (d, d) diffusion. With no plateau, widen the interval or refuse."""
    index = measured.chosen()
    if index is not None and (measured.slopes[index] > 0)[measured.first > 0].all():
        return _estimate_at(measured, index)
    index = len(measured.lags) - 1 if index is None else index
    earlier = int(np.searchsorted(measured.lags, measured.lags[index] / 2))
    slope = measured.slopes[index]
    if index:
        change, error = (part[index - earlier - 1] for part in measured.gaps(earlier))
    else:
        change, error = np.abs(slope - measured.first), 2 * measured.first / measured.samples**0.5
    moving = (change > LARGEST_CHANGE * slope) & (change > 4 * error)
    if (moving | ~measured.is_past_ballistic(index)).any():
        lag, longest = measured.lags[index] * measured.step, measured.paths.shape[1] - 1
        raise ScaleError(
            f"The diffusion estimate has not levelled off by the longest usable lag, {lag:.3g}: "
            f"healed bursts of length {longest * measured.step:.3g} are too short, or too few, to "
            "outlast the fast variables. Run longer bursts."
        )
    return widened(_estimate_at(measured, index), np.sqrt(np.outer(change, change)))


def _estimate_at(measured: Displacement, index: int) -> Estimate:
    from scipy.special import chdtri

    lag, paths, labels = measured.lags[index], measured.paths, measured.labels
    each = slope_of_each(paths, lag, measured.step)
    loss = _chord_loss(lag, paths.shape[1] - 1) if labels.max() == 0 else 1.0
    value = each.mean(axis=0) / loss
    sizes = np.sqrt(np.diag(value))
    stderr = np.sqrt(measured.covariance[index, index] / 2) * np.hypot(
        np.outer(sizes, sizes), value
    )
    # Heavy tails make the scatter larger than Brownian motion's, so take the larger of the two.
    cuts = min(-(-FEWEST_REPLICATES // (labels.max() + 1)), (paths.shape[1] - 1) // (4 * lag))
    parts = np.array_split(paths, cuts, axis=1) if cuts > 1 else []
    slopes = [slope_of_each(part, lag, measured.step) for part in parts] or [each]
    mean = np.mean(slopes, axis=(0, 1))
    scores = np.concatenate([group_sums(part - mean, labels) for part in slopes])
    if len(scores) >= 4:
        scatter = np.linalg.norm(scores, axis=0) / (len(paths) * len(slopes) * loss)
        inflation = np.sqrt(len(scores) / (len(scores) - 1)) * student_quantile(len(scores) - 1)
        stderr = np.maximum(stderr, scatter * inflation / NORMAL_QUANTILE)
    low, high = value - NORMAL_QUANTILE * stderr, value + NORMAL_QUANTILE * stderr
    for axis in np.flatnonzero(sizes):
        entry = axis, axis
        freedom = max(2 * (value[entry] / stderr[entry]) ** 2, 1.0)
        low[entry], high[entry] = value[entry] * freedom / chdtri(freedom, [0.025, 0.975])
    return Estimate(value, stderr, low, high)
