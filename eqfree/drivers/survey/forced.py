"""The drift at one instant, for a model that depends on time."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import Coefficients
from eqfree.drivers.survey.survey import Survey
from eqfree.drivers.survey.tuning import Tuner
from eqfree.estimators.drift.surface import Surface, basis_ladder
from eqfree.estimators.drift.transient import Velocities

# The drift is a polynomial in time over a burst. A trial chooses its degree, up to this.
HIGHEST_TREND = 3
TRIAL_LIFTS, TRIAL_BURSTS = 8, 8
# The share of the wanted half-width that the polynomial may leave as bias.
TREND_SHARE = 0.2


@attrs.define(eq=False, slots=False)
class ForcedSurvey(Survey):
    """The drift is carried back to the time of the lift, by a polynomial of degree ``trend``."""

    trend: int = 1

    def fit_with(self, powers: IntArray, healing: int) -> Surface:
        surface = super().fit_with(powers, healing)
        richer = len(powers) > len(basis_ladder(self.dimension)[self.level])
        trend = self.velocities(surface, healing).trend_at_start(self.trend + richer, healing)
        fitted = surface.coefficients
        constant = np.eye(len(powers))[0][:, None]
        deviations = trend.deviations[:, None] * constant
        if deviations.shape == fitted.deviations.shape and np.isfinite(fitted.freedom):
            deviations = deviations + fitted.deviations  # both are sums over the same blocks
        else:
            deviations = np.concatenate([deviations, fitted.deviations])
        values = fitted.values + trend.value * constant
        return Surface(surface.basis, Coefficients(values, deviations, fitted.freedom))

    def trend_biases(self) -> FloatArray:
        """Return the (degrees, d) bias of each trend from 1, as far as a trial shows it.

        Lifts at later times on the same noise trace the forcing far more sharply than bursts do.
        """
        clock, stream = self.clock, self.sampler.fresh_stream()
        edges = np.unique(np.linspace(0, clock.rows, TRIAL_LIFTS + 1).round().astype(int))
        times = clock.times()[: self.healing + 2]
        moves = []
        for row in edges[:-1]:
            lifted = times + row * clock.step
            paths = self.sampler.sample(self.centre, lifted, TRIAL_BURSTS, stream=stream).paths
            moves.append((paths[:, -1] - paths[:, -2]) / clock.step)
        each = np.swapaxes(moves, 0, 1)
        deviations = (each - each.mean(axis=0)) / np.sqrt(TRIAL_BURSTS * (TRIAL_BURSTS - 1))
        forcing = Velocities(edges, each.mean(axis=0), deviations)
        degrees = range(1, HIGHEST_TREND + 1)
        trends = [
            forcing.trend_at_start(degree, self.healing) for degree in range(HIGHEST_TREND + 3)
        ]
        return np.array([trends[k].bias_against(trends[k + 2], 9.0) for k in degrees])


@attrs.define(eq=False, slots=False)
class ForcedTuner(Tuner):
    """The forcing's own time scale is unknown, so a poor fit calls for shorter bursts first."""

    def enrich(self) -> bool:
        return self.shorten() or super().enrich()

    def follow_forcing(self, goal: FloatArray) -> FloatArray:
        """Take the lowest trend that suits ``goal``, or shorten the bursts. Return its bias."""
        survey = self.survey
        assert isinstance(survey, ForcedSurvey)
        while True:
            biases = survey.trend_biases()
            suits = (biases <= TREND_SHARE * goal).all(axis=1)
            if suits.any() or not self.shorten():
                break
        survey.trend = 1 + int(suits.argmax() if suits.any() else HIGHEST_TREND - 1)
        self.trend = survey.trend + 1
        return biases[survey.trend - 1]
