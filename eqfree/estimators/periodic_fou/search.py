"""Finding every part of the (H, z) plane where the likelihood is high.

Whittle's approximation is scanned over the whole plane. Each of its modes then gets a box of its
own, in which the exact likelihood is tabulated. A box grows if the mode turns out to leave it.
"""

import math
from collections.abc import Iterator

import attrs
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logit

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.errors import ConvergenceError
from eqfree.estimators.periodic_fou.design import DAMPINGS
from eqfree.estimators.periodic_fou.likelihood import (
    CORRECTION_STEPS,
    Box,
    Form,
    Problem,
    Surface,
    first_axes,
)
from eqfree.kernels.toeplitz import Whitener, Whittle

LARGEST_LOGIT = float(logit(0.995))
# Points are kept within these deviances of the best: for the exact likelihood, which is more than
# any interval needs, and for Whittle's, whose error must fit in as well.
REACH, ROUGH_REACH = 14.0, 24.0
# On a record this short the exact likelihood is as cheap as Whittle's.
SHORT_STEPS = 256
# On a longer one than this, Whittle's modes are first placed accurately, and only his error is
# tabulated with the exact form.
LONG_STEPS = 5000
GRID = np.linspace(0, 1, 17)
FINE_GRID = np.linspace(0, 1, 257)
REFINE = CubicSpline(GRID, np.eye(GRID.size))(FINE_GRID).T
MOST_ZOOMS = 24
# A table is refined until its last term changes the deviance by less than this, or by more on
# an axis shorter than 1, where the terms left out fall off faster in proportion.
LAST_TERM = 0.3
MOST_NODES = 48


@attrs.frozen(eq=False)
class Scan:
    """The deviance on a fine grid of z, one for each of several H.

    Attributes
    ----------
    logits : (r,) array
    z, deviance : (r, c) arrays
        Each row spans the z within reach of that row's least deviance.
    """

    surface: Surface
    logits: FloatArray
    z: FloatArray
    deviance: FloatArray

    @property
    def least(self) -> float:
        return float(refine(self.deviance.min(axis=1)).min())

    def points(self, ceiling: float) -> tuple[FloatArray, FloatArray]:
        """Return (r,) logits and (r, 3) values of z that span the part under ``ceiling``."""
        floors = self.deviance.min(axis=1)
        rows = floors <= max(ceiling, floors.min())
        low, high = extent(self.z[rows], self.deviance[rows] <= max(ceiling, floors.min()))
        return self.logits[rows], np.hstack([low, (low + high) / 2, high])

    def dampings(self, ceiling: float) -> tuple[float, float]:
        """Return the range of z under ``ceiling``, and along the ridge in the rows next to that."""
        floors = self.deviance.min(axis=1)
        rows = _with_neighbours(_may_dip(floors, ceiling))
        ceilings = np.maximum(ceiling, floors + 1)[:, None]
        z = self.z[rows[:, None] & _with_neighbours(self.deviance <= ceilings)]
        return z.min(), z.max()


def refine(values: FloatArray) -> FloatArray:
    """Interpolate the last axis from GRID to FINE_GRID. A single value is left alone."""
    return values if values.shape[-1] == 1 else values @ REFINE


def spread(ends: tuple[float, float], grid: FloatArray = GRID) -> FloatArray:
    return np.array(ends[:1]) if ends[0] == ends[1] else ends[0] + (ends[1] - ends[0]) * grid


def scan(surface: Surface, logits: FloatArray, dampings: tuple[float, float], reach: float) -> Scan:
    """For each H, zoom in on the values of z within ``reach`` of the best."""
    # Even steps in asinh resolve both the unit root, of width 1 / N, and the far ends.
    knee = 8 / surface.problem.design.record.steps
    low, high = (np.full((logits.size, 1), math.asinh(end / knee)) for end in dampings)
    for _ in range(MOST_ZOOMS):
        places = low + (high - low) * GRID
        deviance = surface.deviance(logits, knee * np.sinh(places))
        kept = _with_neighbours(deviance <= deviance.min(axis=1, keepdims=True) + reach)
        low, high = extent(places, kept)
        if ((high - low) >= 0.37 * (places[:, -1:] - places[:, :1])).all():
            break
    places = places[:, :1] + (places[:, -1:] - places[:, :1]) * FINE_GRID
    return Scan(surface, logits, knee * np.sinh(places), refine(deviance))


