"""A regression's sums in a large basis, from which any part of that basis is fitted at no cost."""

import attrs
import numpy as np

from eqfree.coarse.hierarchy import Hierarchy
from eqfree.core.arrays import FloatArray
from eqfree.core.basis import Coefficients
from eqfree.estimators.drift.regression import solve_blocks


@attrs.frozen(eq=False)
class Sums:
    """Sums over each block: ``cross`` (blocks, p, p) and ``response`` (blocks, p, outputs)."""

    basis: Hierarchy
    cross: FloatArray
    response: FloatArray
    _fits: dict[bytes, Coefficients] = attrs.field(factory=dict, init=False)

    def fit(self, part: Hierarchy) -> Coefficients:
        rows = self.basis.positions(part)
        if (key := rows.tobytes()) not in self._fits:
            self._fits[key] = solve_blocks(
                self.cross[:, rows[:, None], rows], self.response[:, rows]
            )
        return self._fits[key]

    def scores(self, part: Hierarchy, others: Hierarchy) -> Coefficients:
        """Sum the residuals of the fit in ``part`` against the instruments ``others``."""
        fit, rows, blocks = self.fit(part), self.basis.positions(others), len(self.cross)
        cross = self.cross[:, rows[:, None], self.basis.positions(part)]
        residuals = self.response[:, rows] - cross @ fit.values
        # Leaving a block out removes its own residuals, and moves the fit.
        scale = np.sqrt((blocks - 1) / blocks)
        changes = -scale * residuals - (cross.sum(axis=0) - cross) @ fit.deviations
        return Coefficients(residuals.sum(axis=0), changes - changes.mean(axis=0), fit.freedom)


@attrs.define
class SumsFitter:
    """A ``Fitter`` that goes through its data again only for a basis that is new."""

    sums: Sums | None = attrs.field(default=None, kw_only=True)

    def prepare(self, basis: Hierarchy) -> None:
        if self.sums is None or not self.sums.basis.holds(basis):
            self.sums = self._gather(basis)

    def fit(self, basis: Hierarchy) -> Coefficients:
        self.prepare(basis)
        assert self.sums is not None
        return self.sums.fit(basis)

    def scores(self, basis: Hierarchy, others: Hierarchy) -> Coefficients:
        self.prepare(basis.joined(others))
        assert self.sums is not None
        return self.sums.scores(basis, others)

    def _gather(self, basis: Hierarchy) -> Sums:
        raise NotImplementedError
