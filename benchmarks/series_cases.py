"""Recorded series with known coarse equations, simulated without eqfree."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numba
import numpy as np
from scipy.linalg import expm, solve_continuous_lyapunov
from scipy.signal import lfilter
from scipy.special import i0

import eqfree as eq


@attrs.frozen
class Case:
    """``make(rng)`` gives the values. ``drift`` is None where the right answer is a refusal."""

    name: str
    dt: float
    make: Callable[[np.random.Generator], Any]
    points: Any = None
    drift: Any = None
    diffusion: Any = None
    options: dict[str, Any] = attrs.field(factory=dict)


@numba.njit(cache=True)
def force(kind, x):
    if kind == 0:
        return x - x**3
    if kind == 1:
        return 1.5 * math.tanh(2 * x) - x + 0.1 - 0.3 * math.sin(3 * x)
    return 0.7 - math.sin(x)


@numba.njit(cache=True)
def driven(rng, kind, sigma, eps, dt, count, substeps):
    """dx = (force + sigma y/eps) dt, with y an OU process of time eps^2; white noise at eps = 0."""
    step, x, y = dt / substeps, 1.0, 0.0
    decay = math.exp(-step / eps**2) if eps else 0.0
    out = np.empty(count)
    for row in range(-int(5 / dt), count):
        for _ in range(substeps):
            if eps:
                later = decay * y + math.sqrt((1 - decay**2) / 2) * rng.standard_normal()
                kick, y = sigma * (y + later) / 2 * step / eps, later
            else:
                kick = sigma * math.sqrt(step) * rng.standard_normal()
            slope = force(kind, x)
            x += kick + step * (slope + force(kind, x + kick + step * slope)) / 2
        out[max(row, 0)] = x
    return out


@numba.njit(cache=True)
def noise_induced(rng, dt, count, eps=0.05):
    substeps = round(dt / (eps**2 / 20))
    step, x, y = dt / substeps, 0.5, 0.0
    decay = math.exp(-step / eps**2)
    out = np.empty(count)
    for row in range(count):
        for _ in range(substeps):
            later = decay * y + math.sqrt(1 - decay**2) * rng.standard_normal()
            push, y = (y + later) / 2 / eps, later
            middle = x + step / 2 * (-x / 4 - x**3 + math.sqrt(0.1 + x * x / 2) * push)
            x += step * (-middle / 4 - middle**3 + math.sqrt(0.1 + middle**2 / 2) * push)
        out[row] = x
    return out


@numba.njit(cache=True, fastmath=True)
def rippled(rng, dt, count, eps=0.05):
    """The two-scale potential, with the bundled model's Euler step."""
    substeps = round(dt / (0.05 * eps**2))
    step, x = dt / substeps, 1.0
    out = np.empty(count)
    for row in range(count):
        for _ in range(substeps):
            x += (
                step * (x - x**3 + math.sin(x / eps) / eps)
                + math.sqrt(step) * rng.standard_normal()
            )
        out[row] = x
    return out


@numba.njit(cache=True)
def lorenz_driven(rng, dt, count, eps=0.1):
    def rates(x, a, b, c):
        return (
            eps**2 * (x - x**3) + eps * 4 / 90 * b,
            10 * (b - a),
            a * (28 - c) - b,
            a * b - 8 / 3 * c,
        )

    x, a, b, c, h = 1.0, rng.standard_normal(), 1.0, 25.0, 0.02
    out = np.empty(count)
    for row in range(-1000, count):
        for _ in range(round(dt / eps**2 / h)):
            k = rates(x, a, b, c)
            m = rates(x + h / 2 * k[0], a + h / 2 * k[1], b + h / 2 * k[2], c + h / 2 * k[3])
            n = rates(x + h / 2 * m[0], a + h / 2 * m[1], b + h / 2 * m[2], c + h / 2 * m[3])
            o = rates(x + h * n[0], a + h * n[1], b + h * n[2], c + h * n[3])
            x += h / 6 * (k[0] + 2 * m[0] + 2 * n[0] + o[0])
            a += h / 6 * (k[1] + 2 * m[1] + 2 * n[1] + o[1])
            b += h / 6 * (k[2] + 2 * m[2] + 2 * n[2] + o[2])
            c += h / 6 * (k[3] + 2 * m[3] + 2 * n[3] + o[3])
        out[max(row, 0)] = x
    # The equation is symmetric. This puts most of the data in the well that is scored.
    return out * np.sign(out.mean())


