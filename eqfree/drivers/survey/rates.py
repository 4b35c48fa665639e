"""The rates at a zero of a surveyed drift."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.estimate import Estimate
from eqfree.core.spectrum import rates_and_frequencies
from eqfree.core.uncertainty import Uncertain
from eqfree.drivers.survey.campaign import STOPPING_WIDENING
from eqfree.drivers.survey.survey import Survey
from eqfree.estimators.drift.surface import separation_bias, separation_deviations


def blurred_spectrum(
    survey: Survey, jacobian: Uncertain, deviations: FloatArray
) -> tuple[Uncertain, Estimate, Estimate]:
    """Add the error of scale separation to a Jacobian; also return its rates and frequencies.

    (k, d, d) ``deviations`` hold all its other errors, as its eigenvalues should feel them.
    """
    times = survey.scales.healing, survey.clock.step
    blurred = jacobian.with_bias(separation_bias(jacobian.value, *times))
    deviations = np.concatenate([deviations, separation_deviations(jacobian.value, *times)])
    quantile = STOPPING_WIDENING * blurred.quantile().max()
    return blurred, *rates_and_frequencies(jacobian.value, deviations, quantile)
