"""The likelihood of (H, z), with the linear parameters and sigma fitted by GLS at each point."""

import copy
import math
from typing import NamedTuple

import attrs
import numpy as np
from scipy.special import expit

from eqfree.core.arrays import FloatArray
from eqfree.estimators.periodic_fou.chebyshev import Chebyshev
from eqfree.estimators.periodic_fou.design import Design, triangle_of
from eqfree.kernels.fractional import step_covariance
from eqfree.kernels.threads import core_count, map_threads
from eqfree.kernels.toeplitz import Whitener, Whittle

Form = Whitener | Whittle
Axes = tuple[Chebyshev, Chebyshev]

# A table is first sized for this error in deviance, as if the functions that it holds were
# analytic within this distance of the real line, and with at most so many nodes in H and in z.
ACCURACY = 0.05
ANALYTIC_STRIP = 2.5
FIRST_NODES = 17, 10
# Whittle's error in the deviance hardly grows with the record. It is tabulated as the deviance of
# this many steps is, and his form itself with these further nodes.
CORRECTION_STEPS, GUIDE_NODES = 50, 2
# Rough noise changes fastest with z at about this value.
KNEE = 0.15
THREADED_STEPS = 10_000
# Each thread holds a filtered copy of the frame.
MOST_THREADS = 4
CHUNK_ENTRIES = 2**21


class Box(NamedTuple):
    """Ranges of logit H and of z."""

    logits: tuple[float, float]
    dampings: tuple[float, float]


@attrs.frozen
class Problem:
    """A design, and the parameters that the user has fixed."""

    design: Design
    hurst: float | None
    sigma: float | None

    @property
    def restricted(self) -> bool:
        """Whether the linear parameters are integrated out.

        That helps explosive records, which are short. On others it favours a false mode near H = 1.
        """
        return self.design.explosive

    @property
    def count(self) -> int:
        """The number of residuals that inform sigma."""
        record = self.design.record
        return record.steps - record.gaps.size - self.restricted * self.design.size


def _spread(z: FloatArray) -> FloatArray:
    """Map z to the coordinate of the tables. The noise's correlation is even in z."""
    return np.log1p((z / KNEE) ** 2)


def _axis(low: float, high: float, size: float, most: int) -> Chebyshev:
    """Choose enough nodes for a function of this size, from Bernstein's rate of convergence."""
    if low == high:
        return Chebyshev(low, high, 1)
    rate = math.asinh(2 * ANALYTIC_STRIP / (high - low))
    return Chebyshev(low, high, min(max(math.ceil(math.log(size / ACCURACY) / rate), 2), most))


def first_axes(box: Box, steps: int) -> Axes:
    """Return the axes, in H and in z, of a first table over a box."""
    ends = _spread(np.append(box.dampings, np.clip(0, *box.dampings)))
    return _sized([box.logits, (ends.min(), ends.max())], steps)


def _sized(ranges: list[tuple[float, float]], steps: int) -> Axes:
    in_hurst, in_damping = map(
        _axis, *zip(*ranges, strict=True), (4 * steps, steps / 50), FIRST_NODES
    )
    return in_hurst, in_damping


def _tabulate(axes: Axes, form: Form) -> FloatArray:
    """Return at each node the log determinant, and then the triangular factor of the form."""
    dampings = KNEE * np.sqrt(np.expm1(axes[1].nodes))

    def along_z(hurst: float) -> list[tuple[FloatArray, float]]:
        covariances = step_covariance(form.lags, hurst, dampings) * np.exp(dampings)[:, None]
        return [form(covariance) for covariance in covariances]

    workers = min(core_count(), MOST_THREADS) if form.lags.size >= THREADED_STEPS else 1
    rows = list(map_threads(along_z, expit(axes[0].nodes).tolist(), workers))
    factors = np.linalg.cholesky([[form for form, _ in row] for row in rows]).mT.copy()
    # The diagonal varies as N^-H, so its logarithm is tabulated, and the rest relative to it.
    diagonal = np.einsum("...ii->...i", factors)
    pivots = diagonal.copy()
    factors /= pivots[..., None]
    diagonal[:] = np.log(pivots)
    determinants = np.array([[[volume] for _, volume in row] for row in rows])
    return np.concatenate([determinants, factors.reshape(*pivots.shape[:2], -1)], axis=2)


