"""Where the next bursts cut the error most.

This is the multiplicative algorithm of optimal design (Silvey, Titterington and Torsney, 1978): a
point's share grows with how much a burst there lowers the variance at the targets.
"""

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.core.arrays import FloatArray

# This share of each batch is spread evenly, since a variance says nothing of what the basis lacks.
EVEN_SHARE = 0.2
# The best starts form clusters, between which a ripple hides. A band that must hold everywhere
# needs more of the even ones to show it.
BAND_EVEN_SHARE = 0.6
ITERATIONS = 40
RIDGE = 1e-9
# Passage times are exponential in the integral, so it counts this much more than the drift itself.
INTEGRAL_WEIGHT = 8


@attrs.frozen(eq=False)
class Targets:
    """What must be known, and (n,) its squared errors in units of the aim.

    ``functions`` (n, p) combine the coefficients: they are the basis at a point, or its slope.
    With ``worst``, the largest error is to be cut. Otherwise it is their sum.
    """

    functions: FloatArray
    squares: FloatArray
    worst: bool = True
    even_share: float = EVEN_SHARE


def landscape_targets(drift: Expansion, points: FloatArray, noise: FloatArray) -> Targets:
    """Aim at the drift over the (n, d) ``noise`` and, along a line, at the integral of that."""
    functions = drift.basis(points)
    errors, tiny = drift.with_error(points)[1], np.finfo(float).tiny
    squares = np.square(errors / (errors.mean(axis=0) + tiny) / noise).sum(axis=1)
    if points.shape[1] > 1:
        return Targets(functions, squares, worst=False)
    integrals = np.cumsum(functions / noise, axis=0)
    integrals -= integrals.mean(axis=0)
    heights = np.square(integrals @ drift.deviations[..., 0].T).sum(axis=1)
    heights *= INTEGRAL_WEIGHT * squares.sum() / (heights.sum() + tiny)
    return Targets(np.vstack([functions, integrals]), np.append(squares, heights), worst=False)


def best_shares(
    terms: FloatArray,
    noise: FloatArray,
    done: FloatArray,
    growth: float,
    targets: Targets,
) -> FloatArray:
    """Return the share of the next batch for each of n starts.

    Parameters
    ----------
    terms : (n, p) array
        The basis where a burst from each start spends its time.
    noise : (n,) array
        The relative variance of a burst from each point.
    done : (n,) array
        The share of the bursts so far.
    growth
        The size of the batch, over that of all before it.
    """
    terms, wanted = terms / np.sqrt(noise)[:, None], targets.functions

    def levers(shares: FloatArray) -> FloatArray:
        """Return the inverse of the information, times the basis at each target, as (p, m)."""
        information = (terms.T * shares) @ terms
        ridge = RIDGE * np.diag(information).mean() * np.eye(len(information))
        return np.linalg.solve(information + ridge, wanted.T)

    # The measured errors calibrate this model of them, which leaves out the paths' spread.
    scale = targets.squares / (wanted.T * levers(done)).sum(axis=0)
    shares, even = np.full((2, len(terms)), 1 / len(terms))
    attention = np.ones(len(wanted))
    for _ in range(ITERATIONS):
        lever = levers(
            done + growth * (targets.even_share * even + (1 - targets.even_share) * shares)
        )
        if targets.worst:
            attention *= np.sqrt(scale * (wanted.T * lever).sum(axis=0))
            attention /= attention.sum()
        gains = ((terms @ ((lever * (attention * scale)) @ lever.T)) * terms).sum(axis=1)
        shares *= np.sqrt(np.maximum(gains, 0))
        shares /= shares.sum()
    return targets.even_share * even + (1 - targets.even_share) * shares
