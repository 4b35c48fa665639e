"""A series' mean drift and diffusion at the lags 0, 1, 2, 4, ..., in box units and samples."""

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.hierarchy import Hierarchy
from eqfree.core.arrays import FloatArray
from eqfree.core.basis import standard_error
from eqfree.core.errors import InputError
from eqfree.estimators.series.fitters import drift_sums
from eqfree.estimators.series.records import Records
from eqfree.estimators.series.sums import Sums
from eqfree.kernels.series_sums import EVEN, LAGS_PER_PASS, lag_sums

# Past this many relaxation times an earlier state says too little to serve as an instrument.
LONGEST_RELAXATION = 1.3
# Blocks are this many lags long or more, so that their errors are independent.
LAGS_PER_BLOCK = 3
# A lag needs this many windows' worth of samples that touch no gap.
LEAST_WINDOWS = 20
RATE_SITES = 256


@attrs.frozen(eq=False)
class Measured:
    """A value with its jackknife deviations, which have one more axis in front."""

    value: FloatArray
    deviations: FloatArray

    @property
    def error(self) -> FloatArray:
        return standard_error(self.deviations)

    def __sub__(self, other: "Measured") -> "Measured":
        return Measured(self.value - other.value, self.deviations - other.deviations)


@attrs.frozen(eq=False)
class Rung:
    """What one lag reads, averaged over the series.

    Attributes
    ----------
    slopes : (d,)
        Of each drift along its own variable.
    diffusion, noise : (d, d)
        The slope of the mean-square displacement, and half its intercept.
    rate
        The root mean square, over the data, of the Jacobian's largest eigenvalue.
    """

    lag: int
    slopes: Measured
    diffusion: Measured
    noise: Measured
    rate: float

    @property
    def relaxation(self) -> float:
        return self.rate * self.lag


@attrs.define
class Ladder:
    """The sums of all lags in one basis, gathered as far up as they are asked for."""

    records: Records
    basis: Hierarchy
    _sums: dict[int, tuple[FloatArray, FloatArray]] = attrs.field(factory=dict, init=False)

    def climb(self, part: Hierarchy) -> list[Rung]:
        """Read each lag with the drift in the basis ``part``, for as long as lags say anything."""
        sites = self.records.region.sites
        gradients = part.gradient(sites[:: len(sites) // RATE_SITES + 1]) * part.half
        rungs: list[Rung] = []
        for lag in self._lags():
            rung = self._read(lag, part, gradients)
            # An instrument that has grown weak may read the rate far too low, and so hide it.
            if rung is None or (
                lag > 1 and max(rung.rate, rungs[-1].rate) * lag > LONGEST_RELAXATION
            ):
                break
            rungs.append(rung)
        return rungs

    def sums_at(self, lag: int) -> Sums:
        return drift_sums(self.basis, self._gathered(lag)[0])

    def _lags(self) -> list[int]:
        longest = self.records.steps // (LAGS_PER_BLOCK * (len(self.records.edges) - 1))
        return [0] + [2**power for power in range(max(longest, 2).bit_length())]

    def _gathered(self, lag: int) -> tuple[FloatArray, FloatArray]:
        if lag not in self._sums:
            end = max(lag, 2) * 2**LAGS_PER_PASS
            lags = [later for later in self._lags() if lag <= later < end]
            setting = np.array(lags), self.basis.layout, EVEN, True
            drift, spans = self.records.sum_blocks(lag_sums, *setting)
            self._sums |= {each: (drift[:, at], spans[:, at]) for at, each in enumerate(lags)}
        return self._sums[lag]

    def _read(self, lag: int, part: Hierarchy, gradients: FloatArray) -> Rung | None:
        dimension, span = part.low.size, max(lag, 1)
        rows = np.append(np.arange(dimension), dimension + self.basis.positions(part))
        mixed, square = (
            half[:, rows[:, None], rows] for half in np.split(self._gathered(lag)[1], 2, axis=2)
        )
        # The integral of the constant over a span is its length, so its square counts windows.
        windows = square[:, dimension, dimension] / span**2
        if windows.sum() * max(1, lag // 2) < LEAST_WINDOWS * 2 * span or not windows.all():
            return None
        try:
            drift = Expansion.of(part, self.sums_at(lag).fit(part))
        except InputError:
            return None
        mixed = (mixed + mixed.swapaxes(1, 2)) / 2
        jacobians = drift.values.T @ gradients
        mean_gradient = gradients.mean(axis=0)
        return Rung(
            lag,
            Measured(
                *((mean_gradient * item).sum(axis=-2) for item in (drift.values, drift.deviations))
            ),
            _residual_mean(square + 2 * mixed, windows * span, drift),
            _residual_mean(-mixed, windows, drift),
            float(np.sqrt(np.mean(np.abs(np.linalg.eigvals(jacobians)).max(axis=1) ** 2))),
        )


def _residual_mean(products: FloatArray, weights: FloatArray, drift: Expansion) -> Measured:
    """Average (blocks, d + p, d + p) products of increments, once the drift is taken from each."""
    blocks, _, dimension = drift.deviations.shape
    # Row 0 is all of the data. Each later row leaves out a block, of the drift's fit too.
    changes = np.pad(drift.deviations * np.sqrt(blocks / (blocks - 1)), ((1, 0), (0, 0), (0, 0)))
    identity = np.broadcast_to(np.eye(dimension), (blocks + 1, dimension, dimension))
    residual = np.concatenate([identity, -(drift.values + changes)], axis=1)
    totals = products.sum(axis=0) - np.pad(products, ((1, 0), (0, 0), (0, 0)))
    means = residual.swapaxes(1, 2) @ totals @ residual
    means /= (weights.sum() - np.append(0, weights))[:, None, None]
    return Measured(means[0], (means[1:] - means[1:].mean(axis=0)) * np.sqrt((blocks - 1) / blocks))
