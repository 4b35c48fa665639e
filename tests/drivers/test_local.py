"""estimate_local against known drifts."""

import math

import attrs
import numpy as np
import pytest

import eqfree as eq


@attrs.frozen(kw_only=True)
class Sheared(eq.SDEModel):
    """Correlated noise whose strength depends on the state, and an optional forcing."""

    forcing: float = 0.0
    sigma: float = 1.0
    dt: float = 0.001

    def drift(self, z, t):
        x, y = z
        return -x + math.sin(y) + self.forcing * math.cos(5 * t), x * y - 1

    def noise(self, z, t):
        size = self.sigma * math.sqrt(0.1 + z[0] ** 2)
        return (size, 0), (0.2 * self.sigma, 0.4 * self.sigma)


def assert_near(estimate, truth):
    assert (np.abs(estimate.value - truth) <= 4 * estimate.stderr + 1e-12).all()


def test_drift_interval_covers_far_from_a_root():
    model = eq.load_model("double-well", good_lift=False, eps=0.002, dt=0.0005)
    fits = [eq.estimate_local(eq.Sampler(model, rng=seed), 1.5, tol=0.05) for seed in range(20)]
    # 16 of 20 is three standard errors under 95%.
    assert sum(fit.drift.covers(model.limit_drift(1.5))[0] for fit in fits) >= 16
    assert sum(fit.diffusion.covers(0.091)[0, 0] for fit in fits) >= 16
    assert all(fit.drift.half_width[0] <= 0.05 for fit in fits)


@pytest.mark.parametrize("sigma", [1.0, 0.0])
def test_drift_diffusion_and_jacobian_in_two_dimensions(sigma):
    fit = eq.estimate_local(eq.Sampler(Sheared(sigma=sigma), rng=0), [0.3, 0.5], tol=0.02)
    factor = sigma * np.array([[math.sqrt(0.19), 0], [0.2, 0.4]])
    np.testing.assert_allclose(fit.drift.value, [math.sin(0.5) - 0.3, -0.85], atol=0.04)
    assert_near(fit.jacobian, [[-1, math.cos(0.5)], [0.5, 0.3]])
    assert_near(fit.diffusion, factor @ factor.T)


@pytest.mark.parametrize("t", [0.0, 0.3])
def test_a_forced_drift_is_the_one_at_the_given_time(t):
    fit = eq.estimate_local(eq.Sampler(Sheared(forcing=2), rng=0), [0.3, 0.5], tol=0.1, t=t)
    assert_near(fit.drift, [math.sin(0.5) - 0.3 + 2 * math.cos(5 * t), -0.85])


def test_noise_induced_drift_is_found():
    fit = eq.estimate_local(eq.Sampler(eq.load_model("noise-induced-drift"), rng=0), 0.25, tol=0.03)
    # Plain averaging would give -0.078.
    assert_near(fit.drift, 0.25 / 4 - 0.25**3)
    assert_near(fit.diffusion, 0.2 + 0.25**2)


def test_noise_with_memory_gives_a_drift_but_no_diffusion():
    model = eq.load_model("periodic-fou", mu=(1.0,), hurst=0.7)
    fit = eq.estimate_local(eq.Sampler(model, rng=0), 0.5, tol=0.05)
    assert_near(fit.drift, 0.5)
    with pytest.raises(eq.ScaleError, match="memory"):
        _ = fit.diffusion


def test_a_budget_alone_is_spent():
    fit = eq.estimate_local(eq.Sampler(Sheared(), rng=0, budget=500), [0.3, 0.5])
    assert 480 < fit.cost.micro_time <= 500
    assert_near(fit.drift, [math.sin(0.5) - 0.3, -0.85])
