"""The least-squares estimators of Dehling, Franke, Shevchenko and Woerner, on the exact step.

Both take sigma and H as known. They return the estimate of (weights, z), with z = alpha dt and the
weights in the design's scale, and its covariance for a record of this length.
"""

import math

import numpy as np
from scipy.linalg import matmul_toeplitz
from scipy.optimize import brentq

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.estimators.periodic_fou.design import DAMPINGS, Design
from eqfree.kernels.fractional import step_covariance
from eqfree.kernels.fractional_ou import relax

# Sums over the past stop after this many relaxation times.
MEMORY = 20.0
DIFFERENCE = 1e-5


def _noise(design: Design, sigma: float, hurst: float, z: float, lags: int) -> FloatArray:
    return (sigma * design.record.dt**hurst / design.scale) ** 2 * step_covariance(lags, hurst, z)


def _regression(design: Design, z: float) -> tuple[FloatArray, FloatArray]:
    columns, _ = design.columns(np.array(z))
    return columns[:, :-1], columns[:, -1]


def pathwise(design: Design, sigma: float, hurst: float) -> tuple[FloatArray, FloatArray]:
    """Minimise the plain sum of squares, which is consistent only if the record is explosive."""
    if not design.explosive:
        raise InputError(
            'method="pathwise" needs a record that grows exponentially, by at least exp(3); on '
            'any other it is biased however long the record. Use "gls" or "skorokhod".'
        )
    z = -math.log(design.rho)
    for _ in range(5):
        forcing, response = _regression(design, z)
        weights = np.linalg.lstsq(forcing, response)[0]
        bend = (_regression(design, z + DIFFERENCE)[0] - forcing) @ weights / DIFFERENCE
        axes, triangle = np.linalg.qr(
            np.column_stack([forcing, bend - math.exp(-z) * design.state])
        )
        inverse = np.linalg.solve(triangle, axes.T)
        values = inverse @ response
        values[-1] = z = z + values[-1]
    influence = inverse @ design.frame
    noise = _noise(design, sigma, hurst, z, design.record.steps)
    return values, influence @ matmul_toeplitz(noise, influence.T)


class _Projected:
    """The Toeplitz matrix T[i, j] = lags[i - j], seen beside the projection M = 1 - Q Q'."""

    def __init__(self, lags: FloatArray, axes: FloatArray) -> None:
        size = len(axes)
        self.lags = lags[lags.size // 2 - size + 1 : lags.size // 2 + size]
        column, row = self.lags[size - 1 :], self.lags[size - 1 :: -1]
        self.right = matmul_toeplitz((column, row), axes)
        self.left = matmul_toeplitz((row, column), axes)
        self.core = axes.T @ self.right
        self.trace = size * column[0] - np.trace(self.core)

    def trace_with(self, other: "_Projected") -> float:
        """Return the trace of M T M T_other."""
        size = len(self.right)
        whole = (size - np.abs(np.arange(1 - size, size))) @ (self.lags * other.lags[::-1])
        sides = np.vdot(self.left, other.right) + np.vdot(other.left, self.right)
        return whole - sides + np.vdot(self.core.T, other.core)


def _midpoint_filter(lags: FloatArray, z: float) -> FloatArray:
    """Turn covariances with the noise of a step into covariances with the step's midpoint."""
    filtered = np.convolve(lags, [0.5, 0.5])[None, :-1].copy()
    relax(filtered, math.exp(-z), 1.0, np.zeros(1))
    return filtered[0]


def skorokhod(design: Design, sigma: float, hurst: float) -> tuple[FloatArray, FloatArray]:
    """Solve the normal equations less their expectation, the discrete Skorokhod integral."""
    steps, frame = design.record.steps, design.frame
    middle = design.state + (design.residual + (design.rho - 1) * design.state) / 2

    def covariances(z: float) -> tuple[FloatArray, FloatArray]:
        noise = _noise(design, sigma, hurst, z, steps + math.ceil(MEMORY / z))
        noise = np.concatenate([noise[:0:-1], noise])
        return noise, _midpoint_filter(noise, z)

    def score(z: float) -> float:
        forcing, response = _regression(design, z)
        axes = np.linalg.qr(forcing)[0]
        expected = _Projected(covariances(z)[1], frame.T @ axes).trace
        return middle @ (response - axes @ (response @ axes)) - expected

    def fitted(z: float) -> FloatArray:
        return np.linalg.lstsq(*_regression(design, z))[0].astype(np.float64)

    z = DAMPINGS.high * (1 - DIFFERENCE)
    if design.explosive or score(z) < 0:
        raise _no_solution()
    while score(z / 2) > 0:
        z /= 2
        if z * steps < 4:
            raise _no_solution()
    z = brentq(score, z / 2, z, rtol=1e-10)
    forcing, weights, change = _regression(design, z)[0], fitted(z), DIFFERENCE * z
    axes, triangle = np.linalg.qr(frame.T @ forcing)
    noise, cross = covariances(z)
    state = _midpoint_filter(cross[::-1], z)
    own, mixed, lasting = (_Projected(lags, axes) for lags in (noise, cross, state))
    # The score is quadratic in the noise, and linear where the mean path leaves the basis's span.
    mean = _midpoint_filter(frame.T @ forcing @ weights, z)
    mean += (
        design.record.values[0]
        / design.scale
        * (1 + math.exp(-z))
        / 2
        * np.exp(-z * np.arange(steps))
    )
    slope = (score(z + change) - score(z - change)) / (2 * change)
    influence = np.vstack(
        [np.linalg.solve(triangle, axes.T), (axes @ (mean @ axes) - mean) / slope]
    )
    covariance = influence @ matmul_toeplitz(own.lags[steps - 1 :], influence.T)
    covariance[-1, -1] += (lasting.trace_with(own) + mixed.trace_with(mixed)) / slope**2
    jacobian = np.eye(len(covariance))
    jacobian[:-1, -1] = (fitted(z + change) - weights) / change
    return np.append(weights, z), jacobian @ covariance @ jacobian.T


def _no_solution() -> InputError:
    return InputError(
        'method="skorokhod" finds no alpha > 0 that suits this sigma and hurst. It needs a record '
        'that reverts to its mean many times, each over several steps. Use "gls".'
    )
