"""Large models with roots and rates that a direct solve gives, for tests and benchmarks."""

import attrs
import numba
import numpy as np
from scipy.optimize import fsolve

import eqfree as eq


def chain_laplacian(size):
    return np.diag(np.ones(size - 1), 1) + np.diag(np.ones(size - 1), -1) - 2 * np.eye(size)


@attrs.frozen(kw_only=True)
class WellChain(eq.MicroModel):
    """dx = (y - x^3 + c + coupling * Laplacian x) dt + sigma dW, with a hidden y' = (x - y) / eps.

    The lift sets y = ``lifted`` * x, which is poor unless that is 1. With ``shared`` off, the
    noise depends on the start, so that common random numbers give nothing.
    """

    size: int = 30
    c: float = 0.2
    coupling: float = 0.5
    sigma: float = 0.1
    eps: float = 0.01
    lifted: float = 1.0
    shared: bool = True
    unit: float = 1.0
    dt: float = 0.004

    def simulate(self, x, times, rng):
        if not self.shared:
            rng = np.random.default_rng([rng.integers(2**62), *x[:2].view(np.uint64).tolist()])
        counts = self.step_counts(times)
        kicks = self.sigma * self.dt**0.5 * rng.standard_normal((counts[-1], x.size))
        rest = self.lifted, self.c, self.coupling, self.eps, self.dt
        return self.unit * _chain(x / self.unit, counts, kicks, *rest)

    def exact(self, guess):
        """Return the root near ``guess``, and the eigenvalues of the whole system there."""
        coupled, one = self.coupling * chain_laplacian(self.size), np.eye(self.size)
        x = fsolve(
            lambda x: x - x**3 + self.c + coupled @ x,
            guess,
            fprime=lambda x: coupled + np.diag(1 - 3 * x**2),
            xtol=1e-10,
        )
        whole = np.block([[coupled - np.diag(3 * x**2), one], [one / self.eps, -one / self.eps]])
        return self.unit * x, np.sort(np.linalg.eigvals(whole).real)[::-1]


@numba.njit(cache=True)
def _chain(start, counts, kicks, lifted, c, coupling, eps, dt):
    path = np.empty((counts.size, start.size))
    path[0] = start
    x, y = np.append(start, 0.0), lifted * start
    for row in range(1, counts.size):
        for step in range(counts[row - 1], counts[row]):
            before = 0.0
            for i in range(start.size):
                here = x[i]
                drift = y[i] - here**3 + c + coupling * (before - 2 * here + x[i + 1])
                x[i] += dt * drift + kicks[step, i]
                y[i] += dt * (here - y[i]) / eps
                before = here
        path[row] = x[:-1]
    return path


@attrs.frozen(kw_only=True)
class NoisyBratu(eq.MicroModel):
    """Bratu's equation with white noise at each point, by explicit steps: stiff, and curved."""

    size: int = 24
    heating: float = 3.0
    sigma: float = 0.5

    @property
    def dt(self):
        return 0.25 / (self.size + 1) ** 2

    def simulate(self, x, times, rng):
        counts = self.step_counts(times)
        kicks = self.sigma * self.dt**0.5 * rng.standard_normal((counts[-1], x.size))
        return _bratu(x, counts, kicks, self.heating * self.dt)

    def exact(self, guess):
        coupled = (self.size + 1) ** 2 * chain_laplacian(self.size)
        x = fsolve(lambda x: coupled @ x + self.heating * np.exp(x), guess, xtol=1e-10)
        return x, np.linalg.eigvalsh(coupled + np.diag(self.heating * np.exp(x)))[::-1]


@numba.njit(cache=True)
def _bratu(start, counts, kicks, source):
    path = np.empty((counts.size, start.size))
    path[0] = start
    u = np.append(start, 0.0)
    for row in range(1, counts.size):
        for step in range(counts[row - 1], counts[row]):
            before = 0.0
            for i in range(start.size):
                here = u[i]
                u[i] += (before - 2 * here + u[i + 1]) / 4 + source * np.exp(here) + kicks[step, i]
                before = here
        path[row] = u[:-1]
    return path


