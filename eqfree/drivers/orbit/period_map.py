"""A survey of the mean period map, in the form of a drift whose zero is its fixed point."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.bursts import Bursts
from eqfree.drivers.survey.activity import Activity
from eqfree.drivers.survey.misfit import Misfit
from eqfree.drivers.survey.pool import Batch
from eqfree.drivers.survey.survey import Survey
from eqfree.drivers.survey.tuning import Tuner
from eqfree.estimators.drift.monomials import Monomials
from eqfree.estimators.drift.surface import Surface

# The radius, in standard deviations of the state after one period. The bursts from the centre
# need no correction for curvature, so it is only a lever for the slope.
SPREADS = (0.6, 1.5)
LEAST_SHRINK = 1 / 16


def held_at_start(bursts: Bursts, row: int = -1) -> Bursts:
    """Keep each path at its start until the last moment, then move it to its value at ``row``.

    A drift fitted to these is the mean displacement per unit time, as a function of the start.
    End points are regressed on chosen starts alone, which holds for noise with memory too.
    """
    first, last = bursts.times[[0, -1]]
    times, rows = np.array([first, np.nextafter(last, first), last]), [0, 0, row]
    known = None if bursts.martingale is None else bursts.martingale[:, rows]
    # These are no paths of the model, so they do not keep its provenance, and its Euler step.
    rest = bursts.starts, bursts.groups, bursts.variables, None, known
    return Bursts.from_checked(times, bursts.paths[:, rows], *rest)


@attrs.define(eq=False, slots=False)
class PeriodSurvey(Survey):
    """Bursts of exactly one period."""

    def fit_with(self, powers: IntArray, healing: int) -> Surface:
        return self.fit_row(powers, -1)

    def fit_row(self, powers: IntArray, row: int) -> Surface:
        basis = Monomials(self.centre, self.radius, powers)
        return Surface.fit(self.estimator, held_at_start(self.pool.bursts, row), basis)

    def measure_misfit(self, surface: Surface, batch: Batch, healing: int) -> Misfit:
        """End points alone cannot tell a misfit from noise."""
        return Misfit()

    def unexplained(self, surface: Surface, bursts: Bursts) -> FloatArray:
        paths = surface.residuals(held_at_start(bursts)).paths
        return paths[:, -1] - paths[:, 0]


@attrs.define(eq=False, slots=False)
class PeriodTuner(Tuner):
    """The period fixes the bursts, and the lift is part of the map, so only the radius adapts."""

    fixed: bool = True
    shrink: float = 1.0

    def heal(
        self, surface: Surface, gain: FloatArray, allowance: FloatArray, for_now: FloatArray
    ) -> Surface:
        return surface

    def heal_longer(self) -> bool:
        return False

    def adapt_length(self, activity: Activity, spent: float) -> bool:
        return False

    def shorten(self) -> bool:
        """Make the design more local, since the bursts cannot be."""
        if self.shrink <= LEAST_SHRINK:
            return False
        self.shrink /= 2
        self.survey.forget_bank()
        self.survey.move(self.survey.centre, self.survey.radius / 2)
        return True

    def radius_for(self, surface: Surface) -> FloatArray:
        self.survey.measure_parting(surface)
        return self.radius_from(self.survey.pool.largest.central(1024), surface)

    def radius_from(self, central: Bursts, surface: Surface | None = None) -> FloatArray:
        survey = self.survey
        ends = central.paths[:, -1]
        travel, growth = np.abs((ends - central.starts).mean(axis=0)), 1.0
        if surface:
            # An unstable map magnifies the noise and the miss, so the same starts lie closer.
            travel = np.abs(surface.value(survey.centre)) * survey.clock.length
            rates = np.linalg.eigvals(surface.slope(survey.centre))
            growth = max(float(np.abs(1 + rates * survey.clock.length).max()), 1.0)
        size = np.maximum(survey.by_parting(SPREADS) * ends.std(axis=0), travel / 2) / growth
        rounding = 2.5 * survey.rounding(central)
        precision = 1e-9 * np.abs(central.paths).max(axis=(0, 1))
        radius = np.max([self.shrink * size, rounding, self.floor, precision], axis=0)
        return np.where(radius > 0, radius, 1e-6)
