"""The model-free diffusion of one variable, for one long path as for many short ones."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import monomial_powers, standard_error
from eqfree.core.bursts import Bursts
from eqfree.core.estimate import Estimate
from eqfree.core.uncertainty import widened
from eqfree.estimators.displacement import measure_displacement
from eqfree.estimators.lagged_drift import lagged_drift
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.local import fit_local
from eqfree.estimators.local_surface import FEWEST_GROUPS
from eqfree.estimators.monomials import Monomials
from eqfree.estimators.one_variable import without_trend
from eqfree.estimators.path_regression import compensate

# Standard errors at which a term of the drift counts as shown. A random walk often feigns two.
CLEAR = 3.0


def model_free(bursts: Bursts) -> tuple[FloatArray, Estimate]:
    """Return the (n, m) paths less their drift, and a constant diffusion that assumes no model."""
    paths = without_trend(bursts)
    if np.unique(bursts.groups).size >= FEWEST_GROUPS:
        return paths, fit_local(bursts).diffusion[0, 0]
    residuals = bursts.with_paths(paths[:, :, None])
    centre, scale = bursts.paths.mean(axis=(0, 1)), bursts.paths.std(axis=(0, 1))
    for degree in (3, 1):
        basis = Monomials(centre, scale, monomial_powers(1, degree))
        fitted = lagged_drift(bursts, np.moveaxis(basis(bursts.paths), -1, 0))
        # Noise in a fitted term passes into the diffusion, so terms that do not show are left out.
        shown = np.abs(fitted.values) > CLEAR * standard_error(fitted.deviations)
        if shown[min(degree, 2) :].any():
            residuals = compensate(bursts, basis, fitted.values)
            break
    estimate = LeastSquares().diffusion(residuals)[0, 0]
    # A restoring rate r that is left in lowers the slope at lag t by a share of about 3 r t.
    slope = basis.mean_gradient(bursts.paths)[:, 0]
    rate = standard_error(slope @ fitted.deviations).item()
    lag = measure_displacement(residuals).curve().chosen or 0.0
    return residuals.paths[:, :, 0], widened(estimate, 3 * rate * lag * estimate.value)
