"""From a user's arguments to the patches along each axis."""

import math
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.errors import InputError
from eqfree.core.inputs import as_count, as_floats, as_positive
from eqfree.drivers.patches.axis import SPECTRAL, Axis
from eqfree.micro.patch import PatchModel

FEWEST_PATCHES = 3
DEFAULT_PATCHES = {1: 16, 2: 8}
# One-sided stencils on evenly spaced patches lose stability beyond order 8, which the check takes.
HIGHEST_ORDER = 6
MOST_PATCHES = 1024
MOST_SPECTRAL_PATCHES = 128
# The sparse factors of the implicit steps fill in far more on a plane.
MOST_UNKNOWNS = {1: 50_000, 2: 12_000}


def lay_out(
    model: PatchModel,
    domain: ArrayLike,
    periodic: Any,
    patches: Any,
    size: Any,
    order: int | str,
) -> list[Axis]:
    name, ends = type(model).__name__, np.array(as_floats(domain, "domain"), ndmin=2)
    if ends.shape not in ((1, 2), (2, 2)) or (ends[:, 0] >= ends[:, 1]).any():
        raise InputError("domain must be (low, high), or two such pairs, with low under high.")
    if order != SPECTRAL and order not in range(2, HIGHEST_ORDER + 1, 2):
        raise InputError(f"order must be 2, 4, 6 or {SPECTRAL!r}, not {order!r}.")
    for attribute in ("spacing", "period"):
        if not hasattr(model, attribute):
            raise InputError(f"{name} must define {attribute}; see eq.PatchModel.")
    given = {
        f"{name}.spacing": model.spacing,
        f"{name}.period": model.period,
        "periodic": periodic,
        "patches": patches,
        "size": size,
    }
    columns = [_per_axis(value, label, len(ends)) for label, value in given.items()]
    order = order if isinstance(order, str) else int(order)
    return [_axis(name, len(ends), order, *row) for row in zip(*ends.T, *columns, strict=True)]


def _per_axis(value: Any, name: str, rank: int) -> list[Any]:
    values = list(value) if np.ndim(value) else [value] * rank
    if len(values) != rank:
        raise InputError(f"{name} must be one value, or one for each of {rank} direction(s).")
    return values


def _axis(name: str, rank: int, order: int | str, low: float, high: float, *given: Any) -> Axis:
    spacing, period, periodic, count, size = given
    spacing, period = as_positive(spacing, f"{name}.spacing"), as_count(period, f"{name}.period")
    periods = (high - low) / (spacing * period)
    if abs(periods - round(periods)) > 1e-6 + 1e-12 * periods or periods > 1e12:
        raise InputError(
            f"The domain from {low:g} to {high:g} must hold a whole number of the medium's periods "
            f"of {period} x {spacing:g}, up to 1e12, but holds {periods:.9g}."
        )
    size = period * math.ceil(2 / period) if size is None else as_count(size, "size")
    if size % period:
        raise InputError(f"size must be a multiple of the medium's period, {period}, not {size}.")
    axis = Axis(
        low=float(low),
        spacing=spacing,
        cells=round(periods) * period,
        period=period,
        periodic=bool(periodic),
        count=as_count(
            DEFAULT_PATCHES[rank] if count is None else count, "patches", FEWEST_PATCHES
        ),
        size=size,
        order=order,
    )
    if axis.count > most_patches(axis):
        raise InputError(
            f"At order {order} a direction takes up to {most_patches(axis)} patches, not {count}."
        )
    if not (axis.fits and finer([axis], check=True)[0].count > axis.count):
        raise InputError(
            f"{axis.count} patches of {size} points leave no gaps worth the name on a lattice of "
            f"{axis.cells} points: the check needs room for more. Use fewer or "
            "smaller patches, or simulate the whole lattice."
        )
    return axis


def most_patches(axis: Axis) -> int:
    return MOST_SPECTRAL_PATCHES if axis.order == SPECTRAL else MOST_PATCHES


def too_large(axes: list[Axis], fields: int) -> str | None:
    """Say which limit these patches pass, if any."""
    unknowns, most = fields * math.prod(a.count * a.size for a in axes), MOST_UNKNOWNS[len(axes)]
    if unknowns > most:
        return f"{unknowns:,} unknowns, past the limit of {most:,} in {len(axes)} dimension(s)"
    if any(axis.count > most_patches(axis) for axis in axes):
        return f"over {most_patches(axes[0])} patches in a direction, which is the limit"
    return None


def finer(axes: list[Axis], check: bool, factor: float = 1.5) -> list[Axis]:
    """Return up to ``factor`` times the patches, as many as fit.

    A ``check`` has a higher order too.
    """
    result = []
    for axis in axes:
        order = axis.order if isinstance(axis.order, str) else axis.order + 2 * check
        changed = attrs.evolve(axis, order=order)
        counts = range(math.ceil(factor * axis.count), axis.count, -1)
        trials = (attrs.evolve(changed, count=count) for count in counts)
        result.append(next((trial for trial in trials if trial.fits), axis))
    return result
