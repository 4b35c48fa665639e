"""Simulators whose drifts are not polynomials, or have several variables."""

import math

import attrs
import numpy as np

import eqfree as eq


@attrs.frozen(kw_only=True)
class Bends(eq.SDEModel):
    """A drift of tanh and sin, with coloured noise."""

    steepness: float = 2.0
    memory: float = 0.004
    dt: float = 0.0005

    def lift(self, x, t, rng):
        return x[0], rng.normal()

    def drift(self, z, t):
        x, y = z
        slow = 1.5 * math.tanh(self.steepness * x) - x + 0.1 - 0.3 * math.sin(3 * x)
        return slow + 0.5 * y / math.sqrt(2 * self.memory), -y / self.memory

    def noise(self, z, t):
        return 0.0, math.sqrt(2 / self.memory)

    def restrict(self, z):
        return (z[0],)

    def limit_drift(self, x):
        return 1.5 * np.tanh(self.steepness * x) - x + 0.1 - 0.3 * np.sin(3 * x)

    def limit_diffusion(self, x):
        return np.full(np.shape(x), 0.25)


@attrs.frozen(kw_only=True)
class TiltedRing(eq.SDEModel):
    dt: float = 0.001
    variables = (eq.Variable("angle", period=2 * math.pi),)

    def drift(self, z, t):
        return (0.5 - math.sin(z[0]) + 0.3 * math.cos(2 * z[0]),)

    def noise(self, z, t):
        return (math.sqrt(0.5 + 0.3 * math.cos(z[0])),)

    def limit_drift(self, x):
        return 0.5 - np.sin(x) + 0.3 * np.cos(2 * x)

    def limit_diffusion(self, x):
        return 0.5 + 0.3 * np.cos(x)


@attrs.frozen(kw_only=True)
class Toggle(eq.SDEModel):
    """Two genes that repress each other, with correlated noise that grows with each."""

    dt: float = 0.001
    variables = (eq.Variable("u", bounds=(0, None)), eq.Variable("v", bounds=(0, None)))

    def drift(self, z, t):
        u, v = z
        return 3 / (1 + v * v) - u, 3 / (1 + u * u) - v

    def noise(self, z, t):
        u, v = z
        return (0.1 * math.sqrt(1 + abs(u)), 0.0), (0.05, 0.1 * math.sqrt(1 + abs(v)))

    def limit_drift(self, x):
        return 3 / (1 + x[..., ::-1] ** 2) - x

    def limit_diffusion(self, x):
        u, v = x.T
        mixed = 0.005 * np.sqrt(1 + u)
        return np.array([[0.01 * (1 + u), mixed], [mixed, 0.0025 + 0.01 * (1 + v)]]).T


@attrs.frozen(kw_only=True)
class Thomas(eq.SDEModel):
    """Thomas' cyclic system in three variables."""

    dt: float = 0.002

    def drift(self, z, t):
        x, y, w = z
        return math.sin(y) - 0.5 * x, math.sin(w) - 0.5 * y, math.sin(x) - 0.5 * w

    def noise(self, z, t):
        return 0.2, 0.2, 0.2

    def limit_drift(self, x):
        return np.sin(np.roll(x, -1, axis=-1)) - 0.5 * x

    def limit_diffusion(self, x):
        return np.broadcast_to(0.04 * np.eye(3), (len(x), 3, 3))
