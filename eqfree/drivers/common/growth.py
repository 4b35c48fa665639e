"""How many more bursts a tolerance calls for."""

import numpy as np

from eqfree.core.arrays import FloatArray


def growth_needed(noise: FloatArray, unseen: FloatArray) -> float:
    """Return the factor k on the bursts that brings every error to 1.

    The variance is ``noise**2 / k + unseen**2 / k**2``, the second being the allowance for rare
    events where noise is cancelled.
    """
    half = np.square(noise) / 2
    return float((half + np.hypot(half, unseen)).max())
