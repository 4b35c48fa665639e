"""The diffusion that a survey's bursts show."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import monomial_powers
from eqfree.core.bursts import Bursts
from eqfree.core.estimate import Estimate
from eqfree.core.results.local_fit import LagCurve
from eqfree.core.uncertainty import widened
from eqfree.drivers.survey.pilot import noise_of
from eqfree.drivers.survey.survey import Survey
from eqfree.estimators.diffusion.at_point import (
    checked_diffusion,
    diffusion_at_point,
    fit_variation,
    with_slope_error,
)
from eqfree.estimators.diffusion.displacement import measure_displacement
from eqfree.estimators.drift.surface import Surface
from eqfree.estimators.protocol import Estimator

# Enough for 5% while searching, and for 2% in a result.
SEARCH_BURSTS, RESULT_BURSTS = 1024, 8192


def _noise(survey: Survey, surface: Surface, most: int) -> tuple[Bursts, Bursts | None]:
    """Return healed bursts from the centre, and their noise unless they have none."""
    parts = [batch.central(most) for batch in reversed(survey.pool.batches)]
    central = survey.fine or Bursts.concatenate(parts).select(slice(most))
    skip = survey.healing * (central.times.size - 1) // survey.clock.rows
    residuals, noisy = noise_of(surface, central, skip)
    return central.window(skip), residuals if noisy.any() else None


def _zero(survey: Survey) -> Estimate:
    return Estimate.symmetric(np.zeros((survey.dimension,) * 2), 0.0)


def mean_diffusion(survey: Survey, surface: Surface, estimator: Estimator) -> Estimate:
    """Estimate the diffusion along the bursts from the centre."""
    _, residuals = _noise(survey, surface, SEARCH_BURSTS)
    return checked_diffusion(estimator, residuals) if residuals else _zero(survey)


def diffusion_at(
    survey: Survey, surface: Surface, x: FloatArray, error: FloatArray | None = None
) -> Estimate:
    """Estimate the diffusion at a point, whose place has this standard ``error``.

    The groups show how it varies with the state.
    """
    healed, residuals = _noise(survey, surface, RESULT_BURSTS)
    if residuals is None:
        return _zero(survey)
    groups = Bursts.concatenate([batch.grouped() for batch in survey.pool.batches])
    groups = groups.window(survey.healing)
    # The design is wider than the bursts' spread, and a parabola over it flattens a steep slope.
    # But few groups show only a plain trend, so the degree falls until a variation is clear.
    noise = surface.residuals(groups)
    for degree in (4, 2, 1) if survey.dimension <= 2 else (2, 1):
        basis = attrs.evolve(surface.basis, powers=monomial_powers(survey.dimension, degree, 1))
        variation = fit_variation(groups, noise, basis, x, survey.healing, healed)
        if variation and variation.clear.any():
            break
    estimate = diffusion_at_point(survey.estimator, residuals, variation)
    if variation and error is not None:
        # The same bursts gave the place and the diffusion, so their errors may add up.
        moved = variation.over(error)
        estimate = widened(estimate, np.sqrt(moved * (moved + 2 * estimate.stderr)))
    jacobian, step = surface.jacobian(x), survey.clock.step
    # The trapezoid rule misses what the noise does within a recorded step.
    carried = jacobian.value @ estimate.value @ jacobian.value.T * step**2 / 12
    estimate = widened(estimate, np.abs(carried))
    blur = np.abs(jacobian.value @ jacobian.value) * step / 6
    return with_slope_error(estimate, np.hypot(jacobian.noise, blur), 2 * survey.healing * step)


def lag_curve(survey: Survey, surface: Surface) -> LagCurve | None:
    _, residuals = _noise(survey, surface, RESULT_BURSTS)
    return measure_displacement(residuals).curve() if residuals else None
