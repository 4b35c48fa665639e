"""The drift to take out of a user's bursts before their noise is measured."""

import contextlib

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import standard_error
from eqfree.core.errors import InputError
from eqfree.estimators.drift.path_regression import cut_into_pieces
from eqfree.estimators.drift.surface import Surface
from eqfree.estimators.local.design import FEWEST_GROUPS, PIECES, LocalDesign, LocalSurface

# The standard errors from which a curvature counts as shown, and a slope.
CLEAR_BEND, CLEAR_SLOPE = 3.0, 2.5
# A restoring rate r that is left in lowers the reading at lag t by 3 r t, and not by 2 r t.
LEFT_IN = 1.5


def compensation(
    design: LocalDesign, fitted: LocalSurface, healing: int, memory: bool = False
) -> tuple[Surface, FloatArray]:
    """Return the drift to remove from the paths, and the error of its slope where they are.

    A curvature or a slope that the data do not show would only add its noise, so it is left out.
    With ``memory`` in the noise, only the starts can serve as instruments.
    """
    middle = design.bursts.paths[:, healing:].mean(axis=(0, 1))
    surface = fitted.surface
    degree = int(surface.basis.powers.sum(axis=1).max())

    def best_of(degree: int, plain: Surface | None) -> Surface | None:
        options = [plain, None if memory else _fit_where_paths_go(design, degree, healing)]
        found = [option for option in options if option]
        return min(found, key=lambda fit: fit.jacobian(middle).noise.trace(), default=None)

    def plain(degree: int) -> Surface | None:
        lower = design.fit(degree, healing, memory)
        return lower.surface if lower else None

    surface = best_of(degree, surface) or surface
    coefficients, bends = surface.coefficients, surface.basis.powers.sum(axis=1) > 1
    shown = np.abs(coefficients.values) > CLEAR_BEND * standard_error(coefficients.deviations)
    if shown[bends].any():
        return surface, surface.jacobian(middle).noise
    surface = (degree > 1 and best_of(1, plain(1))) or surface
    slope = surface.jacobian(middle)
    if (np.abs(slope.value) <= CLEAR_SLOPE * slope.noise).all() and (constant := plain(0)):
        return constant, LEFT_IN * np.maximum(np.abs(slope.value), slope.noise / 2)
    return surface, slope.noise


def _fit_where_paths_go(design: LocalDesign, degree: int, healing: int) -> Surface | None:
    """Use earlier states as instruments, which reach as far as the noise spreads the paths."""
    lag = max(healing, 1)
    length = (design.bursts.times.size - 1 - lag) // PIECES
    if degree and length and design.groups >= FEWEST_GROUPS:
        pieces = cut_into_pieces(design.bursts, lag, length, False)
        with contextlib.suppress(InputError):
            return Surface.fit(design.estimator, pieces, design.basis(degree))
    return None
