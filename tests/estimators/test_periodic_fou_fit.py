import json

import numpy as np
import pytest
from scipy.linalg import cholesky, solve_triangular, toeplitz
from scipy.optimize import minimize
from scipy.signal import lfilter

import eqfree as eq
from eqfree.io.plain import as_json
from eqfree.theory.periodic_fou import fou_autocovariance, fou_variance, periodic_mean

BASE = {"alpha": 1.0, "sigma": 0.5, "hurst": 0.7, "mu": (1.0, 2.0, -1.0)}
EXPLOSIVE = BASE | {"alpha": -1.0, "x0": 0.0}
PATH = eq.fractional_ou(2000, 0.1, **BASE, rng=0)
TIMES = 0.1 * np.arange(PATH.size)
WHITE = np.random.default_rng(0).standard_normal(PATH.size)


def fit(values, dt=0.1, **options):
    return eq.fit_periodic_fou(values, dt, **({"period": 1.0} | options))


def assert_near(estimate, truth):
    """Allow twice the reach of the 95% interval, about four standard errors."""
    assert np.all(estimate.value + 2 * (estimate.low - estimate.value) <= truth)
    assert np.all(truth <= estimate.value + 2 * (estimate.high - estimate.value))


def replaced(rows, value):
    path = PATH.copy()
    path[rows] = value
    return path


def dense_fit(path, alpha, hurst):
    """Return the deviance and mean parameters from the dense covariance of X given X(0)."""
    times = 0.1 * np.arange(path.size)
    steady = toeplitz(fou_autocovariance(times, alpha=alpha, sigma=1, hurst=hurst))
    lift = np.eye(path.size)
    lift[:, 0] -= np.exp(-alpha * times)
    lift = lift[1:][~np.isnan(path[1:])]
    means = np.transpose([periodic_mean(times, alpha=alpha, mu=unit) for unit in np.eye(3)])
    root = cholesky(lift @ steady @ lift.T, lower=True)
    white = solve_triangular(root, lift @ np.column_stack([means, np.nan_to_num(path)]), lower=True)
    mu, squares = np.linalg.lstsq(white[:, :3], white[:, 3])[:2]
    return 2 * np.log(root.diagonal()).sum() + len(lift) * np.log(squares[0]), mu


@pytest.mark.parametrize(("hurst", "gaps"), [(0.7, []), (0.12, [20, 21, 22, 50])])
def test_fit_is_the_maximum_of_the_dense_likelihood(hurst, gaps):
    path = eq.fractional_ou(100, 0.1, **BASE | {"hurst": hurst}, x0=4.0, rng=1)
    path[gaps] = np.nan
    found = fit(path)
    start = [found.alpha.value, found.hurst.value]
    best = minimize(
        lambda p: dense_fit(path, *p)[0], start, bounds=[(0.1, 9), (0.005, 0.99)], tol=1e-5
    )
    deviance, mu = dense_fit(path, *start)
    assert deviance - best.fun < 0.01
    np.testing.assert_allclose(found.mu.value, mu, atol=2e-3)
    assert found.missing == len(gaps)


def test_with_white_noise_the_fit_is_ordinary_least_squares():
    path = eq.fractional_ou(20_000, 0.1, **BASE | {"hurst": 0.5}, rng=2)
    angles = 0.2 * np.pi * np.arange(20_000)
    design = np.column_stack([path[:-1], angles * 0 + 1, np.cos(angles), np.sin(angles)])
    (rho, *_), squares = np.linalg.lstsq(design, path[1:])[:2]
    error = np.sqrt(squares[0] / 20_000 * np.linalg.inv(design.T @ design)[0, 0]) / (0.1 * rho)
    alpha = fit(path, hurst=0.5).alpha
    assert alpha.value == pytest.approx(-10 * np.log(rho), abs=0.02 * error)
    assert error < alpha.stderr < 1.1 * error


