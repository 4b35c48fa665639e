"""The diffusion from the total p-variation, calibrated on the multiscale OU process."""

import itertools
import math

import attrs
import numpy as np
from scipy.integrate import cumulative_trapezoid

from eqfree.core.arrays import FloatArray
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError, ScaleError
from eqfree.core.estimate import Estimate
from eqfree.core.inputs import as_positive
from eqfree.estimators.diffusion.displacement import measure_displacement
from eqfree.estimators.diffusion.hidden_mode import stretched, unread_by_law
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.one_variable.block_means import (
    Blocks,
    excess,
    from_logarithm,
    is_nonzero,
    jackknife_error,
)
from eqfree.estimators.p_variation import table
from eqfree.estimators.p_variation.ou_forcing import (
    LEAST_STEPS,
    OUFit,
    disagree,
    not_ou,
    rough_memory,
    settled,
)
from eqfree.kernels.variation.total import p_variation
from eqfree.theory.multiscale_ou import displacement

# A shorter stretch barely shows the diffusive scale, and is too like its neighbours to be a block.
LEAST_MEMORIES = 4
# Room for the table's error, and for what removing a fitted drift takes from the largest swings.
SLACK = 0.02


def _as_exponent(p: float) -> float:
    low, high = table.EXPONENT_RANGE
    if not low <= as_positive(p, "p") <= high:
        raise InputError(f"PVariation is calibrated for p from {low:g} to {high:g}, not {p!r}.")
    return float(p)


def _as_eps(eps: float | None) -> float | None:
    return None if eps is None else as_positive(eps, "eps")


@attrs.frozen
class PVariation(LeastSquares):
    """Estimate the diffusion from the p-variation of finely recorded bursts; no lag is chosen.

    The mean p-variation is divided by that of the multiscale OU process with the same fast time.
    That is exact for such forcing, and for Brownian motion, and biased otherwise. So the paths
    are checked against that law, and the estimate against other p and against ``LeastSquares``.
    Clear disagreement raises ``ScaleError``, and a hint of it widens the interval. The drift is
    that of ``LeastSquares``.

    Parameters
    ----------
    p
        From 1 to 4. A small p is the most precise, and leans most on the OU law.
    eps
        The square root of the fast correlation time, if known. By default it is estimated.
    """

    p: float = attrs.field(default=2.0, converter=_as_exponent)
    eps: float | None = attrs.field(default=None, converter=_as_eps)

    def recording_step(self, dt: float) -> float:
        """Ask for every step of the model."""
        return dt

    def diffusion(self, bursts: Bursts) -> Estimate:
        """Estimate sigma sigma^T, as (d, d), from healed bursts less their integrated drift.

        Entries off the diagonal come by polarisation, so the variables must share one fast time.
        """
        axes = np.eye(bursts.dimension)
        parts = np.empty((4, *axes.shape))
        for axis, direction in enumerate(axes):
            parts[:, axis, axis] = attrs.astuple(self._along(bursts, direction))
        sizes = np.sqrt(np.diag(parts[0]))
        for row, column in itertools.combinations(range(len(axes)), 2):
            # In these units the sum and the difference are uncorrelated, and so are their errors.
            first, second = axes[row] / sizes[row], axes[column] / sizes[column]
            total, gap = self._along(bursts, first + second), self._along(bursts, first - second)
            value = total.value - gap.value
            below = np.hypot(total.value - total.low, gap.high - gap.value)
            above = np.hypot(total.high - total.value, gap.value - gap.low)
            entry = np.array(
                [value, np.hypot(total.stderr, gap.stderr), value - below, value + above]
            )
            parts[:, row, column] = parts[:, column, row] = entry * sizes[row] * sizes[column] / 4
        return Estimate(*parts)

    def _along(self, bursts: Bursts, direction: FloatArray) -> Estimate:
        """Estimate the diffusion of one combination of the variables."""
        paths = (bursts.paths - bursts.paths[0, 0]) @ direction
        unit = np.ptp(paths, axis=1).max() or 1.0
        paths = settled(paths / unit, np.unique(bursts.groups).size)
        least_steps = max(LEAST_MEMORIES * rough_memory(paths), LEAST_STEPS)
        need = f"{LEAST_MEMORIES} fast correlation times"
        blocks = Blocks.of(bursts.groups, paths.shape[1] - 1, least_steps, need)
        fit = OUFit.checked(paths, blocks)
        step = bursts.step * fit.stride
        memory = fit.memory if self.eps is None else self._known_memory(fit, step)
        logarithm, table_error = _calibrated(fit, self.p, memory)
        doubt = self._doubt(fit, memory, logarithm)
        pulled = OUFit.at_stride(_pulled(fit, math.exp(logarithm[0])), blocks, 1)
        shifted = _calibrated(pulled, self.p, pulled.memory if self.eps is None else memory)[0]
        errors = table_error, shifted[0] - logarithm[0]
        logarithm = logarithm + 2 * math.log(unit) - math.log(step)
        times = bursts.times[-paths.shape[1] :]
        line = Bursts(times, paths * unit, groups=bursts.groups)
        free = LeastSquares().diffusion(line)[0, 0]
        estimate = from_logarithm(logarithm, math.hypot(*errors))
        if disagree(estimate, free):
            raise not_ou(f"p-variation gives a diffusion of {estimate}, the model-free way {free}")
        gap = excess(math.log(free.value / estimate.value), float(free.stderr / free.value))
        estimate = from_logarithm(logarithm, math.hypot(*errors, max(doubt, gap)))
        # The finest steps hardly feel a slower mode, so they give the first one's own diffusion.
        first = np.log(fit.variance * unit**2 / step)
        law = math.exp(first[0]), jackknife_error(first), fit.memory[0] * fit.stride
        most = law[0] * (1 + unread_by_law(measure_displacement(line), *law))
        beyond = max(most - float(estimate.value), 0.0) ** 2 - (estimate.high - estimate.value) ** 2
        return stretched(estimate, np.sqrt(np.maximum(beyond, 0.0)))

    def _doubt(self, fit: OUFit, memory: FloatArray, logarithm: FloatArray) -> float:
        """Compare with other p and with long lags, where a slower fast mode would show.

        A clear gap is refused. Of the rest, return the largest share that noise does not explain.
        An excess at long lags is left to the bound on a second mode.
        """
        gaps = {
            f"p = {p:g} gives {{}} times the diffusion of p = {self.p:g}": (
                _calibrated(fit, p, memory)[0] - logarithm
            )
            for p in sorted({1.0, 2.0} - {self.p})
        }
        doubts = list(gaps.values())
        longest = (fit.paths.shape[1] - 1) // (2 * fit.blocks.parts)
        for lag in (longest, math.ceil(longest / 4)):
            moves = f"moves over {lag * fit.stride} recorded steps"
            spread = fit.log_spread(lag)
            gaps[f"{moves} have {{}} times the variance that single steps imply"] = spread
            doubts += [spread] if spread[0] < 0 else []
        for evidence, gap in gaps.items():
            if is_nonzero(gap, SLACK):
                raise not_ou(evidence.format(f"{math.exp(gap[0]):.3g}"))
        return max(excess(gap[0], jackknife_error(gap)) for gap in doubts)

    def _known_memory(self, fit: OUFit, step: float) -> FloatArray:
        assert self.eps is not None
        memory = np.full_like(fit.memory, self.eps**2 / step)
        if is_nonzero(np.log(displacement(1, memory) / displacement(1, fit.memory)), SLACK):
            seen = math.sqrt(max(fit.memory[0], 0) * step)
            raise ScaleError(
                f"PVariation was given eps = {self.eps:g}, but the paths show eps = {seen:.3g}. "
                "eps^2 is the fast correlation time; leave eps out to have it estimated."
            )
        return memory