def ou(rng, dt, count, rate=2.0, sigma=0.5):
    decay = math.exp(-rate * dt)
    kicks = rng.normal(size=count) * sigma * math.sqrt((1 - decay**2) / (2 * rate))
    kicks[..., 0] /= math.sqrt(1 - decay**2)
    return lfilter([1], [1, -decay], kicks)


@numba.njit(cache=True)
def recursion(matrix, kicks):
    for row in range(1, len(kicks)):
        for axis in range(len(matrix)):
            for other in range(len(matrix)):
                kicks[row, axis] += matrix[axis, other] * kicks[row - 1, other]
    return kicks


def linear(rng, jacobian, diffusion, dt, count):
    """Sample a stationary linear equation exactly."""
    matrix, covariance = expm(jacobian * dt), solve_continuous_lyapunov(jacobian, -diffusion)
    normals = rng.normal(size=(count, len(matrix)))
    kicks = normals @ np.linalg.cholesky(covariance - matrix @ covariance @ matrix.T).T
    kicks[0] = np.linalg.cholesky(covariance) @ normals[0]
    return recursion(matrix, kicks)


def with_gaps(rng, x):
    for first in rng.integers(0, x.size, 200):
        x[first : first + 50] = np.nan
    return x


def fractional(rng, hurst, dt, count):
    kicks = 0.5 * dt**hurst * eq.fractional_noise(count, hurst, rng=rng)
    return lfilter([1], [1, -math.exp(-2 * dt)], kicks)


def well(name, dt, make, scale=1.0, diffusion=0.49, reach=1.2):
    x = np.linspace(-reach, reach, 5)
    return Case(name, dt, make, x, scale * (x - x**3), np.full(5, diffusion))


def relaxing(name, dt, make, **options):
    x = np.array([-0.35, 0.0, 0.25])
    return Case(name, dt, make, x, -2 * x, np.full(3, 0.25), options)


def linear_case(name, dt, jacobian, diffusion, make=None, count=100_000):
    spread = np.linalg.cholesky(solve_continuous_lyapunov(jacobian, -diffusion))
    size = len(jacobian)
    x = np.array([np.zeros(size), spread[:, 0], -spread.sum(axis=1) / math.sqrt(size)])
    make = make or (lambda rng: linear(rng, jacobian, diffusion, dt, count))
    return Case(name, dt, make, x, x @ jacobian.T, np.array([diffusion] * 3))


SPIRAL, CORRELATED = np.array([[-1.0, 3.0], [-3.0, -1.0]]), np.array([[0.5, 0.3], [0.3, 0.4]])
CHAIN = -1.5 * np.eye(5) + np.eye(5, k=1) - 0.5 * np.eye(5, k=-1)


def coloured_spiral(rng, memory=0.01):
    jacobian = np.block([[SPIRAL, np.eye(2)], [np.zeros((2, 2)), -np.eye(2) / memory]])
    diffusion = np.kron(np.diag([0.0, 1.0]), CORRELATED / memory**2)
    return linear(rng, jacobian, diffusion, 0.004, 200_000)[:, :2]


def hidden_second_noise(rng, memory=0.03, share=0.5, dt=0.0005):
    """White noise, and a share more from a fast variable: short lags show a false plateau."""
    jacobian = np.array([[-2.0, 1.0], [0.0, -1 / memory]])
    diffusion = 0.25 * np.diag([1 - share, share / memory**2])
    return linear(rng, jacobian, diffusion, dt, round(500 / dt))[:, 0]


N = 300_000
BENDS, ANGLES = np.linspace(-1.6, 1.6, 5), np.array([-2.0, 0.0, 0.8, 2.0])
INDUCED = np.array([-0.8, 0.0, 0.5])
SLOWING = 1 / i0(2.0) ** 2

