"""Potential, stationary density and passage times of a one-dimensional diffusion.

With drift f and diffusion D, let S be the integral of 2 f / D. The stationary density is
exp(S) / D, and the mean time to pass upwards from a to b is the integral, over y from a to b, of
2 exp(-S(y)) times the density's integral up to y (Gardiner, Stochastic Methods, chapter 5).
Everything is summed as logarithms, so that high barriers do not overflow.
"""

from collections.abc import Callable

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.core.arrays import FloatArray
from eqfree.core.basis import standard_error
from eqfree.core.errors import InputError

GRID_POINTS = 4097
# Errors are derivatives along each deviation, taken with this step.
NUDGE = 1e-6
# What lies beyond the box is estimated from the slope at its edge. This share of its effect joins
# the standard error, so that the interval holds all of it.
TAIL_SHARE = 0.6
MOST_TAIL = 0.3
# No interval assumes that the drift errs by more standard errors than this all along the way.
MOST_ERRORS = 2.0
# The same share of the first-order effect of jumps, which overstates a large one.
JUMP_SHARE = 0.6
# Within this many e-folds nothing underflows, and plain sums are far faster than logarithmic ones.
PLAIN_RANGE = 600


@attrs.frozen
class Line:
    """Drift and diffusion on an even grid: row 0 as fitted, the others nudged by a deviation."""

    x: FloatArray
    drift: FloatArray
    diffusion: FloatArray

    @classmethod
    def between(
        cls,
        drift: Expansion,
        diffusion: Expansion,
        jumps: tuple[float, float],
        first: float,
        last: float,
    ) -> "Line":
        """Sample from ``first`` to ``last``, with the drift taken in that direction."""
        x = np.linspace(first, last, GRID_POINTS)
        drifts, diffusions = (
            np.vstack([part(x[:, None]).T, part.deviations_at(x[:, None])[..., 0]])
            for part in (drift, diffusion)
        )
        if any(jumps):
            drifts = np.vstack([drifts, _jump_deviations(drifts[0], diffusions[0], jumps)])
            diffusions = np.pad(diffusions, ((0, 2), (0, 0)))
        drifts[1:] = drifts[0] + NUDGE * drifts[1:]
        diffusions[1:] = diffusions[0] + NUDGE * diffusions[1:]
        return cls(x, np.sign(last - first) * drifts, diffusions)

    @property
    def step(self) -> float:
        return abs(self.x[-1] - self.x[0]) / (self.x.size - 1)

    def integral(self, values: FloatArray) -> FloatArray:
        """Integrate rows from the first point to each."""
        return self.step * (np.cumsum(values, axis=1) - (values + values[:, :1]) / 2)

    def log_integral(self, logs: FloatArray) -> FloatArray:
        """Do the same for values that are given, and returned, as logarithms."""
        tops = logs.max(axis=1, keepdims=True)
        if (tops - logs[:, 1:] < PLAIN_RANGE).all():
            with np.errstate(divide="ignore"):
                return tops + np.log(self.integral(np.exp(logs - tops)))
        cells = np.logaddexp(logs[:, 1:], logs[:, :-1]) + np.log(self.step / 2)
        nothing = np.full((len(logs), 1), -np.inf)
        return np.logaddexp.accumulate(np.hstack([nothing, cells]), axis=1)

    def action(self) -> FloatArray:
        """Return S, the integral of 2 f / D."""
        if self.diffusion.min() <= 0:
            place = self.x[self.diffusion.min(axis=0).argmin()]
            raise InputError(
                f"The fitted diffusion is not positive at {place:.4g}, so the field has no density "
                "or passage time there. It needs more data there, or a smaller box."
            )
        return self.integral(2 * self.drift / self.diffusion)

    def log_tail(self, logs: FloatArray) -> FloatArray:
        """Extrapolate the integral of exp(logs) before the first point, over at most the line."""
        decay = (logs[:, 1] - logs[:, 0]) / self.step
        return logs[:, 0] - np.log(np.maximum(decay, 1 / (self.step * self.x.size)))

    def at(self, rows: FloatArray, x: FloatArray) -> FloatArray:
        """Interpolate rows at (n,) points of a rising line."""
        return np.array([np.interp(x, self.x, row) for row in rows])


def _jump_deviations(
    drift: FloatArray, diffusion: FloatArray, jumps: tuple[float, float]
) -> FloatArray:
    """Return the two changes of drift that do to the density what the noise's jumps do.

    With cumulants K3 and K4 per unit of time, the slope s of the log density solves
    D s / 2 = f + K3 s^2 / 6 - K4 s^3 / 24 (the Kramers-Moyal series).
    """
    size = np.sqrt(np.maximum(diffusion, 0.0))
    slope = np.divide(2 * drift, size, out=np.zeros_like(size), where=size > 0)
    return JUMP_SHARE * size * np.array([jumps[0] * slope**2 / 6, jumps[1] * slope**3 / 24])


LineMaker = Callable[[float, float], Line]


