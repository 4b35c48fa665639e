"""Two signs of a hidden variable that is as slow as the coarse ones."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import monomial_powers
from eqfree.core.uncertainty import Uncertain
from eqfree.drivers.check.bench import sure_gap
from eqfree.drivers.survey import Survey
from eqfree.estimators.monomials import Monomials
from eqfree.estimators.surface import Surface, basis_ladder

# The degree of the regression on the present, by dimension. What it misses would pass for memory.
DEGREES = {1: 7, 2: 5, 3: 3, 4: 3}
# Where the present explains nearly all, what is left is misfit and not noise.
LEAST_NOISE = 0.05
SURE_ERRORS = 4.0
RICH_NOISE = 0.1
# Where the drift is flat, changes are measured against this rate, in units of a burst.
LEAST_RATE = 0.4


def sure_ageing(survey: Survey, count: int) -> float:
    """Return a lower bound on how much the fitted drift changes with the time since the lift.

    The early and the late halves of bursts are fitted apart. The change in the Jacobian, or in the
    drift over the radius, is given as a share of the fastest rate.
    """
    radius, half = survey.radius, survey.clock.rows // 2
    bases = basis_ladder(survey.dimension)[:2]
    bursts = survey.sample(count, max(count, 2 * survey.groups_for(bases[-1]))).bursts
    middle = bursts.paths[:, half].mean(axis=0)
    windows = bursts.window(min(survey.healing, half // 2), half + 1), bursts.window(half)
    units = radius / radius[:, None]
    fits = [
        [
            Surface.fit(survey.estimator, window, Monomials(middle, radius, powers))
            for powers in bases
        ]
        for window in windows
    ]
    rate = max(np.abs(fits[0][0].slope(middle) * units).max(), LEAST_RATE / survey.clock.length)
    # The halves see different states, so misfit would pass for ageing. The richer basis is taken
    # unless the bursts have drawn too close together to fix it.
    early, late = (
        rich if (rich.jacobian(middle).noise * units).max() < RICH_NOISE * rate else plain
        for plain, rich in fits
    )
    slopes = _sure_difference(early.jacobian(middle), late.jacobian(middle)) * units
    values = _sure_difference(early.drift(middle), late.drift(middle)) / radius
    return float(max(slopes.max(), values.max()) / rate)


def _sure_difference(one: Uncertain, other: Uncertain) -> FloatArray:
    return np.abs(one.value - other.value) - SURE_ERRORS * np.hypot(one.noise, other.noise)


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
