import math

import numpy as np
import pytest
from scipy.signal import lfilter

import eqfree as eq
from eqfree.estimators.p_variation.table import log_diffusion
from eqfree_models.lorenz_well import LorenzWell
from eqfree_models.multiscale_ou import MultiscaleOU


def ou(seed, steps=2000, size=100, **options):
    return eq.multiscale_ou_path(steps, 0.05, size=size, rng=seed, **{"eps": 1.0} | options)


def bursts(paths, dt=0.05):
    return eq.Bursts(np.arange(paths.shape[1]) * dt, paths)


def euler(seed, power):
    """dx = y^power dt, with Euler's step of 0.05 for the OU process y."""
    noise = np.random.default_rng(seed).normal(0, math.sqrt(0.05), (100, 2201))
    return 0.05 * np.cumsum(lfilter([1], [1, -0.95], noise)[:, 200:] ** power, axis=1)


def assert_near(estimate, truth):
    assert (np.abs(estimate.value - truth) < 4 * estimate.stderr).all()
    assert (estimate.stderr < 0.2 * np.abs(truth).max()).all()


@pytest.mark.parametrize(
    ("p", "steps", "memory"), [(1.17, 90, 3), (1.6, 700, 20), (2.2, 11, 0.7), (3.5, 45, 0.06)]
)
def test_the_table_matches_fresh_paths_between_its_nodes(p, steps, memory):
    paths = eq.multiscale_ou_path(steps, 1.0, eps=memory**0.5, size=2_000_000 // steps, rng=99)
    values = eq.p_variation(paths, p, batch=True)
    logarithm, table_error = log_diffusion(values.mean()[None], p, steps, np.array([memory]))
    error = 2 / p * values.std() / values.mean() / math.sqrt(len(values))
    assert abs(logarithm[0]) < 4 * math.hypot(error, table_error)


@pytest.mark.parametrize("estimator", [eq.PVariation(), eq.PVariation(1.3, eps=1)])
def test_intervals_cover_on_short_bursts_with_a_drift(estimator):
    drift = 0.05 * 3 * np.arange(201)
    # The fast variable starts stationary, so there is nothing to heal.
    runs = (bursts(ou(seed, 200, sigma=2) + drift) for seed in range(60))
    fits = [eq.fit_local(run, estimator=estimator, healing=0).diffusion[0, 0] for run in runs]
    # 95% less three standard errors of a share of 60.
    assert np.mean([fit.covers(4) for fit in fits]) >= 0.865
    values = np.array([fit.value for fit in fits])
    assert abs(values.mean() - 4) < 3 * values.std() / math.sqrt(60)
    assert np.median([fit.half_width for fit in fits]) < 4 * values.std()


@pytest.mark.parametrize(
    "paths",
    [
        pytest.param(lambda: ou(1, 200_000, size=1), id="one long path"),
        pytest.param(lambda: ou(2, 10_000, size=40, eps=4), id="fine step"),
        pytest.param(lambda: ou(3, 100, eps=1e-6), id="Brownian motion"),
        pytest.param(lambda: ou(4, 400, y0=8), id="bad lift"),
        pytest.param(lambda: euler(5, power=1), id="Euler's step"),
    ],
)
@pytest.mark.parametrize("p", [1, 2])
def test_other_recordings_of_ou_forcing_are_estimated(paths, p):
    assert_near(eq.PVariation(p).diffusion(bursts(paths())), 1.0)


def test_the_answer_does_not_depend_on_units():
    plain = eq.PVariation().diffusion(bursts(ou(6, 400)))[0, 0]
    scaled = eq.PVariation().diffusion(bursts(1e-9 * (ou(6, 400) + 1e3), dt=5e4))[0, 0]
    assert (scaled.value * 1e24, scaled.high * 1e24) == pytest.approx((plain.value, plain.high))


def test_polarisation_finds_a_diffusion_matrix():
    mixing = np.array([[1.0, 0.0], [-60.0, 80.0]])
    paths = np.stack([ou(7), ou(8)], axis=2) @ mixing.T
    estimate = eq.PVariation(1.5).diffusion(bursts(paths))
    assert_near(estimate, mixing @ mixing.T)
    assert_near(estimate[0, 1], -60.0)


def lorenz():
    model = LorenzWell(eps=0.002)
    return eq.Sampler(model, rng=1).sample(0.0, np.arange(2001) * 5 * model.dt, 64).paths


@pytest.mark.parametrize(
    "paths",
    [
        pytest.param(lambda: euler(1, power=3), id="y^3"),
        pytest.param(
            lambda: ou(2) + np.random.default_rng(2).normal(0, 0.1, (100, 2001)), id="noise"
        ),
        pytest.param(lambda: ou(3) + ou(4, sigma=3, eps=4), id="two modes"),
        pytest.param(lorenz, id="Lorenz"),
    ],
)
def test_other_forcing_is_refused(paths):
    with pytest.raises(eq.ScaleError, match="not like an Ornstein-Uhlenbeck"):
        eq.fit_local(bursts(paths()), estimator=eq.PVariation())


@pytest.mark.parametrize(
    ("estimator", "paths", "cause"),
    [
        (eq.PVariation(eps=2), lambda: ou(1, 400), "given eps = 2"),
        (eq.PVariation(), lambda: ou(1, 30), "too short"),
        (eq.PVariation(), lambda: ou(1, 3), "too short"),
        (eq.PVariation(), lambda: np.zeros((20, 50)), "straight"),
    ],
)
def test_data_that_cannot_give_an_answer_are_refused(estimator, paths, cause):
    with pytest.raises(eq.ScaleError, match=cause):
        estimator.diffusion(bursts(paths()))


@pytest.mark.parametrize("options", [{"p": 0.5}, {"p": 9}, {"p": math.nan}, {"eps": -1}])
def test_bad_settings_are_refused(options):
    with pytest.raises(eq.InputError, match=next(iter(options))):
        eq.PVariation(**options)


def test_the_defining_loop_finds_the_root_and_the_diffusion():
    sampler = eq.Sampler(MultiscaleOU(rate=1, centre=0.5), rng=1)
    root = eq.find_root(sampler, 0.0, tol=0.02, estimator=eq.PVariation())
    assert_near(root.x, 0.5)
    assert_near(root.diffusion, 1.0)
