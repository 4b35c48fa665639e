"""What a patch is asked for: a point of the branch, or an event."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.branch import conditions
from eqfree.drivers.branch.conditions import Solution
from eqfree.estimators.surface import Surface

# The half-width of a tangent's direction, in radians, that is good enough to step along.
TANGENT_GOAL = 0.3
# The half-width of an event's place, in radii, within which its errors are linear.
LINEAR_RANGE = 0.2


def across_rows(solution: Solution, metric: FloatArray, first: int = 0) -> FloatArray:
    """Return the rows that give a point's displacement across the branch, in units of ``metric``.

    With ``first`` at the tangent's unknowns, they give its change of direction.
    """
    ratios = solution.radius / metric
    tangent = solution.others * ratios
    size = np.linalg.norm(tangent)
    projection = np.eye(ratios.size) - np.outer(tangent, tangent) / size**2
    return projection * ratios @ solution.rows(first, ratios.size) / (size if first else 1)


@attrs.frozen(eq=False)
class PointAim:
    """The root on a plane, to within ``goal`` (d + 1,) across the branch.

    Attributes
    ----------
    scale
        The metric in which the tangent is needed, if it is.
    jacobian_goal : (d, d) array
        The half-widths wanted of the Jacobian, if any.
    """

    normal: FloatArray
    through: FloatArray
    goal: FloatArray
    scale: FloatArray | None = None
    jacobian_goal: FloatArray | None = None

    def solve(self, surface: Surface, length: float, guess: FloatArray) -> Solution | None:
        centre, radius = surface.basis.centre, surface.basis.scale
        plane = conditions.on_plane(self.normal * radius, (self.through - centre) / radius)
        return conditions.solve(plane, surface, length, guess)

    def rows(self, solution: Solution) -> FloatArray:
        tangent = solution.others * solution.radius / self.goal
        # The goal is an ellipse, and a slanted error must fit in it, not just in its box.
        slant = np.linalg.norm(tangent) / max(np.linalg.norm(tangent[:-1]), abs(tangent[-1]))
        rows = [slant * across_rows(solution, self.goal)]
        if self.scale is not None:
            rows.append(across_rows(solution, self.scale, self.goal.size) / TANGENT_GOAL)
        if self.jacobian_goal is not None:
            rows.append(jacobian_rows(solution) / self.jacobian_goal.reshape(-1, 1))
        return np.vstack(rows)


def jacobian_rows(solution: Solution) -> FloatArray:
    """Return the rows that give the flattened Jacobian in x, in the user's units."""
    radius = solution.radius[:-1]
    units = (radius[:, None] / radius / solution.length).reshape(-1, 1)
    return units * solution.rows(-units.size, units.size)


@attrs.frozen(eq=False)
class EventAim:
    """An event, with its parameter to within ``goal``."""

    kind: str
    goal: float

    def solve(self, surface: Surface, length: float, guess: FloatArray) -> Solution | None:
        setups = {
            "fold": conditions.fold,
            "hopf": conditions.hopf,
            "branch": conditions.branch_point,
        }
        return conditions.solve(setups[self.kind], surface, length, guess)

    def rows(self, solution: Solution) -> FloatArray:
        size = solution.radius.size
        weights = np.full(size, 1 / LINEAR_RANGE)
        weights[-1] = max(solution.radius[-1] / self.goal, 1 / (2 * LINEAR_RANGE))
        return weights[:, None] * solution.rows(0, size)
