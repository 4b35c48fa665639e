"""The regressions for drift and diffusion at one lag, in box units and with time in samples."""

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.hierarchy import Hierarchy
from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import Coefficients
from eqfree.estimators.regression import solve_blocks
from eqfree.estimators.series.records import Records
from eqfree.kernels.series_sums import diffusion_sums, lag_sums


@attrs.frozen(eq=False)
class Sums:
    """A regression's sums over each block: ``cross`` (blocks, p, p), ``response`` (blocks, p, o)."""

    basis: Hierarchy
    cross: FloatArray
    response: FloatArray

    @classmethod
    def of_drift(cls, basis: Hierarchy, sums: FloatArray) -> "Sums":
        dimension = basis.low.size
        return cls(basis, sums[:, :, dimension:], sums[:, :, :dimension])

    def fit(self, part: Hierarchy) -> Coefficients:
        rows = self.basis.positions(part)
        return solve_blocks(self.cross[:, rows[:, None], rows], self.response[:, rows])


@attrs.define
class LagFitter:
    """Fits at one lag, and goes through the series again only for a basis that is new."""

    records: Records
    lag: int
    sums: Sums | None = None

    def prepare(self, basis: Hierarchy) -> None:
        if self.sums is None or not self.sums.basis.holds(basis):
            self.sums = self._gather(basis)

    def fit(self, basis: Hierarchy) -> Coefficients:
        self.prepare(basis)
        assert self.sums is not None
        return self.sums.fit(basis)

    def _gather(self, basis: Hierarchy) -> Sums:
        raise NotImplementedError


@attrs.define
class DriftFitter(LagFitter):
    """Regresses a step on the integral of the basis, with the state a lag earlier as instrument."""

    def _gather(self, basis: Hierarchy) -> Sums:
        setting = np.array([self.lag]), basis.layout, False
        drift, _ = self.records.sum_blocks(lambda *block: lag_sums(*block, *setting))
        return Sums.of_drift(basis, drift[:, 0])


@attrs.define
class DiffusionFitter(LagFitter):
    """Regresses the growth, from one lag to two, of the squared displacement less ``drift``."""

    drift: Expansion = attrs.field(kw_only=True)

    def _gather(self, basis: Hierarchy) -> Sums:
        leading = self.drift.basis.listed()
        terms: IntArray = np.array(
            leading + [term for term in basis.listed() if term not in leading]
        )
        basis = attrs.evolve(basis, terms=terms)
        setting = self.lag, basis.layout, np.array(self.drift.values, order="C")
        cross, response, leverage = self.records.sum_blocks(
            lambda *block: diffusion_sums(*block, *setting)
        )
        # Leaving a block out also changes the drift. Crediting the effect of that to the block's
        # own response carries the drift's error, and its correlation, into the jackknife.
        changes = self.drift.deviations * np.sqrt(len(cross) / (len(cross) - 1))
        effect = np.einsum("jpr,bri->bpij", leverage.sum(axis=0), changes, optimize=True)
        rows, columns = np.triu_indices(basis.low.size)
        return Sums(
            basis, cross, response + effect[..., rows, columns] + effect[..., columns, rows]
        )
