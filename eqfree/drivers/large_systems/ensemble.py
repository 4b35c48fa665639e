"""Batches of noisy bursts from one point, with the effect of their spread taken out."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.large_systems.timestepper import CALL_VALUES, HEALING, ROWS, Timestepper

BATCHES = 24
FEWEST_PER_BATCH = 4
MIDDLE = (HEALING + ROWS) // 2
# Companions start this many of the ensemble's own fluctuations to either side of the point.
REACH = 2.0
# The least share of its variance that such a fluctuation is taken to keep.
LEAST_KEPT = 0.02
# Cancelling leaves about as much noise in a burst as its companions have, so it takes more.
LEAST_SHARE, LEAST_CANCELLED_SHARE = 1 / 16, 1 / 3


@attrs.frozen(eq=False)
class Ensemble:
    """Noise spreads the bursts, and curvature turns their spread into a drift of the mean.

    Some bursts get two companions on the same noise, which start to either side by a fluctuation
    of the ensemble itself. The second difference of the three is the effect of that extra spread,
    and it is extrapolated to no spread at all.

    Attributes
    ----------
    point
        Where the bursts were lifted.
    paths, spread_effect : (BATCHES, ROWS + 1, size) arrays
        Each batch's corrected mean path, and what was subtracted from it.
    distrust
        The relative error of that correction, which grows as fluctuations decay within a burst.
    departures : (BATCHES, ROWS + 1, size) array
        Of single bursts from their mean path, with none of their noise cancelled.
    bursts
        How many were run.
    """

    point: FloatArray
    paths: FloatArray
    spread_effect: FloatArray
    distrust: float
    departures: FloatArray
    bursts: int

    @property
    def fluctuations(self) -> FloatArray:
        return self.departures[:, MIDDLE]


def companion_share(stepper: Timestepper) -> float:
    """Return the share of bursts that need companions: few, if common noise keeps them together."""
    parting = stepper.error * np.sqrt(stepper.pairs) * stepper.step / 3
    least = LEAST_CANCELLED_SHARE if stepper.cancelling.method else LEAST_SHARE
    return float(np.clip(2 * parting, least, 1.0))


def run_ensemble(stepper: Timestepper, point: FloatArray, bursts: float) -> Ensemble:
    """Run about this many bursts in all."""
    share, copies = companion_share(stepper), stepper.cancelling.copies
    wanted = max(bursts / (1 + 2 * share) / BATCHES, FEWEST_PER_BATCH) / copies
    calls = int(np.ceil(wanted / max(CALL_VALUES / (BATCHES * (ROWS + 1) * point.size), 2)))
    singles = int(wanted / calls)
    grouped = int(np.ceil(share * singles)) * BATCHES
    means, bends = np.zeros((2, BATCHES, ROWS + 1, point.size))
    spread, added = np.zeros((2, ROWS))
    for _ in range(calls):
        stream = stepper.sampler.fresh_stream()
        paths, quiet = stepper.paths(np.tile(point, (singles * BATCHES, 1)), stream)
        departures = paths - paths.mean(axis=0)
        # Each takes the fluctuation of another burst, which is independent of its own noise.
        fluctuations = np.roll(departures[:, MIDDLE], 1, axis=0)[:grouped]
        (above, quiet_above), (below, quiet_below) = (
            stepper.paths(stepper.inside(point, point + side * fluctuations), stream)
            for side in (REACH, -REACH)
        )
        odd, even = (above - below) / 2, (above + below) / 2 - paths[:grouped]
        quiet_even = (quiet_above + quiet_below) / 2 - quiet[:grouped]
        means += quiet.reshape(-1, *means.shape).mean(axis=0) / calls
        bends += quiet_even.reshape(-1, *means.shape).mean(axis=0) / calls
        spread += _variances(departures)
        # Noise that the three do not share has a third of the variance in the odd part that it has
        # in the even one.
        added += _variances(odd) - _variances(even - even.mean(axis=0)) / 3
    # The noise's spread grows along a burst and the companions' does not, so each row is scaled.
    shares = spread / np.maximum(added, LEAST_KEPT * REACH**2 * spread + np.finfo(float).tiny)
    effect = np.cumsum(np.diff(bends, axis=1, prepend=0.0) * np.r_[0.0, shares][:, None], axis=1)
    kept = 1 / max(REACH**2 * shares[HEALING:].mean(), 1.0)
    distrust = 0.1 + 0.25 * (1 - kept)
    count = copies * calls * (singles * BATCHES + 2 * grouped)
    return Ensemble(point, means - effect, effect, distrust, departures[:BATCHES], count)


def _variances(departures: FloatArray) -> FloatArray:
    """Return the mean total variance over each step between rows."""
    rows = np.square(departures).sum(axis=2).mean(axis=0)
    return (rows[1:] + rows[:-1]) / 2
