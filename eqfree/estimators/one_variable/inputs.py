"""The input of the estimators that take one slow variable: a path and its step, or bursts."""

import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError, ScaleError
from eqfree.core.estimate import Estimate
from eqfree.core.inputs import as_floats, as_positive


def as_bursts(data: ArrayLike | Bursts, dt: float | None) -> Bursts:
    """Return evenly recorded bursts of one variable. A single path is one burst."""
    if isinstance(data, Bursts):
        if dt is not None:
            raise InputError("Bursts carry their own times. Leave dt out.")
        if data.dimension != 1:
            raise InputError(f"This estimator takes one variable, but has {data.dimension}.")
        return data
    values = as_floats(data, "data")
    if values.ndim == 0 or values.size != len(values):
        raise InputError(
            f"data must be one path of one variable, (m,), not {values.shape}. For several paths, "
            "pass eq.Bursts(times, paths)."
        )
    if values.size < 2:
        raise InputError(f"A path of {values.size} point(s) is too short.")
    if dt is None:
        raise InputError("A path needs dt, the time between its points.")
    return Bursts(np.arange(values.size) * as_positive(dt, "dt"), values.reshape(1, -1))


def without_trend(bursts: Bursts) -> FloatArray:
    """Return (n, m) paths that start at zero, less their mean velocity."""
    paths = bursts.paths[:, :, 0] - bursts.paths[:, :1, 0]
    paths -= paths[:, -1].mean() * np.linspace(0, 1, paths.shape[1])
    if np.abs(paths).max() <= 16 * np.spacing(np.abs(bursts.paths).max()):
        raise ScaleError("The paths are straight lines, with no noise to measure.")
    return paths


def spanning(biased: ArrayLike, reference: Estimate) -> Estimate:
    """Give a biased value the interval of an unbiased estimate, stretched to hold it."""
    value = np.asarray(biased, dtype=np.float64)
    stderr = np.hypot(reference.stderr, value - reference.value)
    return Estimate(
        value, stderr, np.minimum(value, reference.low), np.maximum(value, reference.high)
    )
