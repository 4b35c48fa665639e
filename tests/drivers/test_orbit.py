"""find_orbit against a closed form and a Fokker-Planck solution."""

import math

import attrs
import numpy as np
import pytest
from scipy import linalg, optimize

import eqfree as eq


@attrs.frozen(kw_only=True)
class ForcedWell(eq.SDEModel):
    sigma: float = 0.4
    dt: float = 0.002

    def drift(self, z, t):
        return (z[0] - z[0] ** 3 + 0.5 * math.cos(2 * math.pi * t),)

    def noise(self, z, t):
        return (self.sigma,)


def periodic_mean(t):
    wave = math.sqrt(2) * (2 + 1j) * np.exp(2j * np.pi * t) / (1 + 2j * np.pi)
    return 1 + wave.real


def mean_after_a_period(grid, sigma, steps=50):
    """Solve the backward Fokker-Planck equation for E[x(1) | x(0)], by central differences."""
    width, mean = grid[1] - grid[0], grid.copy()
    for t in (np.arange(steps, 0, -1) - 0.5) / steps:
        drift = grid - grid**3 + 0.5 * math.cos(2 * math.pi * t)
        up, down = (sigma**2 / (2 * width**2) + sign * drift / (2 * width) for sign in (1, -1))
        generator = np.diag(up[:-1], 1) + np.diag(down[1:], -1)
        mean = linalg.expm((generator - np.diag(generator.sum(axis=1))) / steps) @ mean
    return mean


@pytest.mark.parametrize("hurst", [0.3, 0.7])
def test_orbit_of_a_linear_model_is_its_periodic_mean(hurst):
    model = eq.load_model("periodic-fou", hurst=hurst)
    orbit = eq.find_orbit(eq.Sampler(model, rng=0), 0.0, period=1, tol=0.03)
    assert orbit.x.half_width[0] <= 0.03
    errors = np.abs(orbit.path.value[:, 0] - periodic_mean(orbit.times))
    assert (errors < 4 * orbit.path.stderr[:, 0]).all()
    assert orbit.path.value[0] == pytest.approx(orbit.x.value)
    assert orbit.multipliers.covers(math.exp(-1))
    assert orbit.stable


@pytest.mark.parametrize(
    ("bracket", "x0", "stable"), [((0.5, 1.5), 1.2, True), ((-0.4, 0.4), 0.1, False)]
)
def test_orbit_of_a_forced_well_matches_fokker_planck(bracket, x0, stable):
    grid = np.linspace(-2.2, 2.2, 177)
    mean = mean_after_a_period(grid, 0.4)
    truth = optimize.brentq(lambda x: np.interp(x, grid, mean) - x, *bracket)
    orbit = eq.find_orbit(eq.Sampler(ForcedWell(), rng=0), x0, period=1, tol=0.01)
    assert abs(orbit.x.value[0] - truth) < 4 * orbit.x.stderr[0]
    slope = np.interp(truth, grid, np.gradient(mean, grid))
    assert abs(orbit.multipliers.value[0] - slope) < 4 * orbit.multipliers.stderr[0]
    assert orbit.stable is stable


def test_orbit_of_a_deterministic_model_returns_to_its_start():
    sampler = eq.Sampler(ForcedWell(sigma=0), rng=0)
    orbit = eq.find_orbit(sampler, 0.7, period=1, tol=1e-8)
    assert sampler.sample(orbit.x.value, [0, 1], 1).paths[0, 1] == pytest.approx(
        orbit.x.value, abs=1e-8
    )


@pytest.mark.parametrize(
    ("period", "cause"), [(0.7, "does not repeat"), (1.0003, "whole"), (0, "positive")]
)
def test_a_wrong_period_is_named(period, cause):
    with pytest.raises(eq.InputError, match=cause):
        eq.find_orbit(ForcedWell(), 1.0, period=period, tol=0.02)
