"""A test for a hidden variable that is too slow to change within one burst.

Such a variable passes for a constant, so its lift decides the drift. Long paths give it time to
move. If the coarse variables have an equation, a burst that is lifted afresh from a point of such
a path moves as the path itself goes on.
"""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ScaleError, SimulationError
from eqfree.core.uncertainty import student_quantile
from eqfree.drivers.survey.survey import Survey

# A long path lasts this many bursts, and is lifted afresh after each but the first few.
LENGTHS, SKIPPED = 24, 4
# The first trial costs this share of the survey's bursts, in at least this many long paths.
COST_SHARE, FEWEST_PATHS = 0.3, 10
# In half-widths of the gap: the trial is doubled above the first, and refuses above the second.
HINT, PLAIN = 0.65, 2.0
MOST_DOUBLINGS = 4
# The Jacobian may be this much steeper where the paths go.
STEEPER = 2.0


def refuse_slow_hidden(
    survey: Survey, jacobian: FloatArray, negligible: FloatArray, share: float = COST_SHARE
) -> None:
    """Raise ScaleError if fresh lifts clearly change the drift by more than (d,) ``negligible``."""
    cost = 2 * LENGTHS - SKIPPED
    count = max(int(share * survey.count / cost), FEWEST_PATHS)
    gaps = np.empty((2, 0, survey.dimension))
    for _ in range(MOST_DOUBLINGS + 1):
        if count * cost * survey.clock.length > survey.sampler.remaining:
            return
        try:
            gaps = np.hstack([gaps, _gaps(survey, count)])
        except SimulationError:  # long paths may blow up where bursts do not
            return
        count = gaps.shape[1]
        velocity, offset = np.abs(gaps.mean(axis=1))
        # A lift that heals still leaves the burst a little way off, where the drift differs.
        excess = velocity - STEEPER * np.abs(jacobian) @ offset
        reach = student_quantile(count - 1) * gaps[0].std(axis=0, ddof=1) / np.sqrt(count)
        if (excess > np.maximum(PLAIN * reach, negligible)).any():
            raise ScaleError(
                f"Bursts that are lifted afresh from a long path drift differently from the path "
                f"itself, by {velocity.max():.2g}. A hidden variable is as slow as the coarse "
                "ones, so its lift decides the drift. Add it to restrict() and lift()."
            )
        if (excess <= np.maximum(HINT * reach, negligible)).all():
            return


def _gaps(survey: Survey, count: int) -> FloatArray:
    """Return by how much fresh bursts differ from each long path in velocity, and once healed."""
    sampler, clock = survey.sampler, survey.clock
    rows = np.unique([0, survey.healing, clock.rows])
    firsts = clock.rows * np.arange(SKIPPED, LENGTHS)
    recorded = np.unique(np.append(0, firsts[:, None] + rows))
    paths = sampler.sample(survey.centre, clock.start + clock.step * recorded, count).paths
    onward = paths[:, np.searchsorted(recorded, firsts[:, None] + rows)]
    starts = onward[:, :, 0].reshape(-1, survey.dimension)
    inside = sampler.can_lift(starts)
    gaps = np.zeros((len(starts), 2, survey.dimension))
    if inside.any():
        fresh = sampler.sample(starts[inside], clock.times()[rows], 1).paths
        gaps[inside] = (fresh - onward.reshape(len(starts), rows.size, -1)[inside])[:, -2:]
    healed, last = gaps.reshape(count, -1, 2, survey.dimension).mean(axis=1).swapaxes(0, 1)
    return np.array([(last - healed) / (clock.step * (rows[-1] - rows[-2])), healed])
