"""Choosing starts that the model can lift."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.variables import box
from eqfree.sampling.sampler import Sampler

# Offsets keep away from zero, where they would tell nothing of the slope.
SMALLEST_OFFSET = 0.25
HALVINGS = 12


def pulled_inside(sampler: Sampler, anchor: FloatArray, points: FloatArray) -> FloatArray:
    """Clip (k, d) points to the bounds, then draw infeasible ones towards a liftable anchor."""
    points = np.clip(points, *box(sampler.variables(anchor.size)))
    for _ in range(HALVINGS):
        outside = ~sampler.can_lift(points)
        if not outside.any():
            return points
        points[outside] = (points[outside] + anchor) / 2
    points[~sampler.can_lift(points)] = anchor
    return points


def edge_starts(
    sampler: Sampler, centre: FloatArray, radius: FloatArray, count: int, rng: np.random.Generator
) -> FloatArray:
    """Draw ``count`` pairs of starts on opposite sides of the centre, as (2 count, d).

    Every pair moves along every axis, and so informs every column of the Jacobian. A side that
    the domain cuts off is folded to the other, half as far out.
    """
    shape = count, centre.size
    offsets = radius * rng.uniform(SMALLEST_OFFSET, 1.0, shape) * rng.choice([-1.0, 1.0], shape)
    offsets = np.concatenate([offsets, -offsets])
    low, high = box(sampler.variables(centre.size))
    cut = (centre + offsets < low) | (centre + offsets > high)
    offsets = np.where(cut, -offsets / 2, offsets)
    infeasible = ~sampler.can_lift(np.clip(centre + offsets, low, high))
    offsets[infeasible] /= -2
    return pulled_inside(sampler, centre, centre + offsets)


def widest_radius(sampler: Sampler, dimension: int) -> FloatArray:
    """Return half the width of the bounds, or a quarter of a period."""
    variables = sampler.variables(dimension)
    low, high = box(variables)
    return np.minimum((high - low) / 2, [(variable.period or np.inf) / 4 for variable in variables])
