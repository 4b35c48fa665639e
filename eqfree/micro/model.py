"""The black box: a start and times in, one recorded burst out."""

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_positive
from eqfree.core.seeds import burst_generator
from eqfree.core.variables import Variable
from eqfree.micro.request import Request, Runner

# A time counts as a whole number of steps if it is within this share of a step.
GRID_ROUNDING = 1e-6


class MicroModel:
    """A simulator of which only the coarse variables are seen.

    Decorate a subclass with ``@attrs.frozen(kw_only=True)``; its fields are its parameters. Give
    it ``dt``, the finest time step, and ``simulate``. ``variables`` and ``feasible`` are optional.
    """

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def dt(self) -> float: ...

        @property
        def variables(self) -> Sequence[Variable] | None: ...

    else:
        variables = None

    def __init_subclass__(cls) -> None:
        # attrs would silently drop a new default for an inherited field that has no annotation.
        inherited = getattr(cls, "__attrs_attrs__", ())
        defaults = {field.name: field.type for field in inherited if field.name in vars(cls)}
        if defaults and "__attrs_attrs__" not in vars(cls):
            cls.__annotations__ = defaults | inspect.get_annotations(cls)

    def __new__(cls, *args: Any, **fields: Any) -> Self:
        for base in cls.__mro__:
            if issubclass(base, MicroModel) and _lacks_decorator(base):
                raise InputError(
                    f"{base.__name__} lacks its attrs decorator, so its parameters would be lost. "
                    "Write @attrs.frozen(kw_only=True) above the class."
                )
        return super().__new__(cls)

    def simulate(self, x: FloatArray, times: FloatArray, rng: np.random.Generator) -> ArrayLike:
        """Run one burst from the coarse state ``x`` (d,) at ``times[0]``.

        Returns
        -------
        (m, d) array
            The coarse state at each time. Row 0 is the start that the lift realised.
        """
        raise self.missing("simulate(x, times, rng)")

    def feasible(self, x: FloatArray) -> bool:
        """Say whether ``x`` can be lifted, for domains that ``variables`` cannot bound."""
        return True

    def missing(self, what: str) -> InputError:
        return InputError(f"{type(self).__name__} must define {what}.")

    def time_step(self) -> float:
        """Return ``dt``, checked."""
        if not hasattr(self, "dt"):
            raise self.missing("dt, its finest time step")
        return as_positive(self.dt, f"{type(self).__name__}.dt")

    def step_counts(self, times: FloatArray) -> IntArray:
        """Return the number of steps from ``times[0]`` to each time, refusing any off the grid."""
        dt = self.time_step()
        steps = (times - times[0]) / dt
        counts = np.rint(steps)
        rounding = GRID_ROUNDING + 8 * np.spacing(np.abs(times).max()) / dt
        off = (np.abs(steps - counts) > rounding) | (np.diff(counts, prepend=-1) < 1)
        if off.any():
            row = np.argmax(off)
            raise InputError(
                f"times must lie on the model's grid, whole steps of dt = {dt:g} after the start, "
                f"but t = {times[row]:.10g} is {steps[row]:.8g} steps after {times[0]:g}."
            )
        return counts.astype(np.int64)

    def runner(self, request: Request) -> Runner:
        """Return the function that runs ``request``, or any part of it. Base classes set this."""
        self.step_counts(request.times)
        return self._simulate_each

    def _simulate_each(self, request: Request) -> FloatArray:
        paths = np.empty(request.shape)
        wanted = request.shape[1:]
        for row, number in enumerate(request.numbers.tolist()):
            rng = burst_generator(request.key, number)
            try:
                output = self.simulate(request.starts[row].copy(), request.times.copy(), rng)
                path = np.asarray(output, dtype=np.float64)
            except InputError:
                raise
            except Exception as error:
                raise request.failure(row, f"{type(error).__name__}: {error}") from error
            if path.shape != wanted and (*path.shape, 1) != wanted:
                cause = f"simulate returned shape {path.shape}, not (times, variables) = {wanted}."
                raise request.failure(row, cause)
            paths[row] = path.reshape(wanted)
        return paths


def _lacks_decorator(cls: type) -> bool:
    """Say whether a class declares values that only attrs would make parameters of."""
    if "__attrs_attrs__" in vars(cls) or cls.__module__.startswith("eqfree.micro."):
        return False
    values = [value for name, value in vars(cls).items() if not name.startswith("_")]
    return bool(inspect.get_annotations(cls)) or not all(hasattr(v, "__get__") for v in values)
