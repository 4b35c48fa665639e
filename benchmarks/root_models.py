"""Models with known roots, for the benchmarks of find_root."""

import math

import attrs
import numpy as np

import eqfree as eq


@attrs.frozen(kw_only=True)
class Saddle(eq.SDEModel):
    """A saddle at (0.3, -0.2), driven through a fast variable that is lifted badly."""

    eps: float = 0.01
    dt: float = 0.002

    def lift(self, x, t, rng):
        return x[0], x[1], 0.0

    def drift(self, z, t):
        u, v = z[0] - 0.3, z[1] + 0.2
        return z[2] - 0.3 - u**3 + 0.5 * v, 0.4 * u - 1.5 * v + u * v, (z[0] - z[2]) / self.eps

    def noise(self, z, t):
        return 0.3, 0.3, 0.5 * math.sqrt(2 / self.eps)

    def restrict(self, z):
        return z[0], z[1]


@attrs.frozen(kw_only=True)
class Brusselator(eq.SDEModel):
    """An unstable spiral at (1, b)."""

    b: float = 2.5
    dt: float = 0.002

    def drift(self, z, t):
        x, y = z
        return 1 - (self.b + 1) * x + x * x * y, self.b * x - x * x * y

    def noise(self, z, t):
        return 0.2, 0.2


@attrs.frozen(kw_only=True)
class Ring(eq.SDEModel):
    """Ten coupled nonlinear variables, with a root where each is 0.5."""

    dt: float = 0.005

    def site(self, left, x, right):
        return 0.625 - x - x**3 + 0.4 * math.tanh(left - x) + 0.6 * (x * right - 0.25)

    def drift(self, z, t):
        return (
            self.site(z[9], z[0], z[1]),
            self.site(z[0], z[1], z[2]),
            self.site(z[1], z[2], z[3]),
            self.site(z[2], z[3], z[4]),
            self.site(z[3], z[4], z[5]),
            self.site(z[4], z[5], z[6]),
            self.site(z[5], z[6], z[7]),
            self.site(z[6], z[7], z[8]),
            self.site(z[7], z[8], z[9]),
            self.site(z[8], z[9], z[0]),
        )

    def noise(self, z, t):
        return 0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3


@attrs.frozen(kw_only=True)
class Bends(eq.SDEModel):
    """A drift that is no polynomial, with a root at 0.2."""

    sigma: float = 0.5
    dt: float = 0.002

    def drift(self, z, t):
        u = z[0] - 0.2
        return (-math.tanh(2 * u) + 0.3 * (1 - math.cos(3 * u)) - 0.2 * u,)

    def noise(self, z, t):
        return (self.sigma,)


@attrs.frozen(kw_only=True)
class Switch(eq.SDEModel):
    """A Hill function with an unstable root at 1, under strong noise that grows with x."""

    dt: float = 0.001

    def drift(self, z, t):
        return (z[0] ** 4 / (1 + z[0] ** 4) - 0.2 - 0.3 * z[0],)

    def noise(self, z, t):
        return (0.4 * math.sqrt(1 - z[0] + z[0] ** 2),)


@attrs.frozen(kw_only=True)
class Uncoupled(eq.MicroModel):
    """Another model, with each burst's noise made to depend on its start."""

    inner: eq.MicroModel
    jit: bool = True

    @property
    def dt(self):
        return self.inner.dt

    def runner(self, request):
        run = self.inner.runner(request)

        def scrambled(part):
            bits = part.starts[:, 0].copy().view(np.int64)
            return run(attrs.evolve(part, numbers=part.numbers ^ (bits << 20)))

        return scrambled
