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


@pytest.mark.parametrize("black_box", [False, True])
def test_a_hidden_variable_as_slow_as_the_state_is_refused(black_box):
    model = eq.load_model("double-well", good_lift=False, eps=1.0)
    for seed in range(3):
        with pytest.raises(eq.ScaleError, match="restrict"):
            eq.estimate_local(eq.Sampler(model, rng=seed, black_box=black_box), 1.3, tol=0.05)


def test_twins_cut_the_cost_and_leave_the_diffusion():
    model = eq.load_model("double-well", good_lift=False)
    twins, plain = (
        eq.estimate_local(eq.Sampler(model, rng=0, black_box=black_box), 0.5, tol=0.02)
        for black_box in (False, True)
    )
    assert twins.cost.micro_time < plain.cost.micro_time / 3
    for fit in (twins, plain):
        assert_near(fit.drift, model.limit_drift(0.5) / 1.01)
        assert_near(fit.diffusion, 0.095 / 1.01**2)


def test_a_forcing_that_bends_within_a_burst_leaves_no_bias():
    model = eq.load_model("periodic-fou")
    drifts = [
        eq.estimate_local(eq.Sampler(model, rng=seed), 0.5, tol=0.1).drift for seed in range(8)
    ]
    errors = [drift.value[0] - (0.5 + 2 * math.sqrt(2)) for drift in drifts]
    assert abs(np.mean(errors)) < 4 * 0.05 / math.sqrt(8)


def test_a_given_burst_length_and_estimator_are_used():
    @attrs.frozen
    class Doubled(eq.LeastSquares):
        def diffusion(self, bursts):
            return super().diffusion(bursts.with_paths(math.sqrt(2) * bursts.paths))

    sampler = eq.Sampler(eq.load_model("double-well"), rng=0)
    fit = eq.estimate_local(sampler, 0.5, tol=0.05, burst=0.256, estimator=Doubled())
    assert fit.scales.burst == pytest.approx(0.256)
    assert_near(fit.diffusion, 2 * 0.095 / 1.01**2)