@attrs.frozen(kw_only=True)
class Hopping(eq.MicroModel):
    """Counts on a line of sites: births at a rate that rises along it, pair deaths, and hops.

    Poisson leaps use a varying amount of noise, so bursts on one seed soon part.
    """

    size: int = 24
    hop: float = 1.0
    dt: float = 0.01

    @property
    def variables(self):
        return [eq.Variable(f"n{site}", bounds=(0, None)) for site in range(self.size)]

    @property
    def births(self):
        return np.linspace(200.0, 600.0, self.size)

    def simulate(self, x, times, rng):
        return _hopping(x, self.step_counts(times), self.births, self.hop, self.dt, rng)

    def exact(self, guess):
        coupled = self.hop * chain_laplacian(self.size)
        x = fsolve(lambda x: self.births - x**2 / 400 + coupled @ x, guess)
        return x, np.linalg.eigvalsh(coupled - np.diag(x / 200))[::-1]


@numba.njit(cache=True)
def _hopping(start, counts, births, hop, dt, rng):
    path = np.empty((counts.size, start.size))
    path[0] = n = np.floor(start + rng.random(start.size))
    for row in range(1, counts.size):
        for _ in range(counts[row] - counts[row - 1]):
            change = np.zeros(n.size + 2)
            for i in range(n.size):
                left, right = rng.poisson(hop * dt * n[i]), rng.poisson(hop * dt * n[i])
                net = rng.poisson(dt * births[i]) - rng.poisson(dt * n[i] ** 2 / 400)
                change[i] += left
                change[i + 1] += net - left - right
                change[i + 2] += right
            n = np.maximum(n + change[1:-1], 0.0)
        path[row] = n
    return path


@attrs.frozen(kw_only=True)
class CompiledChain(eq.SDEModel):
    """24 sites with dx = (source - x^2 + Laplacian x / 2) dt + sigma x dW, whose noise cancels."""

    sigma: float = 0.2
    dt: float = 0.005
    sources = np.linspace(1.0, 2.0, 24)

    def drift(self, z, t):
        x = np.array(z)
        rates = self.sources - x**2 - x
        rates[1:] += x[:-1] / 2
        rates[:-1] += x[1:] / 2
        return rates

    def noise(self, z, t):
        return self.sigma * np.array(z)

    def exact(self, guess):
        x = fsolve(self.drift, guess, args=(0.0,), xtol=1e-12)
        return x, np.linalg.eigvalsh(chain_laplacian(24) / 2 - np.diag(2 * x))[::-1]


@attrs.frozen(kw_only=True)
class Conveyor(eq.ReactionNetwork):
    """24 species in a line. Each is fed, passes on to the next, and dies in pairs."""

    feed: float = 100.0
    stoichiometry = np.vstack([np.eye(24), np.eye(24, k=1) - np.eye(24), -2 * np.eye(24)]).astype(
        int
    )

    def propensities(self, n, t):
        counts = np.array(n) * 1.0
        return np.concatenate((np.full(24, self.feed), counts, counts * (counts - 1) / 200))

    def exact(self, guess):
        x = fsolve(lambda x: self.propensities(x, 0.0) @ self.stoichiometry, guess, xtol=1e-12)
        return x, np.sort(-1 - (2 * x - 1) / 100)[::-1]


@attrs.frozen(kw_only=True)
class Crowd(eq.MicroModel):
    """Two groups of 12 sites, with dx = (c + gain x - x^3 + 3 (mean - x)) dt + sigma dW.

    Without ``turn`` the mean is that of all sites. With it, each group has its own, and the two
    turn about each other at that angular frequency.
    """

    c: float = 0.0
    gain: float = 1.0
    turn: float = 0.0
    sigma: float = 0.05
    dt: float = 0.02

    def simulate(self, x, times, rng):
        counts = self.step_counts(times)
        kicks = self.sigma * self.dt**0.5 * rng.standard_normal((counts[-1], 24))
        return _crowd(x.copy(), counts, kicks, self.c, self.gain, self.turn, self.dt)


@numba.njit(cache=True)
def _crowd(x, counts, kicks, c, gain, turn, dt):
    path = np.empty((counts.size, 24))
    path[0] = x
    for row in range(1, counts.size):
        for step in range(counts[row - 1], counts[row]):
            first, second = x[:12].mean(), x[12:].mean()
            for i in range(24):
                own, other = (first, -second) if i < 12 else (second, first)
                pull = 3 * (own if turn else (first + second) / 2) + turn * other
                x[i] += dt * (c + (gain - 3) * x[i] - x[i] ** 3 + pull) + kicks[step, i]
        path[row] = x
    return path
