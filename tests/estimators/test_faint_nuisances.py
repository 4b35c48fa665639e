"""Intervals allow for a second noise that is too faint for the checks to refuse."""

import contextlib

import attrs
import numpy as np
import pytest
from scipy.signal import lfilter

import eqfree as eq


def coloured(rng, shape, memory):
    """Return steps whose sum has a diffusion of one a step, with this correlation time."""
    decay = np.exp(-1 / memory)
    kicks = rng.normal(size=shape) * (1 - decay)
    kicks[..., 0] /= np.sqrt(1 - decay**2)
    return lfilter([1], [1, -decay], kicks)


def share_covered(check, repeats):
    hits = []
    for seed in range(repeats):
        with contextlib.suppress(eq.ScaleError, eq.InputError):
            hits.append(check(np.random.default_rng(seed)))
    assert len(hits) > 0.7 * repeats
    return np.mean(hits)


@pytest.mark.parametrize("estimator", [eq.LeastSquares(), eq.PVariation()])
def test_a_slower_second_mode_is_within_the_diffusion_of_bursts(estimator):
    def check(rng):
        fast = eq.multiscale_ou_path(500, 0.2, eps=1, size=100, rng=rng)
        slow = eq.multiscale_ou_path(500, 0.2, eps=20**0.5, sigma=3**-0.5, size=100, rng=rng)
        fit = eq.fit_local(eq.Bursts(0.2 * np.arange(501), fast + slow), estimator=estimator)
        return fit.diffusion.covers(4 / 3).item()

    # The plain intervals cover 0.1 and 0.4. 0.7 is three standard errors under 0.88.
    assert share_covered(check, 30) > 0.7


def test_a_weak_hidden_variable_is_within_the_diffusion_of_a_series():
    def check(rng):
        steps = 0.9**0.5 * rng.normal(size=100_000) + 0.1**0.5 * coloured(rng, 100_000, 5)
        field = eq.fit_series(lfilter([1], [1, -np.exp(-0.01)], steps), 1.0, degree=1)
        return field.diffusion(0.0).covers(1.0).item()

    # The plain interval covers 0.25. 0.72 is three standard errors under 0.9.
    assert share_covered(check, 25) > 0.72


FOU = {"alpha": 1.0, "sigma": 0.5, "hurst": 0.7, "mu": (1, 2, -1)}


def test_slight_measurement_noise_is_within_the_periodic_fou_intervals():
    def check(rng):
        path = eq.fractional_ou(2000, 0.1, **FOU, rng=rng) + 0.03 * rng.normal(size=2001)
        fit = eq.fit_periodic_fou(path, 0.1, period=1)
        return [np.mean(getattr(fit, name).covers(truth)) for name, truth in FOU.items()]

    # The plain intervals cover 0.2 on average. 0.75 is three standard errors under 0.93.
    assert share_covered(check, 20) > 0.75


def test_exact_values_narrow_only_the_upper_ends():
    path = eq.fractional_ou(2000, 0.1, **FOU, rng=0)
    path += 0.03 * np.random.default_rng(1).normal(size=path.size)
    wary, exact = (eq.fit_periodic_fou(path, 0.1, period=1, exact_values=x) for x in (False, True))
    assert (exact.alpha.value, exact.alpha.low) == (wary.alpha.value, wary.alpha.low)
    assert exact.alpha.high < wary.alpha.high
    assert exact.hurst.high < wary.hurst.high


def test_jumps_widen_a_passage_time_until_it_holds_that_of_direct_runs():
    sampler = eq.Sampler(eq.load_model("kicked-well"), rng=0)
    paths = sampler.sample(0.0, 0.02 * np.arange(20_000), 32).paths[:, :, 0]
    field = eq.fit_series(list(paths), 0.02)
    runs = sampler.sample(-0.9, 0.1 * np.arange(6000), 400).paths[:, :, 0] >= 0.9
    assert runs.any(axis=1).all()
    direct = 0.1 * runs.argmax(axis=1).mean()
    assert field.passage_time(-0.9, 0.9).covers(direct)
    assert not attrs.evolve(field, jumps=(0.0, 0.0)).passage_time(-0.9, 0.9).covers(direct)


def test_normal_noise_has_no_jumps():
    steps = np.random.default_rng(0).normal(size=20_000)
    assert eq.fit_series(lfilter([1], [1, -0.98], steps), 1.0).jumps == (0.0, 0.0)


def test_a_barrier_that_was_seldom_crossed_is_within_the_passage_time():
    sampler, answered = eq.Sampler(eq.load_model("kicked-well"), rng=1), []
    for _ in range(12):
        paths = sampler.sample(1.0, 0.02 * np.arange(6000), 16).paths[:, :, 0]
        with contextlib.suppress(eq.InputError):
            answered.append(eq.fit_series(list(paths), 0.02).passage_time(-0.9, 0.9))
    # The transfer matrix of the model's step gives 89.4.
    assert len(answered) >= 5
    assert all(time.covers(89.4) for time in answered)


def test_a_drift_that_one_path_fixes_poorly_never_gives_a_confident_low_diffusion():
    model = eq.load_model("kicked-well")
    paths = eq.Sampler(model, rng=2).sample(1.0, 0.02 * np.arange(50_000), 40).paths[:, :, 0]
    highs = []
    for path in paths:
        with contextlib.suppress(eq.ScaleError):
            highs.append(eq.subsampled_qv(path, 0.02).diffusion.high)
    assert len(highs) > 25
    assert min(highs) > 0.75 * model.limit_diffusion(0.0)