def _interpolate(axes: Axes, table: FloatArray, logits: FloatArray, z: FloatArray) -> FloatArray:
    return axes[1].weights(_spread(z)) @ np.tensordot(axes[0].weights(logits), table, axes=1)


class Surface:
    """The deviance within a box.

    Whitening the frame costs O(N log N), but is smooth in H and z. So its triangular factor is
    tabulated at a few nodes, and a point of the surface costs only a small QR factorisation. With
    a cheap ``guide``, which gets finer axes of its own, ``axes`` need only resolve its error.
    """

    def __init__(self, problem: Problem, axes: Axes, form: Form, guide: Form | None) -> None:
        self.problem, self.axes, self.table = problem, axes, _tabulate(axes, form)
        self.guides = []
        if guide:
            first = _sized([(axis.low, axis.high) for axis in axes], problem.design.record.steps)
            in_hurst, in_damping = (
                attrs.evolve(axis, count=max(axis.count, least.count) + GUIDE_NODES)
                if axis.count > 1
                else axis
                for axis, least in zip(axes, first, strict=True)
            )
            self.guides = [((in_hurst, in_damping), _tabulate((in_hurst, in_damping), guide))]
            self.table -= _tabulate(axes, guide)

    def deviance(self, logits: FloatArray, z: FloatArray) -> FloatArray:
        """Return -2 log likelihood, up to a constant, for (r,) logits and (r, c) values of z."""
        return self.solve(logits, z)[0]

    def error(self, axis: int, logits: FloatArray, z: FloatArray) -> float:
        """Bound the error that one axis's nodes leave in differences of deviance among points."""
        coarser, axes = copy.copy(self), list(self.axes)
        axes[axis] = attrs.evolve(axes[axis], truncated=True)
        coarser.axes = axes[0], axes[1]
        return float(np.ptp(coarser.deviance(logits, z) - self.deviance(logits, z)))

    def solve(self, logits: FloatArray, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the deviance, and the (r, c, p + 1, p + 1) triangle of each regression.

        The triangle is in units of the design's scale, for noise with the covariance
        ``step_covariance`` times exp(z).
        """
        pieces = min(-(-z.size * self.table.shape[2] // CHUNK_ENTRIES), len(z))
        if pieces > 1:
            parts = map(self.solve, np.array_split(logits, pieces), np.array_split(z, pieces))
            deviance, triangles = map(np.concatenate, zip(*parts, strict=True))
            return deviance, triangles
        problem, design = self.problem, self.problem.design
        entries = _interpolate(self.axes, self.table, logits, z)
        for axes, table in self.guides:
            entries += _interpolate(axes, table, logits, z)
        factors = entries[..., 1:].reshape(*z.shape, len(design.frame), -1)
        diagonal = np.einsum("...ii->...i", factors)
        pivots = np.exp(diagonal)
        diagonal[:] = 1.0
        columns, volumes = design.columns(z)
        triangles = triangle_of(pivots[..., None] * (factors @ columns))
        logs = np.log(np.einsum("...ii->...i", triangles) ** 2)
        gaps = design.record.gaps.size
        # Missing values are integrated out, which leaves the determinant of their block.
        deviance = entries[..., 0] + logs[..., :gaps].sum(axis=-1)
        deviance += problem.restricted * (logs[..., gaps:-1].sum(axis=-1) - volumes)
        if problem.sigma is None:
            deviance += problem.count * logs[..., -1]
        else:
            variance = (problem.sigma / self.sigma_unit(logits, z)) ** 2
            deviance += problem.count * np.log(variance) + np.exp(logs[..., -1]) / variance
        return deviance, triangles[..., gaps:, gaps:]

    def sigma_unit(self, logits: FloatArray, z: FloatArray) -> FloatArray:
        """Return the sigma at which the triangles' residuals have unit variance."""
        design = self.problem.design
        return design.scale * np.exp(z / 2) * design.record.dt ** -expit(logits)[:, None]
