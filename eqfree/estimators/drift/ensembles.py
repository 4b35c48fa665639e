"""Several ensembles of bursts, such as one for each phase of a forcing, taken as one sample."""

from collections.abc import Sequence

import numpy as np

from eqfree.core.arrays import IntArray
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError
from eqfree.estimators.drift.groups import dense_labels

# Errors are taken across independent groups, and fewer than this give no usable covariance.
LEAST_GROUPS = 20


def as_ensembles(bursts: Bursts | Sequence[Bursts]) -> tuple[list[Bursts], list[IntArray]]:
    """Return ensembles of one variable, and for each its bursts' clusters, numbered from 0.

    Equal group labels in two ensembles are one cluster, since a sampler's may share noise. A
    user's own bursts with no labels are all independent.
    """
    parts = list(bursts) if isinstance(bursts, Sequence) else [bursts]
    if not parts or not all(isinstance(part, Bursts) for part in parts):
        raise InputError("bursts must be an eq.Bursts, or a list of them.")
    if any(part.dimension != 1 for part in parts):
        raise InputError("This fit is for bursts of one coarse variable.")
    owners = np.repeat(
        [number if _is_unlabelled(part) else -1 for number, part in enumerate(parts)],
        [len(part) for part in parts],
    )
    labels = dense_labels(np.concatenate([part.groups for part in parts]))
    clusters = dense_labels(owners * len(labels) + labels)
    if clusters.max() + 1 < LEAST_GROUPS:
        raise InputError(
            f"Too few bursts: {clusters.max() + 1} independent group(s), and {LEAST_GROUPS} are "
            "needed to measure the error."
        )
    return parts, np.split(clusters, np.cumsum([len(part) for part in parts[:-1]], dtype=int))


def _is_unlabelled(bursts: Bursts) -> bool:
    return bursts.provenance is None and np.array_equal(bursts.groups, np.arange(len(bursts)))
