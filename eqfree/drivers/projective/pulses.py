"""Finding the times at which a forcing changes abruptly, so that no step leaps over them."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.common.clock import FEWEST_ROWS, Clock
from eqfree.drivers.projective.reading import lift_time
from eqfree.sampling.sampler import Sampler

SCAN_POINTS = 128
# A bend between three scanned times, as a share of the whole range, that counts as abrupt.
ABRUPT = 0.1


def abrupt_times(sampler: Sampler, x: FloatArray, clock: Clock, span: float) -> FloatArray:
    """Run one very short burst, on the same noise, from times all over the span."""
    stream, rows = sampler.fresh_stream(), np.array([0, FEWEST_ROWS * clock.step])
    wanted = np.linspace(clock.start, clock.start + span, SCAN_POINTS + 1)
    times = np.unique([lift_time(t, clock.start, clock.dt) for t in wanted])
    ends = np.array([sampler.sample(x, t + rows, 1, stream=stream).paths[0, -1] for t in times])
    negligible = 1e-6 * np.abs(ends - x).max(axis=0) + 64 * np.spacing(np.abs(x))
    abrupt = np.abs(np.diff(ends, 2, axis=0)) > ABRUPT * np.ptp(ends, axis=0) + negligible
    return times[1:-1][abrupt.any(axis=1)]
