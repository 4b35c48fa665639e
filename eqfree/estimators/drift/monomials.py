"""The polynomial basis of the local fits."""

import functools

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.kernels.fitting.monomials import polynomial, weighted_sums
from eqfree.kernels.fitting.wide import WIDTH, padded_rows

_ONE = np.ones(1)


@attrs.frozen(eq=False, slots=False)
class Monomials:
    """Products of powers of ``(x - centre) / scale``.

    ``powers`` is (p, d), as ``monomial_powers`` lists them: each row comes after its divisors.
    """

    centre: FloatArray
    scale: FloatArray
    powers: IntArray

    def __call__(self, x: FloatArray) -> FloatArray:
        points = np.asarray(x, dtype=np.float64)
        values = self.sums_along(points.reshape(-1, 1, self.centre.size), _ONE)
        return values.reshape(*points.shape[:-1], len(self.powers))

    def gradient(self, x: FloatArray) -> FloatArray:
        lowered, factors = self._derivatives
        return self(x).take(lowered, axis=-1) * factors

    def mean_gradient(self, paths: FloatArray) -> FloatArray:
        """Average the gradient over (n, m, d) paths, as (p, d)."""
        lowered, factors = self._derivatives
        means = self(paths).mean(axis=(0, 1))
        return means[lowered] * factors

    def sums_along(self, paths: FloatArray, weights: FloatArray) -> FloatArray:
        """Add up each function along (n, m, d) paths, with (m,) weights, as (n, p)."""
        sums = padded_rows((len(self.powers),), len(paths))
        weighted_sums(paths, weights, *self._plan, self._work(), sums)
        return sums.T[: len(paths)]

    def combine_along(self, paths: FloatArray, weights: FloatArray, values: FloatArray) -> None:
        """Set (m, k, padded n) ``values`` to the functions, combined by (p, k) weights."""
        polynomial(paths, np.asarray(weights, dtype=np.float64), *self._plan, self._work(), values)

    def _work(self) -> FloatArray:
        return np.empty((2 * len(self.powers) + self.centre.size + 1) * WIDTH)

    @functools.cached_property
    def _plan(self) -> tuple[FloatArray, IntArray]:
        frame = np.empty((2, self.centre.size))
        frame[0], frame[1] = self.centre, self.scale
        return frame, _divisors(self.powers.tobytes(), self.centre.size)[1]

    @functools.cached_property
    def _derivatives(self) -> tuple[IntArray, FloatArray]:
        return _divisors(self.powers.tobytes(), self.centre.size)[0], self.powers / self.scale


@functools.cache
def _divisors(powers: bytes, dimension: int) -> tuple[IntArray, IntArray]:
    """Find the row of each monomial over each variable, and one way to build each by a product."""
    table = np.frombuffer(powers, dtype=np.int64).reshape(-1, dimension)
    rows = {tuple(row): index for index, row in enumerate(table.tolist())}
    quotients = np.maximum(table[:, None] - np.eye(dimension, dtype=np.int64), 0).tolist()
    lowered = np.array([[rows[tuple(quotient)] for quotient in row] for row in quotients])
    axes = table.argmax(axis=1)
    return lowered, np.column_stack([lowered[np.arange(len(table)), axes], axes])
