"""The model-free diffusion of one variable, for one long path as for many short ones."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import monomial_powers, standard_error
from eqfree.core.bursts import Bursts
from eqfree.core.errors import ScaleError
from eqfree.core.estimate import Estimate
from eqfree.core.uncertainty import widened
from eqfree.estimators.diffusion.displacement import measure_displacement
from eqfree.estimators.drift.monomials import Monomials
from eqfree.estimators.drift.path_regression import compensate
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.local.design import FEWEST_GROUPS
from eqfree.estimators.local.fit import fit_local
from eqfree.estimators.one_variable.inputs import without_trend
from eqfree.estimators.one_variable.lagged_drift import lagged_drift

# Standard errors at which a term of the drift counts as shown. A random walk often feigns two.
CLEAR = 3.0
# The states at which the rates of a term that was left in are taken.
SITES = 512
# The share of the diffusion that a drift which was left in may hide, past which it is refused.
MOST_LEFT_IN = 2.0


def model_free(bursts: Bursts) -> tuple[FloatArray, Estimate]:
    """Return the (n, m) paths less their drift, and a constant diffusion that assumes no model."""
    paths = without_trend(bursts)
    if np.unique(bursts.groups).size >= FEWEST_GROUPS:
        return paths, fit_local(bursts).diffusion[0, 0]
    residuals = bursts.with_paths(paths[:, :, None])
    centre, scale = bursts.paths.mean(axis=(0, 1)), bursts.paths.std(axis=(0, 1))
    sites, left_in = bursts.paths.reshape(-1, 1)[:: bursts.paths.size // SITES + 1], 0.0
    for degree in (3, 1):
        basis = Monomials(centre, scale, monomial_powers(1, degree))
        fitted = lagged_drift(bursts, np.moveaxis(basis(bursts.paths), -1, 0))
        # Noise in a fitted term passes into the diffusion, so terms that do not show are left out.
        shown = np.abs(fitted.values) > CLEAR * standard_error(fitted.deviations)
        if shown[min(degree, 2) :].any():
            residuals = compensate(bursts, basis, fitted.values)
            break
        rates = (basis.gradient(sites)[..., 0] @ fitted.values)[:, 0]
        left_in = np.hypot(left_in, rates.std() if degree > 1 else rates.mean())
    estimate = LeastSquares().diffusion(residuals)[0, 0]
    # A restoring rate r that is left in lowers the slope at lag t by a share of about 3 r t.
    slope = basis.mean_gradient(bursts.paths)[:, 0]
    rate = np.hypot(standard_error(slope @ fitted.deviations).item(), left_in)
    lag = measure_displacement(residuals).curve().chosen or 0.0
    if 3 * rate * lag > MOST_LEFT_IN:
        raise ScaleError(
            f"The diffusion levels off only at a lag of {lag:.3g}, where a drift that the path "
            "fixes poorly has already bent it. Try fit_series, which has a richer basis."
        )
    return residuals.paths[:, :, 0], widened(
        estimate, 3 * rate * lag * max(estimate.value, estimate.stderr)
    )
