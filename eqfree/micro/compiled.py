"""Models whose plain methods are compiled to SIMD kernels."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import EqfreeError, InputError, SimulationError, shown
from eqfree.core.inputs import as_count, as_point, as_times
from eqfree.core.seeds import draw_entropy, stream_key
from eqfree.micro.compiler import stepping
from eqfree.micro.model import MicroModel
from eqfree.micro.request import Reduction, Request, Runner

# Tuples are unrolled, so compile time grows with their length. numba itself stops at 1000.
LARGEST_STATE, LONGEST_TUPLE = 256, 999


@attrs.frozen(kw_only=True)
class JittedModel(MicroModel):
    """What compiled base classes share: a micro-state that is a tuple, lifted and restricted.

    ``jit=False`` runs the same methods on the same noise in plain Python.
    """

    jit: bool = attrs.field(default=True, repr=False)

    def lift(self, x: Any, t: float, rng: np.random.Generator) -> Any:
        """Return a micro-state whose coarse state is the array ``x``. By default, ``x`` itself."""
        return x

    def restrict(self, z: Any) -> Any:
        """Return the coarse state of ``z``, as a tuple. By default, ``z`` itself."""
        return z

    def simulate(self, x: ArrayLike, times: ArrayLike, rng: np.random.Generator) -> FloatArray:
        """Run one burst, as (m, d). ``Sampler.sample`` runs many far faster."""
        key = stream_key(draw_entropy(rng))
        request = Request(as_point(x, "x")[None], np.zeros(1, np.int64), as_times(times), key)
        return self.runner(request)(request)[0]

    def trial(self, name: str, *arguments: Any) -> FloatArray:
        """Call a method once in plain Python, where a mistake gives a readable error."""
        method: Callable[..., Any] = getattr(self, name)
        try:
            with np.errstate(all="ignore"):
                output = method(*arguments)
        except EqfreeError:
            raise
        except Exception as error:
            mistake = isinstance(error, LookupError | TypeError | NameError | AttributeError)
            kind = InputError if mistake or "unpack" in str(error) else SimulationError
            raise kind(
                f"{type(self).__name__}.{name} failed on {shown(np.ravel(arguments[0]))}: "
                f"{type(error).__name__}: {error}"
            ) from error
        try:
            return np.array(output, ndmin=1).astype(np.float64, casting="same_kind")
        except (TypeError, ValueError):
            raise InputError(
                f"{type(self).__name__}.{name} must return a tuple of numbers, not {output!r}."
            ) from None

    def require_shape(self, name: str, output: FloatArray, size: int, reason: str) -> None:
        if output.shape != (size,):
            raise InputError(
                f"{type(self).__name__}.{name} returned the wrong shape, {output.shape}. "
                f"It must return {size} value(s), {reason}."
            )

    def trial_state(self, request: Request) -> tuple[float, ...]:
        """Lift the first start, and check that restricting it gives a coarse state."""
        x = request.starts[0]
        z = self.trial("lift", x.copy(), request.times[0], np.random.default_rng(0))
        if z.ndim != 1 or not 0 < z.size <= LARGEST_STATE:
            raise InputError(
                f"{type(self).__name__}.lift returned shape {z.shape}. A compiled state is a flat "
                f"tuple of 1 to {LARGEST_STATE} numbers; write a larger model as a MicroModel."
            )
        self.require_shape("restrict", self.trial("restrict", tuple(z)), x.size, "as the start has")
        return tuple(z)


@attrs.frozen(kw_only=True)
class CompiledModel(JittedModel):
    """A model that advances by fixed steps: an exact step, Runge-Kutta, a map.

    Give it ``dt``, ``noise_size`` and ``step``, and ``lift`` and ``restrict`` if it has fast
    variables. The methods are compiled on first use, with the helpers that they call.
    ``jit=False`` runs them on the same noise in plain Python.
    """

    if TYPE_CHECKING:

        @property
        def noise_size(self) -> int: ...

    def step(self, z: Any, t: float, normals: Any) -> Any:
        """Advance ``z`` from ``t`` by ``dt``, given a tuple of ``noise_size`` standard normals."""
        raise self.missing("step(z, t, normals)")

    def normals_per_step(self, z: tuple[float, ...], t: float) -> int:
        """Check the shapes of a step from ``z``, and return how many normals it takes."""
        if not hasattr(self, "noise_size"):
            raise self.missing("noise_size, the number of normals that a step takes")
        count = as_count(self.noise_size, "noise_size", least=0, most=LONGEST_TUPLE)
        stepped = self.trial("step", z, t, (np.float64(0.5),) * count)
        self.require_shape("step", stepped, len(z), "as lift does")
        return count

    def variance_reduction(self) -> Reduction:
        return "antithetic"

    def runner(self, request: Request) -> Runner:
        counts = self.step_counts(request.times)
        z = self.trial_state(request)
        sizes = stepping.Sizes(
            len(z), self.normals_per_step(z, request.times[0]), request.dimension
        )
        build = stepping.compiled_runner if self.jit else stepping.interpreted_runner
        return build(self, sizes, counts)
