"""From a user's records to one checked array, its blocks and its region."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Self

import attrs
import numpy as np

from eqfree.coarse.region import MOST_SITES, Region
from eqfree.core.arrays import BoolArray, FloatArray, IntArray
from eqfree.core.errors import InputError, ScaleError
from eqfree.core.inputs import as_floats
from eqfree.core.variables import Variable, as_variables, box
from eqfree.kernels.series_sums import Source
from eqfree.kernels.threads import map_threads

MOST_VARIABLES = 20
LEAST_STEPS = 100
LEAST_VALUES = 8
LEAST_BLOCKS, MOST_BLOCKS = 10, 64
# The box holds the states that this many blocks reach, so one excursion does not stretch it.
VISITS = 3
# Under this many samples, threads cost more than they save.
THREADED_SAMPLES = 50_000
# An angle whose data leave this many of ARC_BINS bins empty in a row is fitted as a line.
ARC_BINS, EMPTY_ARC = 64, 8
# A step of this share of a period might have gone the other way round.
AMBIGUOUS_TURN, MOST_AMBIGUOUS = 0.4, 1e-3
# Variables whose correlation matrix has a smaller eigenvalue repeat one another.
COLLINEAR = 1e-10


@attrs.frozen(eq=False)
class Records:
    """All records end to end, with NaN between them.

    Attributes
    ----------
    samples : (N, d) array
        Periodic variables are continuous within a record.
    edges : (blocks + 1,) array
        Where the jackknife's blocks begin. Each holds as many steps as any other.
    steps
        The pairs of neighbouring samples that have no gap.
    """

    samples: FloatArray
    edges: IntArray
    steps: int
    region: Region
    variables: tuple[Variable, ...]

    @classmethod
    def read(cls, values: Any, variables: Iterable[Variable | str] | None) -> Self:
        records = _split(values)
        samples = _joined([_as_columns(record) for record in records])
        if variables is None:
            variables = _column_names(records[0])
        named = as_variables(variables, samples.shape[1])
        present = np.asarray(~np.isnan(samples).any(axis=1))
        edges, steps = _blocks(present)
        for axis, variable in enumerate(named):
            if variable.period:
                samples = samples.copy()
                samples[present, axis] = _continuous(samples[:, axis], present, variable)
        rows = np.linspace(0, np.count_nonzero(present) - 1, min(MOST_SITES, steps)).astype(int)
        sites = samples[rows if present.all() else np.flatnonzero(present)[rows]]
        return cls(samples, edges, steps, _region(samples, edges, sites, named), named)

    @property
    def source(self) -> Source:
        return self.samples, (self.region.low + self.region.high) / 2, 2 / self.region.width

    def sum_blocks(
        self, kernel: Callable[..., tuple[FloatArray, ...]], *setting: Any
    ) -> list[FloatArray]:
        """Run a kernel on each block, and stack each of its outputs as (blocks, ...)."""
        source, workers = self.source, None if self.steps > THREADED_SAMPLES else 1
        spans = list(zip(self.edges[:-1].tolist(), self.edges[1:].tolist(), strict=True))
        sums = map_threads(lambda span: kernel(source, *span, *setting), spans, workers)
        return [np.array(part) for part in zip(*sums, strict=True)]


def _split(values: Any) -> list[Any]:
    """Tell a list of records from one record, whose rows may be plain lists."""
    if isinstance(values, list | tuple) and len(values):
        first = values[0]
        is_row = isinstance(first, list | tuple) and len(first) <= MOST_VARIABLES
        if np.iterable(first) and not (is_row and not any(map(np.iterable, first))):
            return list(values)
    return list(values) if getattr(values, "ndim", 0) == 3 and len(values) else [values]


def _as_columns(record: Any) -> FloatArray:
    if np.ma.isMaskedArray(record):
        record = np.ma.filled(record.astype(float), np.nan)
    array = as_floats(record, "values", gaps=True)
    columns = array[:, None] if array.ndim == 1 else array
    if columns.ndim != 2 or not 0 < columns.shape[1] <= MOST_VARIABLES:
        raise InputError(
            f"A record must have shape (samples,) or (samples, variables), with at most "
            f"{MOST_VARIABLES} variables, not {array.shape}. Pass several records as a list of "
            "arrays."
        )
    return columns


def _joined(records: list[FloatArray]) -> FloatArray:
    widths = sorted({record.shape[1] for record in records})
    if len(widths) > 1:
        raise InputError(f"All records must have the same variables, but have {widths} columns.")
    if len(records) == 1:
        return np.require(records[0], requirements=["C", "W", "A"])
    gap = np.full((1, widths[0]), np.nan)
    return np.ascontiguousarray(np.vstack([part for record in records for part in (record, gap)]))


def _column_names(record: Any) -> list[str] | None:
    """Take the names of a pandas object's columns, where they are text."""
    names = list(getattr(record, "columns", [getattr(record, "name", None)]))
    return names if all(isinstance(name, str) for name in names) else None


