"""Bursts that share a label: their sums, and the fewest rows that stand for them in a fit."""

from typing import Self

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import sum_of_squares
from eqfree.core.bursts import Bursts
from eqfree.estimators.drift.regression import MOST_BLOCKS
from eqfree.kernels.fitting import groups as kernels


def dense_labels(groups: IntArray) -> IntArray:
    """Number the groups from 0, in the order of their labels."""
    groups = np.ascontiguousarray(groups, dtype=np.int64)
    labels = np.empty_like(groups)
    # A stable sort merges the ascending runs that a sampler's labels come in.
    kernels.rank(groups, groups.argsort(kind="stable"), labels)
    return labels


def group_sums(values: FloatArray, labels: IntArray, *, from_start: bool = False) -> FloatArray:
    """Add up the rows that share a dense label; ``from_start``, the changes along paths."""
    rows = np.asarray(values, dtype=np.float64).reshape((len(labels), *values.shape[1:], 1, 1)[:3])
    sums = np.zeros((labels.max() + 1, *rows.shape[1:]))
    kernels.add_rows(rows, np.ascontiguousarray(labels), from_start, sums)
    return sums.reshape(-1, *values.shape[1:])


def group_means(values: FloatArray, labels: IntArray) -> FloatArray:
    """Replace each row of (n, k) values by the mean of those with its dense label."""
    return (group_sums(values, labels) / np.bincount(labels)[:, None]).take(labels, axis=0)


@attrs.frozen(eq=False)
class Terms:
    """The rows of a regression on bursts whose instruments depend on their starts.

    Twins, from one start in one group, are a single *sample* whatever their correlation. Lone
    samples from one start in one block of the jackknife have the same instruments, so only their
    sum matters. Such a sum, or a sample in a larger group, is a *term*.

    Attributes
    ----------
    samples, terms : (bursts,) arrays
        Those that each burst belongs to.
    weights : (bursts, 1) array, or None
        Each burst's share of its sample, if there are twins.
    starts : (terms, d) array
    labels, blocks : (terms,) arrays
        Dense labels of the groups, where a sum is a group of one, and of the blocks.
    """

    samples: IntArray
    terms: IntArray
    weights: FloatArray | None
    starts: FloatArray
    labels: IntArray
    blocks: IntArray

    @classmethod
    def of(cls, bursts: Bursts) -> Self:
        groups, starts = np.ascontiguousarray(bursts.groups, dtype=np.int64), bursts.starts
        samples, leaders, labels, terms, firsts = np.empty((5, len(groups)), dtype=np.int64)
        order = groups.argsort(kind="stable")
        count = kernels.find_samples(groups, order, starts, samples, leaders, labels)
        reach = kernels.LOOK_BACK
        if (labels[reach:count] == labels[: max(count - reach, 0)]).any():
            order = np.lexsort((*starts.T, groups))  # brings the twins of large groups together
            count = kernels.find_samples(groups, order, starts, samples, leaders, labels)
        latest = np.full(MOST_BLOCKS, -1)
        found = kernels.find_terms(labels[:count], leaders, starts, latest, terms, firsts)
        firsts = firsts[:found]
        return cls(
            samples,
            terms[samples],
            (1 / np.bincount(samples))[samples, None] if count < len(groups) else None,
            starts.take(leaders[firsts], axis=0),
            dense_labels(labels[firsts]),
            labels[firsts] % MOST_BLOCKS,
        )

    @property
    def shares_noise(self) -> bool:
        """Whether any group has several starts."""
        return bool(self.labels[-1] + 1 < len(self.labels))

    def sums(self, values: FloatArray) -> FloatArray:
        """Turn a row for each burst into a row for each term."""
        return group_sums(values if self.weights is None else values * self.weights, self.terms)

    def mean_square(self, values: FloatArray) -> FloatArray:
        """Return the mean square over the samples of (bursts, k) values."""
        if self.weights is not None:
            values = group_sums(values * self.weights, self.samples)
        return sum_of_squares(values) / len(values)
