"""The coarse time-stepper: mean paths from a point, and their response to a change of it."""

from typing import Self

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import ConvergenceError
from eqfree.core.results.scales import Scales
from eqfree.core.variables import box
from eqfree.drivers.common.cancelling import Cancelling
from eqfree.drivers.common.clock import Clock
from eqfree.drivers.common.domain import HALVINGS, pulled_inside
from eqfree.drivers.common.renewal import renew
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
    cancelling: Cancelling = Cancelling()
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
    ) -> tuple[FloatArray, FloatArray]:
        """Run a burst from each of (k, size) points of one parameter.

        Returns
        -------
        two (k, ROWS + 1, size) arrays
            The paths, and the same with their noise cancelled as far as that pays.
        """
        size, sampler = self.dimension, self.sampler_at(points[0])
        # Undoing the scale may round a point on a bound to just outside it.
        starts = np.clip((points * self.scale)[:, :size], *box(sampler.variables(size)))
        bursts, twins = self.cancelling.sample(sampler, starts, self.clock.times(), stream, common)
        quiet = bursts.quiet_paths if twins is None else (bursts.paths + twins.paths) / 2
        both = np.tile(points[:, None], (2, 1, ROWS + 1, 1))
        both[..., :size] = np.divide([bursts.paths, quiet], self.scale[:size])
        return both[0], both[1]

    def mean_path(self, points: FloatArray, stream: FreshStream) -> FloatArray:
        """Average a burst from each of (..., k, size) points, over k.

        The i-th of the k has the same noise in every call on ``stream``.
        """
        # In a difference, common noise does what twins would, for nothing.
        stepper = (
            attrs.evolve(self, cancelling=Cancelling()) if self.cancelling.copies > 1 else self
        )
        *stack, count, size = points.shape
        calls = min(-(-points.size * (ROWS + 1) // CALL_VALUES), count)
        total = np.zeros((*stack, ROWS + 1, size))
        for rows in np.array_split(np.arange(count), calls):
            starts = points[..., rows, :].reshape(-1, size)
            _, paths = stepper.paths(starts, stream, np.resize(rows, len(starts)))
            total += paths.reshape(*stack, rows.size, ROWS + 1, size).sum(axis=-3)
        return total / count

    def centres(self, point: FloatArray) -> FloatArray:
        """Return a start for each pair of a difference at ``point``."""
        return np.tile(point, (self.pairs, 1))

    def with_room(self, points: FloatArray) -> FloatArray:
        """Move states off their bounds, far enough for a difference on either side."""
        size, moved = self.dimension, points.copy()
        low, high = np.divide(box(self.sampler.variables(size)), self.scale[:size])
        room = np.minimum(1.001 * self.step, (high - low) / 2)
        moved[:, :size] = np.clip(points[:, :size], low + room, high - room)
        return moved

    def parameter_response(self, centres: FloatArray, stream: FreshStream) -> FloatArray:
        """Return the derivative of the mean path by the parameter; one-sided at its bounds."""
        ends = np.array([centres, centres])
        wanted = centres[0, -1] + np.array([self.step, -self.step])
        values = np.clip(wanted, *np.divide(self.bounds, self.scale[-1]))
        ends[..., -1] = values[:, None]
        ahead, behind = (self.mean_path(points, stream) for points in ends)
        return (ahead - behind) / (values[0] - values[1])

    def response(
        self,
        centres: FloatArray,
        directions: FloatArray,
        stream: FreshStream,
        base: FloatArray | None = None,
    ) -> FloatArray:
        """Return the derivative of the mean path along (..., size) directions, on common noise.

        The difference is central or, given the mean path ``base`` from the centres, forward.
        """
        size, sampler = self.dimension, self.sampler_at(centres[0])
        directions = directions[..., None, :]
        lengths = self.step / np.abs(directions).max(axis=-1, keepdims=True)
        for _ in range(HALVINGS):
            ends = np.array([centres + lengths * directions, centres - lengths * directions])
            if sampler.can_lift((ends * self.scale)[..., :size].reshape(-1, size)).all():
                if base is not None:
                    return (self.mean_path(ends[0], stream) - base) / lengths
                ahead, behind = self.mean_path(ends, stream)
                return (ahead - behind) / (2 * lengths)
            lengths = lengths / 2
        raise ConvergenceError(
            "The search has reached the edge of what feasible() accepts, where the Jacobian cannot "
            "be measured. Start further inside, or state the edge as bounds in the variables."
        )
