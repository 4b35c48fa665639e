"""How far the noise is from normal, which densities and passage times are sensitive to."""

import attrs
import numpy as np

from eqfree.coarse.field import CoarseField
from eqfree.core.arrays import FloatArray

MOST_MOVES = 100_000
# Normal noise passes this many standard errors once in a few hundred fits.
CLEAR = 3.0
# Where the fitted diffusion is under this share of its mean, its own error would pass for jumps.
QUIETEST = 0.1


def with_jumps(
    field: CoarseField, starts: FloatArray, ends: FloatArray, duration: float
) -> CoarseField:
    """Record the skewness and kurtosis of (n, 1) moves that outlast the noise's memory."""
    if field.dimension > 1:
        return field
    picked = slice(None, None, len(starts) // MOST_MOVES + 1)
    starts, moves = starts[picked], (ends[picked] - starts[picked])[:, 0]
    low, high = field.region.low[0], field.region.high[0]
    known = ~np.isnan(moves) & (field.region.rings[0] | ((low <= starts) & (starts <= high))[:, 0])
    starts, moves = starts[known], moves[known]
    if not moves.size or (levels := field.diffusion_fit(starts)[:, 0]).mean() <= 0:
        return field
    noise = moves - duration * field.drift_fit.active()(starts)[:, 0]
    noise /= np.sqrt(np.maximum(levels, QUIETEST * levels.mean()))
    noise = (noise - noise.mean()) / (noise.std() or 1.0)
    squares = noise**2
    shapes = np.array([squares @ noise, squares @ squares]) / noise.size - [0, 3]
    shapes *= np.abs(shapes) > CLEAR * np.sqrt(np.array([6, 24]) / noise.size)
    return attrs.evolve(field, jumps=tuple((shapes * [duration**0.5, duration]).tolist()))
