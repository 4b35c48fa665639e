"""Batches of noisy bursts from one point, with the effect of their spread taken out."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.krylov.timestepper import CALL_VALUES, HEALING, ROWS, Timestepper

BATCHES = 24
FEWEST_PER_BATCH = 4
# Companions start this many of the ensemble's own fluctuations to either side of the point.
REACH = 2.0


@attrs.frozen(eq=False)
class Ensemble:
    """Noise spreads the bursts, and curvature turns their spread into a drift of the mean.

    Some bursts get two companions on the same noise, which start to either side by a fluctuation
    of the ensemble itself. The second difference of the three is the effect of that extra spread,
    and it is extrapolated to no spread at all.

    Attributes
    ----------
    paths, spread_effect : (BATCHES, ROWS + 1, size) arrays
        Each batch's corrected mean path, and what was subtracted from it.
    distrust
        The relative error of that correction, which grows as fluctuations decay within a burst.
    fluctuations : (k, size) array
        A sample of the bursts' departures from their mean, halfway through the window.
    bursts
        How many were run.
    """

    paths: FloatArray
    spread_effect: FloatArray
    distrust: float
    fluctuations: FloatArray
    bursts: int


def companion_share(stepper: Timestepper) -> float:
    """Return the share of bursts that need companions: few, if common noise keeps them together."""
    parting = stepper.error * np.sqrt(stepper.pairs) * stepper.step / 3
    return float(np.clip(2 * parting, 1 / 16, 1.0))


def run_ensemble(stepper: Timestepper, point: FloatArray, bursts: float) -> Ensemble:
    """Run about this many bursts in all."""
    share = companion_share(stepper)
    wanted = max(bursts / (1 + 2 * share) / BATCHES, FEWEST_PER_BATCH)
    calls = int(np.ceil(wanted / max(CALL_VALUES / (BATCHES * (ROWS + 1) * point.size), 2)))
    singles = int(wanted / calls)
    grouped = int(np.ceil(share * singles)) * BATCHES
    means, bends = np.zeros((2, BATCHES, ROWS + 1, point.size))
    spread = added = 0.0
    for _ in range(calls):
        stream = stepper.sampler.fresh_stream()
        paths = stepper.paths(np.tile(point, (singles * BATCHES, 1)), stream)
        departures = paths - paths.mean(axis=0)
        # Each takes the fluctuation of another burst, which is independent of its own noise.
        fluctuations = np.roll(departures[:, (HEALING + ROWS) // 2], 1, axis=0)[:grouped]
        above, below = (
            stepper.paths(stepper.inside(point, point + side * fluctuations), stream)
            for side in (REACH, -REACH)
        )
        odd, even = (above - below) / 2, (above + below) / 2 - paths[:grouped]
        means += paths.reshape(-1, *means.shape).mean(axis=0) / calls
        bends += even.reshape(-1, *means.shape).mean(axis=0) / calls
        spread += _window_variance(departures)
        # Noise that the three do not share has a third of the variance in the odd part that it has
        # in the even one.
        added += _window_variance(odd) - _window_variance(even - even.mean(axis=0)) / 3
    kept = float(np.clip(added / spread / REACH**2, 0.02, None)) if spread else 1.0
    effect = bends / (kept * REACH**2)
    distrust = 0.1 + 0.25 * max(1 - kept, 0.0)
    count = calls * (singles * BATCHES + 2 * grouped)
    return Ensemble(means - effect, effect, distrust, fluctuations, count)


def _window_variance(departures: FloatArray) -> float:
    return float(np.trapezoid(np.square(departures[:, HEALING:]).sum(axis=2).mean(axis=0)))
