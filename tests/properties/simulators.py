"""A model of each kind, seen through a frame."""

import math

import attrs
import numpy as np

import eqfree as eq

from .frames import Frame

SITES = 1000


def fields_of(frame):
    """Return a frame as the fields of a compiled model, which must be numbers and tuples."""
    return {name: getattr(frame, name) for name in ("unit", "offset", "swapped", "clock")}


def unframed(model, x):
    u, v = (x[1], x[0]) if model.swapped else (x[0], x[1])
    return u / model.unit[0] - model.offset[0], v / model.unit[1] - model.offset[1]


def framed(model, u, v):
    u, v = (u + model.offset[0]) * model.unit[0], (v + model.offset[1]) * model.unit[1]
    return (v, u) if model.swapped else (u, v)


@attrs.frozen(kw_only=True)
class Well(eq.SDEModel):
    """u' = y - u^3 + c + forcing cos(2 pi t) and v' = u - 2 v, where a fast y follows u."""

    unit: tuple[float, float]
    offset: tuple[float, float]
    swapped: bool
    clock: float
    c: float = 0.2
    forcing: float = 0.0
    sigma: float = 0.1

    @property
    def dt(self):
        return 0.004 * self.clock

    def lift(self, x, t, rng):
        u, v = unframed(self, x)
        return u, v, u

    def drift(self, z, t):
        u, v, y = z
        push = self.c + self.forcing * math.cos(math.tau * t / self.clock)
        return (y - u**3 + push) / self.clock, (u - 2 * v) / self.clock, 50 * (u - y) / self.clock

    def noise(self, z, t):
        strength = self.sigma / math.sqrt(self.clock)
        return strength, 0.5 * strength, 5 * strength

    def restrict(self, z):
        return framed(self, z[0], z[1])


@attrs.frozen(kw_only=True)
class Chain(eq.ReactionNetwork):
    """0 -> U -> V -> 0, with the counts over SITES as the natural state."""

    unit: tuple[float, float]
    offset: tuple[float, float]
    swapped: bool
    clock: float
    stoichiometry = ((1, 0), (-1, 1), (0, -1))

    def lift(self, x, t, rng):
        u, v = unframed(self, x)
        return math.floor(SITES * u + rng.random()), math.floor(SITES * v + rng.random())

    def propensities(self, n, t):
        return SITES / self.clock, n[0] / self.clock, 2 * n[1] / self.clock

    def restrict(self, n):
        return framed(self, n[0] / SITES, n[1] / SITES)


@attrs.frozen(kw_only=True)
class Relaxing(eq.MicroModel):
    """A black box: the k-th variable relaxes at rate k to c^2 + c / k, with noise that varies."""

    frame: Frame
    c: float = 0.2
    sigma: float = 0.1

    @property
    def dt(self):
        return 0.004 * self.frame.clock

    def simulate_many(self, starts, times, rng):
        rates = 1.0 + np.arange(starts.shape[1])
        centre, spread = self.c**2 + self.c / rates, self.sigma / np.sqrt(2 * rates)
        path = [self.frame.unframed(starts) - centre]
        for step in np.diff(times) / self.frame.clock:
            kept = np.exp(-rates * step)
            strength = spread * np.sqrt(1 - kept**2) * (1 + np.tanh(path[-1]) / 2)
            path.append(kept * path[-1] + strength * rng.normal(size=starts.shape))
        return self.frame.state(np.stack(path, axis=1) + centre)


@attrs.frozen(kw_only=True)
class Rods(eq.PatchModel):
    """Two fields that diffuse, the first feeding the second."""

    frame: Frame
    spacing: float = 0.001
    period: int = 1
    variables = ("first", "second")

    def rate(self, u, x, t):
        fields = self.frame.unframed(np.moveaxis(u, 0, -1))
        rates = np.diff(fields, 2, axis=1) * [0.02, 0.01] / self.spacing**2
        rates[..., 1] += fields[:, 1:-1, 0]
        return np.moveaxis(self.frame.size(rates), -1, 0) / self.frame.clock
