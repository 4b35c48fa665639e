"""The periodically forced fractional Ornstein-Uhlenbeck process, sampled exactly."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq

Array = NDArray[np.float64]


def _as_tuple(values: ArrayLike) -> tuple[float, ...]:
    return tuple(np.ravel(np.asarray(values, dtype=float)).tolist())


@attrs.frozen(kw_only=True)
class PeriodicFOU(eq.MicroModel):
    """dX = (mu . basis(t) - alpha X) dt + sigma dB^H, with one unbroken noise path a burst.

    ``basis`` lists periodic functions of an array of times; by default it is 1, sqrt2 cos,
    sqrt2 sin, and so on. A negative ``alpha`` is explosive. With ``stationary``, a burst ignores
    the start that it is given, and begins in the stationary state. The step is exact, so ``dt``
    only sets the grid of times that can be recorded.

    The mean obeys the same equation without noise, for any H. With the defaults, its orbit
    passes through 1.28939 at t = 0, with the multiplier exp(-alpha period) = 0.36788.
    """

    alpha: float = 1.0
    mu: tuple[float, ...] = attrs.field(default=(1.0, 2.0, -1.0), converter=_as_tuple)
    period: float = 1.0
    sigma: float = 0.5
    hurst: float = 0.7
    basis: tuple[Callable[[Array], ArrayLike], ...] | None = attrs.field(
        default=None, converter=attrs.converters.optional(tuple)
    )
    stationary: bool = False
    dt: float = 0.01

    def __attrs_post_init__(self) -> None:
        # One trial step, so that bad parameters are refused now and not in a burst.
        eq.fractional_ou(1, self.time_step(), x0=0.0, rng=0, **self._equation())

    def simulate(self, x: Array, times: Array, rng: np.random.Generator) -> Array:
        return self.simulate_many(np.reshape(x, (1, -1)), times, rng)[0]

    def simulate_many(self, starts: Array, times: Array, rng: np.random.Generator) -> Array:
        if starts.shape[1] != 1:
            raise eq.InputError(f"PeriodicFOU has one coarse variable, not {starts.shape[1]}.")
        counts = self.step_counts(np.asarray(times))
        stride = np.gcd.reduce(counts)
        paths = eq.fractional_ou(
            counts[-1] // stride,
            stride * self.dt,
            x0=None if self.stationary else starts[:, 0],
            t0=times[0],
            size=len(starts),
            rng=rng,
            **self._equation(),
        )
        return paths[:, counts // stride, None]

    def _equation(self) -> dict[str, Any]:
        names = "alpha", "mu", "period", "sigma", "hurst", "basis"
        return {name: getattr(self, name) for name in names}