@pytest.mark.parametrize(
    ("model", "steps", "options", "widest"),
    [
        (BASE, 500, {}, 1.0),
        (EXPLOSIVE, 100, {}, 1e-3),
        (BASE, 500, {"method": "skorokhod", "hurst": 0.7, "sigma": 0.5}, 0.5),
        (EXPLOSIVE, 100, {"method": "pathwise", "hurst": 0.7, "sigma": 0.5}, 1e-3),
    ],
)
def test_intervals_cover_and_are_not_vacuous(model, steps, options, widest):
    fits = [fit(path, **options) for path in eq.fractional_ou(steps, 0.1, **model, size=60, rng=3)]
    least = 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(fits))
    for name in ("alpha", "mu", "sigma", "hurst"):
        covered = [getattr(each, name).covers(model[name]) for each in fits]
        assert np.all(np.mean(covered, axis=0) > least), name
    mean = periodic_mean(0.3, alpha=model["alpha"], mu=model["mu"])
    assert np.mean([each.mean(0.3).covers(mean) for each in fits]) > least
    assert np.median([each.alpha.half_width for each in fits]) < widest


def test_units_of_state_and_time_do_not_matter():
    plain = fit(PATH)
    for scale in (1e-200, 1e9):
        scaled = fit(scale * PATH)
        np.testing.assert_allclose(scaled.mu.high, scale * plain.mu.high, rtol=1e-6)
    shifted, slow = fit(PATH + 1e6), fit(PATH, 360.0, period=3600.0)
    np.testing.assert_allclose(shifted.alpha.low, plain.alpha.low, rtol=1e-6)
    np.testing.assert_allclose(3600 * slow.alpha.high, plain.alpha.high, rtol=1e-6)
    np.testing.assert_allclose(slow.hurst.low, plain.hurst.low, rtol=1e-6)
    assert as_json(fit(PATH)) == as_json(plain)


def test_period_off_the_grid_with_a_late_start_gaps_and_a_trend():
    path = eq.fractional_ou(3000, 0.1, **BASE, period=1.234, t0=50.3, rng=4)
    times = 50.3 + 0.1 * np.arange(path.size)
    # Adding a line to X adds alpha times that line, and its slope, to the drift.
    path += 0.02 * (times - 50.5)
    path[[0, 1, 700, 701, 2000]] = np.nan
    found = fit(path, period=1.234, t0=50.3, trend=True)
    assert (found.rows, found.rows_given, found.missing) == (2999, 3001, 3)
    assert_near(found.mu, (1.02, 2, -1))
    assert_near(found.trend, 0.02)
    mean = periodic_mean(times, alpha=1, mu=BASE["mu"], period=1.234) + 0.02 * (times - 50.5)
    assert_near(found.mean(times[::100]), mean[::100])
    draws = found.simulate(40, t0=200.0, size=4000, rng=0)
    spread = fou_variance(alpha=found.alpha.value, sigma=found.sigma.value, hurst=found.hurst.value)
    expected = found.mean(200 + 0.1 * np.arange(41)).value
    np.testing.assert_allclose(draws.mean(axis=0), expected, atol=4 * np.sqrt(spread / 4000))
    np.testing.assert_allclose(draws.var(axis=0), spread, rtol=4 * np.sqrt(2 / 4000))


def test_skewed_basis_gives_the_fourier_fit_in_its_own_terms():
    basis = [lambda t: 5.0, lambda t: np.cos(np.pi * t) ** 2, lambda t: np.sin(2 * np.pi * t)]
    own, plain = fit(PATH, basis=basis), fit(PATH)
    a, b, c = own.mu.value
    np.testing.assert_allclose([5 * a + b / 2, b / 8**0.5, c / 2**0.5], plain.mu.value, rtol=1e-5)
    np.testing.assert_allclose(own.mean(0.2).high, plain.mean(0.2).high, rtol=1e-5)


def test_pulses_shorter_than_a_step_are_recovered():
    basis = [lambda t: 1.0, lambda t: t % 1.03 < 0.04]
    path = eq.fractional_ou(2000, 0.1, **BASE | {"mu": (1, 30)}, period=1.03, basis=basis, rng=5)
    found = fit(path, period=1.03, basis=basis)
    assert_near(found.mu, (1, 30))
    assert_near(found.alpha, 1)
    assert found.mu.half_width[1] < 0.6


def test_harmonics_that_were_not_asked_for_do_not_bias_the_fit():
    found = fit(eq.fractional_ou(2000, 0.1, **BASE | {"mu": (1, 2, -1, 0, 0, 1, 0.5)}, rng=6))
    assert_near(found.mu, (1, 2, -1))
    assert_near(found.overtones, (0, 0, 1, 0.5))
    assert_near(found.hurst, 0.7)
    assert "overtone, cos 3" in str(found)


