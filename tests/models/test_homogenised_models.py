import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import eqfree as eq
from eqfree_models.lorenz_well import LorenzWell
from eqfree_models.multiscale_ou import MultiscaleOU


@pytest.mark.parametrize("y0", [None, 2])
def test_multiscale_ou_has_its_closed_form_moments_in_one_long_step(y0):
    model = MultiscaleOU(sigma=2, eps=0.5, dt=0.5, y0=y0)
    ends = eq.Sampler(model, rng=1).sample(1.0, [0, 0.5], 40_000).paths[:, -1, 0]
    reach = -math.expm1(-2)
    variance = 2 - reach - (0 if y0 is None else reach**2 / 2)
    assert abs(ends.mean() - 1 - reach * (y0 or 0)) < 4 * math.sqrt(variance / 40_000)
    assert ends.var() == pytest.approx(variance, rel=4 * math.sqrt(2 / 40_000))


def test_multiscale_ou_settles_about_its_centre():
    model = MultiscaleOU(eps=0.5, rate=2, centre=3, dt=0.25)
    ends = eq.Sampler(model, rng=2).sample(0.0, [0, 10], 40_000).paths[:, -1, 0]
    variance = 1 / (2 * 2 * (1 + 2 * 0.25))
    assert abs(ends.mean() - 3) < 4 * math.sqrt(variance / 40_000)
    assert ends.var() == pytest.approx(variance, rel=4 * math.sqrt(2 / 40_000))


def test_lorenz_well_follows_its_differential_equation():
    def velocity(t, z):
        x, a, b, c = z
        fast = np.array([10 * (b - a), 28 * a - b - a * c, a * b - 8 * c / 3]) / 0.3**2
        return [x - x**3 + 4 * b / (90 * 0.3), *fast]

    model = LorenzWell(eps=0.3)
    start = z = (0.4, 1.0, 5.0, 20.0)
    for _ in range(50):
        z = model.step(z, 0.0, ())
    exact = solve_ivp(velocity, (0, 50 * model.dt), start, rtol=1e-11, atol=1e-11).y[:, -1]
    assert z == pytest.approx(exact, rel=1e-4)


def test_lorenz_well_spreads_at_its_stated_diffusion():
    model = LorenzWell(eps=0.002)
    times = np.array([0, 2000, 8000]) * model.dt
    paths = eq.Sampler(model, rng=3).sample(0.0, times, 4000).paths[:, :, 0]
    slopes = (paths[:, 2] ** 2 - paths[:, 1] ** 2) / (times[2] - times[1])
    assert abs(slopes.mean() - model.limit_diffusion(0.0)) < 4 * slopes.std() / math.sqrt(4000)
