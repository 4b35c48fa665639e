"""A fitted function of the coarse state."""

from typing import Self

import attrs
import numpy as np

from eqfree.coarse.hierarchy import Hierarchy
from eqfree.core.arrays import FloatArray
from eqfree.core.basis import Coefficients

# Points are taken in chunks of about this many numbers, so memory does not grow with the basis.
CHUNK_NUMBERS = 2**21


@attrs.frozen(eq=False)
class Expansion:
    """A combination of basis functions in each of several outputs, with its error.

    Attributes
    ----------
    values : (p, outputs) array
        Terms that serve only the error have the value zero.
    deviations : (k, p, outputs) array
        A square root of the covariance, as in ``Coefficients``.
    """

    basis: Hierarchy
    values: FloatArray
    deviations: FloatArray = attrs.field(metadata={"json": False}, repr=False)

    @classmethod
    def of(cls, basis: Hierarchy, fit: Coefficients) -> Self:
        return cls(basis, fit.values, fit.deviations)

    def __call__(self, x: FloatArray) -> FloatArray:
        """Evaluate at (..., d) states, as (..., outputs)."""
        flat = x.reshape(-1, x.shape[-1])
        parts = np.array_split(flat, len(flat) * len(self.basis) // CHUNK_NUMBERS + 1)
        values = np.concatenate([self.basis(part) @ self.values for part in parts])
        return values.reshape(*x.shape[:-1], self.values.shape[1])

    def deviations_at(self, x: FloatArray) -> FloatArray:
        """Evaluate the deviations at (n, d) states, as (k, n, outputs)."""
        return self.basis(x) @ self.deviations

    def with_error(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the values and standard errors at (n, d) states, each (n, outputs)."""
        roots = np.asarray(np.linalg.qr(self.deviations.transpose(2, 0, 1), mode="r")).mT
        values, errors = np.empty((2, len(x), self.values.shape[1]))
        count = max(1, CHUNK_NUMBERS // self.values.size)
        for first in range(0, len(x), count):
            rows = slice(first, first + count)
            functions = self.basis(x[rows])
            values[rows] = functions @ self.values
            errors[rows] = np.linalg.norm(functions @ roots, axis=2).T
        return values, errors

    def jacobian(self, x: FloatArray) -> FloatArray:
        """Differentiate at (..., d) states, as (..., outputs, d)."""
        return self.values.T @ self.basis.gradient(x)

    def on(self, basis: Hierarchy) -> Self:
        """Write the same function in a basis that holds this one."""
        rows = np.eye(len(basis))[:, basis.positions(self.basis)]
        return type(self)(basis, rows @ self.values, rows @ self.deviations)

    def active(self) -> Self:
        """Drop the terms that serve only the error."""
        used = np.asarray(self.values.any(axis=1))
        used[0] = True
        basis = attrs.evolve(self.basis, terms=self.basis.terms[used])
        return type(self)(basis, self.values[used], self.deviations[:, used])

    def mapped(self, matrix: FloatArray) -> Self:
        """Combine the outputs by an (outputs, new outputs) matrix."""
        return type(self)(self.basis, self.values @ matrix, self.deviations @ matrix)

    def padded(self, rows: int) -> Self:
        """Fill the deviations up to ``rows`` with zeros: events that touch only another fit."""
        padding = ((0, rows - len(self.deviations)), (0, 0), (0, 0))
        return type(self)(self.basis, self.values, np.pad(self.deviations, padding))

    def with_misfit(self, misfit: "Expansion") -> Self:
        """Add the deviations of what a richer basis changes."""
        return self.widened(misfit.basis, misfit.deviations)

    def widened(self, basis: Hierarchy, deviations: FloatArray) -> Self:
        """Add independent errors, given as (k, p, outputs) deviations in ``basis``."""
        both = self.basis.joined(basis)
        own, extra = self.on(both), Expansion(basis, deviations[0], deviations).on(both)
        return type(self)(both, own.values, np.concatenate([own.deviations, extra.deviations]))


def symmetric_from_upper(dimension: int) -> FloatArray:
    """Return the matrix that maps the upper triangle of a symmetric matrix to all d^2 entries."""
    rows, columns = np.triu_indices(dimension)
    matrix = np.zeros((rows.size, dimension, dimension))
    matrix[np.arange(rows.size), rows, columns] = matrix[np.arange(rows.size), columns, rows] = 1
    return matrix.reshape(rows.size, -1)
