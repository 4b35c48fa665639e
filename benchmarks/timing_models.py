"""Models for the timings. No setting of eqfree was chosen on them."""

import math

import attrs
import numpy as np

import eqfree as eq


@attrs.frozen(kw_only=True)
class Budworm(eq.SDEModel):
    """Ludwig's insect outbreak, with predators that catch up fast. It folds twice in ``growth``."""

    growth: float = 0.5
    eps: float = 0.005
    dt: float = 0.001

    variables = (eq.Variable("larvae", bounds=(0, None)),)

    def lift(self, x, t, rng):
        return x[0], x[0] ** 2 / (1 + x[0] ** 2) + 0.3 * rng.normal()

    def drift(self, z, t):
        larvae, eaten = z
        appetite = larvae**2 / (1 + larvae**2)
        return self.growth * larvae * (1 - larvae / 10) - eaten, (appetite - eaten) / self.eps

    def noise(self, z, t):
        return 0.05 * z[0], 0.3 * math.sqrt(2 / self.eps)

    def restrict(self, z):
        return (z[0],)


@attrs.frozen(kw_only=True)
class Glycolysis(eq.SDEModel):
    """Sel'kov's oscillator, with an unstable spiral at (0.6, 1.36)."""

    dt: float = 0.002

    def drift(self, z, t):
        flux = (0.08 + z[0] ** 2) * z[1]
        return flux - z[0], 0.6 - flux

    def noise(self, z, t):
        return 0.1, 0.1


@attrs.frozen(kw_only=True)
class Repressors(eq.SDEModel):
    """A ring of six genes, each of which represses the next. All are 1 at the root."""

    dt: float = 0.002

    def gene(self, repressor, level):
        return 2 / (1 + math.exp(1.2 * (repressor - 1))) - level

    def drift(self, z, t):
        a, b, c, d, e, f = z
        first = self.gene(f, a), self.gene(a, b), self.gene(b, c)
        return first + (self.gene(c, d), self.gene(d, e), self.gene(e, f))  # noqa: RUF005

    def noise(self, z, t):
        return 0.2, 0.2, 0.2, 0.2, 0.2, 0.2


@attrs.frozen(kw_only=True)
class Epidemic(eq.ReactionNetwork):
    """Infection, recovery and imported cases in a town. About half are ill at the root."""

    town: float = 2000.0

    stoichiometry = ((1,), (-1,))
    variables = (eq.Variable("ill", bounds=(0, 1)),)

    def lift(self, x, t, rng):
        return (self.round_at_random(self.town * x[0], rng),)

    def propensities(self, n, t):
        return (2 * n[0] / self.town + 0.01) * (self.town - n[0]), n[0]

    def restrict(self, z):
        return (z[0] / self.town,)


@attrs.frozen(kw_only=True)
class Fishery(eq.SDEModel):
    """A logistic stock under a seasonal harvest."""

    period: float = 1.0
    dt: float = 0.001

    def drift(self, z, t):
        return (z[0] * (2 - z[0]) - 0.4 * (1 + math.sin(2 * math.pi * t / self.period)),)

    def noise(self, z, t):
        return (0.15,)


@attrs.frozen(kw_only=True)
class Rod(eq.MicroModel):
    """A heated rod that radiates, in NumPy. Each cell is a coarse variable."""

    dt: float = 0.002

    def simulate(self, x, times, rng):
        cells = len(x)
        decay = np.exp(-self.dt * 0.1 * (2 * np.pi * np.fft.rfftfreq(cells, 1 / cells)) ** 2)
        heating, path = 1 + np.cos(2 * np.pi * np.arange(cells) / cells), [x]
        for steps in np.diff(self.step_counts(times)):
            for _ in range(steps):
                x = np.fft.irfft(decay * np.fft.rfft(x + self.dt * (heating - x**3)), cells)
            path.append(x)
        return np.array(path)


@attrs.frozen(kw_only=True)
class Soil(eq.PatchModel):
    """Water seeps through alternating layers, faster where the soil is wet."""

    spacing: float = 1 / 2000
    period: int = 2

    def rate(self, u, x, t):
        layer = 1 + 2 * (np.rint(x[..., :-1] / self.spacing) % 2)
        flux = layer * np.diff(u + u**2 / 4) / self.spacing
        return np.diff(flux) / self.spacing