def _blocks(present: BoolArray) -> tuple[IntArray, int]:
    whole = present[1:] & present[:-1]
    steps = int(np.count_nonzero(whole))
    if steps < LEAST_STEPS:
        raise InputError(
            f"The series is too short: it has {steps} steps between neighbouring samples of one "
            f"record, and a fit needs at least {LEAST_STEPS}."
        )
    count = min(max(math.isqrt(steps) // 2, LEAST_BLOCKS), MOST_BLOCKS)
    firsts = np.arange(count) * steps // count
    return np.append(firsts if whole.all() else np.flatnonzero(whole)[firsts], present.size), steps


def _continuous(column: FloatArray, present: BoolArray, variable: Variable) -> FloatArray:
    """Unwrap an angle. Data that stay on an arc are all put on the same turn."""
    period = variable.period
    assert period is not None
    turns = np.diff(column) / period
    ambiguous = np.count_nonzero(np.abs(turns - np.round(turns)) > AMBIGUOUS_TURN)
    if ambiguous > MOST_AMBIGUOUS * turns.size:
        raise ScaleError(
            f"{variable.name} is sampled too slowly: {ambiguous:,} of its steps are nearly half a "
            "period long, so they may have gone either way round. Record it more often."
        )
    angles = column[present]
    bins = (angles / period % 1 * ARC_BINS).astype(int) % ARC_BINS
    used = np.flatnonzero(np.bincount(bins))
    gaps = np.diff(used, append=used[0] + ARC_BINS)
    if gaps.max() <= EMPTY_ARC:
        return np.unwrap(angles, period=period)
    cut = (used[gaps.argmax()] + (gaps.max() + 1) / 2) * period / ARC_BINS
    whole_turns = np.floor((angles - cut) / period)
    return angles - period * (whole_turns - whole_turns[0])


def _region(
    samples: FloatArray, edges: IntArray, sites: FloatArray, variables: tuple[Variable, ...]
) -> Region:
    lows, highs = np.sort(
        [pick.reduceat(samples, edges[:-1]) for pick in (np.fmin, np.fmax)], axis=1
    )
    low, high = lows[VISITS - 1].copy(), highs[-VISITS].copy()
    floor, ceiling = box(variables)
    for axis, variable in enumerate(variables):
        least, most = lows[0, axis], highs[-1, axis]
        if not low[axis] < high[axis] or np.ptp(sites[:, axis]) == 0:
            raise InputError(f"{variable.name} is constant, or nearly always so. Leave it out.")
        if (count := np.unique(sites[:, axis]).size) < LEAST_VALUES:
            raise InputError(
                f"{variable.name} takes only {count} values, so it jumps and does not diffuse."
            )
        if least < floor[axis] or most > ceiling[axis]:
            raise InputError(
                f"{variable.name} runs from {least:g} to {most:g}, outside its bounds "
                f"{variable.bounds}."
            )
        if variable.period and most - least > variable.period * (1 - EMPTY_ARC / ARC_BINS):
            low[axis] = -variable.period / 2
            high[axis] = low[axis] + variable.period
    scaled = (sites - low) / (high - low)
    if np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(scaled.T)))[0] < COLLINEAR:
        raise InputError("One variable is a linear combination of the others. Leave it out.")
    periods = np.array([variable.period or 0.0 for variable in variables])
    return Region.around(low, high, periods, Region(low, high, periods, sites).wrapped(sites))
