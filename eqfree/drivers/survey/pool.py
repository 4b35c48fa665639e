"""The bursts that a driver has run around its present centre."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import Coefficients
from eqfree.core.bursts import Bursts

# Enough for 2%.
KICK_BURSTS = 256


@attrs.frozen(eq=False, slots=False)
class Batch:
    """Bursts from one centre, then the two edge bursts of each group.

    A *group* is three bursts on common noise: from the centre, and from two opposite edges. The
    other bursts from the centre are *singles*. Singles fix the value of the drift, and the
    differences within groups fix its shape. The last ``scattered`` singles start a little way off.
    ``twins`` are the same bursts on negated noise, if those were run.
    """

    centre: FloatArray
    radius: FloatArray
    groups: int
    bursts: Bursts
    scattered: int = 0
    twins: Bursts | None = None

    @functools.cached_property
    def rounding(self) -> FloatArray:
        """How far the lift typically put a burst from the start that was asked for."""
        return rounding_of(self.bursts)

    def central(self, most: int | None = None) -> Bursts:
        """Return the bursts from the centre, which are independent."""
        count = len(self.bursts) - 2 * self.groups - self.scattered
        return self.bursts.select(slice(min(count, most or count)))

    def central_copies(self, most: int) -> list[Bursts]:
        """Return the first ``most`` bursts from the centre, and then any twins of them."""
        rows = slice(len(self.central(most)))
        return [part.select(rows) for part in (self.bursts, self.twins) if part]

    def grouped(self) -> Bursts:
        """Return the groups' bursts from the centre, then from one edge, then from the other."""
        return self.bursts.select(self._group_rows(self.groups))

    def grouped_copies(self, most: int) -> list[Bursts]:
        """Return the first ``most`` groups, as ``grouped`` does, and then any twins of them."""
        rows = self._group_rows(min(self.groups, most))
        return [part.select(rows) for part in (self.bursts, self.twins) if part]

    def _group_rows(self, groups: int) -> IntArray:
        firsts = [0, len(self.bursts) - 2 * self.groups, len(self.bursts) - self.groups]
        return np.add.outer(firsts, np.arange(groups)).ravel()


@attrs.frozen(eq=False, slots=False)
class Pool:
    """Batches on one clock."""

    batches: Sequence[Batch] = ()

    @functools.cached_property
    def bursts(self) -> Bursts:
        parts = [part for batch in self.batches for part in (batch.bursts, batch.twins) if part]
        return Bursts.concatenate(parts)

    @functools.cached_property
    def kicks(self) -> FloatArray:
        """(d, d) rows whose outer products add up to the variance rate over one recorded step."""
        central = self.largest.central(KICK_BURSTS)
        steps = np.diff(central.paths, axis=1)
        steps = (steps - steps.mean(axis=0)).reshape(-1, central.dimension)
        return np.linalg.qr(steps, mode="r") / np.sqrt(len(central) * central.duration)

    @functools.cached_property
    def distinct(self) -> IntArray:
        """How many values each variable has taken, which on a lattice may be few."""
        values = np.concatenate([batch.grouped().paths[:, ::4] for batch in self.batches])
        return np.array([np.unique(column).size for column in values.T])

    @property
    def groups(self) -> int:
        return sum(batch.groups for batch in self.batches)

    @property
    def largest(self) -> Batch:
        return max(reversed(self.batches), key=lambda batch: len(batch.bursts))

    def __len__(self) -> int:
        return sum(len(batch.bursts) + len(batch.twins or ()) for batch in self.batches)

    def plus(self, batch: Batch) -> "Pool":
        return Pool([*self.batches, batch])

    def near(self, centre: FloatArray, radius: FloatArray) -> "Pool":
        """Keep the batches whose starts a polynomial on this radius can still describe."""
        kept = [
            batch
            for batch in self.batches
            if (np.abs(batch.centre - centre) + batch.radius <= 1.9 * radius).all()
        ]
        return self if len(kept) == len(self.batches) else Pool(kept)


def rounding_of(bursts: Bursts) -> FloatArray:
    return np.sqrt(np.square(bursts.paths[:, 0] - bursts.starts).mean(axis=0))


def merged(first: Coefficients, second: Coefficients, share: float) -> Coefficients:
    """Average two fits to independent data, in one basis. ``share`` is the second's weight."""
    parts = [(1 - share) * first.deviations, share * second.deviations]
    if parts[0].shape == parts[1].shape and np.isfinite(first.freedom):
        deviations = parts[0] + parts[1]  # as if each block held data of both
    else:
        flat = np.concatenate(parts).reshape(-1, first.values.size)
        deviations = np.linalg.qr(flat).R.reshape(-1, *first.values.shape)
    return Coefficients(
        (1 - share) * first.values + share * second.values, deviations, first.freedom
    )
