"""The regressions for drift and diffusion at one lag, in box units and with time in samples."""

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.hierarchy import Hierarchy
from eqfree.core.arrays import FloatArray, IntArray
from eqfree.estimators.series.records import Records
from eqfree.estimators.series.sums import Sums, SumsFitter
from eqfree.estimators.series.weights import Loudness
from eqfree.kernels.series_sums import EVEN, diffusion_sums, lag_sums


def drift_sums(basis: Hierarchy, sums: FloatArray) -> Sums:
    """Split the (blocks, p, d + p) output of ``lag_sums``."""
    dimension = basis.low.size
    return Sums(basis, sums[:, :, dimension:], sums[:, :, :dimension])


@attrs.define
class DriftFitter(SumsFitter):
    """Regresses a step on the integral of the basis, with the state a lag earlier as instrument."""

    records: Records
    lag: int
    loudness: Loudness | None = None

    def _gather(self, basis: Hierarchy) -> Sums:
        basis = basis.joined(self.loudness.excess.basis) if self.loudness else basis
        loudness = self.loudness.packed(basis) if self.loudness else EVEN
        setting = np.array([self.lag]), basis.layout, loudness, False
        drift, _ = self.records.sum_blocks(lag_sums, *setting)
        return drift_sums(basis, drift[:, 0])


@attrs.define
class DiffusionFitter(SumsFitter):
    """Regresses the growth, from one lag to two, of the squared displacement less ``drift``."""

    records: Records
    lag: int
    drift: Expansion
    loudness: Loudness | None = None

    def _gather(self, basis: Hierarchy) -> Sums:
        basis = basis.joined(self.loudness.excess.basis) if self.loudness else basis
        leading = self.drift.basis.listed()
        terms: IntArray = np.array(
            leading + [term for term in basis.listed() if term not in leading]
        )
        basis = attrs.evolve(basis, terms=terms)
        loudness = self.loudness.packed(basis) if self.loudness else EVEN
        setting = self.lag, basis.layout, loudness, np.array(self.drift.values, order="C")
        cross, response, leverage = self.records.sum_blocks(diffusion_sums, *setting)
        # Leaving a block out also changes the drift. Crediting the effect of that to the block's
        # own response carries the drift's error, and its correlation, into the jackknife.
        changes = self.drift.deviations * np.sqrt(len(cross) / (len(cross) - 1))
        effect = np.einsum("jpr,bri->bpij", leverage.sum(axis=0), changes, optimize=True)
        rows, columns = np.triu_indices(basis.low.size)
        return Sums(
            basis, cross, response + effect[..., rows, columns] + effect[..., columns, rows]
        )
