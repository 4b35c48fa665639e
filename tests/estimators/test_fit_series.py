"""fit_series on exactly sampled linear processes and on a simulated ring."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import eqfree as eq
from eqfree.coarse.hierarchy import Hierarchy
from eqfree.coarse.refinement import total_degree
from eqfree.kernels.series_sums import EVEN, lag_sums

POINTS = np.array([-0.3, 0.0, 0.2])


def ou(seed, dt=0.01, count=30_000, rate=2.0, sigma=0.5):
    decay = np.exp(-rate * dt)
    kicks = np.random.default_rng(seed).normal(size=count) * sigma
    kicks[..., 0] /= np.sqrt(1 - decay**2)
    return lfilter([np.sqrt((1 - decay**2) / (2 * rate))], [1, -decay], kicks)


def coloured(seed):
    """OU whose noise has a memory of three samples."""
    push = ou(seed, 0.001, 400_000, rate=100, sigma=50)
    return lfilter([0.001], [1, -np.exp(-0.002)], push)[::4]


def noisy(seed):
    return ou(seed) + np.random.default_rng([seed, 1]).normal(0, 0.05, 30_000)


def blurred(seed):
    return ou(seed, 0.005, 200_000).reshape(-1, 10).mean(axis=1)


def gapped(seed):
    x = ou(seed)
    x[np.random.default_rng([seed, 1]).integers(0, x.size, 600)] = np.nan
    return x


def euler(seed, drift, spread, dt, steps, records=200):
    rng, x = np.random.default_rng(seed), np.zeros((steps, records))
    x[0] = rng.uniform(-1.5, 1.5, records)
    for row in range(1, steps):
        now = x[row - 1]
        x[row] = now + drift(now) * dt + spread(now) * dt**0.5 * rng.normal(size=records)
    return list(x.T)


def within(estimate, truth, errors=3.0):
    return (
        np.abs(estimate.value.ravel() - np.ravel(truth)) <= errors * estimate.stderr.ravel()
    ).all()


@pytest.mark.parametrize("lags", [[0, 1, 2, 4, 8, 16, 32, 64], [128, 256], [8192]])
def test_sums_equal_their_definition_across_gaps_and_chunks(lags):
    x = ou(0, count=40_000)[:, None]
    x[[5, 3000, 3001, 39_000]] = np.nan
    basis = Hierarchy.constant(-np.ones(1), np.ones(1), np.zeros(1, bool))
    basis = basis.with_levels(total_degree(1, 4))
    source = x, np.zeros(1), np.ones(1)
    drift, spans = lag_sums(source, 3, 21_000, np.array(lags), basis.layout, EVEN, True)
    values = basis(x)
    steps = np.hstack([np.diff(x, axis=0), (values[1:] + values[:-1]) / 2])
    gaps = np.append(0, np.cumsum(np.isnan(steps[:, 0])))
    running = np.vstack([np.zeros(6), np.cumsum(np.nan_to_num(steps), axis=0)])
    for index, lag in enumerate(lags):
        stride, reach = max(1, lag // 2), max(1, 2 * lag)
        t = np.arange(3, 21_000, stride)
        t = t[gaps[t + reach] == gaps[t]]
        step = running[t + lag + stride] - running[t + lag]
        early, late = running[t + lag] - running[t], running[t + reach] - running[t + lag]
        assert t.size
        np.testing.assert_allclose(drift[index], values[t].T @ step, 1e-8, 1e-6)
        np.testing.assert_allclose(spans[index], late.T @ np.hstack([early, late]), 1e-8, 1e-6)


@pytest.mark.parametrize(
    ("make", "dt"),
    [
        (ou, 0.01),
        (lambda seed: ou(seed, 0.001, 100_000), 0.001),
        (lambda seed: ou(seed, 0.2, 5000), 0.2),
        (coloured, 0.004),
        (noisy, 0.01),
        (blurred, 0.05),
        (gapped, 0.01),
        (lambda seed: list(ou(seed, count=(500, 40))), 0.01),
    ],
    ids=["clean", "fine", "coarse", "coloured", "noisy", "blurred", "gapped", "records"],
)
def test_bands_cover_and_are_useful(make, dt):
    fields = [eq.fit_series(make(seed), dt) for seed in range(12)]
    drifts = [field.drift(POINTS)[:, 0] for field in fields]
    diffusions = [field.diffusion(POINTS)[:, 0, 0] for field in fields]
    # At 95%, and with the points of a fit as one, ten of twelve are covered 98% of the time.
    assert np.mean([drift.covers(-2 * POINTS) for drift in drifts]) >= 10 / 12
    assert np.mean([diffusion.covers(0.25) for diffusion in diffusions]) >= 10 / 12
    assert np.median([drift.half_width for drift in drifts]) < 0.25
    assert np.median([diffusion.half_width for diffusion in diffusions]) < 0.04


def test_clean_data_give_the_exact_maximum_likelihood_estimate():
    x = ou(1, dt=0.05)
    decay, offset = np.polyfit(x[:-1], x[1:], 1)
    rate = -np.log(decay) / 0.05
    diffusion = np.var(x[1:] - decay * x[:-1] - offset) * 2 * rate / (1 - decay**2)
    (root,) = eq.fit_series(x, 0.05, degree=1).roots()
    assert root.rates.value[0] == pytest.approx(-rate, 1e-4)
    assert root.diffusion.value[0, 0] == pytest.approx(diffusion, 1e-4)


def test_observation_noise_is_measured():
    assert eq.fit_series(noisy(0), 0.01).observation_noise[0, 0] == pytest.approx(0.05**2, 0.1)
    assert eq.fit_series(ou(0), 0.01).observation_noise is None


@pytest.mark.parametrize(("scale", "shift", "clock"), [(1e-9, 0, 1), (1, 1e6, 1), (-1e9, 0, 1e-12)])
def test_no_result_depends_on_units(scale, shift, clock):
    x = noisy(2)
    plain, moved = eq.fit_series(x, 0.01), eq.fit_series(scale * x + shift, 0.01 * clock)
    points = scale * POINTS + shift
    for name, factor in (("drift", scale / clock), ("diffusion", scale**2 / clock)):
        expected, found = getattr(plain, name)(POINTS), getattr(moved, name)(points)
        np.testing.assert_allclose(found.value, factor * expected.value, 1e-5)
        np.testing.assert_allclose(found.stderr, abs(factor) * expected.stderr, 1e-4)
    assert moved.roots()[0].rates.value * clock == pytest.approx(plain.roots()[0].rates.value, 1e-5)


def test_a_fit_repeats_its_bits_and_leaves_its_input_and_global_state_alone():
    x = ou(3, count=80_000)
    original, state = x.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    assert eq.fit_series(x, 0.01).profile.drift == eq.fit_series(x, 0.01).profile.drift
    assert np.array_equal(x, original)
    assert np.array_equal(state, np.random.get_state()[1])  # noqa: NPY002


def test_bends_get_splines_and_noise_that_varies_is_followed():
    def drift(x):
        return 2 * np.tanh(5 * x) - 2 * x

    records = euler(0, drift, lambda x: np.sqrt(0.5 + 0.3 * x**2), 0.002, 5000)
    field, x = eq.fit_series(records, 0.002), np.linspace(-1.4, 1.4, 9)
    assert "spline" in str(field)
    assert within(field.drift(x), drift(x))
    assert within(field.diffusion(x), 0.5 + 0.3 * x**2)
    cubic = np.polyval(np.polyfit(field.region.sites[:, 0], drift(field.region.sites[:, 0]), 3), x)
    assert not field.drift(x)[:, 0].covers(cubic)[[3, 5]].any()
    forced = eq.fit_series(records, 0.002, degree=1)
    assert np.ptp(np.diff(forced.drift(x).value[:, 0])) < 1e-9
    assert within(forced.drift(x), drift(x))


def test_a_wrapped_angle_gets_a_periodic_field():
    records = euler(1, lambda x: 0.7 - np.sin(x), lambda x: 1.0, 0.005, 2000)
    degrees = [(np.degrees(record) + 180) % 360 - 180 for record in records]
    field = eq.fit_series(degrees, 0.005, variables=[eq.Variable("phi", period=360)])
    x = np.array([-170.0, 0.0, 60.0, 180.0, 420.0])
    assert within(field.drift(x), np.degrees(0.7 - np.sin(np.radians(x))))
    assert within(field.diffusion(x), np.full(5, np.degrees(1) ** 2))
    assert [root.stable for root in field.roots()] == [True, False]


def test_an_angle_that_stays_near_the_seam_is_fitted_as_if_unwrapped():
    x = 180 + 30 * ou(4)
    wrapped = eq.fit_series((x + 180) % 360 - 180, 0.01, variables=[eq.Variable("phi", period=360)])
    plain = eq.fit_series(x, 0.01)
    np.testing.assert_allclose(wrapped.drift([175, -175]).value, plain.drift([175, 185]).value)


def test_a_rotating_drift_with_correlated_noise_in_named_columns():
    rng, pole = np.random.default_rng(5), np.exp((-1 - 3j) * 0.001)
    diffusion = np.array([[0.5, 0.3], [0.3, 0.4]])
    kicks = rng.normal(size=(400_000, 2)) @ np.linalg.cholesky(0.001 * diffusion).T
    z = lfilter([1], [1, -pole], kicks @ [1, 1j])[::10]
    field = eq.fit_series(pd.DataFrame({"u": z.real, "v": z.imag}), 0.01)
    (root,) = field.roots()
    assert [variable.name for variable in field.variables] == ["u", "v"]
    assert within(root.jacobian, [[-1, 3], [-3, -1]])
    assert within(root.diffusion, diffusion)
    assert root.stable


def fractional(hurst):
    noise = eq.fractional_noise(100_000, hurst, rng=0)
    return lfilter([0.5 * 0.01**hurst], [1, -np.exp(-0.02)], noise)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ou(0, dt=1.5), "too slowly"),
        (lambda: np.random.default_rng(0).normal(size=5000), "too slowly"),
        (lambda: fractional(0.7), "power of the lag|does not settle"),
        (lambda: fractional(0.3), "power of the lag|does not settle"),
        (lambda: np.sin(0.03 * np.arange(5000)), "does not settle"),
    ],
)
def test_series_with_no_diffusion_are_refused(make, message):
    with pytest.raises(eq.ScaleError, match=message):
        eq.fit_series(make(), 0.01)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (ou(0, count=3), {}, "too short"),
        (ou(0, count=30), {}, "too short"),
        ([], {}, "too short"),
        (np.full(500, np.nan), {}, "too short"),
        (list(ou(0, count=(500, 3))), {}, "too short"),
        (np.ones(500), {}, "constant"),
        (ou(0) > 0, {}, "only 2 values"),
        (np.outer(ou(0), [1, 2]), {}, "linear combination"),
        (np.append(ou(0), np.inf), {}, "infinity"),
        (ou(0, count=(2, 500)), {}, "list of arrays"),
        ([np.zeros((200, 1)), np.zeros((200, 2))], {}, "same variables"),
        (ou(0), {"degree": 40}, "too high"),
        (ou(0), {"degree": 1.5}, "whole number"),
        (ou(0), {"dt": 0}, "positive"),
        (ou(0), {"variables": [eq.Variable("n", bounds=(0, None))]}, "outside its bounds"),
    ],
)
def test_bad_input_is_named(values, options, message):
    with pytest.raises(eq.InputError, match=message):
        eq.fit_series(values, **({"dt": 0.01} | options))


def test_three_hundred_points_give_a_wide_interval_or_a_refusal():
    covered = []
    for seed in range(40):
        try:
            field = eq.fit_series(ou(seed, count=300), 0.01)
        except eq.ScaleError as error:
            covered.append("too short" in str(error))
        else:
            centre = field.region.sites.mean(axis=0)
            covered.append(bool(field.diffusion(centre).covers(0.25)))
    assert np.mean(covered) >= 0.9
