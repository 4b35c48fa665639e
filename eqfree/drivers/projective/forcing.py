"""What changes in a noisy reading when the model depends on time."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.drivers.survey.survey import Survey
from eqfree.estimators.drift.monomials import Monomials
from eqfree.estimators.drift.surface import Surface
from eqfree.estimators.drift.transient import Velocities

# A forced drift is a parabola in time over one burst.
TREND = 2
RELIFTS = 64
# Standard errors from which a slow transient is believed. Every reading is tested for one.
SURE = 4.0
# The share of tol by which a forcing may bend the mean path within a burst.
MOST_BEND = 0.3


@attrs.define(eq=False, slots=False)
class CentredSurvey(Survey):
    """For a forced model: a fit that heals longer ends earlier, to stay centred on one time."""

    def later_healing(self) -> int:
        return min(super().later_healing(), self.healing + (self.clock.rows - self.healing) // 4)

    def fit_with(self, powers: IntArray, healing: int) -> Surface:
        window = self.pool.bursts.window(healing, self.clock.rows + 1 + self.healing - healing)
        return Surface.fit(self.estimator, window, Monomials(self.centre, self.radius, powers))


def blurs_forcing(survey: Survey, surface: Surface, tol: FloatArray) -> bool:
    """Say whether a forcing bends the paths within a burst, which the fit leaves out."""
    paths = surface.residuals(survey.pool.largest.central(1024).window(survey.healing)).paths
    bends = paths - np.linspace(paths[:, 0], paths[:, -1], paths.shape[1], axis=1)
    clear = np.abs(bends.mean(axis=0)) - 3 * bends.std(axis=0) / np.sqrt(len(bends))
    return bool((clear > MOST_BEND * tol).any())


def lift_effect(survey: Survey, surface: Surface) -> FloatArray:
    """Return the sure gap in velocity, over the same times, from bursts that are lifted later.

    Within one burst, a slow transient looks like a forcing.
    """
    clock, sampler = survey.clock, survey.sampler
    shift, stream = clock.rows // 4, sampler.fresh_stream()
    means = []
    for late in (0, shift):
        times = clock.times() + late * clock.step
        bursts = sampler.sample(survey.centre, times, RELIFTS, stream=stream)
        window = bursts.window(survey.healing + shift - late, clock.rows + 1 - late)
        velocities = Velocities.of(surface.residuals(window))
        means.append(velocities.combined(np.diff(velocities.edges) / velocities.edges[-1]))
    return means[0].bias_against(means[1], SURE**2)
