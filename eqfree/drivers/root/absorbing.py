"""Bounds that hold whatever starts on them, as extinction does.

The noise dies away towards such a bound, and a design that follows it would shrink for ever.
"""

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.variables import box
from eqfree.drivers.survey.survey import Survey

TRIAL_BURSTS = 16


@attrs.define(eq=False)
class AbsorbingBounds:
    """Tries each bound once, when a search first comes near it."""

    _absorbs: dict[tuple[int, float], bool] = attrs.Factory(dict)

    def catch(
        self, survey: Survey, x: FloatArray, reach: FloatArray
    ) -> tuple[FloatArray, BoolArray]:
        """Put ``x`` on any absorbing bound within ``reach``, and say which variables that moved."""
        low, high = box(survey.sampler.variables(x.size))
        nearest = np.where(x - low < high - x, low, high)
        caught = np.abs(x - nearest) <= reach
        point = np.where(caught, nearest, x)
        if not caught.any() or not survey.sampler.can_lift(point[None])[0]:
            return x, np.zeros_like(caught)
        keys = [(int(axis), float(nearest[axis])) for axis in np.flatnonzero(caught)]
        if any(key not in self._absorbs for key in keys):
            paths = survey.sampler.sample(point, survey.clock.times(), TRIAL_BURSTS).paths
            self._absorbs |= {key: bool((paths[..., key[0]] == key[1]).all()) for key in keys}
        caught[caught] = [self._absorbs[key] for key in keys]
        return np.where(caught, nearest, x), caught