def with_error(rows: FloatArray, extra: float = 0.0) -> tuple[FloatArray, FloatArray]:
    """Turn the rows of a quantity into its value and standard error."""
    return rows[0], np.hypot(standard_error((rows[1:] - rows[0]) / NUDGE), extra)


def potential(line: Line, x: FloatArray, reference: float) -> tuple[FloatArray, FloatArray]:
    heights = line.at(-line.integral(line.drift), np.append(x, reference))
    return with_error(heights[:, :-1] - heights[:, -1:])


def log_density(
    between: LineMaker, x: FloatArray, box: tuple[float, float], open_ends: tuple[bool, bool]
) -> tuple[FloatArray, FloatArray]:
    """Return the logarithm of the density, which integrates to one over the box."""
    inner, whole = between(*box), between(x.min(initial=box[0]), x.max(initial=box[1]))
    logs = inner.action() - np.log(inner.diffusion)
    mass = inner.log_integral(logs)[:, -1:]
    tails = [
        _checked_tail(inner.log_tail(ordered)[0] - mass[0, 0], edge)
        for ordered, edge, is_open in zip((logs, logs[:, ::-1]), box, open_ends, strict=True)
        if is_open
    ]
    action = whole.action()
    action -= whole.at(action, np.array(box[:1]))
    return with_error(whole.at(action - np.log(whole.diffusion), x) - mass, sum(tails))


def ring_log_density(ring: Line, x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the same on one period, where a tilt drives a steady current round the ring."""
    action = ring.action()
    behind = ring.log_integral(-action)
    ahead = ring.log_integral(-action[:, ::-1])[:, ::-1]
    logs = action - np.log(ring.diffusion) + np.logaddexp(ahead, behind - action[:, -1:])
    return with_error(ring.at(logs, x) - ring.log_integral(logs)[:, -1:])


def log_passage_time(
    between: LineMaker, edge: float, is_open: bool, start: float, target: float
) -> tuple[FloatArray, FloatArray]:
    """Return the log of the mean time from ``start`` to ``target``; ``edge`` lies behind start."""
    ahead = between(start, target)
    action = ahead.action()
    gathered = ahead.log_integral(action - np.log(ahead.diffusion))
    held = np.full(len(action), -np.inf)
    beyond = ahead.log_tail(action - np.log(ahead.diffusion))
    if (start - edge) * (target - start) > 0:
        behind = between(edge, start)
        earlier = behind.action()
        logs = earlier - earlier[:, -1:] - np.log(behind.diffusion)
        held, beyond = behind.log_integral(logs)[:, -1], behind.log_tail(logs)
    time = ahead.log_integral(np.logaddexp(gathered, held[:, None]) - action)[:, -1]
    missed = beyond[0] + ahead.log_integral(-action[:1])[0, -1] - time[0]
    return with_error(time + np.log(2), _checked_tail(missed, edge) if is_open else 0.0)


def longest_log_passage_time(
    between: LineMaker, edge: float, start: float, target: float, reach: float
) -> float:
    """Return the log time when the drift errs by as much as adds ``reach`` to it, to first order.

    Where the fit shows no barrier the time hardly feels a small error, but a larger one makes one.
    """

    def held_back(errors: float) -> float:
        def line(first: float, last: float) -> Line:
            whole = between(first, last)
            error = standard_error((whole.drift[1:] - whole.drift[0]) / NUDGE)
            return Line(whole.x, whole.drift[:1] - errors * error, whole.diffusion[:1])

        return float(log_passage_time(line, edge, False, start, target)[0])

    plain, step = held_back(0.0), 0.01
    slope = (held_back(step) - plain) / step
    return held_back(min(reach / slope, MOST_ERRORS)) if slope > 0 else plain


def ring_log_passage_time(
    between: LineMaker, period: float, start: float, target: float
) -> tuple[FloatArray, FloatArray]:
    """Return the same on a ring, where the target is met either way round.

    The Green's function with both ends absorbing is a product of two scale integrals, so every
    term is positive.
    """
    upper = start + (target - start) % period
    scales, masses = [], []
    for end in (upper, upper - period):
        line = between(end, start)
        action = line.action()
        action -= action[:, -1:]
        scale = line.log_integral(-action)
        scales.append(scale[:, -1])
        masses.append(line.log_integral(scale + action - np.log(line.diffusion))[:, -1])
    time = np.logaddexp(masses[0] + scales[1], masses[1] + scales[0]) - np.logaddexp(*scales)
    return with_error(time + np.log(2))


def _checked_tail(log_share: float, edge: float) -> float:
    """Return the standard error that stands for what lies beyond an edge."""
    if log_share > np.log(MOST_TAIL):
        raise InputError(
            f"The fitted equation spends much of its time beyond {edge:.4g}, where its data end, "
            "so the answer depends on what was not seen. Map a wider box, record for longer, or "
            "give the variable its bounds."
        )
    return TAIL_SHARE * float(np.exp(log_share))