@pytest.mark.parametrize(
    ("store", "fewest", "most"),
    [
        (lambda x: np.append(x, [1e308, np.inf, np.inf]), 230, 290),
        (lambda x: x[:800].astype(np.float32), 90, 160),
        (lambda x: [float(f"{value:.6g}") for value in x], 70, 140),
    ],
)
def test_explosive_record_is_cut_where_rounding_hides_the_noise(store, fewest, most):
    values = store(eq.fractional_ou(6900, 0.1, **EXPLOSIVE, rng=7))
    found = fit(values)
    assert fewest < found.rows < most
    assert f"{found.rows} of {len(values)}" in str(found)
    for name in ("alpha", "mu", "sigma", "hurst"):
        assert_near(getattr(found, name), EXPLOSIVE[name])


def test_a_random_walk_has_no_mean_and_short_records_have_wide_intervals():
    walk = fit(WHITE.cumsum())
    assert_near(walk.alpha, 0)
    assert not walk.alpha.covers(0) or walk.mean(0.5).high == np.inf
    assert fit(PATH[:30]).alpha.half_width > 2


def double_well():
    path = np.zeros(WHITE.size)
    for k in range(1, path.size):
        path[k] = path[k - 1] + 0.1 * (path[k - 1] - path[k - 1] ** 3) + 0.2 * WHITE[k]
    return path


def cosine(t):
    return np.cos(2 * np.pi * t)


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        (PATH, {"harmonics": 5}, "Nyquist"),
        (PATH, {"period": 150}, "at least two periods"),
        (PATH, {"hurst": 1.2}, r"open interval \(0, 1\)"),
        (PATH, {"basis": [cosine, lambda t: 1, lambda t: 2 - cosine(t)]}, r"dependent.*basis\[2\]"),
        (np.full(100, 3.0), {}, "constant"),
        (PATH[:3], {}, "too short"),
        (replaced(np.r_[300:370, 900], np.nan), {}, "Too many gaps.*300-369, 900"),
        (replaced(700, np.inf), {}, "infinity at index 700"),
        (replaced(700, -99), {}, "step to t = 70"),
        (cosine(TIMES), {}, "no noise"),
        (WHITE[:300], {}, "sampled too slowly"),
        (PATH, {"period": 1.1}, "cycle with a period of about 1"),
        (PATH, {"basis": [lambda t: 1, cosine]}, "harmonic 1"),
        (PATH + 3, {"basis": [cosine, lambda t: cosine(t + 0.25)]}, "constant"),
        (PATH, {"hurst": 0.3}, "correlated"),
        (PATH, {"hurst": 0.7, "sigma": 5}, "does not suit"),
        (PATH + 0.05 * TIMES, {}, "trend"),
        (PATH.round(1), {}, "rounded to 0.1"),
        (lfilter([1], [1, -1.6, 0.8], WHITE), {}, "correlated"),
        (lfilter([1], [1, -0.9], WHITE * np.linspace(1, 6, WHITE.size)), {}, "variance changes"),
        (double_well(), {}, "not linear"),
        (PATH, {"method": "skorokhod"}, "true hurst and sigma"),
        (PATH, {"method": "pathwise", "hurst": 0.7, "sigma": 0.5}, "grows exponentially"),
        (PATH, {"method": "gsl"}, "Did you mean 'gls'"),
    ],
)
def test_bad_input_is_refused_by_name(values, options, words):
    with pytest.raises(eq.InputError, match=words):
        fit(values, **options)


def test_values_far_apart_are_not_taken_for_rounded_ones():
    path = eq.fractional_ou(60, 0.1, **BASE | {"sigma": 1e-5}, x0=50.0, rng=9)
    assert_near(fit(path).alpha, 1)


def test_measurement_noise_is_refused():
    path = eq.fractional_ou(10_000, 0.1, **BASE, rng=8)
    with pytest.raises(eq.InputError, match="measurement noise"):
        fit(path + 0.08 * np.random.default_rng(8).standard_normal(path.size))


def test_variance_that_doubles_with_the_season_is_accepted():
    noise = WHITE * np.sqrt(1.5 + 0.5 * cosine(TIMES / 10))
    assert_near(fit(lfilter([1], [1, -np.exp(-0.2)], noise), period=10).alpha, 2)


def test_json_and_figure_show_the_fit():
    found = fit(PATH)
    assert json.loads(as_json(found))["alpha"]["low"] == found.alpha.low
    times, curve = eq.plot(found).axes[1].lines[-1].get_data()
    np.testing.assert_allclose(curve, found.mean(times).value)
