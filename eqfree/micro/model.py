"""The black box: a start and times in, one recorded burst out."""

import functools
import inspect
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_count, as_positive
from eqfree.core.limits import MOST_COMPILED_STEPS, MOST_STEPS, MOST_VALUES, require_size
from eqfree.core.variables import Variable
from eqfree.micro.engine import engine_of, run_on_engine
from eqfree.micro.python_runners import call_labels, run_in_blocks, run_singly
from eqfree.micro.request import Reduction, Request, Runner, run_checked

# A time counts as a whole number of steps if it is within this share of a step.
GRID_ROUNDING = 1e-6
# Enough rows to repay NumPy's cost for a call, and few to waste on a small request.
BURSTS_PER_CALL = 64


class MicroModel:
    """A simulator of which only the coarse variables are seen.

    Decorate a subclass with ``@attrs.frozen(kw_only=True)``; its fields are its parameters. Give
    it ``dt``, the finest time step, and ``simulate``. ``variables``, ``feasible``,
    ``simulate_many``, ``build_engine`` and ``cache_token`` are optional.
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
        if not self.defines("simulate_many"):
            raise self.missing("simulate(x, times, rng)")
        starts = np.tile(x, (self._bursts_per_call(), 1))
        return np.asarray(self.simulate_many(starts, times, rng))[0]

    def simulate_many(
        self, starts: FloatArray, times: FloatArray, rng: np.random.Generator
    ) -> ArrayLike:
        """Run an independent burst from each row of ``starts`` (n, d), and return (n, m, d).

        n is always the model's ``bursts_per_call``, 64 by default. Spare rows are thrown away.
        """
        raise self.missing("simulate_many(starts, times, rng)")

    def build_engine(self) -> Any:
        """Build what is costly or cannot be pickled, such as an OpenMM Context."""
        raise self.missing("build_engine(), to have an engine")

    @property
    def engine(self) -> Any:
        """What ``build_engine`` returned, once in this process for these parameters."""
        return engine_of(self)

    def cache_token(self) -> Any:
        """Return anything else that the bursts depend on, such as a program's version."""
        return None

    def replay(self, x: ArrayLike, times: ArrayLike, *, seed: str) -> FloatArray:
        """Rerun in this process the burst that a SimulationError names, and return it as (m, d)."""
        request = Request.from_seed(x, times, seed)
        return run_checked(self.runner(request), request)[0]

    def feasible(self, x: FloatArray) -> bool:
        """Say whether ``x`` can be lifted, for domains that ``variables`` cannot bound."""
        return True

    def missing(self, what: str) -> InputError:
        """Build the error for a subclass that does not define ``what``."""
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
        most = MOST_COMPILED_STEPS if self.runs_compiled() else MOST_STEPS
        advice = "Check that dt and the times have one unit."
        require_size(f"steps of dt = {dt:g} in a burst", steps[-1], most, advice)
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
        runner: Runner = functools.partial(run_singly, self.simulate)
        if self._runs_in_blocks():
            size = self._bursts_per_call()
            values, advice = size * math.prod(request.shape[1:]), "Lower bursts_per_call."
            require_size("values from one call of simulate_many", values, MOST_VALUES, advice)
            runner = functools.partial(run_in_blocks, self.simulate_many, size)
        if self.defines("build_engine"):
            runner = functools.partial(run_on_engine, self, runner)
        return runner

    def inseparable(self, request: Request) -> IntArray:
        """Label the bursts, as (n,). Those with one label are run in one go."""
        if self._runs_in_blocks():
            return call_labels(request.numbers, self._bursts_per_call())
        return np.arange(len(request))

    def variance_reduction(self) -> Reduction:
        """Name the option of ``Sampler.sample`` that can cancel this model's noise, if any."""
        return None

    def euler_dt(self) -> float:
        """Return ``dt`` if each step moves by dt times the drift where it begins, and else 0."""
        return 0.0

    def runs_compiled(self) -> bool:
        """Say whether bursts run in kernels, which release the GIL."""
        return self.defines("runner") and getattr(self, "jit", False)

    def defines(self, method: str) -> bool:
        """Say whether a subclass has replaced this method of MicroModel."""
        return getattr(type(self), method) is not getattr(MicroModel, method)

    def _runs_in_blocks(self) -> bool:
        # A subclass that rewrites only simulate must not run on its base's simulate_many.
        names = {"simulate", "simulate_many"}
        owner = next(base for base in type(self).__mro__ if names & vars(base).keys())
        return owner is not MicroModel and "simulate_many" in vars(owner)

    def _bursts_per_call(self) -> int:
        return as_count(getattr(self, "bursts_per_call", BURSTS_PER_CALL), "bursts_per_call")


def _lacks_decorator(cls: type) -> bool:
    """Say whether a class declares values that only attrs would make parameters of."""
    if "__attrs_attrs__" in vars(cls) or cls.__module__.startswith("eqfree.micro."):
        return False
    values = [value for name, value in vars(cls).items() if not name.startswith("_")]
    return bool(inspect.get_annotations(cls)) or not all(hasattr(v, "__get__") for v in values)