def _pulled(fit: OUFit, variance: float) -> FloatArray:
    """Add to the paths as much restoring drift as they show or, if more, as they could hide.

    The drift that was removed is no better known than that, and the interval has to allow for it.
    """
    offsets = fit.paths - fit.paths.mean()
    spread = np.square(offsets).sum()
    # Less its share of the one before, an increment is independent of all earlier states.
    decay = math.exp(-1 / max(fit.memory[0], 1e-9))
    steps = np.diff(offsets)
    surprises = steps[:, 1:] - decay * steps[:, :-1]
    shown = abs((surprises * offsets[:, :-2]).sum()) / ((1 - decay) * spread)
    rate = max(shown, math.sqrt(variance / spread))
    return fit.paths - rate * cumulative_trapezoid(offsets, initial=0)


def _calibrated(fit: OUFit, p: float, memory: FloatArray) -> tuple[FloatArray, float]:
    """Return the jackknifed log(sigma^2 step), and the table's error.

    The paths are thinned and cut to fit the table. Thinning loses next to nothing while the fast
    time spans many steps, and cutting gains, since a long path's largest swings never average out.
    """
    count, size = fit.paths.shape
    parts = fit.blocks.parts
    stride = max(min(math.ceil(memory[0] / table.MOST_MEMORY), (size - 1) // (4 * parts)), 1)
    paths = fit.paths[:, ::stride]
    pieces = parts * math.ceil((paths.shape[1] - 1) / (parts * table.MOST_STEPS))
    steps = (paths.shape[1] - 1) // pieces
    windows = np.lib.stride_tricks.sliding_window_view(paths, steps + 1, axis=1)
    cut = windows[:, : pieces * steps : steps].reshape(-1, steps + 1)
    variation = fit.blocks.means(p_variation(cut, p, batch=True).reshape(count, pieces))
    logarithm, error = table.log_diffusion(variation, p, steps, memory / stride)
    return logarithm - math.log(stride), error
