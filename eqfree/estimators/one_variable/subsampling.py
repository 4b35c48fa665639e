"""Maximum likelihood for the limit equation, on a subsampled path of one slow variable.

At a short lag the fast variables bias these estimators, and at a long one the drift does. Each
value is the textbook one at its lag. Each interval spans the value and the interval of an estimator
with no such bias, so it covers at any lag, and is narrow only at a good one.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import Coefficients
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError
from eqfree.core.estimate import Estimate
from eqfree.core.inputs import as_floats, as_positive
from eqfree.core.limits import MOST_FUNCTIONS, MOST_VALUES, require_size
from eqfree.core.results.subsampled import SubsampledDrift, SubsampledQV
from eqfree.core.uncertainty import Uncertain
from eqfree.estimators.one_variable.inputs import as_bursts, spanning
from eqfree.estimators.one_variable.lagged_drift import blocks_of, lagged_drift, regress
from eqfree.estimators.one_variable.model_free import model_free
from eqfree.theory.p_variation import subsampled_estimate

# The offset of the mean-square displacement is read where it is this share of it: late enough
# for the fast variables to have settled, and early enough to stand out of the noise.
OFFSET_SHARE = 0.3


def subsampled_qv(
    data: ArrayLike | Bursts, dt: float | None = None, *, lag: float | None = None
) -> SubsampledQV:
    """Estimate a constant diffusion by the quadratic variation of a subsampled path.

    Parameters
    ----------
    data
        One path, (m,), with its step ``dt``; or ``Bursts`` of one variable.
    lag
        The time between the points used, rounded to whole steps. By default it balances bias and
        variance, as measured. For the multiscale OU process that gives eps^(4/3) duration^(1/3).
    """
    bursts = as_bursts(data, dt)
    stride = None if lag is None else _stride(lag, bursts, bursts.times.size - 1)
    paths = bursts.paths[:, :, 0]
    drift_free, reference = model_free(bursts)
    stride = stride or _best_stride(paths, drift_free, float(reference.value) * bursts.step)
    estimate = spanning(subsampled_estimate(paths, bursts.step, stride).mean(), reference)
    return SubsampledQV(estimate, stride * bursts.step, bursts.variables)


def _best_stride(paths: FloatArray, drift_free: FloatArray, variance: float) -> int:
    """Minimise the biases of the fast variables and of the drift, squared, plus the variance."""
    count, steps = paths.shape[0], paths.shape[1] - 1
    strides = np.unique(np.rint(2 ** np.arange(0, np.log2(steps), 0.25)).astype(int))
    raw, free = (
        np.array([subsampled_estimate(each[:, ::stride], stride, 1).mean() for stride in strides])
        / variance
        for each in (paths, drift_free)
    )
    biases = np.abs(free - 1)
    first = np.argmax(biases <= max(OFFSET_SHARE, biases.min()))
    offset = strides[first] * biases[first]
    # The drift's bias grows with the lag, so a dip in it is noise.
    drift_bias = np.maximum.accumulate(np.abs(raw - free))
    errors = (offset / strides + drift_bias) ** 2 + 2 * strides / (count * steps)
    return int(strides[errors.argmin()])


def subsampled_drift(
    data: ArrayLike | Bursts,
    dt: float | None = None,
    *,
    basis: Sequence[Callable[[FloatArray], ArrayLike]],
    lag: float | None = None,
) -> SubsampledDrift:
    """Fit drift(x) = sum of coefficient times basis function, by Euler's likelihood at a lag.

    The diffusion is taken to be constant, which makes this least squares on the increments.

    Parameters
    ----------
    data
        One path, (m,), with its step ``dt``; or ``Bursts`` of one variable.
    basis
        Functions that act on an array of states, such as ``[lambda x: x, lambda x: x**3]``.
    lag
        The time between the points used, rounded to whole steps. By default it is the power of two
        steps at which the measured bias is least.
    """
    bursts = as_bursts(data, dt)
    paths, blocks = bursts.paths[:, :, 0], blocks_of(bursts)
    longest = (bursts.times.size - 1) // blocks.parts
    strides = _doublings(longest) if lag is None else [_stride(lag, bursts, longest)]
    features = _features(basis, paths)
    reference = _estimate(lagged_drift(bursts, features))

    def likeliest(stride: int) -> FloatArray:
        before = features[:, :, ::stride][:, :, :-1]
        slopes = np.diff(paths[:, ::stride]) / (stride * bursts.step)
        return regress(before, before, slopes, blocks).values[:, 0]

    fits = {stride: likeliest(stride) for stride in strides}
    weights = 1 / np.maximum(reference.stderr, np.spacing(np.abs(reference.value)))
    stride = min(
        fits, key=lambda each: float(np.linalg.norm((fits[each] - reference.value) * weights))
    )
    return SubsampledDrift(
        spanning(fits[stride], reference), stride * bursts.step, bursts.variables
    )


def _stride(lag: float, bursts: Bursts, longest: int) -> int:
    stride = round(as_positive(lag, "lag") / bursts.step)
    if not 1 <= stride <= longest:
        raise InputError(
            f"lag is a time, and for these data must lie from {bursts.step:g} to "
            f"{longest * bursts.step:g}, not at {lag:g}."
        )
    return stride


def _doublings(longest: int) -> list[int]:
    return [2**power for power in range(longest.bit_length())]


def _features(basis: Sequence[Callable[[FloatArray], ArrayLike]], paths: FloatArray) -> FloatArray:
    if not isinstance(basis, Sequence) or not basis or not all(map(callable, basis)):
        raise InputError("basis must be a list of functions of x, such as [lambda x: x].")
    require_size("functions in basis", len(basis), MOST_FUNCTIONS)
    require_size("values of the basis on the data", len(basis) * paths.size, MOST_VALUES)
    features = np.empty((len(basis), paths.size))
    for index, function in enumerate(basis):
        try:
            features[index] = as_floats(function(paths.flatten()), "its values")
        except (TypeError, ValueError) as error:
            raise InputError(
                f"basis[{index}] must map an array of states to a value for each: {error}"
            ) from error
    sizes = np.abs(features).max(axis=1, keepdims=True)
    if not sizes.all() or np.linalg.matrix_rank(features / sizes) < len(basis):
        raise InputError("The basis functions are linearly dependent on these data. Drop one.")
    return features.reshape(len(basis), *paths.shape)


def _estimate(fitted: Coefficients) -> Estimate:
    return Uncertain(fitted.values, fitted.deviations, fitted.freedom).estimate()[:, 0]
