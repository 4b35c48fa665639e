"""The default estimator."""

import attrs
import numpy as np

from eqfree.core.basis import Basis, Coefficients
from eqfree.core.bursts import Bursts
from eqfree.core.estimate import Estimate
from eqfree.estimators.diffusion.displacement import measure_displacement, plateau_diffusion
from eqfree.estimators.diffusion.hidden_mode import stretched, unread_by_plateau
from eqfree.estimators.diffusion.memory import memory_error, memory_exponent
from eqfree.estimators.drift.path_regression import regress_on_paths


@attrs.frozen
class LeastSquares:
    """Path regression for the drift; the slope of the mean-square displacement for the diffusion.

    Neither assumes anything of the fast dynamics, except that they mix. Subclass it to replace one.
    """

    def drift(self, bursts: Bursts, basis: Basis) -> Coefficients:
        """Equate each burst's displacement to the integral of the drift along its own path.

        Crediting the displacement to the start instead would be biased by the burst's length.
        """
        return regress_on_paths(bursts, basis, bursts.quiet_moves)

    def diffusion(self, bursts: Bursts) -> Estimate:
        """Take the slope at a lag on its plateau, and refuse noise that has none."""
        measured = measure_displacement(bursts)
        if hurst := memory_exponent(measured):
            raise memory_error(hurst)
        return stretched(plateau_diffusion(measured), np.diag(unread_by_plateau(measured)))
