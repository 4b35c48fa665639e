"""The diffusion from the squared increments between a smooth path's local extrema.

Manikas and Papavasiliou (arXiv:1807.00915) call this the extrema quadratic variation.
"""

import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.bursts import Bursts
from eqfree.core.errors import ScaleError
from eqfree.core.estimate import Estimate
from eqfree.estimators.one_variable.inputs import as_bursts, spanning
from eqfree.estimators.one_variable.model_free import model_free
from eqfree.estimators.p_variation.ou_forcing import disagree, rough_memory

# On the multiscale OU process, the corrected sum is within 3% from this many steps a fast time,
# and a path's two cut legs cost it under 4% from this many fast times.
LEAST_MEMORY = 8
LEAST_MEMORIES = 30


def extrema_variation(data: ArrayLike | Bursts, dt: float | None = None) -> Estimate:
    """Estimate a constant diffusion by the sum of squared increments between local extrema.

    A finite step misses small wiggles, which raises the sum by about 0.86 sqrt(dt) / eps. Twice the
    sum, less that of every fourth point, is free of this term. The drift is removed first.

    The sum finds the diffusion only for some smooth forcing, such as y or y^3 for an OU process y.
    So the interval spans that of the model-free estimate, and disagreement raises ``ScaleError``.

    Parameters
    ----------
    data
        One path, (m,), with its step ``dt``; or ``Bursts`` of one variable.
    """
    bursts = as_bursts(data, dt)
    paths, reference = model_free(bursts)
    memory = rough_memory(paths)
    if memory < LEAST_MEMORY:
        raise ScaleError(
            f"The extrema sum needs smooth paths, with {LEAST_MEMORY} recorded steps in a fast "
            f"time, but these have {max(memory, 0):.2g}. Record more finely."
        )
    if paths.shape[1] < LEAST_MEMORIES * memory:
        raise ScaleError(
            f"The extrema sum needs paths of {LEAST_MEMORIES} fast times or more, but these last "
            f"{paths.shape[1] / memory:.2g}. Record for longer."
        )
    value = (2 * extrema_sum(paths) - extrema_sum(paths[:, ::4]) / 4) / bursts.step
    # The sum is about as precise as the model-free estimate, and their errors largely coincide.
    if disagree(Estimate.symmetric(value, 0.0), reference):
        raise ScaleError(
            f"The extrema sum gives a diffusion of {value:.3g}, and the model-free estimate is "
            f"{reference}. The sum fails for forcing that oscillates or has several fast modes. "
            "LeastSquares, the default, assumes no model."
        )
    return spanning(value, reference)


def extrema_sum(paths: FloatArray) -> float:
    """Add the squared legs between the extrema and ends of (n, m) paths, per step."""
    steps = np.diff(paths)
    signs = np.sign(steps)
    # A flat step continues the leg before it.
    latest = np.maximum.accumulate(np.where(signs != 0, np.arange(steps.shape[1]), 0), axis=1)
    turns = np.diff(np.take_along_axis(signs, latest, axis=1), prepend=2.0) != 0
    return float(
        np.square(np.add.reduceat(steps.ravel(), np.flatnonzero(turns))).sum() / steps.size
    )
