"""Regressing what bursts did on a basis, integrated along their paths."""

from collections.abc import Callable, Iterator
from typing import TypeGuard

import attrs
import numpy as np

from eqfree.coarse.hierarchy import Hierarchy
from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import Basis, Coefficients, sum_of_squares
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError
from eqfree.estimators.drift.groups import Terms, dense_labels, group_means
from eqfree.estimators.drift.monomials import Monomials
from eqfree.estimators.drift.regression import equilibrated, solve_rows
from eqfree.kernels.fitting.increments import subtract_integral
from eqfree.kernels.fitting.wide import padded_rows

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


def _has_kernels(basis: Basis, bursts: Bursts) -> TypeGuard[Monomials | Hierarchy]:
    # Kernels do not check bounds, so a basis of other variables must not reach them.
    return isinstance(basis, Monomials | Hierarchy) and basis.centre.size == bursts.dimension


def _basis_values(bursts: Bursts, basis: Basis) -> Iterator[tuple[slice, FloatArray]]:
    """Yield runs of bursts, with the basis along their paths as (p, bursts, m)."""
    functions = basis(bursts.paths[0, 0]).size
    size = max(max(CHUNK_VALUES // functions, FEWEST_POINTS) // bursts.times.size, 1)
    for first in range(0, len(bursts), size):
        rows = slice(first, first + size)
        yield rows, basis(bursts.paths[rows]).transpose(2, 0, 1)


def path_integrals(bursts: Bursts, basis: Basis) -> FloatArray:
    """Integrate each basis function along each path by the trapezoid rule, as (n, p).

    Euler's scheme adds up the drift where each step begins, which moves half a step of weight from
    the last row to the first.
    """
    weights = np.convolve(bursts.times[1:] - bursts.times[:-1], [0.5, 0.5])
    lean = bursts.euler_dt / 2
    weights[0], weights[-1] = weights[0] + lean, weights[-1] - lean
    if _has_kernels(basis, bursts):
        return basis.sums_along(bursts.paths, weights)
    return np.concatenate([(values @ weights).T for _, values in _basis_values(bursts, basis)])


def compensate(bursts: Bursts, basis: Basis, coefficients: FloatArray) -> Bursts:
    """Subtract from each path the integral of a fitted drift along it.

    The new paths are stored with the bursts along the last axis, where sums over them are fast.
    """
    count, rows, dimension = bursts.paths.shape
    padding = padded_rows((rows, dimension), count)
    values = padding[:, :, :count]
    if _has_kernels(basis, bursts):
        basis.combine_along(bursts.paths, coefficients, padding)
    else:
        for run, terms in _basis_values(bursts, basis):
            values[:, :, run] = np.tensordot(coefficients, terms, (0, 0)).transpose(2, 0, 1)
    subtract_integral(bursts.paths, bursts.times, np.array([bursts.euler_dt]), padding)
    return bursts.with_paths(values.transpose(2, 0, 1))


def regress_on_paths(bursts: Bursts, basis: Basis, responses: FloatArray) -> Coefficients:
    """Fit (n, k) responses to the path integrals of a basis, with the starts as instruments.

    Where the bursts of a group share their noise, differences within groups fix slopes and
    curvatures almost free of it. Generalised least squares weights those differences by how
    closely the bursts did follow each other, so nothing is lost where they did not.
    """
    if (bursts.groups == bursts.groups[0]).all():
        raise InputError("Errors are taken across groups of bursts, so at least two are needed.")
    integrals = path_integrals(bursts, basis)
    # A later piece's start holds an earlier one's noise, so pieces must not be differenced.
    if isinstance(bursts, Pieces):
        return solve_rows(basis(bursts.starts), integrals, responses, dense_labels(bursts.groups))
    terms = Terms.of(bursts)
    rows = basis(terms.starts), terms.sums(integrals), terms.sums(responses)
    if not terms.shares_noise:
        return solve_rows(*rows, terms.blocks)

    def variance_after(coefficients: FloatArray) -> FloatArray:
        return terms.mean_square(responses - integrals @ coefficients)

    instruments = _group_instruments(*rows, terms.labels, bursts.duration, variance_after)
    return solve_rows(instruments, *rows[1:], terms.blocks)


def _group_instruments(
    starts: FloatArray,
    regressors: FloatArray,
    responses: FloatArray,
    labels: IntArray,
    duration: float,
    variance_after: Callable[[FloatArray], FloatArray],
) -> FloatArray:
    """Weight the differences within groups against the groups' means."""
    sizes, means = np.bincount(labels)[labels, None], group_means(starts, labels)
    path_gaps, response_gaps = (x - group_means(x, labels) for x in (regressors, responses))
    freedom = len(labels) - labels[-1] - 1

    def weighted(within: FloatArray, unshared: float) -> FloatArray:
        return within + unshared / (unshared + sizes * (1 - unshared)) * means

    def unshared_after(within: FloatArray, unshared: float) -> float:
        trial = weighted(within, unshared).T
        rough = _rough_solution(*equilibrated(trial @ regressors, trial @ responses))
        inside = sum_of_squares(response_gaps - path_gaps @ rough) / freedom
        return _mean_share(inside, variance_after(rough))

    # Differences that are free of noise need no instruments. That matters, since a start predicts
    # the high powers of a noisy path only weakly.
    own = path_gaps * ((starts != starts[0]).any(axis=0) / duration)
    unshared = unshared_after(own, 0.01)
    # The weights let a little noise into the slopes, which hides how small the share truly is.
    for tried in (0.01, 1e-4):
        if unshared < tried:
            unshared = unshared_after(own, unshared)
    if unshared < FREE_OF_NOISE:
        return weighted(own, unshared)
    return weighted(starts - means, unshared)


def _rough_solution(cross: FloatArray, response: FloatArray) -> FloatArray:
    try:
        solution = np.linalg.solve(cross, response)
    except np.linalg.LinAlgError:
        solution = np.linalg.lstsq(cross, response)[0]
    return np.asarray(solution, dtype=np.float64)


def unshared_noise(residuals: FloatArray, labels: IntArray) -> float:
    """Return the share of a burst's variance that the rest of its group does not have."""
    inside = sum_of_squares(residuals - group_means(residuals, labels))
    freedom = max(len(labels) - labels.max() - 1, 1)
    return _mean_share(inside / freedom, sum_of_squares(residuals) / len(labels))


def _mean_share(inside: FloatArray, total: FloatArray) -> float:
    pairs = zip(inside.tolist(), total.tolist(), strict=True)
    shares = [part / whole for part, whole in pairs if whole > 0]
    return min(max(sum(shares) / len(shares), 1e-13), 1.0) if shares else 1.0
