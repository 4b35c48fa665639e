"""fit_local on paths whose law is known exactly."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import eqfree as eq
from eqfree.estimators.diffusion.displacement import _brownian_covariance


def ou(rng, starts, rate=2.0, sigma=0.5, length=0.4, steps=32):
    """Exact bursts of dX = -rate X dt + sigma dW."""
    decay = np.exp(-rate * length / steps)
    kicks = sigma * np.sqrt((1 - decay**2) / (2 * rate)) * rng.normal(size=(len(starts), steps))
    paths = signal.lfilter([1], [1, -decay], np.column_stack([starts, kicks]))
    return eq.Bursts(times=np.linspace(0, length, steps + 1), paths=paths)


def driven(rng, count, length, fast=None, step=0.2):
    """Bursts with drift 0.3 and diffusion 1, whose velocity has a correlation time of 1."""
    steps, decay = round(length / step), np.exp(-step)
    first = np.sqrt(0.5) * rng.normal(size=count) if fast is None else np.full(count, fast)
    kicks = np.sqrt((1 - decay**2) / 2) * rng.normal(size=(count, steps - 1))
    velocity = signal.lfilter([1], [1, -decay], np.column_stack([first, kicks]))
    paths = np.cumsum(np.column_stack([np.zeros(count), (0.3 + velocity) * step]), axis=1)
    return eq.Bursts(times=step * np.arange(steps + 1), paths=paths)


def assert_near(estimate, truth):
    assert (np.abs(estimate.value - truth) <= 4 * estimate.stderr).all()


def test_slopes_of_a_random_walk_have_the_covariance_of_the_trace_formula():
    steps, (lags, covariance) = 24, _brownian_covariance(24, 12)

    def form(lag):
        windows = np.array([np.arange(steps) - first for first in range(steps - lag + 1)])
        inside = (windows >= 0) & (windows < lag)
        return inside.T.astype(float) @ inside / len(windows)

    forms = [(form(2 * lag) - form(lag)) / lag for lag in lags]
    np.testing.assert_allclose(covariance, [[2 * np.trace(a @ b) for b in forms] for a in forms])


CASES = {
    "one start, far from the root": (lambda rng: ou(rng, np.full(400, 0.5)), -1.0, 0.25),
    "two starts": (lambda rng: ou(rng, np.repeat([0.2, 0.8], 200)), -1.0, 0.25),
    "many starts": (lambda rng: ou(rng, np.linspace(-0.5, 1.5, 400)), -1.0, 0.25),
    "coloured noise": (lambda rng: driven(rng, 200, 20), 0.3, 1.0),
    "a poor lift": (lambda rng: driven(rng, 200, 30, fast=3.0), 0.3, 1.0),
    "one long burst": (lambda rng: driven(rng, 1, 1000), 0.3, 1.0),
}


@pytest.mark.parametrize("case", CASES)
def test_intervals_cover(case):
    make, drift, diffusion = CASES[case]
    hits = np.zeros(2)
    for seed in range(60):
        with contextlib.suppress(eq.ScaleError):
            fit = eq.fit_local(make(np.random.default_rng(seed)))
            hits += fit.drift.covers(drift)[0], fit.diffusion.covers(diffusion)[0, 0]
    # 52 of 60 is three standard errors under 95%. A refusal counts as a miss.
    assert (hits >= 52).all()


def test_jacobian_and_diffusion_matrix_in_three_dimensions():
    rng, step = np.random.default_rng(0), 0.005
    slope = np.array([[-1.0, 2.0, 0.0], [-2.0, -1.0, 0.5], [0.0, 0.3, 0.4]])
    factor = np.array([[0.3, 0, 0], [0.2, 0.4, 0], [0, -0.1, 0.2]])
    paths = [rng.uniform(0, 1, (3000, 3))]
    for kick in rng.normal(size=(32, 3000, 3)) @ factor.T * np.sqrt(step):
        paths.append(paths[-1] + paths[-1] @ slope.T * step + kick)
    fit = eq.fit_local(eq.Bursts(step * np.arange(33), np.stack(paths, axis=1)))
    assert_near(fit.drift, slope @ fit.x)
    assert_near(fit.jacobian, slope)
    assert_near(fit.diffusion, factor @ factor.T)


def test_common_noise_sharpens_the_jacobian():
    sampler, starts = (
        eq.Sampler(eq.load_model("double-well"), rng=0),
        np.linspace(0.8, 1.2, 5)[:, None],
    )
    times = np.linspace(0, 0.16, 17)
    apart = eq.fit_local(sampler.sample(starts, times, 400))
    shared = eq.fit_local(sampler.sample(starts, times, 400, common=np.zeros(5, int)))
    assert_near(shared.jacobian, -2 / 1.01)
    assert shared.jacobian.stderr < apart.jacobian.stderr / 4
    assert shared.drift.stderr > apart.drift.stderr


@settings(max_examples=10, deadline=None, derandomize=True)
@given(
    length=st.sampled_from([1e-10, 1e6]),
    time=st.sampled_from([1e-10, 1e6]),
    offset=st.floats(-1e4, 1e4),
)
def test_fit_does_not_depend_on_units(length, time, offset):
    bursts = ou(np.random.default_rng(1), np.repeat([0.2, 0.5, 0.8], 100))
    plain = eq.fit_local(bursts)
    scaled = eq.fit_local(eq.Bursts((bursts.times + 3) * time, (bursts.paths + offset) * length))
    assert scaled.drift.value * time / length == pytest.approx(plain.drift.value, rel=1e-5)
    assert scaled.diffusion.high * time / length**2 == pytest.approx(plain.diffusion.high, rel=1e-5)


@pytest.mark.parametrize("hurst", [0.3, 0.35, 0.65, 0.8])
def test_noise_with_memory_gives_a_drift_but_no_diffusion(hurst):
    steps = 0.1 * eq.fractional_noise(64, hurst, size=200, rng=0) + 0.5 / 64
    fit = eq.fit_local(
        eq.Bursts(np.linspace(0, 1, 65), np.cumsum(np.pad(steps, [(0, 0), (1, 0)]), axis=1))
    )
    assert_near(fit.drift, 0.5)
    with pytest.raises(eq.ScaleError, match="memory"):
        _ = fit.diffusion


def test_observation_noise_is_not_mistaken_for_diffusion_or_memory():
    rng = np.random.default_rng(0)
    clean = ou(rng, np.linspace(-1, 1, 2000))
    blurred = eq.Bursts(
        clean.times, clean.paths + 0.04 * rng.normal(size=clean.paths.shape), clean.starts
    )
    assert_near(eq.fit_local(blurred).diffusion, 0.25)


def test_bursts_within_the_fast_time_are_refused():
    with pytest.raises(eq.ScaleError, match="longer bursts"):
        eq.fit_local(driven(np.random.default_rng(0), 200, 2, step=0.05))


def test_end_points_alone_give_no_diffusion():
    fit = eq.fit_local(ou(np.random.default_rng(0), np.linspace(0, 1, 500), length=0.02, steps=1))
    assert_near(fit.drift, -1.0)
    with pytest.raises(eq.ScaleError, match="too few"):
        _ = fit.diffusion


def test_one_start_gives_no_jacobian():
    with pytest.raises(eq.InputError, match="starts that vary"):
        _ = eq.fit_local(ou(np.random.default_rng(0), np.zeros(50))).jacobian


@pytest.mark.parametrize(
    ("times", "paths", "cause"),
    [
        ([0, 1], [[0, np.nan]], "NaN"),
        ([0, 1, 2], [[0, 1]], "shape"),
        ([0, 1, 3], np.eye(20, 3), "evenly"),
    ],
)
def test_bad_bursts_are_named(times, paths, cause):
    with pytest.raises(eq.InputError, match=cause):
        eq.fit_local(eq.Bursts(times, paths))


def test_a_transient_that_lasts_half_the_burst_is_refused_or_covered():
    wrong = 0
    for seed in range(40):
        # The lift adds 0.8 exp(-t / 0.2) to a drift of 1, which shows at about two standard errors.
        times = np.linspace(0, 0.4, 17)
        steps = 0.5 * np.sqrt(0.025) * np.random.default_rng(seed).normal(size=(100, 16))
        noise = np.cumsum(np.pad(steps, [(0, 0), (1, 0)]), axis=1)
        with contextlib.suppress(eq.ScaleError):
            fit = eq.fit_local(eq.Bursts(times, times - 0.16 * np.expm1(-times / 0.2) + noise))
            wrong += not fit.drift.covers(1.0)[0]
    # The plain interval is wrong in most runs. 15 is three standard errors over a fifth.
    assert wrong <= 15


def test_a_given_degree_is_fitted_and_an_absurd_one_refused():
    bursts = ou(np.random.default_rng(0), np.linspace(-0.5, 1.5, 400))
    line, cubic = (eq.fit_local(bursts, degree=degree) for degree in (1, 3))
    assert_near(line.jacobian, -2.0)
    assert line.jacobian.stderr < cubic.jacobian.stderr
    with pytest.raises(eq.InputError, match="degree"):
        eq.fit_local(bursts, degree=10**6)
