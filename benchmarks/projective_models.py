"""Models whose coarse flow is known, for the benchmark of integrate_projective."""

import math

import attrs

import eqfree as eq


@attrs.frozen(kw_only=True)
class Oscillator(eq.SDEModel):
    """Van der Pol's oscillator, whose force passes through a fast variable that is lifted to 0."""

    eps: float = 1e-4
    sigma: float = 0.0
    dt: float = 2e-5

    def lift(self, x, t, rng):
        return x[0], x[1], 0.0

    def drift(self, z, t):
        x, v, force = z
        return v, force + (1 - x * x) * v, (-x - force) / self.eps

    def noise(self, z, t):
        return self.sigma, self.sigma, 0.0

    def restrict(self, z):
        return z[0], z[1]

    def slow_drift(self, t, x):
        """The drift to first order in eps: the force lags by eps."""
        return [x[1], -x[0] + self.eps * x[1] + (1 - x[0] ** 2) * x[1]]


@attrs.frozen(kw_only=True)
class Forced(eq.SDEModel):
    """A cubic spring under a periodic force, with a fast variable that is lifted off its rest."""

    eps: float = 1e-3
    sigma: float = 0.0
    dt: float = 2e-4

    def lift(self, x, t, rng):
        return x[0], 2.0

    def drift(self, z, t):
        x, y = z
        return y - x - x**3 + math.sin(3 * t), -y / self.eps

    def noise(self, z, t):
        return self.sigma, 0.0

    def restrict(self, z):
        return (z[0],)

    def slow_drift(self, t, x):
        return -x - x**3 + math.sin(3 * t)


@attrs.frozen(kw_only=True)
class Bend(eq.SDEModel):
    """A drift that is no polynomial, with noise that depends on the state."""

    dt: float = 0.002

    def drift(self, z, t):
        return (-math.tanh(2 * z[0]) + 0.3 * (1 - math.cos(3 * z[0])) - 0.2 * z[0],)

    def noise(self, z, t):
        return (0.3 + 0.1 * math.sin(z[0]),)

    def slow_drift(self, t, x):
        return self.drift(x, t)
