"""Regressing what bursts did on a basis, integrated along their paths."""

from collections.abc import Iterator

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import Basis, Coefficients
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError
from eqfree.estimators.regression import equilibrated, solve_rows

# A basis is evaluated on this many values at once, so that the work stays in the cache.
CHUNK_VALUES = 100_000
FEWEST_POINTS = 2048
# A share of unshared noise under this biases a plain regression by less than 0.1% per burst.
FREE_OF_NOISE = 1e-3


@attrs.frozen(init=False, eq=False, repr=False)
class Pieces(Bursts):
    """Stretches cut from bursts. The start of each is an earlier state of its own burst."""

    __init__ = Bursts.__init__


def cut_into_pieces(bursts: Bursts, lag: int, length: int, independent: bool) -> Pieces:
    """Cut rows ``lag`` onwards into stretches of ``length`` steps, started ``lag`` rows earlier.

    The noise spreads the states, so slopes can be fitted even where all bursts share one start.
    ``independent`` gives each stretch a group of its own.
    """
    firsts = range(bursts.times.size - 1 - length, lag - 1, -length)
    paths = np.concatenate([bursts.paths[:, first : first + length + 1] for first in firsts])
    starts = np.concatenate([bursts.paths[:, first - lag] for first in firsts])
    groups = np.tile(dense_labels(bursts.groups), len(firsts))
    if independent:
        groups += len(bursts) * np.repeat(np.arange(len(firsts)), len(bursts))
    times = bursts.times[lag : lag + length + 1]
    return Pieces.from_checked(times, paths, starts, groups, bursts.variables, bursts.provenance)


def dense_labels(groups: IntArray) -> IntArray:
    return np.unique(groups, return_inverse=True)[1]


def group_sums(values: FloatArray, labels: IntArray) -> FloatArray:
    """Add up the rows that share a dense label."""
    flat = values.reshape(len(values), -1)
    if flat.shape[1] <= 32:
        sums = np.array([np.bincount(labels, column) for column in flat.T], dtype=np.float64).T
    else:
        order = np.argsort(labels, kind="stable")
        sums = np.add.reduceat(flat[order], np.flatnonzero(np.diff(labels[order], prepend=-1)))
    return sums.reshape(-1, *values.shape[1:])


def _basis_values(bursts: Bursts, basis: Basis) -> Iterator[tuple[slice, FloatArray]]:
    """Yield runs of bursts, with the basis along their paths as (p, bursts, m)."""
    functions = basis(bursts.paths[0, 0]).size
    size = max(max(CHUNK_VALUES // functions, FEWEST_POINTS) // bursts.times.size, 1)
    for first in range(0, len(bursts), size):
        rows = slice(first, first + size)
        yield rows, basis(bursts.paths[rows]).transpose(2, 0, 1)


def path_integrals(bursts: Bursts, basis: Basis) -> FloatArray:
    """Integrate each basis function along each path by the trapezoid rule, as (n, p)."""
    weights = np.convolve(np.diff(bursts.times), [0.5, 0.5])
    return np.concatenate([(values @ weights).T for _, values in _basis_values(bursts, basis)])


def compensate(bursts: Bursts, basis: Basis, coefficients: FloatArray) -> Bursts:
    """Subtract from each path the integral of a fitted drift along it."""
    paths, halves = bursts.paths.copy(), np.diff(bursts.times) / 2
    for rows, values in _basis_values(bursts, basis):
        drift = (coefficients.T @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])
        steps = (drift[:, :, 1:] + drift[:, :, :-1]) * halves
        paths[rows, 1:] -= np.cumsum(steps, axis=2).transpose(1, 2, 0)
    return bursts.with_paths(paths)


def regress_on_paths(bursts: Bursts, basis: Basis, responses: FloatArray) -> Coefficients:
    """Fit (n, k) responses to the path integrals of a basis, with the starts as instruments.

    Where the bursts of a group share their noise, differences within groups fix slopes and
    curvatures almost free of it. Generalised least squares weights those differences by how
    closely the bursts did follow each other, so nothing is lost where they did not.
    """
    labels = dense_labels(bursts.groups)
    sizes = np.bincount(labels)
    if len(sizes) < 2:
        raise InputError("Errors are taken across groups of bursts, so at least two are needed.")
    regressors, instruments = path_integrals(bursts, basis), basis(bursts.starts)
    # A later piece's start holds an earlier one's noise, so pieces must not be differenced.
    if len(sizes) == len(bursts) or isinstance(bursts, Pieces):
        return solve_rows(instruments, regressors, responses, labels)
    # Twins, from one start in one group, are a single sample whatever their correlation.
    order = np.lexsort((*bursts.starts.T, labels))
    keys = np.column_stack([labels, bursts.starts])[order]
    firsts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]).any(axis=1)))
    if len(firsts) < len(bursts):
        counts = np.diff(firsts, append=len(bursts))[:, None]
        regressors, responses = (
            np.add.reduceat(x[order], firsts) / counts for x in (regressors, responses)
        )
        instruments, labels = instruments[order[firsts]], labels[order[firsts]]
    if len(sizes) < len(labels):
        instruments = _group_instruments(
            instruments, regressors, responses, labels, bursts.duration
        )
    return solve_rows(instruments, regressors, responses, labels)


def _group_instruments(
    starts: FloatArray,
    regressors: FloatArray,
    responses: FloatArray,
    labels: IntArray,
    duration: float,
) -> FloatArray:
    """Weight the differences within groups against the groups' means."""
    sizes = np.bincount(labels)
    means, path_means = (
        (group_sums(x, labels) / sizes[:, None])[labels] for x in (starts, regressors)
    )

    def weighted(within: FloatArray, unshared: float) -> FloatArray:
        return within + (unshared / (unshared + sizes[labels] * (1 - unshared)))[:, None] * means

    def unshared_after(within: FloatArray, unshared: float) -> float:
        trial = weighted(within, unshared).T
        rough = np.linalg.lstsq(*equilibrated(trial @ regressors, trial @ responses))[0]
        return unshared_noise(responses - regressors @ rough, labels)

    # Differences that are free of noise need no instruments. That matters, since a start predicts
    # the high powers of a noisy path only weakly.
    own = (regressors - path_means) / duration
    own[:, np.ptp(starts, axis=0) == 0] = 0.0
    unshared = unshared_after(own, 0.01)
    # The weights let a little noise into the slopes, which hides how small the share truly is.
    for tried in (0.01, 1e-4):
        if unshared < tried:
            unshared = unshared_after(own, unshared)
    if unshared < FREE_OF_NOISE:
        return weighted(own, unshared)
    return weighted(starts - means, unshared)


def unshared_noise(residuals: FloatArray, labels: IntArray) -> float:
    """Return the share of a burst's variance that the rest of its group does not have."""
    sizes = np.bincount(labels)
    within = residuals - (group_sums(residuals, labels) / sizes[:, None])[labels]
    inside = np.square(within).sum(axis=0) / max(len(labels) - len(sizes), 1)
    total = np.square(residuals).mean(axis=0)
    shares = inside[total > 0] / total[total > 0]
    return float(np.clip(shares.mean(), 1e-13, 1.0)) if shares.size else 1.0
