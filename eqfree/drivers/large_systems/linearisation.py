"""A Jacobian that is measured only along the directions that a solver asks for."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ConvergenceError
from eqfree.drivers.large_systems.timestepper import ROWS, Timestepper

# 400 MB of remembered directions and responses.
MOST_VALUES = 50_000_000
# A vector counts as known if no more than this share of it lies outside the measured directions.
KNOWN = 1e-9


class Linearisation:
    """The response of a burst's mean path to a change of its start, on one set of seeds.

    Each product measures only the part of a vector that is orthogonal to all earlier ones. So the
    operator is exactly linear however noisy the bursts are, as GMRES and ARPACK assume, later
    solves reuse the bursts of earlier ones, and no more than d directions are ever simulated.
    """

    def __init__(self, stepper: Timestepper, point: FloatArray) -> None:
        self.stepper, self.point = stepper, point
        self._centres = stepper.with_room(stepper.centres(point))
        self._stream = stepper.sampler.fresh_stream()
        self._base = None if stepper.noisy else stepper.mean_path(self._centres, self._stream)
        capacity = min(point.size, MOST_VALUES // ((ROWS + 2) * point.size))
        self._directions = np.empty((capacity, point.size))
        self._responses = np.empty((ROWS + 1, capacity, point.size))
        self._count = 0
        if stepper.parameter is not None:
            # With the parameter's axis known, every other direction keeps to one model.
            self._directions[0] = np.append(np.zeros(stepper.dimension), 1.0)
            self._responses[:, 0] = stepper.parameter_response(self._centres, self._stream)
            self._count = 1

    def __call__(self, vector: FloatArray, rows: int | slice = slice(None)) -> FloatArray:
        """Return the response to ``vector`` at these recorded rows."""
        known = self._directions[: self._count]
        weights = known @ vector
        rest = vector - weights @ known
        if np.linalg.norm(rest) > KNOWN * np.linalg.norm(vector):
            rest -= (known @ rest) @ known
            weights = np.append(weights, np.linalg.norm(rest))
            self._learn(rest / weights[-1])
        return weights @ self._responses[rows, : self._count]

    def make_room(self) -> None:
        """Between solves, forget the directions if the memory for them could run out."""
        capacity, size = self._directions.shape
        if capacity < size and self._count > capacity // 4:
            self._count = size - self.stepper.dimension

    def _learn(self, direction: FloatArray) -> None:
        if self._count == len(self._directions):
            raise ConvergenceError(
                f"One solve needs more than {self._count} directions, the most that are kept for "
                f"{self.stepper.dimension} variables. Give a longer burst=, or use fewer variables."
            )
        self._directions[self._count] = direction
        self._responses[:, self._count] = self.stepper.response(
            self._centres, direction, self._stream, self._base
        )
        self._count += 1
