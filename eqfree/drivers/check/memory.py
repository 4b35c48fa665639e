"""A sign of a hidden variable that is as slow as the coarse ones."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import monomial_powers
from eqfree.drivers.check.bench import sure_gap
from eqfree.estimators.drift.monomials import Monomials

# The degree of the regression on the present, by dimension. What it misses would pass for memory.
DEGREES = {1: 7, 2: 5, 3: 3, 4: 3}
# Where the present explains nearly all, what is left is misfit and not noise.
LEAST_NOISE = 0.05


def sure_memory(paths: FloatArray) -> FloatArray:
    """Return a lower bound on the partial correlation of the last move and the next.

    Parameters
    ----------
    paths : (n, m, d) array
        Independent bursts, recorded at the lag that is to be tested.

    Returns
    -------
    (d,) array
    """
    count, rows, dimension = paths.shape
    present = paths[:, 1:-1].reshape(-1, dimension)
    scale = np.ptp(present, axis=0) / 2
    powers = monomial_powers(dimension, DEGREES.get(dimension, 2 if dimension < 10 else 1))
    terms = Monomials(present.mean(axis=0), np.where(scale > 0, scale, 1.0), powers)(present)
    terms = terms.reshape(count, rows - 2, -1)
    moves = np.diff(paths, axis=1)
    # Each time's mean is taken out, since it holds any forcing.
    terms, last, following = (
        (part - part.mean(axis=0)).reshape(len(present), -1)
        for part in (terms, moves[:, :-1], moves[:, 1:])
    )
    raw = np.stack([last, following])
    left = np.stack([part - terms @ np.linalg.lstsq(terms, part)[0] for part in raw])
    rounding = 1e-9 * np.abs(present).max(axis=0)
    noisy = (left.std(axis=1) > np.sqrt(LEAST_NOISE) * raw.std(axis=1) + rounding).all(axis=0)
    size = np.where(noisy, left.std(axis=1).prod(axis=0), np.inf)
    return sure_gap((left[0] * left[1] / size).reshape(count, rows - 2, -1).mean(axis=1))