CASES = [
    well("well, eps 0.05", 0.002, lambda rng: driven(rng, 0, 0.7, 0.05, 0.002, N, 8)),
    well("well, eps 0.1", 0.002, lambda rng: driven(rng, 0, 0.7, 0.1, 0.002, N, 2)),
    well("well, eps 0.1, 5x as long", 0.01, lambda rng: driven(rng, 0, 0.7, 0.1, 0.01, N, 10)),
    well(
        "well, eps 0.1, 200 gaps",
        0.002,
        lambda rng: with_gaps(rng, driven(rng, 0, 0.7, 0.1, 0.002, N, 2)),
    ),
    well("well, eps 0.2", 0.002, lambda rng: driven(rng, 0, 0.7, 0.2, 0.002, N, 1)),
    Case(
        "tanh and sin, eps 0.1",
        0.005,
        lambda rng: driven(rng, 1, 1.2, 0.1, 0.005, N, 5),
        BENDS,
        1.5 * np.tanh(2 * BENDS) - BENDS + 0.1 - 0.3 * np.sin(3 * BENDS),
        np.full(5, 1.44),
    ),
    Case(
        "noise-induced drift",
        0.004,
        lambda rng: noise_induced(rng, 0.004, N),
        INDUCED,
        INDUCED / 4 - INDUCED**3,
        0.2 + INDUCED**2,
    ),
    well("two-scale potential", 0.01, lambda rng: rippled(rng, 0.01, N), SLOWING, SLOWING),
    Case(
        "Lorenz-driven well",
        0.005,
        lambda rng: lorenz_driven(rng, 0.005, N),
        np.array([0.8, 1.0, 1.15]),
        np.array([0.288, 0.0, -0.370875]),
        np.full(3, 0.123),
    ),
    well(
        "well, noise 0.05",
        0.002,
        lambda rng: driven(rng, 0, 0.7, 0.0, 0.002, N, 1) + rng.normal(0, 0.05, N),
    ),
    well(
        "well, noise 0.2",
        0.002,
        lambda rng: driven(rng, 0, 0.7, 0.0, 0.002, N, 1) + rng.normal(0, 0.2, N),
    ),
    well("well, clean, coarse step", 0.1, lambda rng: driven(rng, 0, 0.7, 0.0, 0.1, N, 10)),
    relaxing("OU, 1e5 samples", 0.001, lambda rng: ou(rng, 0.001, 100_000)),
    relaxing("OU, 1e5 samples", 0.01, lambda rng: ou(rng, 0.01, 100_000)),
    relaxing("OU, 2000 samples", 0.01, lambda rng: ou(rng, 0.01, 2000)),
    relaxing("OU, 300 samples", 0.05, lambda rng: ou(rng, 0.05, 300)),
    relaxing("OU, 2e4 samples", 0.2, lambda rng: ou(rng, 0.2, 20_000)),
    relaxing(
        "OU, camera blur", 0.08, lambda rng: ou(rng, 0.004, 1_000_000).reshape(-1, 20).mean(axis=1)
    ),
    relaxing("OU, 2000 records of 30", 0.02, lambda rng: list(ou(rng, 0.02, (2000, 30)))),
    relaxing("OU, white and coloured noise", 0.0005, hidden_second_noise),
    Case(
        "tilted ring, wrapped",
        0.005,
        lambda rng: driven(rng, 2, 1.0, 0.1, 0.005, N, 5) % (2 * np.pi),
        ANGLES,
        0.7 - np.sin(ANGLES),
        np.ones(4),
        {"variables": [eq.Variable("angle", period=2 * np.pi)]},
    ),
    linear_case("spiral, correlated noise", 0.01, SPIRAL, CORRELATED),
    linear_case("spiral, coloured noise", 0.004, SPIRAL, CORRELATED, coloured_spiral),
    linear_case(
        "position and velocity", 0.01, np.array([[0.0, 1.0], [-4.0, -1.0]]), np.diag([0.0, 1.0])
    ),
    linear_case("chain of five", 0.01, CHAIN, np.eye(5) + 0.3, count=50_000),
    Case("OU, sampled too slowly", 1.5, lambda rng: ou(rng, 1.5, 10_000)),
    Case("white noise", 1.0, lambda rng: rng.normal(size=10_000)),
    Case("fractional OU, H 0.7", 0.01, lambda rng: fractional(rng, 0.7, 0.01, 100_000)),
    Case("fractional OU, H 0.3", 0.01, lambda rng: fractional(rng, 0.3, 0.01, 100_000)),
]
