"""The checked arguments of ``trace_branch``."""

import numbers
from collections.abc import Callable
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.cost import Cost
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_floats, as_positive, unknown_name
from eqfree.core.results.branch import Branch, Event
from eqfree.core.variables import Variable
from eqfree.drivers.common.arguments import checked_start, checked_tolerance
from eqfree.drivers.common.reporting import LOGGER, Callback, stop_if_asked
from eqfree.estimators.protocol import Estimator, as_estimator
from eqfree.micro.model import MicroModel
from eqfree.micro.parameters import parameter_fields
from eqfree.sampling.sampler import Sampler, as_sampler

DEFAULT_PARAMETER_TOL = 0.01


@attrs.frozen(kw_only=True, eq=False)
class Problem:
    """What to trace.

    Attributes
    ----------
    start : (d + 1,) array
        The user's x0, then the value of the parameter that ``sampler`` has.
    switch
        The branch point whose crossing branch is wanted, if any. ``start`` is then its place.
    """

    sampler: Sampler
    start: FloatArray
    parameter: str
    bounds: tuple[float, float]
    tol: FloatArray | None
    parameter_tol: float
    estimator: Estimator
    callback: Callback | None
    burst: float | None
    switch: Event | None
    spent_before: Cost

    @classmethod
    def checked(
        cls,
        source: Sampler | MicroModel,
        x0: ArrayLike | Event,
        parameter: str,
        bounds: ArrayLike,
        tol: ArrayLike | None,
        parameter_tol: float | None,
        estimator: Estimator,
        callback: Callback | None,
        burst: float | None,
    ) -> Self:
        sampler, switch = as_sampler(source), None
        value = _own_value(sampler.model, parameter)
        if isinstance(x0, Event):
            if x0.crossing is None:
                raise InputError(f"No other branch crosses at a {x0.kind} event. Give a state x0.")
            switch, value = x0, float(x0.parameter.value)
            x0 = switch.x.value
        low, high = _checked_bounds(sampler, parameter, bounds, value)
        sampler, start = checked_start(sampler.with_params(**{parameter: value}), x0, "x0")
        if parameter_tol is None:
            parameter_tol = DEFAULT_PARAMETER_TOL * (high - low)
        return cls(
            sampler=sampler,
            start=np.append(start, value),
            parameter=parameter,
            bounds=(low, high),
            tol=checked_tolerance(sampler, tol, start.size),
            parameter_tol=as_positive(parameter_tol, "parameter_tol"),
            estimator=as_estimator(estimator),
            callback=callback,
            burst=None if burst is None else as_positive(burst, "burst"),
            switch=switch,
            spent_before=sampler.cost,
        )

    @property
    def width(self) -> float:
        return self.bounds[1] - self.bounds[0]

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.sampler.variables(self.start.size - 1)

    def difference(self, point: FloatArray, other: FloatArray) -> FloatArray:
        """Subtract two points, the short way round any periodic variable."""
        gap = point - other
        for axis, variable in enumerate(self.variables):
            if variable.period:
                gap[axis] -= variable.period * np.round(gap[axis] / variable.period)
        return gap

    def report(self, points: int, partial: Callable[[], Branch]) -> None:
        """Log the progress, and raise ``Stopped`` if the callback asks."""
        LOGGER.info("%d points; %s", points, self.sampler.cost)
        stop_if_asked(self.callback, partial)

    def describe(self, point: FloatArray) -> str:
        x = np.array2string(point[:-1], precision=4, threshold=6)
        return f"{self.parameter} = {point[-1]:.6g}, x = {x}"


def _own_value(model: MicroModel, parameter: str) -> float:
    """Return the model's value of a field that can vary continuously."""
    fields, owner = parameter_fields(type(model)), type(model).__name__
    if not isinstance(parameter, str):
        raise InputError(f"parameter must be the name of a field of {owner}, not {parameter!r}.")
    if parameter not in fields:
        raise unknown_name(f"parameter of {owner}:", parameter, fields)
    declared: Any = fields[parameter].type
    value = getattr(model, fields[parameter].name)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputError(f"{owner}.{parameter} is {value!r}: only a real number can be varied.")
    if declared in (int, "int") or (declared is None and isinstance(value, numbers.Integral)):
        raise InputError(
            f"{owner}.{parameter} is an integer, and a branch needs a parameter that varies "
            "continuously. If it can, declare it as a float."
        )
    return float(value)


def _checked_bounds(
    sampler: Sampler, parameter: str, bounds: ArrayLike, value: float
) -> tuple[float, float]:
    pair = as_floats(bounds, f"The bounds of {parameter}")
    if pair.shape != (2,) or not pair[0] < pair[1]:
        raise InputError(f"The bounds of {parameter} must be (low, high), not {bounds!r}.")
    low, high = pair.tolist()
    if not low <= value <= high:
        raise InputError(
            f"The branch starts at {parameter} = {value:g}, which lies outside the bounds "
            f"({low:g}, {high:g}). Widen them, or build the model with another {parameter}."
        )
    steps = set()
    for bound in (low, high):
        try:
            steps.add(getattr(sampler.with_params(**{parameter: bound}).model, "dt", None))
        except InputError as error:
            raise InputError(
                f"The bound {parameter} = {bound:g} is out of range. {error}"
            ) from None
    if len(steps) > 1:
        raise InputError(
            f"The model's dt changes with {parameter}, but bursts at neighbouring values must "
            "share their times. Fix dt at the finest value that the bounds need."
        )
    return low, high
