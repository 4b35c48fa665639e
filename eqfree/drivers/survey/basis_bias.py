"""The bias that a local polynomial leaves in ``gain @ drift``, beyond its gap to a richer fit."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.survey.survey import Fits, Survey
from eqfree.drivers.survey.zeros import transformed

# The share of the correction for curvature by which a cubic is typically off.
UNSEEN_SHARE = 0.15
# The share of a misfit across the design that is typically felt at its centre.
EDGE_SHARE = 0.3
# In radii. A richer fit is too noisy at the very edge.
EDGE_POINTS = (-0.8, -0.45, 0.45, 0.8)
# A squared gap of this many variances, at one of those points, is no chance.
CLEAR_GAP = 13.0


def blind_bias(survey: Survey, fits: Fits, x: FloatArray, gain: FloatArray) -> FloatArray:
    """Allow for the next term of the basis, where the richer fit is too noisy to show it."""
    surface = fits.main
    own, richer = (transformed(fit.drift(x), gain) for fit in (surface, fits.richer))
    blindness = np.sqrt(np.maximum(richer.noise**2 - 1.5 * own.noise**2, 0.0))
    batch = survey.pool.largest
    singles = batch.bursts.paths[: len(batch.bursts) - 2 * batch.groups]
    visited = singles[:: len(singles) // 256 + 1].reshape(-1, x.size)
    linear = surface.value(x) + surface.slope(x) @ (visited.mean(axis=0) - x)
    correction = np.abs(gain @ (surface.value(visited).mean(axis=0) - linear))
    return np.min([UNSEEN_SHARE * correction, blindness, 0.8 * own.noise], axis=0)


def shared_bias(survey: Survey, fits: Fits, gain: FloatArray) -> FloatArray:
    """Allow for a misfit that the richer fit may share, by its size away from the centre.

    Groups that stay together show that size along their paths. Where they part, the two fits do.
    """
    if not survey.by_parting((0, 1)) or not survey.lifts_finely(survey.pool.largest):
        return survey.misfit.error(gain)
    basis = fits.main.basis
    offsets = np.multiply.outer(EDGE_POINTS, np.diag(basis.scale)).reshape(-1, basis.scale.size)
    points = basis.centre + offsets
    points = points[survey.sampler.can_lift(points)]
    own, richer = (transformed(fit.drift(points), gain) for fit in (fits.main, fits.richer))
    gaps = own.bias_against(richer, CLEAR_GAP + 4 * np.log(basis.scale.size))
    return np.maximum(survey.misfit.error(gain), EDGE_SHARE * gaps.max(axis=0, initial=0.0))