def extent(places: FloatArray, kept: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return the least and the greatest kept place in each row, as columns."""
    low = places.min(axis=-1, where=kept, initial=np.inf, keepdims=True)
    return low, places.max(axis=-1, where=kept, initial=-np.inf, keepdims=True)


def _with_neighbours(kept: BoolArray) -> BoolArray:
    wider = kept.copy()
    wider[..., 1:] |= kept[..., :-1]
    wider[..., :-1] |= kept[..., 1:]
    return wider


def _may_dip(floors: FloatArray, ceiling: float) -> BoolArray:
    """Mark the rows near which the profile may fall under ``ceiling``."""
    if floors.size == 1:
        return floors <= ceiling
    # A parabola dips by at most an eighth of its second difference; twice that is allowed.
    return floors - np.pad(np.maximum(np.diff(floors, 2), 0), 1, mode="edge") / 4 <= ceiling


def modes(surface: Surface, box: Box, reach: float) -> Iterator[Scan]:
    """Yield a scan of each separate range of H that comes within ``reach`` of the best."""
    found = scan(surface, spread(box.logits), box.dampings, reach)
    floors = found.deviance.min(axis=1)
    kept = _with_neighbours(_may_dip(floors, floors.min() + reach))
    runs = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2)
    if floors.size == 1 or np.diff(runs).max() > GRID.size // 2 - 1:
        yield found
        return
    for first, stop in runs:
        part = Scan(surface, *(a[first:stop] for a in (found.logits, found.z, found.deviance)))
        inner = Box((part.logits[0], part.logits[-1]), (part.z.min(), part.z.max()))
        yield from modes(surface, inner, reach)


def _within(scans: list[Scan], reach: float) -> tuple[list[Scan], float]:
    ceiling = min(found.least for found in scans) + reach
    return [found for found in scans if found.least < ceiling], ceiling


def _bounding_box(found: Scan, ceiling: float) -> Box:
    logits = spread((found.logits[0], found.logits[-1]), FINE_GRID)
    logits = logits[_with_neighbours(refine(found.deviance.min(axis=1)) <= ceiling)]
    return Box((logits[0], logits[-1]), found.dampings(ceiling))


def _grown(
    ends: tuple[float, float], used: tuple[float, float], limits: tuple[float, float]
) -> tuple[float, float]:
    """Double a range towards each end that the used part touches."""
    width = ends[1] - ends[0]
    low = max(ends[0] - width, limits[0]) if used[0] <= ends[0] + 1e-3 * width else ends[0]
    return low, min(ends[1] + width, limits[1]) if used[1] >= ends[1] - 1e-3 * width else ends[1]


def explore(problem: Problem) -> list[Scan]:
    """Return scans of the exact likelihood that hold every point within REACH of the best."""
    design = problem.design
    steps = design.record.steps
    fixed = None if problem.hurst is None else float(logit(problem.hurst))
    logits = (-LARGEST_LOGIT, LARGEST_LOGIT) if fixed is None else (fixed, fixed)
    plane = Box(logits, (DAMPINGS.low, DAMPINGS.high))
    exact = Whitener(design.frame)
    form = exact if steps <= SHORT_STEPS else Whittle(exact)
    # The table over the whole plane has a bounded size, so its error grows with the record.
    reach = ROUGH_REACH + 1e-4 * steps
    rough = Surface(problem, first_axes(plane, steps), form, None)
    scans, ceiling = _within(list(modes(rough, plane, reach)), reach)

    def settled(form: Form, guide: Form | None, reach: float) -> tuple[list[Scan], float]:
        boxes = [_bounding_box(found, ceiling) for found in scans]
        parts = [part for box in boxes for part in _settle(problem, box, plane, form, guide, reach)]
        return _within(parts, reach)

    if steps <= LONG_STEPS:
        return settled(exact, None, REACH)[0]
    scans, ceiling = settled(form, None, ROUGH_REACH)
    return settled(exact, form, REACH)[0]


def _settle(
    problem: Problem, box: Box, plane: Box, form: Form, guide: Form | None, reach: float
) -> list[Scan]:
    """Scan a box, growing it until it holds its modes, and refining its table until accurate."""
    steps = CORRECTION_STEPS if guide else problem.design.record.steps
    axes = first_axes(box, steps)
    while max(axis.count for axis in axes) <= MOST_NODES:
        surface = Surface(problem, axes, form, guide)
        parts, ceiling = _within(list(modes(surface, box, reach)), reach)
        grown = box
        for part in parts:
            grown = Box(*map(_grown, grown, _bounding_box(part, ceiling), plane))
        if grown != box:
            box, axes = grown, first_axes(grown, steps)
            continue
        points = [part.points(ceiling) for part in parts]
        logits, z = map(np.concatenate, zip(*points, strict=True))
        limits = [LAST_TERM / np.clip(axis.high - axis.low, 0.1, 1) for axis in axes]
        coarse = [surface.error(axis, logits, z) > limits[axis] for axis in (0, 1)]
        if not any(coarse):
            return parts
        in_hurst, in_damping = (
            attrs.evolve(axis, count=axis.count + more * (1 + axis.count // 2))
            for axis, more in zip(axes, coarse, strict=True)
        )
        axes = in_hurst, in_damping
    raise ConvergenceError("The likelihood is too irregular in alpha and H to be mapped.")
