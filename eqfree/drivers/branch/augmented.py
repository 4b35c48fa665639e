"""A sampler for which a parameter is one more coarse variable, with no drift."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.bursts import Bursts
from eqfree.core.variables import Variable
from eqfree.drivers.common.domain import pulled_inside
from eqfree.drivers.common.renewal import renew
from eqfree.sampling.sampler import Sampler

# Each value is one model and one call. Nine fix a polynomial of the highest degree in use.
MOST_VALUES = 9


class AugmentedSampler(Sampler):
    """Takes and gives (x, parameter). It shares the seeds, cost and store of ``plain``."""

    def __init__(self, plain: Sampler, parameter: Variable) -> None:
        vars(self).update(vars(plain))
        self.plain, self.parameter = plain, parameter

    def at(self, value: float) -> Sampler:
        return self.plain.with_params(**{self.parameter.name: float(value)})

    def near(self, point: FloatArray) -> "AugmentedSampler":
        """Return the sampler with this point's domain, and a reference state renewed there."""
        return AugmentedSampler(renew(self.at(point[-1]), point[:-1]), self.parameter)

    def variables(self, dimension: int) -> tuple[Variable, ...]:
        return *self.plain.variables(dimension - 1), self.parameter

    def can_lift(self, starts: FloatArray) -> BoolArray:
        low, high = self.parameter.bounds or (-np.inf, np.inf)
        within = (low <= starts[:, -1]) & (starts[:, -1] <= high)
        return within & self.plain.can_lift(starts[:, :-1])

    def sample(
        self,
        x: ArrayLike,
        times: ArrayLike,
        n: int,
        *,
        stream: Any = None,
        common: ArrayLike | None = None,
        antithetic: bool = False,
        martingale: bool = False,
    ) -> Bursts:
        """Run the bursts on one stream, with the parameter rounded to a few values."""
        starts = np.array(x, dtype=np.float64, ndmin=2)
        labels = np.arange(len(starts)) if common is None else np.asarray(common)
        stream = self.fresh_stream() if stream is None else stream
        values, levels = np.unique(_rounded(starts[:, -1]), return_inverse=True)
        parts = []
        for level, value in enumerate(values):
            sampler, rows = self.at(value), levels == level
            inside = pulled_inside(sampler, starts[0, :-1], starts[rows, :-1])
            parts.append(
                sampler.sample(
                    inside,
                    times,
                    n,
                    stream=stream,
                    common=labels[rows],
                    antithetic=antithetic,
                    martingale=martingale,
                )
            )
        order = np.argsort(np.argsort(np.repeat(levels, n), kind="stable"))
        bursts = Bursts.concatenate(parts).select(order)
        column = np.repeat(values[levels], n)[:, None]
        paths = np.dstack([bursts.paths, np.broadcast_to(column, bursts.paths.shape[:2])])
        noise = (
            None
            if bursts.martingale is None
            else np.dstack([bursts.martingale, 0 * paths[..., -1]])
        )
        rest = bursts.groups, self.variables(starts.shape[1]), bursts.provenance, noise
        return Bursts.from_checked(bursts.times, paths, np.hstack([bursts.starts, column]), *rest)


def _rounded(values: FloatArray) -> FloatArray:
    """Round to an even grid through the first value, which is a design's centre."""
    if np.unique(values).size <= MOST_VALUES:
        return values
    spacing = np.ptp(values) / (MOST_VALUES - 1)
    grid = values[0] + spacing * np.round((values - values[0]) / spacing)
    return np.clip(grid, values.min(), values.max())
