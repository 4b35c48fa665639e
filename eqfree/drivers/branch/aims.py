"""What a chart is asked for: a point of the branch, or an event."""

from typing import Protocol

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.branch import conditions
from eqfree.drivers.branch.conditions import Solution
from eqfree.drivers.branch.saddle import Saddle
from eqfree.estimators.drift.surface import Surface

# The half-width of a tangent's direction, in radians, that is good enough to step along.
TANGENT_GOAL = 0.35
REGULARITY_GOAL = 0.27
# The half-width of an event's place, in radii, within which its errors are linear.
LINEAR_RANGE = 0.2
# A crossing is studied until the half-width of its gap is this many tolerances. The cost goes as
# the inverse fourth power, and here it is a few times that of the nearest point of the branch.
RESOLVED_GAP = 2.5
# A level that is this many half-widths from zero is surely not zero.
CLEAR_LEVEL = 2.5
# One that is this many standard errors from zero is studied until it is clear, or has faded.
SUSPECT_LEVEL = 2.5


class Aim(Protocol):
    """A condition to solve, and how narrowly."""

    @property
    def exists(self) -> bool:
        """Whether the answer is known to be near, so that only noise can hide it."""

    @property
    def needs_slopes(self) -> bool:
        """Whether the answer rests on the Jacobian, for which a wide design pays."""

    def solve(self, surface: Surface, length: float, guess: FloatArray) -> Solution | None: ...

    def rows(self, solution: Solution) -> FloatArray:
        """Return the linear functions of the solution whose half-widths must be under 1."""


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
    drift_weights : (d,) array
        Beside a gap, the combination of the drift that must be known to within 1 to keep it open.
    """

    normal: FloatArray
    through: FloatArray
    goal: FloatArray
    scale: FloatArray | None = None
    jacobian_goal: FloatArray | None = None
    tangent_goal: float = TANGENT_GOAL
    drift_weights: FloatArray | None = None

    exists = False

    @property
    def needs_slopes(self) -> bool:
        return self.jacobian_goal is not None

    @property
    def metric(self) -> FloatArray:
        """The units in which the tangent's error is an angle."""
        return self.goal if self.scale is None else self.scale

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
            rows.append(across_rows(solution, self.scale, self.goal.size) / self.tangent_goal)
            rows.append(regularity_row(solution, self.scale) / REGULARITY_GOAL)
        if self.jacobian_goal is not None:
            rows.append(jacobian_rows(solution) / self.jacobian_goal.reshape(-1, 1))
        if self.drift_weights is not None:
            weights = self.drift_weights * solution.radius[:-1] / solution.length
            rows.append(weights[None] @ solution.jet[:, 1:] @ solution.rows(0, self.goal.size))
        return np.vstack(rows)


def jacobian_rows(solution: Solution) -> FloatArray:
    """Return the rows that give the flattened Jacobian in x, in the user's units."""
    rows = solution.jacobian_rows(np.ones(solution.radius.size))
    return rows[:, :-1].reshape(-1, solution.value.size)


def regularity_row(solution: Solution, metric: FloatArray) -> FloatArray:
    """Return the row that gives the relative change of the Jacobian's least singular value.

    Where this is large, the tangent's error is far from linear and cannot be trusted.
    """
    rows = solution.jacobian_rows(metric)
    left, values, right = np.linalg.svd(rows @ solution.value, full_matrices=False)
    return np.einsum("i,ijm,j->m", left[:, -1], rows, right[-1]) / values[-1]


@attrs.frozen(eq=False)
class SaddleAim:
    """A place where the Jacobian loses rank, if there is one, to within half a radius.

    With a ``resolution`` (d + 1,), its gap is settled too, in that unit.
    """

    resolution: FloatArray | None = None

    exists = False
    needs_slopes = True

    def solve(self, surface: Surface, length: float, guess: FloatArray) -> Solution | None:
        return conditions.solve(conditions.branch_point, surface, length, guess)

    def rows(self, solution: Solution) -> FloatArray:
        place = 2 * solution.rows(0, solution.radius.size)
        saddle = None if self.resolution is None else Saddle.of(solution, self.resolution)
        if saddle is None:
            return place
        level, noise = abs(saddle.level), solution.on(solution.surface, saddle.level_row).noise[0]
        goal = level / CLEAR_LEVEL
        if saddle.gap < 1 or level < SUSPECT_LEVEL * noise:
            goal = max(goal, saddle.level_for(RESOLVED_GAP))
        return np.vstack([place, saddle.level_row / goal])


@attrs.frozen(eq=False)
class EventAim:
    """An event, with its parameter to within ``goal``. ``others`` (k, d + 1) are spare guesses."""

    kind: str
    goal: float
    others: FloatArray

    exists = True

    @property
    def needs_slopes(self) -> bool:
        return self.kind != "fold"

    def solve(self, surface: Surface, length: float, guess: FloatArray) -> Solution | None:
        setups = {
            "fold": conditions.fold,
            "hopf": conditions.hopf,
            "branch": conditions.branch_point,
        }
        distances = np.abs((self.others - surface.basis.centre) / surface.basis.scale).max(axis=1)
        near = self.others[np.argsort(distances)[: np.sum(distances < 2)]]
        attempts = (conditions.solve(setups[self.kind], surface, length, x) for x in (guess, *near))
        return next(filter(None, attempts), None)

    def rows(self, solution: Solution) -> FloatArray:
        size = solution.radius.size
        weights = np.full(size, 1 / LINEAR_RANGE)
        weights[-1] = max(solution.radius[-1] / self.goal, 1 / (2 * LINEAR_RANGE))
        return weights[:, None] * solution.rows(0, size)
