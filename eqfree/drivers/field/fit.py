"""Drift and diffusion over a box, from bursts that start all over it."""

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.hierarchy import Hierarchy, Level
from eqfree.coarse.refinement import FALSE_ALARM, Refiner, total_degree
from eqfree.core.arrays import FloatArray
from eqfree.core.basis import Coefficients
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError
from eqfree.drivers.field.ensemble import Ensemble
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.protocol import Estimator
from eqfree.estimators.series.sums import Sums, SumsFitter
from eqfree.kernels.threads import map_threads

BLOCKS = 64
THREADED_BURSTS = 20_000
# The standard error for all further halvings of a spline, over the effect of the last. Each cuts
# the misfit of a smooth function by 16, so the interval holds four times what is expected.
NEXT_HALVING = 0.125
BOUND_SHARE = 0.38
# Before this many halvings, a small change says nothing of the next.
FINE_HALVINGS = 4


@attrs.define
class BurstFitter(SumsFitter):
    """Path regression of (n, outputs) ``responses``, with (n,) weights.

    The instruments are the basis at ``places`` (n, d), which depend on the starts alone.
    """

    healed: Ensemble
    places: FloatArray
    responses: FloatArray
    weights: FloatArray

    def _gather(self, basis: Hierarchy) -> Sums:
        def block(first: int) -> tuple[FloatArray, FloatArray]:
            rows = slice(first, None, BLOCKS)
            integrals = self.healed.integrals(basis, rows)
            instruments = basis(self.places[rows]).T * self.weights[rows]
            return instruments @ integrals, instruments @ self.responses[rows]

        workers = None if len(self.places) > THREADED_BURSTS else 1
        cross, response = zip(*map_threads(block, range(BLOCKS), workers), strict=True)
        return Sums(basis, np.array(cross), np.array(response))


def replaces(estimator: Estimator, method: str) -> bool:
    """Say whether an estimator has a method of its own in place of the default's."""
    return getattr(type(estimator), method, None) is not getattr(LeastSquares, method)


def fit_banded(
    refiner: Refiner, fitter: BurstFitter, least_degree: int, guess: set[Level], aim: FloatArray
) -> tuple[set[Level], Expansion, Expansion]:
    """Return the levels that the data call for, their fit, and its misfit.

    ``aim`` is the wanted half-width of each output, or zero.
    """
    least = total_degree(fitter.places.shape[1], least_degree)
    levels = refiner.refine(fitter, least, guess)
    options = [refiner.remainder(fitter, levels)]
    if (finest := max(map(max, levels))) >= refiner.frame.degree + FINE_HALVINGS:
        # Still finer cells may be narrower than a burst's spread, and so cost far more than they
        # show. Unless the data call for them, what the last halving changed bounds them.
        margin = refiner.margin(fitter, levels)
        last = {level for level in levels if max(level) == finest}
        finer = {level for level in margin if max(level) > finest}
        bound = NEXT_HALVING * np.abs(
            refiner.misfit(fitter, levels - last, last)(refiner.sites)
        ).max(axis=0)
        # More bursts do not shrink the bound, so it must leave them room within the aim.
        fits_aim = ((bound <= BOUND_SHARE * aim) | (aim == 0)).all()
        if fits_aim and not (
            finer and refiner.matters(fitter, levels | (margin - finer), finer, FALSE_ALARM)
        ):
            coarse = refiner.misfit(fitter, levels, margin - finer)
            options.append(
                coarse.widened(coarse.basis, (np.eye(len(coarse.basis), 1) * bound)[None])
            )
    errors = np.array([option.with_error(refiner.sites)[1].max(axis=0) for option in options])
    best = (errors / (errors.max(axis=0) + np.finfo(float).tiny)).sum(axis=1).argmin()
    return levels, refiner.fitted(fitter, levels), options[best]


def estimators_drift(estimator: Estimator, healed: Bursts, basis: Hierarchy) -> Expansion:
    fitted, shape = estimator.drift(healed, basis), (len(basis), healed.dimension)
    if not isinstance(fitted, Coefficients) or np.shape(fitted.values) != shape:
        raise InputError(
            f"{type(estimator).__name__}.drift must return eq.Coefficients of shape {shape}."
        )
    return Expansion.of(basis, fitted)
