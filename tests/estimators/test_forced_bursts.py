import attrs
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import eqfree as eq
from eqfree_models.periodic_fou import PeriodicFOU

TRUTH = {"alpha": 1.0, "sigma": 0.5, "hurst": 0.7, "mu": (1.0, 2.0, -1.0)}
PHASES = (0.0, 0.25, 0.5, 0.75)
WELL = [lambda t, x: x, lambda t, x: x**3, lambda t, x: np.cos(2 * np.pi * t)]
REPEATS = 60
LEAST_COVERAGE = 0.95 - 3 * np.sqrt(0.95 * 0.05 / REPEATS)


def ou_bursts(rng, starts=np.linspace(0, 2, 50), steps=10, dt=0.02, phases=PHASES, **changes):
    return [
        eq.Bursts(
            t0 + dt * np.arange(steps + 1),
            eq.fractional_ou(steps, dt, **TRUTH | changes, x0=starts, t0=t0, rng=rng),
        )
        for t0 in phases
    ]


def well_bursts(rng, hurst=0.3, starts=np.linspace(-1.5, 1.5, 100), stride=5):
    """Run dX = (X - X^3 + cos(2 pi t) / 2) dt + 0.3 dB^H by Euler's method, in fine steps."""
    parts = []
    for t0 in PHASES:
        times, paths = t0 + 0.002 * np.arange(101), [starts]
        noise = 0.3 * 0.002**hurst * eq.fractional_noise(100, hurst, size=starts.size, rng=rng)
        for t, kick in zip(times, noise.T, strict=False):
            x = paths[-1]
            paths.append(x + 0.002 * (x - x**3 + np.cos(2 * np.pi * t) / 2) + kick)
        parts.append(eq.Bursts(times[::stride], np.transpose(paths)[:, ::stride]))
    return parts


@pytest.mark.parametrize("changes", [{}, {"alpha": -1.0, "hurst": 0.3}])
def test_end_points_give_intervals_that_cover(changes):
    rng = np.random.default_rng(0)
    fits = [eq.fit_periodic_fou_bursts(ou_bursts(rng, **changes), period=1) for _ in range(REPEATS)]
    for name, truth in (TRUTH | changes).items():
        estimates = [getattr(fit, name) for fit in fits]
        assert np.all(np.mean([e.covers(truth) for e in estimates], axis=0) > LEAST_COVERAGE), name
        scatter = np.std([e.value for e in estimates], axis=0)
        assert np.all(estimates[0].stderr < 1.6 * scatter), name


def test_noiseless_bursts_give_the_exact_drift_in_any_units():
    bursts = ou_bursts(0, sigma=0, dt=0.13)
    scaled = [eq.Bursts(60 * part.times, 1e-9 * part.paths) for part in bursts]
    fit = eq.fit_periodic_fou_bursts(scaled, period=60)
    assert 60 * fit.alpha.value == pytest.approx(1)
    np.testing.assert_allclose(60e9 * fit.mu.value, TRUTH["mu"], rtol=1e-7)
    assert fit.mean(0).value == pytest.approx(1.2893935507944e-9)


def test_one_duration_gives_no_hurst_exponent():
    bursts = ou_bursts(np.random.default_rng(1), steps=1, dt=0.2)
    fit = eq.fit_periodic_fou_bursts(bursts, period=1)
    assert fit.hurst is None
    with pytest.raises(eq.InputError, match="no sigma or H"):
        fit.simulate(10)
    sigma = eq.fit_periodic_fou_bursts(bursts, period=1, hurst=0.7).sigma
    assert sigma.value == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(2 * 200))


def test_bundled_model_is_fitted_as_a_black_box():
    sampler = eq.Sampler(PeriodicFOU(), rng=2)
    starts = np.linspace(0, 2, 5)[:, None]
    bursts = [sampler.sample(starts, t0 + np.array([0, 0.02, 0.1, 0.5]), 40) for t0 in PHASES]
    fit = eq.fit_periodic_fou_bursts(bursts, period=1)
    for name, truth in TRUTH.items():
        estimate = getattr(fit, name)
        assert np.all(np.abs(estimate.value - truth) < 4 * estimate.stderr), name
    assert len(eq.plot(fit).axes) == 4


