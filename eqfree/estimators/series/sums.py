"""A regression's sums in a large basis, from which any part of that basis is fitted at no cost."""

import attrs

from eqfree.coarse.hierarchy import Hierarchy
from eqfree.core.arrays import FloatArray
from eqfree.core.basis import Coefficients
from eqfree.estimators.regression import solve_blocks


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

    def _gather(self, basis: Hierarchy) -> Sums:
        raise NotImplementedError
