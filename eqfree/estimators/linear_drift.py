"""``fit_linear_drift``: the drift theta . f(t, x), under any additive noise of mean zero."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import standard_error
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError
from eqfree.core.estimate import Estimate
from eqfree.core.results.linear_drift import LinearDrift
from eqfree.core.uncertainty import student_quantile
from eqfree.estimators.drift.ensembles import as_ensembles
from eqfree.estimators.drift.regression import solve_rows
from eqfree.kernels.forcing import evaluate

Functions = Sequence[Callable[[FloatArray, FloatArray], ArrayLike]]

# A burst is cut into at most this many windows, so that it informs on several phases.
WINDOWS = 8
# The starts must predict the integrals of f to within this relative error, or the estimate's
# distribution is far from normal.
WEAKEST = 0.2
MISFIT_CHANCE = 1e-6


def fit_linear_drift(bursts: Bursts | Sequence[Bursts], functions: Functions) -> LinearDrift:
    """Fit dX = theta . f(t, X) dt + noise to bursts, where the noise may have memory.

    A burst's displacement is regressed on the integrals of f along it. Those are correlated with
    the noise, so the same integrals at the fixed start serve as instruments.

    Parameters
    ----------
    bursts
        One ensemble of one variable, or a list of them that begin at different times. Record at
        three or more times. The starts must be well spread, and chosen without regard to the noise.
    functions
        The f_i(t, x), each taking two arrays of one shape.
    """
    parts, labels = as_ensembles(bursts)
    if min(part.times.size for part in parts) < 3:
        raise InputError("Record each burst at three or more times, to integrate f along it.")
    pieces = [_windows(part, group, functions) for part, group in zip(parts, labels, strict=True)]
    fixed, fine, coarse, moves, clusters, owners = map(np.concatenate, zip(*pieces, strict=True))
    sizes = np.linalg.norm(fixed, axis=0) + np.finfo(float).tiny
    axes, triangle = np.linalg.qr(fixed / sizes)
    if len(fixed) < len(sizes) or np.abs(np.diag(triangle)).min() < 1e-10:
        raise InputError(
            "The functions are dependent at the starts and times of these bursts. Spread the "
            "starts and phases, or drop a function."
        )
    # In this frame the instruments are orthonormal, so that no unit or offset matters.
    to_theta = np.linalg.inv(triangle) / sizes[:, None]
    fine, coarse = fine @ to_theta, coarse @ to_theta
    _check_strength(axes, fine, clusters)
    fit = solve_rows(axes, fine, moves[:, None], clusters)
    halved = np.linalg.solve(axes.T @ coarse, axes.T @ moves)
    theta, deviations = to_theta @ fit.values[:, 0], fit.deviations[..., 0] @ to_theta.T
    residuals = moves - fine @ fit.values[:, 0]
    # The trapezoid rule's error at least doubles with its step, so this difference bounds it.
    bias = np.abs(to_theta @ halved - theta)
    error = standard_error(deviations)
    reach = student_quantile(fit.freedom) * error + bias
    starts = np.concatenate([part.starts[:, 0] for part in parts])
    first = np.cumsum([0, *map(len, parts[:-1])])
    owners += np.repeat(first, [len(piece[-1]) for piece in pieces])
    quadrature = moves - coarse @ halved - residuals
    _check_fit(starts[owners], axes, fine, residuals, quadrature, clusters, np.sqrt(moves @ moves))
    return LinearDrift(
        theta=Estimate(theta, error, theta - reach, theta + reach),
        covariance=deviations.T @ deviations,
        variables=parts[0].variables,
        starts=starts,
        residuals=np.bincount(owners, residuals).astype(np.float64),
        provenance=parts[0].provenance,
    )


def _windows(part: Bursts, clusters: IntArray, functions: Functions) -> tuple[np.ndarray, ...]:
    """Return, for each window of each burst, what the regression needs.

    That is: the integrals of f at the start, along the path, and along every other point of the
    path; the displacement; the cluster; and the burst.
    """
    paths, last = part.paths[:, :, 0], part.times.size - 1
    times = np.broadcast_to(part.times, paths.shape)
    along = evaluate(functions, "functions", times, paths)
    fixed = evaluate(functions, "functions", times, np.broadcast_to(part.starts, paths.shape))
    halved = np.append(np.arange(0, last, 2), last)
    cuts = np.unique(np.linspace(0, last // 2, WINDOWS + 1).astype(int))[:-1]

    def integrate(values: FloatArray, rows: IntArray, first: IntArray) -> FloatArray:
        steps = np.arange(rows.size - 1)
        windows, halves = first.searchsorted(steps, "right") - 1, np.diff(part.times[rows]) / 2
        weights = np.zeros((first.size, last + 1))
        weights[windows, rows[:-1]] = halves
        weights[windows, rows[1:]] += halves
        return (weights @ values).reshape(-1, values.shape[2])

    every, owners = np.arange(last + 1), np.arange(len(part)).repeat(cuts.size)
    moves = np.diff(paths[:, np.append(2 * cuts, last)]).ravel()
    integrals = [integrate(values, every, 2 * cuts) for values in (fixed, along)]
    return *integrals, integrate(along, halved, cuts), moves, clusters[owners], owners


def _check_strength(instruments: FloatArray, regressors: FloatArray, clusters: IntArray) -> None:
    stage = solve_rows(instruments, instruments, regressors, clusters)
    relative = np.linalg.pinv(stage.values) @ stage.deviations
    if np.sqrt(np.sum(relative**2) / len(stage.values)) > WEAKEST:
        raise InputError(
            "The paths depend too little on their starts to tell the functions apart. Spread the "
            "starts further, shorten the bursts, or run more of them."
        )


def _check_fit(
    starts: FloatArray,
    instruments: FloatArray,
    regressors: FloatArray,
    residuals: FloatArray,
    quadrature: FloatArray,
    clusters: IntArray,
    size: float,
) -> None:
    """Refuse residuals that still depend on the start, by more than the quadrature explains."""
    scaled = (starts - starts.mean()) / (starts.std() or 1.0)
    for power, term in enumerate(np.polynomial.polynomial.polyvander(scaled, 5).T):
        rest = term - instruments @ np.linalg.solve(regressors.T @ instruments, term @ regressors)
        scores = np.bincount(clusters, rest * residuals)
        rounding = 1e-7 * np.linalg.norm(term) * size
        excess = abs(scores.sum()) - abs(rest @ quadrature) - rounding
        spread = scores.std(ddof=1) * np.sqrt(scores.size)
        if excess > -stdtrit(scores.size - 1, MISFIT_CHANCE / 2) * spread:
            raise InputError(
                f"These functions do not describe the drift: the residuals follow x^{power} of "
                "the start. Add the term that is missing."
            )
