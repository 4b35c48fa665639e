"""The local polynomial drift, and the ladder of bases that it is chosen from."""

import functools

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import Coefficients, monomial_powers
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError
from eqfree.core.uncertainty import Uncertain
from eqfree.estimators.drift.monomials import Monomials
from eqfree.estimators.drift.path_regression import compensate
from eqfree.estimators.protocol import Estimator


@functools.cache
def basis_ladder(dimension: int) -> tuple[IntArray, ...]:
    """List ever richer sets of powers. Each is checked against the next, so the last is not used.

    The first is cubic: noise spreads the bursts, and curvature turns that spread into drift.
    Products of variables are cut where their number would outgrow the data.
    """
    levels: list[tuple[int, ...]]
    if dimension == 1:
        levels = [(3,), (5,), (7,), (9,)]
    elif dimension == 2:
        levels = [(3,), (5,), (7,)]
    elif dimension <= 4:
        levels = [(3, 2), (4, 3), (5, 4)]
    elif dimension <= 12:
        levels = [(3, 2), (4, 3, 2), (5, 3, 2)]
    else:
        levels = [(3, 1), (3, 2)]
    return tuple(monomial_powers(dimension, *level) for level in levels)


@attrs.frozen(eq=False)
class Surface:
    """A fitted drift."""

    basis: Monomials
    coefficients: Coefficients

    @classmethod
    def fit(cls, estimator: Estimator, healed: Bursts, basis: Monomials) -> "Surface":
        fitted = estimator.drift(healed, basis)
        shape = len(basis.powers), healed.dimension
        if not isinstance(fitted, Coefficients) or np.shape(fitted.values) != shape:
            raise InputError(
                f"{type(estimator).__name__}.drift must return eq.Coefficients of shape {shape}."
            )
        return cls(basis, fitted)

    def value(self, x: FloatArray) -> FloatArray:
        return self.basis(x) @ self.coefficients.values

    def slope(self, x: FloatArray) -> FloatArray:
        """Return the Jacobian at (..., d) points, as (..., d, d)."""
        return self.coefficients.values.T @ self.basis.gradient(x)

    def drift(self, x: FloatArray) -> Uncertain:
        """Return the drift at a (d,) point, or at (n, d) points."""
        terms, fitted = self.basis(x), self.coefficients
        deviations = (terms @ self._deviations).reshape(
            *x.shape[:-1], *fitted.deviations.shape[::2]
        )
        return Uncertain(terms @ fitted.values, deviations.swapaxes(0, -2), fitted.freedom)

    def jacobian(self, x: FloatArray) -> Uncertain:
        """Return the (d, d) Jacobian at one point."""
        fitted, terms = self.coefficients, self.basis.gradient(x)
        deviations = (self._deviations.T @ terms).reshape(len(fitted.deviations), -1, x.size)
        return Uncertain(fitted.values.T @ terms, deviations, fitted.freedom)

    @functools.cached_property
    def _deviations(self) -> FloatArray:
        """The deviations as one (p, k d) matrix, so that each use of them is a single product."""
        return self.coefficients.deviations.swapaxes(0, 1).reshape(
            len(self.coefficients.values), -1
        )

    def residuals(self, bursts: Bursts) -> Bursts:
        return compensate(bursts, self.basis, self.coefficients.values)


def separation_bias(jacobian: FloatArray, healing: float, step: float) -> FloatArray:
    """Return how far a coarse Jacobian is undefined, or blurred by the recording step.

    It is defined only up to the ratio of the fast time, which healing outlasts several times
    over, to the slow one. The trapezoid rule adds a second-order error.
    """
    square = jacobian @ jacobian
    coupling = np.abs(jacobian) * _coupling(healing, step)
    return coupling + np.abs(square) * healing / 8 + np.abs(square @ jacobian) * step**2 / 12


def separation_deviations(jacobian: FloatArray, healing: float, step: float) -> FloatArray:
    """Return the same errors as (k, d, d) deviations, for the eigenvalues.

    Each is a matrix times the Jacobian, so a slow rate beside a fast one keeps its own precision.
    """
    square = jacobian @ jacobian
    coupling = np.eye(len(jacobian))[:, :, None] * jacobian * _coupling(healing, step)
    return np.concatenate([coupling, [square * healing / 8, square @ jacobian * step**2 / 12]])


def _coupling(healing: float, step: float) -> float:
    """The coupling to the fast variables may be stronger than the slow rate shows."""
    return min(healing / step, 4) / 200
