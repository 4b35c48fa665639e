"""A drift fit free of the bias of subsampling, against which the subsampled estimators are held.

Each increment is equated to the drift integrated along it. The basis at an earlier state serves as
the instrument, with a gap long enough for the fast variables to have forgotten that state.
"""

import numpy as np
from scipy.special import stdtrit

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import Coefficients, standard_error
from eqfree.core.bursts import Bursts
from eqfree.core.errors import ScaleError
from eqfree.estimators.drift.regression import solve_blocks
from eqfree.estimators.one_variable.block_means import LEAST_BLOCKS, Blocks

# A false alarm only doubles the gap, so the test can be eager.
GAP_LEVEL = 0.02
LEAST_STEPS = 8


def regress(
    instruments: FloatArray, regressors: FloatArray, responses: FloatArray, blocks: Blocks
) -> Coefficients:
    """Solve the regression of (n, k) responses on (p, n, k) regressors."""
    cross = blocks.products(instruments, regressors)
    return solve_blocks(cross, blocks.products(instruments, responses[None]))


def blocks_of(bursts: Bursts) -> Blocks:
    return Blocks.of(bursts.groups, bursts.times.size - 1, LEAST_STEPS, "a few points")


def lagged_drift(bursts: Bursts, features: FloatArray) -> Coefficients:
    """Fit the drift of one variable, given the basis along its paths as (p, n, m) ``features``."""
    paths, step, blocks = bursts.paths[:, :, 0], bursts.step, blocks_of(bursts)
    integrals = features[:, :, 1:] + features[:, :, :-1]
    integrals *= step / 2
    increments = np.diff(paths)
    steps = increments.shape[1]
    fits: list[Coefficients] = []
    gap = 1
    while gap <= min(steps - blocks.parts, steps * len(bursts) / LEAST_BLOCKS, steps / 2):
        earlier = features[:, :, : steps - gap]
        fits.append(regress(earlier, integrals[:, :, gap:], increments[:, gap:], blocks))
        # The bias falls exponentially, so twice a gap at which none shows leaves none to speak of.
        if len(fits) >= 3 and _agree(fits[-3], fits[-2]) and _agree(fits[-3], fits[-1]):
            return fits[-2]
        gap *= 2
    raise ScaleError(
        f"The fitted drift had not settled at a gap of {gap // 2 * step:.3g}, the longest that the "
        "data allow, so fast and slow motion are not told apart. Record longer paths."
    )


def _agree(first: Coefficients, second: Coefficients) -> bool:
    quantile = stdtrit(first.freedom, 1 - GAP_LEVEL / (2 * first.values.size))
    error = standard_error(first.deviations - second.deviations)
    return bool((np.abs(first.values - second.values) <= quantile * error).all())