def test_bundled_model_keeps_one_noise_path_and_absolute_time():
    times, rng = np.array([3.25, 3.26, 3.5, 4.25]), np.random.default_rng(3)
    ends = PeriodicFOU().simulate_many(np.zeros((20_000, 1)), times, rng)[:, -1, 0]
    assert ends.mean() == pytest.approx(1.4040997 * (1 - np.exp(-1)), abs=4 * 0.0023)
    assert ends.var() == pytest.approx(0.10372518, rel=4 * 0.01)
    steady = PeriodicFOU(stationary=True).simulate_many(np.zeros((2000, 1)), times[[0, 3]], rng)
    np.testing.assert_allclose(steady.var(axis=0), 0.15527117, rtol=4 * 0.032)
    with pytest.raises(eq.InputError, match="hurst"):
        attrs.evolve(PeriodicFOU(), hurst=0)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda rng: ou_bursts(rng, starts=np.ones(50)), "Spread the starts"),
        (lambda rng: ou_bursts(rng, steps=2, dt=20.0, phases=(0, 0.3, 0.6), hurst=0.5), "resolve"),
        (lambda rng: ou_bursts(rng, steps=1, phases=[0]), "more phases"),
        (lambda rng: ou_bursts(rng, starts=np.arange(3.0)), "Too few bursts"),
        (lambda rng: ou_bursts(rng, mu=(1, 2, -1, 2, 2)), "basis lacks"),
        (lambda rng: [eq.Bursts(b.times, b.paths, 1.0) for b in ou_bursts(rng)], "chosen starts"),
        (lambda rng: well_bursts(rng, hurst=0.7), "not linear"),
        (lambda rng: np.zeros((5, 5)), "must be an eq.Bursts"),
    ],
)
def test_unsuitable_bursts_are_refused_by_name(make, words):
    with pytest.raises(eq.InputError, match=words):
        eq.fit_periodic_fou_bursts(make(np.random.default_rng(4)), period=1)


@pytest.mark.parametrize("hurst", [0.3, 0.8])
def test_linear_drift_covers_under_noise_with_memory(hurst):
    rng = np.random.default_rng(5)
    fits = [eq.fit_linear_drift(well_bursts(rng, hurst), WELL).theta for _ in range(REPEATS)]
    assert np.all(np.mean([fit.covers((1, -1, 0.5)) for fit in fits], axis=0) > LEAST_COVERAGE)
    assert np.all(fits[0].stderr < 1.6 * np.std([fit.value for fit in fits], axis=0))


def test_linear_drift_interval_holds_the_error_of_coarse_recording():
    times, starts = np.linspace(0, 0.6, 5), np.linspace(-1.5, 1.5, 400)
    paths = solve_ivp(
        lambda t, x: x - x**3 + np.cos(2 * np.pi * t) / 2, (0, 0.6), starts, t_eval=times, rtol=1e-9
    ).y
    fit = eq.fit_linear_drift(eq.Bursts(times, paths), WELL)
    assert fit.theta.covers((1, -1, 0.5)).all()
    assert np.any(np.abs(fit.theta.value - (1, -1, 0.5)) > 4 * fit.theta.stderr)
    assert "theta[2]" in str(fit)
    assert len(eq.plot(fit).axes) == 2


@pytest.mark.parametrize(
    ("options", "functions", "words"),
    [
        ({"starts": np.ones(50)}, WELL, "dependent"),
        ({"starts": np.linspace(0.99, 1.01, 50)}, WELL, "depend too little"),
        ({"stride": 100}, WELL, "three or more times"),
        ({"hurst": 0.7}, WELL[::2], "do not describe"),
        ({}, WELL[0], "list of functions"),
    ],
)
def test_linear_drift_refuses_by_name(options, functions, words):
    with pytest.raises(eq.InputError, match=words):
        eq.fit_linear_drift(well_bursts(np.random.default_rng(6), **options), functions)
