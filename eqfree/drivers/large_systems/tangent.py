"""The direction of a branch of many variables."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.branch.brackets import SIGNIFICANT
from eqfree.drivers.branch.station import Station, angle
from eqfree.drivers.large_systems.conditioning import solution_errors
from eqfree.drivers.large_systems.equations import Equations

# A branch that is steeper than this, in radians, is never taken to be level.
STEEPEST_LEVEL = 1.2
# The largest share of the last station's direction that is kept.
MOST_KEPT = 0.8


def measure_tangent(
    equations: Equations, deviations: FloatArray, diagram: FloatArray
) -> tuple[FloatArray, float]:
    """Return the tangent in the user's units, and its standard error as an angle in the diagram.

    ``deviations`` are a square root of the covariance of the point.
    """
    stepper = equations.linear.stepper
    along = equations.removal(-np.append(np.zeros(stepper.dimension), 1.0))
    tangent = along.root * stepper.scale
    if not stepper.noisy:
        return tangent, 3 * stepper.error
    # Near a branch point, a small error of place turns the tangent a long way.
    _, sizes, axes = np.linalg.svd(deviations, full_matrices=False)
    largest = sizes[:2, None] * axes[:2]
    errors = solution_errors(equations, along, np.vstack([largest, -largest])) * stepper.scale
    turns = [angle(tangent / diagram, (tangent + error) / diagram) for error in errors]
    return tangent, float(np.linalg.norm(turns) / np.sqrt(2))


def steadied(
    tangent: FloatArray, wobble: float, origin: Station, diagram: FloatArray
) -> FloatArray:
    """Keep level, or else to the last station's direction, as far as noise explains the rest."""
    level = np.append(np.zeros(tangent.size - 1), tangent[-1])
    rise = angle(tangent / diagram, level / diagram)
    # The noise of a level branch is normal in its slope, which the angle understates.
    error = wobble if origin.tangent[:-1].any() else wobble / np.sinc(2 * rise / np.pi)
    if rise < min(SIGNIFICANT * error, STEEPEST_LEVEL):
        return level
    new, old = (vector / np.linalg.norm(vector / diagram) for vector in (tangent, origin.tangent))
    turn = angle(new / diagram, old / diagram)
    if not origin.heading or not turn:
        return tangent
    blend = new + min((2 * wobble / turn) ** 2, MOST_KEPT) * (old - new)
    return blend if blend[-1] * tangent[-1] > 0 else tangent
