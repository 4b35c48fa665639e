"""Refusing models on which patches would converge to a wrong answer."""

from typing import Any

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError, SimulationError
from eqfree.drivers.patches.grid import DIFFERENCE
from eqfree.drivers.patches.system import PatchSystem

# A medium that varies by less than this share is taken to be uniform.
UNIFORM = 1e-6
# How many times its whole range a medium may change, at its steepest, over the patches' distance.
STEEPEST = 2.5


def require_local(system: PatchSystem, u: FloatArray, t: float, sizes: FloatArray) -> None:
    """Refuse a rate that is random, or that reaches past a point's nearest neighbours."""
    name, rates = type(system.model).__name__, system.rates(system.model, u, t)
    if not np.isfinite(rates[~system.pinned]).all():
        raise SimulationError(f"{name}.rate gives NaN or an infinity at the start.")
    corner: tuple[Any, ...] = (slice(None), 0, *[0] * len(system.axes))
    moved = u.copy()
    moved[corner] += DIFFERENCE * sizes
    changed = np.abs(system.rates(system.model, moved, t) - rates) > 0
    changed[corner] = False
    if changed.any():
        raise InputError(
            f"{name}.rate is random, or depends on more than a point's nearest neighbours. The "
            "patch scheme takes deterministic, local lattice equations."
        )


def require_smooth_medium(system: PatchSystem, u: FloatArray, t: float, sizes: FloatArray) -> None:
    """Refuse links between neighbours that, period by period, change faster than patches resolve.

    Interpolation cannot keep the flux continuous across a jump in a gap, and more patches would
    agree on the same wrong field.
    """
    dense = system.dense()
    uniform = dense.level(u)
    own = np.arange(uniform[0].size).reshape(dense.shape[1:])[dense.inner]
    for slopes, columns in dense.slopes(system.model, uniform, t, sizes):
        links = np.where(columns % uniform[0].size == own, 0.0, slopes)
        links = np.nan_to_num(np.moveaxis(links, 1, 0)).reshape(*dense.counts, -1)
        flat = links.reshape(-1, links.shape[-1])
        ranges = np.ptp(flat, axis=0)
        varies = ranges > UNIFORM * np.abs(flat).max(axis=0)
        for index, (axis, samples) in enumerate(zip(system.axes, dense.axes, strict=True)):
            jumps = np.abs(np.diff(links, axis=index))
            steep = varies & (jumps > min(STEEPEST * axis.count / samples.count, 0.5) * ranges)
            if steep.any():
                place = samples.centres[steep.nonzero()[index][0]]
                raise InputError(
                    f"The medium of {type(system.model).__name__} changes faster than "
                    f"{axis.count} patches resolve, near {place:.4g} "
                    f"on axis {index}. It must repeat every period = {axis.period} point(s), apart "
                    "from smooth variation. Correct the period, or use more patches; a random "
                    "medium or a sharp interface cannot be simulated on patches."
                )
