"""A basis that can be refined without end: polynomials, then splines; harmonics on a ring."""

import functools
import itertools
from collections.abc import Iterable
from typing import Self, TypeAlias

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray, IntArray
from eqfree.kernels.field_basis import TILE, Layout, add_combination, add_weighted_sums, new_table

# A level of refinement on each axis. It stands for all products of those levels' functions.
Level: TypeAlias = tuple[int, ...]

CUBIC = 3
# In box units. Central differences are then good to about ten digits.
DIFFERENCE_STEP = 1e-5


@attrs.frozen(eq=False)
class Hierarchy:
    """Products of one function per axis, on a box.

    On a line, functions 0 to ``degree`` are Legendre polynomials. Each further level halves the
    cells of a cubic spline and adds a B-spline on every new knot, so each level holds those before
    it. On a ring the box is one period, and the functions are 1, cos, sin, cos 2, sin 2, ...

    Attributes
    ----------
    low, high, rings : (d,) arrays
    terms : (p, d) array
        Each term's function on each axis. The constant comes first.
    """

    low: FloatArray
    high: FloatArray
    rings: BoolArray
    terms: IntArray
    degree: int = CUBIC

    @classmethod
    def constant(
        cls, low: FloatArray, high: FloatArray, rings: BoolArray, degree: int = CUBIC
    ) -> Self:
        return cls(low, high, rings, np.zeros((1, low.size), dtype=np.int64), max(degree, CUBIC))

    def __len__(self) -> int:
        return len(self.terms)

    @property
    def centre(self) -> FloatArray:
        return (self.low + self.high) / 2

    @property
    def half(self) -> FloatArray:
        return (self.high - self.low) / 2

    @functools.cached_property
    def layout(self) -> Layout:
        """The form that kernels take. Copies are writable, so one compiled version serves."""
        return np.array(self.rings), int(self.degree), np.array(self.terms, order="C")

    @property
    def has_splines(self) -> bool:
        return bool((self.terms[:, ~self.rings] > self.degree).any())

    def __call__(self, x: FloatArray) -> FloatArray:
        points = np.asarray(x, dtype=np.float64)
        values = self.sums_along(points.reshape(-1, 1, self.low.size), np.ones(1))
        return values.reshape(*points.shape[:-1], len(self))

    def sums_along(self, paths: FloatArray, weights: FloatArray) -> FloatArray:
        """Add up each function along (n, m, d) paths, with (m,) weights, as (n, p)."""
        sums = np.zeros((len(self), len(paths)))
        add_weighted_sums(paths, weights, *self._for_kernel(len(paths)), sums)
        return sums.T

    def combine_along(self, paths: FloatArray, weights: FloatArray, values: FloatArray) -> None:
        """Set (m, k, padded n) ``values`` to the functions, combined by (p, k) weights."""
        values[:] = 0.0
        add_combination(paths, weights, *self._for_kernel(len(paths)), values)

    def _for_kernel(self, count: int) -> tuple[FloatArray, Layout, FloatArray, FloatArray]:
        (frame, rows), width = self._plan, min(count, TILE)
        table, work = np.empty((*rows, width)), np.empty((sum(self.terms.shape), width))
        table[:, 0] = 1.0
        return frame, self.layout, table, work

    @functools.cached_property
    def _plan(self) -> tuple[FloatArray, tuple[int, ...]]:
        return np.array([self.centre, self.half]), new_table(self.layout, 0).shape[:2]

    def gradient(self, x: FloatArray) -> FloatArray:
        unit = attrs.evolve(self, low=-np.ones_like(self.low), high=np.ones_like(self.low))
        u = ((x - self.centre) / self.half)[..., None, :]
        steps = DIFFERENCE_STEP * np.eye(self.low.size)
        slopes = (unit(u + steps) - unit(u - steps)).swapaxes(-1, -2)
        return slopes / (2 * DIFFERENCE_STEP * self.half)

    def functions(self, level: Level) -> list[tuple[int, ...]]:
        """List the terms that a level adds."""
        per_axis = []
        for step, ring in zip(level, self.rings, strict=True):
            first = stop = step
            if step > self.degree:
                halvings = step - self.degree
                first, stop = self.degree + 2 ** (halvings - 1), self.degree + 2**halvings - 1
            per_axis.append(
                range(max(2 * first - 1, 0), 2 * stop + 1) if ring else range(first, stop + 1)
            )
        return list(itertools.product(*per_axis))

    def with_terms(self, terms: Iterable[tuple[int, ...]]) -> Self:
        ordered = sorted(set(terms), key=lambda term: (sum(term), term[::-1]))
        return attrs.evolve(self, terms=np.array(ordered, dtype=np.int64))

    def with_levels(self, levels: Iterable[Level]) -> Self:
        return self.with_terms(term for level in levels for term in self.functions(level))

    def listed(self) -> list[tuple[int, ...]]:
        return list(map(tuple, self.terms.tolist()))

    def joined(self, other: "Hierarchy") -> Self:
        return self.with_terms(self.listed() + other.listed())

    def holds(self, other: "Hierarchy") -> bool:
        return set(other.listed()) <= set(self.listed())

    def positions(self, part: "Hierarchy") -> IntArray:
        """Find the terms of ``part`` among these."""
        index = {term: position for position, term in enumerate(self.listed())}
        return np.array([index[term] for term in part.listed()])
