"""Antithetic twins: bursts of a compiled model on negated noise.

The mean of a burst and its twin is free of the part of the noise that is linear in the normals.
"""

import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.bursts import Bursts
from eqfree.core.seeds import MIRRORED
from eqfree.drivers.clock import Clock
from eqfree.micro.compiled import CompiledModel
from eqfree.sampling.sampler import FreshStream, Sampler

TRIAL_PAIRS = 64
# A trial of that size shows a gain this large by chance in under one case of twenty.
CLEAR_GAIN = 1.6
LARGEST_GAIN = 100.0


def sample_twins(
    sampler: Sampler, starts: FloatArray, times: FloatArray, stream: FreshStream, labels: IntArray
) -> tuple[Bursts, Bursts]:
    """Run a burst from each start, and its twin, which joins its group."""
    common = np.concatenate([labels, labels | MIRRORED])
    both = sampler.sample(np.tile(starts, (2, 1)), times, 1, stream=stream, common=common)
    bursts = both.select(slice(len(starts)))
    return bursts, bursts.with_paths(both.paths[len(starts) :])


def twin_gain(sampler: Sampler, x: FloatArray, clock: Clock, healing: int) -> float:
    """Measure the factor by which twins cut the variance at equal cost; 1 if it is not clear."""
    if not isinstance(sampler.model, CompiledModel):
        return 1.0
    starts, labels = np.tile(x, (TRIAL_PAIRS, 1)), np.arange(TRIAL_PAIRS)
    pair = sample_twins(sampler, starts, clock.times(), sampler.fresh_stream(), labels)
    moves = np.array([bursts.paths[:, -1] - bursts.paths[:, healing] for bursts in pair])
    alone, paired = moves.var(axis=1).mean(axis=0), 2 * moves.mean(axis=0).var(axis=0)
    gains = alone[alone > 0] / np.maximum(paired, alone / LARGEST_GAIN)[alone > 0]
    return float(gains.min()) if gains.size and gains.min() > CLEAR_GAIN else 1.0
