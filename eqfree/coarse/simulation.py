"""Simulating a fitted coarse equation."""

import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.region import MARGIN, Region
from eqfree.core.arrays import FloatArray, RngLike
from eqfree.core.errors import InputError
from eqfree.core.limits import MOST_VALUES, require_size
from eqfree.core.seeds import draw_entropy, stream_key
from eqfree.kernels.field_paths import run_paths
from eqfree.kernels.streams import LANES, NOISE, new_states, seed_lanes
from eqfree.kernels.threads import map_threads

# A step is at most this share of the fastest relaxation time in the region, and its noise at most
# this share of the box's width. Heun's method then gets variances right to about 0.2%.
RELAXATION_SHARE = 0.08
SPREAD_SHARE = 0.02
MOST_STEPS = 1e12
# Paths may spend this share of their time beyond the data.
MOST_OUTSIDE = 0.01


def simulate_paths(
    drift: Expansion,
    diffusion: Expansion,
    region: Region,
    walls: FloatArray,
    start: FloatArray,
    times: FloatArray,
    count: int,
    rng: RngLike,
) -> FloatArray:
    """Return (count, m, d) paths from ``start``, reflected at ``walls`` (2, d)."""
    drift, diffusion = drift.active(), diffusion.active()
    intervals = np.diff(times)
    counts = np.floor(intervals * _steps_per_time(drift, diffusion, region)) + 1
    require_size("steps", max(count, LANES) * counts.sum(), MOST_STEPS, "Run fewer, shorter paths.")
    require_size("recorded values", count * times.size * start.size, MOST_VALUES, "Record less.")
    basis = drift.basis.joined(diffusion.basis)
    centre, half = basis.centre + start - region.wrapped(start), basis.half
    rows, columns = np.triu_indices(start.size)
    slack = np.where(basis.rings, np.inf, MARGIN * region.width)
    limits = (np.array([region.low - slack, region.high + slack]) - basis.centre) / half
    setting = (
        (start - centre) / half,
        intervals / counts,
        counts.astype(np.int64),
        basis.layout,
        drift.on(basis).values / half,
        diffusion.on(basis).values / (half[rows] * half[columns]),
        limits,
        (walls - centre) / half,
    )
    key, paths = stream_key(draw_entropy(rng)), np.zeros((count, times.size, start.size))

    def run_block(first: int) -> float:
        states = new_states()
        seed_lanes(states, key, np.arange(first, first + LANES), NOISE)
        return run_paths(*setting, states, paths[first : first + LANES])

    outside = sum(map_threads(run_block, range(0, count, LANES))) / (count * counts.sum())
    if outside > MOST_OUTSIDE:
        raise InputError(
            f"The paths spent {min(outside, 1):.0%} of their time outside the data of the field, "
            "where it is not known. Simulate for less time, or fit the field over a wider box."
        )
    paths *= half
    paths += centre
    paths[:, 0] = start
    return paths


def _steps_per_time(drift: Expansion, diffusion: Expansion, region: Region) -> float:
    grid = region.grid()
    rate = np.abs(np.linalg.eigvals(drift.jacobian(grid))).max()
    rows, columns = np.triu_indices(grid.shape[1])
    spread = (diffusion(grid)[:, rows == columns] / region.width**2).max()
    speed = (np.abs(drift(grid)) / region.width).max()
    return float(max(rate / RELAXATION_SHARE, spread / SPREAD_SHARE**2, speed / SPREAD_SHARE))
