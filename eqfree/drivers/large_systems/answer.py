"""The healed steady state near a lifted point, with its noise and its biases."""

import attrs
import numpy as np
from scipy.special import stdtrit

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import standard_error
from eqfree.core.uncertainty import Uncertain
from eqfree.drivers.large_systems.ensemble import BATCHES, Ensemble
from eqfree.drivers.large_systems.equations import Equations
from eqfree.drivers.large_systems.timestepper import HEALING, ROWS

# A transient is taken to fall at least this fast from row to row, where noise hides its rate.
SLOWEST_DECAY = 0.8
# The chance that noise passes for a signal in some entry. It is more for skewed noise.
FALSE_ALARM = 5e-5


@attrs.frozen(eq=False)
class Answer:
    """A steady state, in the time-stepper's scale.

    Attributes
    ----------
    roots : (batches, size) array
        From independent batches; a single row where there is no noise.
    healing, curvature, solving
        The errors from the lift's transient, from the noise's spread, and from the solver.
    lifted
        The point that heals to it.
    spread, unseen
        Where noise is cancelled: the standard deviation of the root from one plain burst, and the
        error to allow for events too rare to have been seen.
    """

    roots: FloatArray
    healing: FloatArray
    curvature: FloatArray
    solving: FloatArray
    lifted: FloatArray
    spread: FloatArray = np.zeros(1)
    unseen: FloatArray = np.zeros(1)

    @property
    def root(self) -> Uncertain:
        return batch_mean(self.roots).with_bias(
            self.healing, self.curvature, self.solving, self.unseen
        )

    @property
    def noise(self) -> FloatArray:
        """The part of the standard error that more bursts would lower."""
        return batch_mean(self.roots).with_bias(self.unseen).stderr


def batch_mean(batches: FloatArray) -> Uncertain:
    count, mean = len(batches), batches.mean(axis=0)
    if count == 1:
        return Uncertain(mean, np.zeros_like(batches))
    return Uncertain(mean, (batches - mean) / np.sqrt(count * (count - 1)), count - 1)


def exact_answer(equations: Equations, point: FloatArray, path: FloatArray) -> Answer:
    """Solve on three ever later windows of a path with no noise. Their gaps bound the error."""
    stepper = equations.linear.stepper
    first, second, third = (
        attrs.evolve(equations, healing=rows * HEALING).correction(path) for rows in (1, 2, 3)
    )
    early, late = np.abs(first.root - second.root).max(), np.abs(second.root - third.root).max()
    # A transient that decays slowly leaves much more than the gap between two windows.
    ratio = min(late / early, SLOWEST_DECAY) if early else 0.0
    healing = late / (1 - ratio) + 0.03 * early
    jitter = stepper.error * stepper.step / np.sqrt(point.size) + 4 * np.spacing(
        np.abs(point).max()
    )
    rounding = np.abs(equations.shift(np.full(point.size, jitter))).max()
    remainder = np.abs(second.root - path[2 * HEALING]).max()
    solving = rounding + (0.1 if second.solved else np.inf) * remainder
    # An error vector has nodes where the true error has none, so its largest entry serves for all.
    ones = np.ones(point.size)
    return Answer(second.root[None], healing * ones, 0 * ones, solving * ones, point + first.step)


def noisy_answer(equations: Equations, ensemble: Ensemble, settling: float) -> Answer:
    """Solve for each batch apart, which carries the noise through the inverse Jacobian.

    ``settling`` is the decay of the lift's transient per row, as differences of bursts show it.
    """
    corrections = [equations.correction(path) for path in ensemble.paths]
    roots = np.array([correction.root for correction in corrections])
    paths = np.array([correction.path for correction in corrections])
    step = np.mean([correction.step for correction in corrections], axis=0)
    effects = np.array([equations.gap(path) for path in ensemble.spread_effect])
    # Where its decay is known, a transient is allowed for even if noise hides it.
    first_bend = np.diff(paths[:, :3].mean(axis=0), 2, axis=0)[0]
    leftovers = _leftover(paths), _reaching_share(settling) * first_bend
    healing = np.max([np.abs(equations.shift(leftover)) for leftover in leftovers], axis=0)
    curvature = ensemble.distrust * equations.shift(_signal(effects))
    solved = sum(correction.solved for correction in corrections) > BATCHES / 2
    solving = np.full(step.size, 0.0 if solved else np.inf)
    answer = Answer(roots, healing, np.abs(curvature), solving, ensemble.point + step)
    if not equations.linear.stepper.cancelling.method:
        return answer
    shifts = [equations.shift(equations.gap(path)) for path in ensemble.departures]
    return attrs.evolve(answer, spread=np.std(shifts, axis=0))


def _signal(batches: FloatArray) -> FloatArray:
    """Return what noise does not explain of a mean vector, thinly spread or in a few entries."""
    mean = batch_mean(batches)
    noise = standard_error(mean.deviations)
    scores = np.square(np.divide(mean.value, noise, out=np.zeros_like(noise), where=noise > 0))
    # Each batch's part along the mean of the others holds no product of a noise with itself.
    others = (mean.value * len(batches) - batches) / (len(batches) - 1)
    power = batch_mean(np.einsum("ki,ki->k", batches, others))
    total = mean.value @ mean.value
    clear = power.value > 4 * power.noise and total > 0
    share = np.sqrt(power.value / total) if clear else 0.0
    sure = stdtrit(len(batches) - 1, FALSE_ALARM / scores.size) ** 2
    return mean.value * np.where(scores > sure, 1.0, share)


def _reaching_share(decay: float) -> float:
    """Return what a geometric transient adds in the window, per unit of its first bend."""
    decay = min(decay, SLOWEST_DECAY)
    return float(decay**HEALING / (1 - decay) ** 2)


def _leftover(paths: FloatArray) -> FloatArray:
    """Return the part of the lift's transient that reaches into the window, from corrected paths.

    It is too small to see where it begins to matter, so the first rows are extrapolated as well.
    """
    bends = np.diff(paths[:, :4], 2, axis=1)
    first, second = _signal(bends[:, 0]), bends[:, 1]
    late = paths[:, 2 * HEALING] - paths[:, ROWS]
    seen = 2 * _signal(late)
    if not first.any():
        return seen
    unit = first / np.linalg.norm(first)
    next_bend, late_bend = batch_mean(second @ unit), batch_mean(late @ unit)
    ratio = (np.abs(next_bend.value) + next_bend.noise / 2) / np.linalg.norm(first)
    expected = np.linalg.norm(first) * _reaching_share(float(ratio))
    allowed = 2 * (np.abs(late_bend.value) + 2 * late_bend.noise)
    extrapolated = min(expected, allowed) * unit
    return max(seen, extrapolated, key=np.linalg.norm)
