"""The scale separation eps, from the correlation between neighbouring increments."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from eqfree.core.arrays import FloatArray
from eqfree.core.bursts import Bursts
from eqfree.core.errors import ScaleError
from eqfree.core.estimate import Estimate
from eqfree.estimators.one_variable.block_means import Blocks
from eqfree.estimators.one_variable.inputs import as_bursts, without_trend
from eqfree.estimators.p_variation.ou_forcing import LEAST_STEPS, OUFit, settled
from eqfree.theory.multiscale_ou import displacement, roughness

# With fewer fast times than this in all, a drift cannot be told from the fast forcing.
LEAST_MEMORIES = 3
# However long the memory, the mean square is at least that of a centred Brownian motion, whose
# mean of 1/6 and variance of 1/45 match this many degrees of freedom.
LEAST_FREEDOM = 2.5
# Longer lags say nothing of eps, and feel the slow drift.
CHECKED_MEMORIES = 4
GRID_POINTS = 300
NUDGE = 1.01


def estimate_eps(data: ArrayLike | Bursts, dt: float | None = None) -> Estimate:
    """Estimate eps, where eps^2 is the correlation time of Ornstein-Uhlenbeck fast forcing.

    For a step well under eps^2 it attains the likelihood bound, a relative variance of
    eps^2 / (2 duration). A constant drift is removed. A restoring rate r is not told apart from
    the fast one: the result is then (1 / eps^2 + r)^(-1/2). Data that span under about 15 eps^2
    in all may set no upper bound, and ``high`` is then infinite.

    Parameters
    ----------
    data
        One path, (m,), with its step ``dt``; or ``Bursts`` of one variable.

    Raises
    ------
    ScaleError
        If the forcing is of another kind, or the recording is too coarse or short to show it.
    """
    bursts = as_bursts(data, dt)
    independent = np.unique(bursts.groups).size
    paths = without_trend(bursts)
    paths = settled(paths / np.abs(paths).max(), independent)
    blocks = Blocks.of(bursts.groups, paths.shape[1] - 1, 2 * LEAST_STEPS, "a few points")
    fit = OUFit.checked(paths, blocks, CHECKED_MEMORIES)
    steps, step = fit.paths.shape[1] - 1, bursts.step * fit.stride

    low, value, high = np.sqrt(step * _memory_bounds(fit.roughness[0], steps, independent))
    if low == 0:
        raise ScaleError(
            f"Neighbouring increments are not clearly correlated ({1 - fit.roughness[0]:.2g}), so "
            f"no fast scale shows at a step of {step:g}. Record more finely."
        )
    if LEAST_MEMORIES * value**2 > step * steps * independent:
        raise ScaleError(
            f"The data span under {LEAST_MEMORIES} fast correlation times in all, which is too "
            "short to measure one. Record for longer."
        )
    memory = np.array(value**2 / step)
    sensitivity = np.log(roughness(1, memory) / roughness(1, memory * NUDGE)) / np.log(NUDGE)
    stderr = value / sensitivity / np.sqrt(2 * _freedom(memory, steps * independent))
    return Estimate(value, stderr, low, high)


def _memory_bounds(observed: float, steps: int, paths: int) -> FloatArray:
    """Find the memories for which the observed roughness is high, as expected, and low.

    The roughness is inversely proportional to the increments' mean square. That is nearly
    chi-squared, and lost a known share when the mean velocity was removed.
    """
    memory = np.geomspace(1e-3, steps * paths, GRID_POINTS)
    taken = displacement(steps, memory) / (displacement(1, memory) * steps**2 * paths)
    freedom = _freedom(memory, steps * paths)
    shares = chdtri(freedom, 0.025) / freedom, 1.0, chdtri(freedom, 0.975) / freedom
    bounds = []
    for share in shares:
        curve = np.maximum.accumulate(np.log((1 - taken) * share / roughness(1, memory)))
        bounds.append(np.interp(-np.log(observed), curve, np.log(memory), -np.inf, np.inf))
    return np.exp(bounds)


def _freedom(memory: FloatArray, increments: int) -> FloatArray:
    """Match chi-squared to Bartlett's variance of the increments' lag-1 correlation."""
    first, decay = 1 - roughness(1, memory), np.exp(-1 / memory)
    nearest = (1 + first * decay - 2 * first**2) ** 2
    further = (first * (1 + decay**2 - 2 * first * decay)) ** 2 / -np.expm1(-2 / memory)
    return np.maximum(2 * (1 - first) ** 2 * increments / (nearest + further), LEAST_FREEDOM)
