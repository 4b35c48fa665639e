"""The bursts of a box, with what cancels their noise."""

from collections.abc import Callable
from typing import Self

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.hierarchy import Hierarchy
from eqfree.core.arrays import FloatArray
from eqfree.core.bursts import Bursts
from eqfree.drivers.common.cancelling import Cancelling
from eqfree.estimators.drift.path_regression import compensate, path_integrals

# The drift is taken as constant beyond this many typical displacements outside the box.
REACH = 6.0
# With no noise left at all, rounding and the trapezoid rule would call for ever more terms.
NOISE_KEPT = 0.02


@attrs.frozen(eq=False)
class Ensemble:
    """Independent bursts, which give the diffusion, and any twins, which help with the drift.

    ``reach`` (d,) is how far outside the box a path still feels the basis. Further out, where only
    a rare jump leads, a basis is wild.
    """

    bursts: Bursts
    twins: Bursts | None = None
    reach: FloatArray | float = np.inf

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        twins = [part.twins for part in parts if part.twins]
        bursts = Bursts.concatenate([part.bursts for part in parts])
        reach = REACH * np.sqrt(np.square(bursts.paths[:, -1] - bursts.starts).mean(axis=0))
        return cls(bursts, Bursts.concatenate(twins) if twins else None, reach)

    @property
    def copies(self) -> list[Bursts]:
        return [self.bursts, self.twins] if self.twins else [self.bursts]

    def __len__(self) -> int:
        return len(self.bursts) * len(self.copies)

    def thinned(self, most: int) -> Self:
        """Keep at most this many starts, evenly picked."""
        picked = slice(None, None, len(self.bursts) // most + 1)
        return self._with_each(lambda part: part.select(picked))

    def window(self, first: int, stride: int = 1) -> Self:
        return self._with_each(lambda part: part.window(first, None, stride))

    def _with_each(self, change: Callable[[Bursts], Bursts]) -> Self:
        twins = change(self.twins) if self.twins else None
        return attrs.evolve(self, bursts=change(self.bursts), twins=twins)

    def quiet_moves(self) -> FloatArray:
        """Return the (starts, d) displacements, with nearly all noise cancelled."""
        plain = self.bursts.paths[:, -1] - self.bursts.paths[:, 0]
        quiet = np.mean([part.quiet_moves for part in self.copies], axis=0)
        return quiet + NOISE_KEPT * (plain - quiet)

    def integrals(self, basis: Hierarchy, rows: slice) -> FloatArray:
        """Return the (n, p) integrals of a basis that go with those moves, for some starts."""
        parts = [part.select(rows) for part in self.copies]
        # Striding through the paths would thrash the cache.
        parts = [part.with_paths(np.ascontiguousarray(part.paths)) for part in parts]
        plain, *mirrored = (path_integrals(self._held(part, basis), basis) for part in parts)
        return plain + (1 - NOISE_KEPT) / 2 * (mirrored[0] - plain) if mirrored else plain

    def residuals(self, drift: Expansion) -> tuple[Bursts, Bursts]:
        """Return the independent bursts less their drift, and the same with its noise cancelled."""
        plain, *mirrored = (self._less_drift(part, drift) for part in self.copies)
        if mirrored:
            return plain, plain.with_paths((plain.paths + mirrored[0].paths) / 2)
        known = self.bursts.martingale
        return plain, plain if known is None else plain.with_paths(plain.paths - known)

    def _held(self, bursts: Bursts, basis: Hierarchy) -> Bursts:
        reach = np.where(basis.rings, np.inf, self.reach)
        low, high = basis.low - reach, basis.high + reach
        axes = range(bursts.dimension)
        if all(low[k] <= (x := bursts.paths[..., k]).min() and x.max() <= high[k] for k in axes):
            return bursts
        return bursts.with_paths(np.clip(bursts.paths, low, high))

    def _less_drift(self, bursts: Bursts, drift: Expansion) -> Bursts:
        held = self._held(bursts, drift.basis)
        residuals = compensate(held, drift.basis, drift.values)
        if held is bursts:
            return residuals
        return residuals.with_paths(residuals.paths + (bursts.paths - held.paths))


def numbers_per_burst(cancelling: Cancelling, rows: int, dimension: int) -> int:
    return (rows + 1) * dimension * (2 if cancelling.method == "martingale" else 1)
