"""Fits to the bursts of an Euler scheme give the equation as it is written."""

import numpy as np
import pytest

import eqfree as eq


@pytest.mark.parametrize("stride", [1, 2])
def test_a_coarse_step_leaves_the_written_drift_jacobian_and_diffusion(stride):
    # The fast rate times dt is 0.1, so a smooth flow through the steps is 5% faster.
    model = eq.load_model("stiff-valley", dt=0.001, sigma=0.05)
    starts = np.random.default_rng(0).uniform(-0.1, 0.1, (4000, 2)) + np.array([0.55, 0.45])
    bursts = eq.Sampler(model, rng=1).sample(starts, stride * model.dt * np.arange(9), 1)
    fit = eq.fit_local(bursts, healing=0)
    assert fit.drift.value == pytest.approx(model.limit_drift(fit.x), rel=0.01)
    assert np.linalg.eigvals(fit.jacobian.value).min() == pytest.approx(-100, rel=0.01)
    gap = np.abs(fit.diffusion.value - model.limit_diffusion(fit.x))
    assert (gap < 4 * fit.diffusion.stderr).all()
