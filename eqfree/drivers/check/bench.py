"""What the checks of one model share."""

import functools
from typing import TypeAlias

import attrs
import numpy as np
from scipy import special

from eqfree.core.arrays import FloatArray
from eqfree.core.results.local_fit import LocalFit
from eqfree.core.seeds import burst_generator, stream_key
from eqfree.drivers.common.clock import Clock
from eqfree.drivers.common.domain import edge_starts, widest_radius
from eqfree.drivers.survey.survey import Survey
from eqfree.sampling.sampler import Sampler

# Whether a check passed (None: it could not be made), and what to tell the user.
Verdict: TypeAlias = tuple[bool | None, str]

# The chance that noise alone fails one comparison of a sound model.
FALSE_ALARM = 1e-4
BURSTS = 256
# Compiled bursts are so cheap that a comparison may as well be four times as sharp.
COMPILED_BURSTS = 16 * BURSTS
# Bursts times variables, which keeps the memory of a large model small.
MOST_STARTS, FEWEST_BURSTS = 100_000, 16


@attrs.define(eq=False, slots=False)
class Bench:
    """A model at a point.

    Attributes
    ----------
    survey, fit
        What the pilot and a rough local fit found, once they have run.
    """

    sampler: Sampler
    x: FloatArray
    t: float
    survey: Survey | None = None
    fit: LocalFit | None = None

    @functools.cached_property
    def first_clock(self) -> Clock:
        return Clock.first(self.sampler.model, self.x, self.t, None)

    @property
    def clock(self) -> Clock:
        """The bursts that a driver would run, or the shortest if that is not known."""
        if self.fit:
            return Clock.first(self.sampler.model, self.x, self.t, self.fit.scales.burst)
        return self.survey.clock if self.survey else self.first_clock

    @functools.cached_property
    def is_deterministic(self) -> bool:
        paths = self.sampler.sample(self.x, self.clock.times(), FEWEST_BURSTS).paths
        return bool(self.clock.dt and (paths == paths[0]).all())

    @property
    def count(self) -> int:
        """The bursts of a comparison."""
        if self.is_deterministic:
            return FEWEST_BURSTS
        usual = COMPILED_BURSTS if self.sampler.model.runs_compiled() else BURSTS
        return max(min(usual, MOST_STARTS // self.x.size), FEWEST_BURSTS)

    def starts_around(self, radius: FloatArray, pairs: int) -> FloatArray:
        """Draw liftable starts on opposite sides of x, as (2 pairs, d)."""
        rng = burst_generator(stream_key(self.sampler.entropy, "check"), pairs)
        reach = np.minimum(radius, widest_radius(self.sampler, self.x.size))
        return edge_starts(self.sampler, self.x, reach, pairs, rng)

    def name(self, axis: int) -> str:
        return self.sampler.variables(self.x.size)[axis].name


def sure_gap(samples: FloatArray) -> FloatArray:
    """Return how far from zero the means of (n, ...) independent samples surely are."""
    quantile = -special.stdtrit(len(samples) - 1, FALSE_ALARM / 2 / samples[0].size)
    error = samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    return np.maximum(np.abs(samples.mean(axis=0)) - quantile * error, 0.0)
