"""Damped Newton steps to the lifted point whose healed path stands still."""

from collections.abc import Callable, Iterator

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ConvergenceError, SimulationError
from eqfree.drivers.common.renewal import renews
from eqfree.drivers.large_systems.equations import Equations, Plane
from eqfree.drivers.large_systems.linearisation import Linearisation
from eqfree.drivers.large_systems.timestepper import HEALING, ROWS, Timestepper

NOISY_BURSTS = 96
MOST_STEPS = 60
MOST_HALVINGS = 7
# A step is at most this many times the state. Far enough out, rounding would hide any drift.
FURTHEST = 1e3
# How often the anchor's pull is measured and taken out.
MOST_RELEASES = 4
# GMRES leaves this share of the residual, and a Jacobian is kept while its steps leave the second.
FORCING, KEPT_JACOBIAN = 3e-3, 0.1
NO_ZERO = "Newton's steps lead to a minimum of the drift that is not zero."


class Stalled(ConvergenceError):
    """Newton's steps do not lead to a zero."""


@attrs.define(eq=False)
class Newton:
    """Newton's method with a line search, on mean paths that share one set of seeds.

    Attributes
    ----------
    point, path
        The lifted point, and the mean path from it.
    pull
        The anchor's term at the last release. A poor lift leaves it off zero at the true root, so
        it is subtracted, as in defect correction.
    """

    stepper: Timestepper
    point: FloatArray
    plane: Plane | None = None
    path: FloatArray = attrs.field(init=False)
    equations: Equations = attrs.field(init=False)
    pull: FloatArray | float = 0.0

    def linearise(self) -> None:
        self.equations = Equations(Linearisation(self.stepper, self.point), self.plane)

    def steps(self, goal: FloatArray) -> Iterator[None]:
        """Yield after each step, until the healed state is within ``goal`` or within the noise."""
        stream = self.stepper.sampler.fresh_stream()
        count = NOISY_BURSTS if self.stepper.noisy else 1

        def mean_path(point: FloatArray) -> FloatArray:
            return self.stepper.mean_path(np.tile(point, (count, 1)), stream)

        self.path, releases, fresh = mean_path(self.point), 0, True
        self.linearise()
        # Noisy points are in spreads, and a residual is the difference of two rows.
        floor = 2 * self.stepper.noisy * np.sqrt(self.point.size / count)
        for _ in range(MOST_STEPS):
            residual = self._residual(self.point, self.path)
            size, near = float(np.linalg.norm(residual)), False
            if size > floor:
                step, _ = self.equations.step(residual, max(FORCING * size, floor / 4))
                step *= min(
                    1.0, FURTHEST * (1 + np.abs(self.point).max()) / max(np.abs(step).max(), 1.0)
                )
                move = self.equations.linear(step, HEALING) + self.equations.weight * step
                near = bool((np.abs(move) <= goal).all())
                left = self._search_line(step, size, floor, mean_path)
                if left is None and fresh and not near:
                    if self.stepper.noisy and size < 2 * floor:
                        return
                    raise Stalled(NO_ZERO)
                yield
                fresh = not near and (left is None or left > max(KEPT_JACOBIAN * size, floor))
                if renews(self.stepper.sampler) and np.abs(move).max() > 1e-3 + self.stepper.noisy:
                    self.stepper, fresh = self.stepper.renewed(self.path[ROWS]), True
                    self.path = mean_path(self.point)
                if fresh:
                    self.linearise()
            if size <= floor or near:
                pull = self.equations.anchor(self.point, self.path)
                change = np.linalg.norm(pull - self.pull)
                if releases == MOST_RELEASES or change <= max(floor, 0.1 * goal.min()):
                    return
                self.pull, releases = pull, releases + 1
        raise Stalled(f"The search had not settled after {MOST_STEPS} Newton steps.")

    def _residual(self, point: FloatArray, path: FloatArray) -> FloatArray:
        return self.equations.residual(path) + self.equations.anchor(point, path) - self.pull

    def _search_line(
        self,
        step: FloatArray,
        size: float,
        floor: float,
        mean_path: Callable[[FloatArray], FloatArray],
    ) -> float | None:
        """Take the longest part of the step that cuts the residual, and return the new norm."""
        for share in 0.5 ** np.arange(MOST_HALVINGS):
            point = self.stepper.inside(self.point, (self.point + share * step)[None])[0]
            try:
                path = mean_path(point)
            except SimulationError:
                if (
                    share == 0.5 ** (MOST_HALVINGS - 1)
                    and np.abs(share * step).max() < self.stepper.step
                ):
                    raise
                continue
            with np.errstate(over="ignore"):
                left = float(np.linalg.norm(self._residual(point, path)))
            if left <= max((1 - share / 4) * size, floor):
                self.point, self.path = point, path
                return left
        return None
