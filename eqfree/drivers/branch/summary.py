"""From a walk to its record."""

from collections.abc import Sequence

import attrs
import numpy as np

from eqfree.core.estimate import Estimate
from eqfree.core.results.branch import Branch, Event
from eqfree.core.spectrum import is_stable
from eqfree.drivers.branch.problem import Problem
from eqfree.drivers.branch.station import Station


def summarise(
    problem: Problem,
    stations: Sequence[Station],
    ends: tuple[str, str],
    events: Sequence[Event],
    converged: bool,
) -> Branch:
    size = problem.start.size
    leading = min((station.rates.shape[0] for station in stations), default=size - 1)
    rates = _stacked([station.rates[:leading] for station in stations], leading)
    return Branch(
        parameter_name=problem.parameter,
        parameter=np.array([station.point[-1] for station in stations]),
        x=_stacked([station.x for station in stations], size - 1),
        across=np.reshape([station.across for station in stations], (-1, size)),
        rates=rates,
        frequencies=_stacked([station.frequencies[:leading] for station in stations], leading),
        stable=rates.value[:, 0] < 0,
        decided=np.array([is_stable(station.rates) is not None for station in stations], bool),
        events=tuple(sorted(events, key=lambda event: event.index)),
        ends=ends,
        variables=problem.variables,
        converged=converged,
        cost=problem.sampler.cost - problem.spent_before,
        provenance=problem.sampler.provenance,
    )


def _stacked(rows: Sequence[Estimate], columns: int) -> Estimate:
    parts = np.reshape([attrs.astuple(row) for row in rows], (-1, 4, columns))
    return Estimate(*parts.swapaxes(0, 1))
