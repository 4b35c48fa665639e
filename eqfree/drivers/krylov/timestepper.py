"""The coarse time-stepper: mean paths from a point, and their response to a change of it."""

from typing import Self

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import ConvergenceError
from eqfree.core.results.scales import Scales
from eqfree.core.variables import box
from eqfree.drivers.clock import Clock
from eqfree.drivers.domain import HALVINGS, pulled_inside
from eqfree.drivers.renewal import renew
from eqfree.sampling.sampler import FreshStream, Sampler

# A burst is recorded at ROWS even steps, of which the first HEALING are left out.
ROWS, HEALING = 8, 2
# One call of the sampler records this many values at most, so that memory stays bounded.
CALL_VALUES = 4_000_000
# The widest difference in the parameter, as a share of its bounds.
PARAMETER_STEP = 0.02


@attrs.frozen(eq=False)
class Timestepper:
    """Runs bursts from points. A point is a state, followed on a branch by the parameter.

    Points and paths are in units of ``scale``, which makes their norms free of the user's units.

    Attributes
    ----------
    scale
        The noise's spread in one burst or, with no noise, the size of the state.
    step, pairs, error
        The largest entry of a finite difference, the pairs of bursts that it averages, and the
        error that is left, relative to the perturbation.
    parameter, bounds
        On a branch, the field that varies and its range.
    """

    sampler: Sampler
    clock: Clock
    scale: FloatArray
    noisy: bool = False
    step: float = 0.0
    pairs: int = 1
    error: float = 0.0
    parameter: str | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)

    @property
    def dimension(self) -> int:
        """The number of coarse variables."""
        return self.scale.size - (self.parameter is not None)

    @property
    def scales(self) -> Scales:
        radius = self.step * self.scale[: self.dimension]
        return Scales(self.clock.length, HEALING * self.clock.step, radius)

    def along(self, parameter: str, bounds: tuple[float, float]) -> Self:
        """Return the time-stepper whose points end in this parameter."""
        unit = (bounds[1] - bounds[0]) * min(1.0, PARAMETER_STEP / self.step)
        scale = np.append(self.scale[: self.dimension], unit)
        return attrs.evolve(self, scale=scale, parameter=parameter, bounds=bounds)

    def sharpened(self, factor: int) -> Self:
        """Return the time-stepper whose noisy differences average ``factor`` times the pairs."""
        factor = factor if self.noisy else 1
        return attrs.evolve(self, pairs=factor * self.pairs, error=self.error / factor**0.5)

    def sampler_at(self, point: FloatArray) -> Sampler:
        if self.parameter is None:
            return self.sampler
        value = np.clip(point[-1] * self.scale[-1], *self.bounds)
        return self.sampler.with_params(**{self.parameter: float(value)})

    def renewed(self, point: FloatArray) -> Self:
        state = (point * self.scale)[: self.dimension]
        return attrs.evolve(self, sampler=renew(self.sampler_at(point), state))

    def inside(self, anchor: FloatArray, points: FloatArray) -> FloatArray:
        """Bring (k, size) points into the model's domain, in which ``anchor`` lies."""
        size, points = self.dimension, points * self.scale
        points[:, :size] = pulled_inside(
            self.sampler_at(anchor), (anchor * self.scale)[:size], points[:, :size]
        )
        points[:, size:] = np.clip(points[:, size:], *self.bounds)
        return points / self.scale

    def paths(
        self, points: FloatArray, stream: FreshStream | None = None, common: IntArray | None = None
    ) -> FloatArray:
        """Run a burst from each of (k, size) points of one parameter, as (k, ROWS + 1, size)."""
        size, sampler = self.dimension, self.sampler_at(points[0])
        # Undoing the scale may round a point on a bound to just outside it.
        starts = np.clip((points * self.scale)[:, :size], *box(sampler.variables(size)))
        bursts = sampler.sample(starts, self.clock.times(), 1, stream=stream, common=common)
        paths = np.repeat(points[:, None], ROWS + 1, axis=1)
        paths[..., :size] = bursts.paths / self.scale[:size]
        return paths

    def mean_path(self, points: FloatArray, stream: FreshStream) -> FloatArray:
        """Average a burst from each point. Row i has the same noise in every call on ``stream``."""
        calls = -(-points.size * (ROWS + 1) // CALL_VALUES)
        parts = np.array_split(np.arange(len(points)), calls)
        total = sum(self.paths(points[rows], stream, rows).sum(axis=0) for rows in parts)
        return np.divide(total, len(points))

    def centres(self, point: FloatArray) -> FloatArray:
        """Return a start for each pair of a difference at ``point``."""
        return np.tile(point, (self.pairs, 1))

    def with_room(self, points: FloatArray) -> FloatArray:
        """Move points off the bounds, far enough for a difference on either side."""
        low, high = box(self.sampler.variables(self.dimension))
        if self.parameter is not None:
            low, high = np.append(low, self.bounds[0]), np.append(high, self.bounds[1])
        room = np.minimum(1.001 * self.step, (high - low) / self.scale / 2)
        return np.clip(points, low / self.scale + room, high / self.scale - room)

    def response(
        self,
        centres: FloatArray,
        direction: FloatArray,
        stream: FreshStream,
        base: FloatArray | None = None,
    ) -> FloatArray:
        """Return the derivative of the mean path along ``direction``, on common random numbers.

        The difference is central or, given the mean path ``base`` from the centres, forward.
        """
        size, sampler = self.dimension, self.sampler_at(centres[0])
        length = self.step / np.abs(direction).max()
        for _ in range(HALVINGS):
            ahead, behind = centres + length * direction, centres - length * direction
            if sampler.can_lift((np.vstack([ahead, behind]) * self.scale)[:, :size]).all():
                change = self.mean_path(ahead, stream)
                if base is not None:
                    return (change - base) / length
                return (change - self.mean_path(behind, stream)) / (2 * length)
            length /= 2
        raise ConvergenceError(
            "The search has reached the edge of what feasible() accepts, where the Jacobian cannot "
            "be measured. Start further inside, or state the edge as bounds in the variables."
        )
