"""The zeros of a fitted drift."""

import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.region import Region
from eqfree.core.arrays import FloatArray

# Newton's method starts from a lattice that is finer than any basis of that dimension.
LATTICE_POINTS = {1: 1025, 2: 41, 3: 13}
NEWTON_STEPS = 60
# Lengths are in widths of the box.
LONGEST_STEP = 0.1
CONVERGED = 1e-10
SAME_ZERO = 1e-6


def find_zeros(drift: Expansion, region: Region, margin: float = 0.0) -> FloatArray:
    """Return the zeros in the region or its margin, as (n, d), sorted by first coordinate."""
    drift, width = drift.active(), region.width
    x = region.grid(LATTICE_POINTS.get(width.size))
    found = [x[:0]]
    for _ in range(NEWTON_STEPS):
        jacobian = drift.jacobian(x) * width / width[:, None]
        regular = np.linalg.slogdet(jacobian)[0] != 0
        x = x[regular]
        step = np.linalg.solve(jacobian[regular], (drift(x) / width)[..., None])[..., 0]
        length = np.abs(step).max(axis=1, keepdims=True)
        x = region.wrapped(x - width * step * LONGEST_STEP / np.maximum(length, LONGEST_STEP))
        # Far from the origin, the state's own rounding sets the limit.
        done = length[:, 0] < CONVERGED + 4 * (np.spacing(np.abs(x)) / width).max(axis=1)
        found.append(x[done])
        x = x[~done & (np.abs(x - region.low - width / 2) < width).all(axis=1)]
    zeros = np.concatenate(found)
    zeros = zeros[region.holds(zeros, margin)]
    distinct = []
    while len(zeros):
        distinct.append(zeros[0])
        zeros = zeros[separation(zeros, zeros[0], region).max(axis=1) > SAME_ZERO]
    return np.array(sorted(distinct, key=tuple)).reshape(-1, width.size)


def separation(x: FloatArray, point: FloatArray, region: Region) -> FloatArray:
    """Measure from ``point`` on each axis, in widths of the box, the short way round a ring."""
    shares = np.abs(x - point) / region.width
    return np.where(region.rings, np.abs(shares - np.round(shares)), shares)


def zero_deviations(drift: Expansion, x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the deviations of a zero, (k, d), and of the Jacobian there, (k, d, d)."""
    shifts = -drift.deviations_at(x[None])[:, 0] @ np.linalg.inv(drift.jacobian(x)).T
    # The Jacobian is also taken at the wrong place, by as much as the zero is off.
    steps = np.diag(1e-3 * drift.basis.half)
    bends = (drift.jacobian(x + steps) - drift.jacobian(x - steps)) / 2
    moved = np.tensordot(shifts / np.diag(steps), bends, axes=1)
    return shifts, drift.deviations.swapaxes(1, 2) @ drift.basis.gradient(x) + moved
