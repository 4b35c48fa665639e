"""The exact step as a regression: X[k + 1] - exp(-z) X[k] = forcing + noise, with z = alpha dt."""

import math
from typing import Self

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import InputError
from eqfree.estimators.periodic_fou.chebyshev import Chebyshev
from eqfree.kernels.forcing import Forcing, ramp_step

# The range of z that is searched. At the top, a value keeps 2% of the one before.
DAMPINGS = Chebyshev(-2.0, 4.0, 18)
# Residuals must outnumber the regressors by this much.
SPARE_ROWS = 20
MOST_ENTRIES = 10**8
RANK_TOLERANCE = 1e-7
# Stands for a residual of exactly zero, so that nothing is divided by it.
NO_NOISE = 1e-100


@attrs.frozen(eq=False)
class Record:
    """Values at ``t0 + dt k``, and the terms that force them. Gaps hold provisional values."""

    values: FloatArray
    gaps: IntArray
    dt: float
    t0: float
    forcing: Forcing
    trend: bool

    @property
    def steps(self) -> int:
        return self.values.size - 1

    @property
    def times(self) -> FloatArray:
        return self.t0 + self.dt * np.arange(self.values.size)

    def prefix(self, rows: int) -> Self:
        return attrs.evolve(self, values=self.values[:rows], gaps=self.gaps[self.gaps < rows])


@attrs.frozen(eq=False)
class Design:
    """A record's regressors for every z, in one orthonormal frame.

    Attributes
    ----------
    frame : (k, N) array
        Orthonormal rows that span everything below.
    forcing : (nodes, k, p) array
        The regressors of mu, then of any trend, at the nodes of DAMPINGS.
    volumes : (nodes,) array
        The log determinant of their Gram matrix.
    arriving, leaving : (k, gaps) arrays
        The unit vectors of the step to each missing value, and of the step from it.
    state, residual : (k,) arrays
        X[:-1], and X[1:] - rho X[:-1], in units of ``scale``.
    rho
        The ordinary least-squares slope. Other slopes are handled as differences from it, which
        keeps the noise of an explosive record from being lost in rounding.
    scale
        The root-mean-square residual of that fit.
    """

    record: Record
    frame: FloatArray
    forcing: FloatArray
    volumes: FloatArray
    arriving: FloatArray
    leaving: FloatArray
    state: FloatArray
    residual: FloatArray
    rho: float
    scale: float

    @classmethod
    def of(cls, record: Record) -> Self:
        columns, forcing = _forcing_columns(record)
        touched = np.union1d(record.gaps - 1, record.gaps)
        _check_rows(record, columns.shape[1] + touched.size)
        units = np.zeros((record.steps, touched.size))
        units[touched, np.arange(touched.size)] = 1.0
        span, sizes, _ = np.linalg.svd(np.hstack([columns, units]), full_matrices=False)
        span = span[:, sizes > RANK_TOLERANCE * sizes[0]]
        largest = np.abs(record.values).max()
        unit = 2.0 ** math.frexp(largest)[1]
        before, after = record.values[:-1] / unit, record.values[1:] / unit
        pilot = triangle_of(np.column_stack([span, before, after]))
        rho = pilot[-2, -1] / pilot[-2, -2] if pilot[-2, -2] else 0.0
        frame, triangle = np.linalg.qr(np.column_stack([span, before, after - rho * before]))
        scale = abs(triangle[-1, -1]) / math.sqrt(record.steps) or NO_NOISE
        forcing = frame.T @ columns @ forcing
        state, residual = triangle[:, -2:].T / scale
        gaps = frame[record.gaps - 1].T, frame[record.gaps].T
        volumes = _check_independent(forcing)
        return cls(record, frame.T, forcing, volumes, *gaps, state, residual, rho, scale * unit)

    @property
    def size(self) -> int:
        """The number of linear parameters."""
        return self.forcing.shape[2]

    @property
    def explosive(self) -> bool:
        """Whether the record grows by more than exp(3)."""
        return self.rho > math.exp(3 / self.record.steps)

    def columns(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the (..., k, gaps + p + 1) regressors and response, and ``volumes``, at each z."""
        weights, rho = DAMPINGS.weights(z), np.exp(-z)[..., None]
        parts = (
            self.arriving - rho[..., None] * self.leaving,
            np.tensordot(weights, self.forcing, axes=1),
            (self.residual - (rho - self.rho) * self.state)[..., None],
        )
        return np.concatenate(parts, axis=-1), weights @ self.volumes


def triangle_of(columns: FloatArray) -> FloatArray:
    """Return R of the QR factorisation of each matrix."""
    return np.asarray(np.linalg.qr(columns, mode="r"))


def _forcing_columns(record: Record) -> tuple[FloatArray, FloatArray]:
    """Factor the regressors at each node as (N, r) columns times (nodes, r, p) weights."""
    forcing, dt = record.forcing, record.dt
    alphas = DAMPINGS.nodes / dt
    # Fourier functions keep their span as alpha changes. Others gain a few directions.
    series = np.array([forcing.step_series(alpha, dt) for alpha in alphas])
    parts = np.concatenate([series.real, series.imag], axis=1)
    norms = np.linalg.norm(parts, axis=1, keepdims=True)
    directions, sizes, _ = np.linalg.svd(np.hstack(parts / norms), full_matrices=False)
    directions = directions[:, sizes > RANK_TOLERANCE * sizes[0]]
    _check_size(record, directions.shape[1])
    real, imaginary = np.split(directions, 2)
    columns = forcing.sum(real + 1j * imaginary, record.times[:-1]) / math.sqrt(record.steps)
    weights = directions.T @ parts * math.sqrt(record.steps)
    if not record.trend:
        return columns, weights
    ramp = np.column_stack([dt * np.arange(record.steps), np.ones(record.steps)])
    norms = np.linalg.norm(ramp, axis=0)
    weights = np.pad(weights, ((0, 0), (0, 2), (0, 1)))
    weights[:, -2:, -1] = norms * [ramp_step(alpha, dt) for alpha in alphas]
    return np.hstack([columns, ramp / norms]), weights


def _check_size(record: Record, regressors: int) -> None:
    regressors += 2 * record.gaps.size + 2
    if record.steps * regressors > MOST_ENTRIES:
        raise InputError(
            f"{record.steps} rows with {regressors} regressors (for the basis and the gaps) exceed "
            f"the limit of {MOST_ENTRIES:.0e} entries. Fit a part of the record."
        )


def _check_rows(record: Record, regressors: int) -> None:
    if record.steps < regressors + SPARE_ROWS:
        raise InputError(
            f"The record is too short: {record.values.size} usable values, and this model needs "
            f"{regressors + SPARE_ROWS + 1}."
        )


def _check_independent(forcing: FloatArray) -> FloatArray:
    """Refuse regressors that the samples cannot tell apart, and return their log volumes."""
    norms = np.linalg.norm(forcing, axis=1)
    pivots = np.abs(np.diagonal(triangle_of(forcing), axis1=1, axis2=2))
    clear = np.zeros(norms.shape[1], dtype=bool)
    clear[: pivots.shape[1]] = (pivots > 1e-6 * norms[:, : pivots.shape[1]]).all(axis=0)
    if not clear.all():
        raise InputError(
            f"The basis functions are dependent at the sampled times: basis[{clear.argmin()}] is "
            "a combination of those before it. Drop it, or sample more finely."
        )
    return 2 * np.log(pivots).sum(axis=1)
