"""Undoing what a finite step and observation noise do to a fit, in box units and samples."""

from collections.abc import Callable
from typing import Self

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion, symmetric_from_upper
from eqfree.coarse.hierarchy import Hierarchy
from eqfree.core.arrays import FloatArray

SITES = 512
# The correction for the step is its leading order. This share of it joins the error.
STEP_DOUBT = 0.5
# The three-point Gauss-Hermite rule has nodes at this many standard deviations.
NODE = np.sqrt(3)


@attrs.frozen(eq=False)
class Corrector:
    """Corrects fits, given the fitted equation at a sample of the data.

    Attributes
    ----------
    sites : (n, d) array
    diffusion : (n, d, d) array
    noise : (d, d) array
        The covariance of the observation noise; zero where there is none.
    """

    sites: FloatArray
    drift: Expansion
    diffusion: FloatArray
    noise: FloatArray

    @classmethod
    def at(
        cls, sites: FloatArray, drift: Expansion, diffusion: Expansion, noise: FloatArray
    ) -> Self:
        sites = sites[:: len(sites) // SITES + 1]
        matrices = diffusion(sites) @ symmetric_from_upper(len(noise))
        return cls(sites, drift, matrices.reshape(-1, *noise.shape), noise)

    def corrected(self, fit: Expansion, lost: FloatArray) -> tuple[Expansion, FloatArray]:
        """Correct a fit that has also ``lost`` (n, outputs) at the sites, keeping to its terms.

        Returns it with (2, p, outputs) deviations: for the doubt in the step's correction, and for
        what the fit's own terms cannot hold.
        """
        own = fit.active()
        smooth, step, found = self._operators(own.basis, lost)
        step = step @ own.values + found
        moves = Expansion(own.basis, smooth @ own.values + step, STEP_DOUBT * step[None]).on(
            fit.basis
        )
        smooth, step, found = self._operators(fit.basis, lost)
        rest = (smooth + step) @ fit.values + found - moves.values
        doubts = np.concatenate([moves.deviations, rest[None]])
        return Expansion(fit.basis, moves.values, (smooth + step) @ fit.deviations), doubts

    def lost_to_the_step(self) -> FloatArray:
        """Return what the trapezoid rule's residual lacks of the diffusion, as (n, d, d).

        The residual is the noise plus the integral of (1/2 - s) df over the step. Its variance,
        to second order in the Jacobian J and with L the generator, falls short by this.
        """
        jacobian = self._jacobian(self.sites)
        growth = jacobian @ jacobian + 2 * self._generated(self._jacobian)
        half = growth @ self.diffusion - jacobian @ self.diffusion @ jacobian.swapaxes(1, 2) / 2
        return (half + half.swapaxes(1, 2)) / 12

    def gained_from_noise(self) -> FloatArray:
        """Return the (d, d) mean diffusion that noise adds through the integral of the drift."""
        jacobian = self._jacobian(self.sites)
        return (jacobian @ self.noise @ jacobian.swapaxes(1, 2)).mean(axis=0)

    def _jacobian(self, x: FloatArray) -> FloatArray:
        return self.drift.jacobian(x) * self.drift.basis.half

    def _operators(self, basis: Hierarchy, lost: FloatArray) -> tuple[FloatArray, ...]:
        """Return two (p, p) matrices that act on coefficients, and the coefficients of ``lost``.

        The regression finds the function that, smoothed by the observation noise, is the true one:
        the first matrix smooths. The trapezoid rule loses L^2/12 of a function: that is the second.
        """
        images = np.hstack([self._spread(basis, self.noise), self._generated(basis), lost])
        solved = np.linalg.lstsq(basis(self.sites), images, rcond=1e-6)[0]
        smooth, generator, found = np.hsplit(solved, [len(basis), 2 * len(basis)])
        return np.eye(len(basis)) + smooth, generator @ generator / 12, found

    def _generated(self, function: Callable[[FloatArray], FloatArray]) -> FloatArray:
        """Apply the generator of the fitted equation, by differences over one step."""
        step = self.drift(self.sites) * self.drift.basis.half
        carried = (function(self.sites + step) - function(self.sites - step)) / 2
        return carried + self._spread(function, self.diffusion)

    def _spread(
        self, function: Callable[[FloatArray], FloatArray], covariance: FloatArray
    ) -> FloatArray:
        """Return a function's mean change at each site under normal displacements."""
        variances, axes = np.linalg.eigh(covariance)
        reaches = NODE * axes * np.sqrt(np.maximum(variances, 0))[..., None, :]
        central = function(self.sites)
        change = np.zeros_like(central)
        for reach in np.moveaxis(reaches, -1, 0) * self.drift.basis.half:
            if reach.any():
                change += (
                    function(self.sites + reach) + function(self.sites - reach) - 2 * central
                ) / 6
        return change
