"""Jackknife errors for any smooth function of means along paths.

A *jackknifed* array holds a statistic of all the data, and then the same statistic with each block
left out in turn. Arithmetic on jackknifed arrays gives jackknifed arrays, so errors of ratios and
of differences between estimators need no formula.
"""

import itertools
import math
from typing import Self

import attrs
import numpy as np
from scipy.special import stdtrit

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import ScaleError
from eqfree.core.estimate import Estimate
from eqfree.core.uncertainty import student_quantile
from eqfree.estimators.drift.groups import dense_labels, group_sums
from eqfree.estimators.drift.regression import MOST_BLOCKS

WANTED_BLOCKS = 32
LEAST_BLOCKS = 8
# An estimate runs about ten checks, whose tails are a little heavier than Student's. At this level
# for each, under one sound data set in a hundred is refused.
FALSE_ALARMS = 1e-4
# In variances. Noise alone passes this one time in twelve.
NOISE_CUT = 3.0


@attrs.frozen(eq=False)
class Blocks:
    """Independent groups of bursts, each cut into ``parts`` stretches of time if they are few."""

    labels: IntArray
    parts: int

    @classmethod
    def of(cls, groups: IntArray, steps: int, least_steps: float, need: str) -> Self:
        """Make blocks of at least ``least_steps``; ``need`` says in words how long that is."""
        labels = dense_labels(groups) % MOST_BLOCKS
        count = int(labels.max()) + 1
        parts = min(math.ceil(WANTED_BLOCKS / count), int(steps / least_steps))
        if count * parts < LEAST_BLOCKS:
            raise ScaleError(
                f"The data are too short. This estimate needs {LEAST_BLOCKS} independent stretches "
                f"of {need}, which is {math.ceil(least_steps)} recorded steps each, and has "
                f"{count} path(s) of {steps} steps. Record longer or more paths."
            )
        return cls(labels, parts)

    def sums(self, terms: FloatArray) -> FloatArray:
        """Return each block's sum of (n, k) ``terms``, which run along each path."""
        stretches = np.add.reduceat(terms, self._edges(terms)[:-1], axis=1)
        return np.concatenate([np.bincount(self.labels, column) for column in stretches.T])

    def products(self, left: FloatArray, right: FloatArray) -> FloatArray:
        """Return each block's sums of products of (p, n, k) and (q, n, k) terms, as (., p, q)."""
        parts = [slice(*ends) for ends in itertools.pairwise(self._edges(left[0]))]
        each = (left[..., k].swapaxes(0, 1) @ right[..., k].transpose(1, 2, 0) for k in parts)
        return np.concatenate([group_sums(part, self.labels) for part in each])

    def means(self, terms: FloatArray) -> FloatArray:
        """Return the jackknifed mean of such terms."""
        sums = self.sums(terms)
        counts = np.outer(np.diff(self._edges(terms)), np.bincount(self.labels)).ravel()
        return (sums.sum() - np.append(0, sums)) / (counts.sum() - np.append(0, counts))

    def _edges(self, terms: FloatArray) -> IntArray:
        return np.arange(self.parts + 1) * terms.shape[1] // self.parts


def jackknife_error(statistic: FloatArray) -> float:
    return float(statistic[1:].std() * math.sqrt(statistic.size - 2))


def is_nonzero(statistic: FloatArray, slack: float) -> bool:
    """Say whether a jackknifed statistic is clearly further than ``slack`` from zero."""
    quantile = stdtrit(statistic.size - 2, 1 - FALSE_ALARMS / 2)
    return not abs(statistic[0]) <= slack + quantile * jackknife_error(statistic)


def excess(gap: float, error: float) -> float:
    """Return the part of a gap's size that its standard error does not readily explain."""
    return math.sqrt(max(gap**2 - NOISE_CUT * error**2, 0.0))


def from_logarithm(logarithm: FloatArray, other_error: float = 0.0) -> Estimate:
    """Turn the jackknifed logarithm of a positive quantity into its Estimate."""
    error = math.hypot(jackknife_error(logarithm), other_error)
    reach = student_quantile(logarithm.size - 2) * error
    value = np.exp(logarithm[0])
    return Estimate(value, value * error, value * math.exp(-reach), value * math.exp(reach))
