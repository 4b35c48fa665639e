"""Models whose bifurcation diagrams are known. Each ``limit_drift`` is exact."""

import math

import attrs
import numpy as np

import eqfree as eq


@attrs.frozen(kw_only=True)
class Brusselator(eq.ReactionNetwork):
    """Propensities are plain powers of the counts, so the drift has its Hopf point at b = 2."""

    b: float = 1.5
    size: float = 200.0

    stoichiometry = ((1, 0), (-1, 1), (1, -1), (-1, 0))
    variables = (eq.Variable("u", bounds=(0, None)), eq.Variable("v", bounds=(0, None)))

    def lift(self, x, t, rng):
        u, v = self.size * x[0], self.size * x[1]
        return self.round_at_random(u, rng), self.round_at_random(v, rng)

    def propensities(self, n, t):
        return self.size, self.b * n[0], (n[0] / self.size) ** 2 * n[1], n[0]

    def restrict(self, z):
        return z[0] / self.size, z[1] / self.size

    def limit_drift(self, x):
        return np.dot(self.propensities(self.size * x, 0.0), self.stoichiometry) / self.size


class Written(eq.SDEModel):
    """An SDE with no hidden variables."""

    def limit_drift(self, x):
        return np.array(self.drift(x, 0.0))


@attrs.frozen(kw_only=True)
class Toggle(Written):
    """Two genes that repress each other. The symmetric state splits at a = 2."""

    a: float = 1.3
    dt: float = 0.02

    def drift(self, z, t):
        return self.a / (1 + z[1] ** 2) - z[0], self.a / (1 + z[0] ** 2) - z[1]

    def noise(self, z, t):
        return 0.05, 0.05


@attrs.frozen(kw_only=True)
class Rotor(Written):
    """A driven phase. Its roots form a loop round the circle, with folds at w = -1 and 1."""

    w: float = 0.2
    dt: float = 0.02

    variables = (eq.Variable("phase", period=2 * math.pi),)

    def drift(self, z, t):
        return (self.w - math.sin(z[0]),)

    def noise(self, z, t):
        return (0.15,)


@attrs.frozen(kw_only=True)
class SteepSwitch(Written):
    """The noise spreads bursts across a step that no polynomial fits. Folds at c = +-0.655457."""

    c: float = 0.0
    dt: float = 0.002

    def drift(self, z, t):
        return (math.tanh(6 * z[0]) - z[0] + self.c,)

    def noise(self, z, t):
        return (0.3,)


@attrs.frozen(kw_only=True)
class NeuralMass(Written):
    """Excitation and inhibition that saturate within the noise's reach. A Hopf point at w = 2."""

    w: float = 1.0
    dt: float = 0.005

    def drift(self, z, t):
        excited = math.tanh(4 * self.w * z[0] - 6 * z[1])
        return excited / 4 - z[0], math.tanh(6 * z[0]) / 4 - z[1]

    def noise(self, z, t):
        return 0.06, 0.06


@attrs.frozen(kw_only=True)
class Subcritical(eq.MicroModel):
    """Plain NumPy. The outer branch folds twice at r = -1/4, and meets x = 0 at r = 0."""

    r: float = 0.3
    sigma: float = 0.05
    dt: float = 0.01
    bursts_per_call: int = 512

    def limit_drift(self, x):
        square = x * x
        return x * (self.r + square - square * square)

    def simulate_many(self, starts, times, rng):
        x, path = starts, [starts]
        for steps in np.diff(self.step_counts(times)):
            for kick in self.sigma * self.dt**0.5 * rng.normal(size=(steps, *x.shape)):
                x = x + self.dt * self.limit_drift(x) + kick
            path.append(x)
        return np.stack(path, axis=1)
