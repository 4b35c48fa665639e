import numpy as np
import pytest
from scipy import stats

import eqfree as eq
from eqfree_models.dying_epidemic import DyingEpidemic
from eqfree_models.kicked_well import KickedWell
from eqfree_models.noise_cliff import NoiseCliff
from eqfree_models.stiff_valley import StiffValley
from eqfree_models.two_fast_scales import TwoFastScales


def assert_mean(samples, expected):
    error = samples.std(axis=0) / np.sqrt(len(samples))
    assert np.all(np.abs(samples.mean(axis=0) - np.reshape(expected, error.shape)) < 4 * error)


@pytest.mark.parametrize(
    ("model", "x", "step"),
    [
        (KickedWell(), [1.6], 0.005),
        (StiffValley(), [1.0, 0.6], 0.0005),
        (DyingEpidemic(), [0.3], 0.002),
        (NoiseCliff(), [0.2], 0.002),
    ],
)
def test_one_step_has_the_stated_drift_and_diffusion(model, x, step):
    moves = eq.Sampler(model, rng=1).sample(x, [0, step], 200_000).paths[:, 1] - x
    assert_mean(moves / step, model.limit_drift(x))
    moves -= moves.mean(axis=0)
    assert_mean(moves[:, :, None] * moves[:, None, :] / step, model.limit_diffusion(x))


def test_kicks_follow_students_law():
    model = KickedWell(sigma=0, kick_size=1, kick_rate=100)
    moves = eq.Sampler(model, rng=2).sample(0.0, [0, model.dt], 40_000).paths[:, 1, 0] + 0.5
    assert stats.kstest(moves[moves != 0] - 1, stats.t(5).cdf).pvalue > 1e-3


def test_two_fast_scales_heal_onto_the_stated_coarse_equation():
    model = TwoFastScales()
    early, late = eq.Sampler(model, rng=3).sample(9.0, [0, 0.4, 1.0], 40_000).paths[:, 1:, 0].T
    rate = model.limit_drift(model.c + 1)
    decay = (1 + rate * model.dt) ** round(0.6 / model.dt)
    assert_mean(late - model.c - decay * (early - model.c), 0)
    gain = (late - late.mean()) ** 2 - (early - early.mean()) ** 2
    assert_mean(gain * 2 * rate / (np.exp(2 * rate) - np.exp(0.8 * rate)), model.limit_diffusion(0))
