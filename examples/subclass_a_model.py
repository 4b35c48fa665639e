"""Three ways to write a model, each with a root at x = 2."""

import math

import attrs
import numpy as np

import eqfree as eq


@attrs.frozen(kw_only=True)
class Gene(eq.SDEModel):
    """A protein x, made from a short-lived messenger m. Compiled from its drift and noise."""

    gain: float = 4.0
    eps: float = 0.01
    dt: float = 0.002
    variables = (eq.Variable("protein", unit="µM", bounds=(0, None)),)

    def production(self, x):
        return self.gain / (1 + (x / 2) ** 2)

    def lift(self, x, t, rng):
        return x[0], 0.0  # a poor guess for the messenger: eqfree waits until it has healed

    def drift(self, z, t):
        x, m = z
        return m - x, (self.production(x) - m) / self.eps

    def noise(self, z, t):
        return 0.2, 0.3 / math.sqrt(self.eps)

    def restrict(self, z):
        return (z[0],)


@attrs.frozen(kw_only=True)
class ExactOU(eq.CompiledModel):
    """Any rule for one step: here the exact step of an Ornstein-Uhlenbeck process."""

    dt: float = 0.01
    noise_size = 1

    def step(self, z, t, normals):
        decay = math.exp(-self.dt)
        return (2 + (z[0] - 2) * decay + 0.3 * math.sqrt(1 - decay**2) * normals[0],)


@attrs.frozen(kw_only=True)
class Swarm(eq.MicroModel):
    """Any Python at all: the mean of a swarm of walkers, each pulled towards 2."""

    walkers: int = 100
    dt: float = 0.02

    def simulate(self, x, times, rng):
        positions, means = np.full(self.walkers, x[0]), [x[0]]
        for steps in np.rint(np.diff(times) / self.dt).astype(int):
            for kicks in rng.normal(size=(steps, self.walkers)):
                positions += (2 - positions) * self.dt + math.sqrt(self.dt) * kicks
            means.append(positions.mean())
        return np.array(means)[:, None]


for model in (Gene(), ExactOU(), Swarm()):
    print(model, eq.find_root(eq.Sampler(model, rng=1), 1.5, tol=0.02), sep="\n", end="\n\n")
