"""The equations of a steady state, and their linearised solution by GMRES."""

from collections.abc import Callable

import attrs
import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from eqfree.core.arrays import FloatArray
from eqfree.drivers.large_systems.linearisation import Linearisation
from eqfree.drivers.large_systems.timestepper import HEALING, ROWS

MOST_ITERATIONS = 300
# The weight of the anchor, without noise and with it. Errors in stiff modes reach the lifted point
# magnified by its inverse.
ANCHOR = {False: 1e-3, True: 0.03}


def solve(
    product: Callable[[FloatArray], FloatArray],
    wanted: FloatArray,
    slack: float,
    iterations: int = MOST_ITERATIONS,
) -> tuple[FloatArray, bool]:
    """Run GMRES with no restart, and say whether the residual's norm came under ``slack``."""
    operator = LinearOperator((wanted.size, wanted.size), product, dtype=np.float64)
    solution, failed = gmres(operator, wanted, rtol=0, atol=slack, restart=iterations, maxiter=1)
    return solution, not failed


@attrs.frozen(eq=False)
class Plane:
    """The points of a branch's space that differ from ``through`` at right angles to ``normal``."""

    normal: FloatArray
    through: FloatArray


@attrs.frozen(eq=False)
class Correction:
    """The linearised way from a mean path to the steady state.

    Attributes
    ----------
    step
        The change of the lifted point.
    root
        The healed steady state.
    path : (ROWS + 1, size) array
        The path that the changed point would give.
    solved
        Whether GMRES converged.
    """

    step: FloatArray
    root: FloatArray
    path: FloatArray
    solved: bool


@attrs.frozen(eq=False)
class Equations:
    """The mean path is the same at row ``healing`` as at its end, and lies on the plane, if any.

    The unknown is the lifted point and the answer is the healed state, so a poor lift leaves no
    bias (the implicit scheme of Sieber, Marschler and Starke). That alone leaves free the stiff
    modes, which die before healing ends. A weak anchor, the gap between the point and its own path
    one window later, pins them. With a perfect lift it changes neither the root nor the correction.
    """

    linear: Linearisation
    plane: Plane | None = None
    healing: int = HEALING

    @property
    def weight(self) -> float:
        return ANCHOR[self.linear.stepper.noisy]

    def gap(self, path: FloatArray) -> FloatArray:
        """Return the part of the residual that is linear in the path."""
        gap = path[self.healing] - path[ROWS]
        if self.plane:
            gap[-1] = self.plane.normal @ path[self.healing]
        return gap

    def residual(self, path: FloatArray) -> FloatArray:
        residual = self.gap(path)
        if self.plane:
            residual[-1] -= self.plane.normal @ self.plane.through
        return residual

    def anchor(self, point: FloatArray, path: FloatArray) -> FloatArray:
        return self.weight * (point - path[ROWS - self.healing])

    def step(self, residual: FloatArray, slack: float) -> tuple[FloatArray, bool]:
        """Return Newton's step on the anchored equations, and whether GMRES converged."""

        def product(vector: FloatArray) -> FloatArray:
            response = self.linear(vector)
            return self.gap(response) + self.anchor(vector, response)

        self.linear.make_room()
        return solve(product, -residual, slack)

    def slack(self, residual: FloatArray) -> float:
        """Return the part of a residual that a solve may leave.

        The slowest mode, which is magnified most, holds only one part in sqrt(d) of white noise.
        """
        share = 0.05 / np.sqrt(residual.size) if self.linear.stepper.noisy else 1e-4
        return float(share * np.linalg.norm(residual))

    def correction(self, path: FloatArray, residual: FloatArray | None = None) -> Correction:
        """Remove the path's residual, or a given one."""
        residual = self.residual(path) if residual is None else residual
        slack = self.slack(residual)
        step, solved = self.step(residual, slack)
        response = self.linear(step)
        # Solving for what the anchor took squares the error that it makes with a poor lift.
        again, _ = self.step(residual + self.gap(response), slack)
        path = path + response + self.linear(again)
        root = path[self.healing].copy()
        states = slice(self.linear.stepper.dimension)
        root[states] += self.weight * again[states]
        return Correction(step, root, path, solved)

    def removal(self, residual: FloatArray) -> Correction:
        """Return the change that removes this error in the residual."""
        return self.correction(np.zeros((ROWS + 1, residual.size)), residual)

    def shift(self, residual: FloatArray) -> FloatArray:
        """Return how far the root moves for this error in the residual."""
        return self.removal(residual).root
