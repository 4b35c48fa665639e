"""Functions of the coarse state, and fitted combinations of them."""

import functools
import itertools
from typing import Protocol, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray, IntArray


class Basis(Protocol):
    """p functions of the coarse state."""

    def __call__(self, x: FloatArray) -> FloatArray:
        """Evaluate at (..., d) states, as (..., p)."""

    def gradient(self, x: FloatArray) -> FloatArray:
        """Differentiate at (..., d) states, as (..., p, d)."""


@functools.cache
def monomial_powers(
    dimension: int, degree: int, mixed_degree: int | None = None, factors: int | None = None
) -> IntArray:
    """List the powers up to a total ``degree``, constant first.

    Products of different variables stop at ``mixed_degree``, and at ``factors`` variables.
    """
    mixed_degree = degree if mixed_degree is None else mixed_degree
    rows = [np.zeros(dimension, dtype=np.int64)]
    for order in range(1, degree + 1):
        if order > mixed_degree:
            rows.extend(order * np.eye(dimension, dtype=np.int64))
            continue
        for axes in itertools.combinations_with_replacement(range(dimension), order):
            if len(set(axes)) <= (factors or dimension):
                rows.append(np.bincount(axes, minlength=dimension))
    powers = np.array(rows, dtype=np.int64)
    powers.flags.writeable = False
    return powers


@attrs.frozen(eq=False)
class Coefficients:
    """The weights of p basis functions in each of d outputs, with their covariance.

    Attributes
    ----------
    values : (p, d) array
    deviations : (k, p, d) array
        A square root of the covariance: the sum of their outer products is the covariance. Any
        linear function of the coefficients has the error of the same function of the deviations.
    freedom
        Degrees of freedom of the covariance, for Student's t.
    """

    values: FloatArray
    deviations: FloatArray
    freedom: float = np.inf

    @classmethod
    def from_covariance(
        cls, values: ArrayLike, covariance: ArrayLike, freedom: float = np.inf
    ) -> Self:
        """Build from (p, d) values and the (p d, p d) covariance of ``values.ravel()``."""
        array = np.asarray(values, dtype=np.float64)
        matrix = np.asarray(covariance, dtype=np.float64).reshape(array.size, array.size)
        sizes = np.sqrt(np.diag(matrix))
        sizes[sizes == 0] = 1.0
        variances, axes = np.linalg.eigh(matrix / np.outer(sizes, sizes))
        factor = (axes * np.sqrt(np.maximum(variances, 0))).T * sizes
        return cls(array, factor.reshape(-1, *array.shape), freedom)

    @property
    def covariance(self) -> FloatArray:
        """The (p d, p d) covariance of ``values.ravel()``."""
        flat = self.deviations.reshape(len(self.deviations), -1)
        return flat.T @ flat


def sum_of_squares(values: FloatArray) -> FloatArray:
    """Add up the squares along the first axis."""
    return np.einsum("i...,i...->...", values, values)


def standard_error(deviations: FloatArray) -> FloatArray:
    """Return the standard errors that (k, ...) deviations stand for."""
    return np.sqrt(sum_of_squares(deviations))
