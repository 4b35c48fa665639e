import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.signal import lfilter

import eqfree as eq


@pytest.mark.parametrize(("n", "hurst"), [(256, 0.1), (1001, 0.55), (5000, 0.93)])
def test_estimate_minimises_whittles_sum_over_all_frequencies(n, hurst):
    noise = eq.fractional_noise(n, hurst, rng=n)
    power = np.abs(np.fft.rfft(noise)[1:]) ** 2
    cycles = np.arange(1, power.size + 1) / n

    def objective(h):
        aliases = np.abs(cycles + np.arange(-60, 60)[:, None]) ** (-2 * h - 1)
        tail = ((59.5 + cycles) ** (-2 * h) + (60.5 - cycles) ** (-2 * h)) / (2 * h)
        spectrum = np.sin(np.pi * cycles) ** 2 * (aliases.sum(axis=0) + tail)
        return np.log(np.mean(power / spectrum)) + np.mean(np.log(spectrum))

    direct = minimize_scalar(objective, bounds=(0.01, 0.99)).x
    assert eq.estimate_hurst(noise, kind="noise").value == pytest.approx(direct, abs=1e-4)


@pytest.mark.parametrize("hurst", [0.05, 0.51, 0.9])
def test_long_series_are_accepted_with_tight_intervals(hurst):
    found = eq.estimate_hurst(eq.fractional_noise(2**21, hurst, rng=0), kind="noise")
    assert abs(found.value - hurst) < 4 * found.stderr < 2e-3


def test_short_white_noise_gives_one_half_with_honest_intervals():
    series = np.random.default_rng(0).standard_normal((500, 256))
    found = [eq.estimate_hurst(noise, kind="noise") for noise in series]
    assert np.mean([each.value for each in found]) == pytest.approx(0.5, abs=4 * 0.04 / 500**0.5)
    assert np.mean([each.covers(0.5) for each in found]) == pytest.approx(0.95, abs=3 * 0.0097)


@pytest.mark.parametrize(("n", "hurst"), [(64, 0.3), (64, 0.85), (1024, 0.02)])
def test_interval_covers_on_short_and_on_very_rough_series(n, hurst):
    series = eq.fractional_noise(n, hurst, size=500, rng=1)
    covered = [eq.estimate_hurst(noise, kind="noise").covers(hurst) for noise in series]
    assert np.mean(covered) > 0.95 - 3 * 0.0097


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda x: np.cumsum(np.append(0, x)), "path"),
        (lambda x: 1e-200 * x, "noise"),
        (lambda x: x[:, None] + 1e6, "noise"),
    ],
)
def test_sums_units_and_offsets_change_nothing(change, kind):
    noise = eq.fractional_noise(500, 0.7, rng=2)
    plain, changed = (
        eq.estimate_hurst(noise, kind="noise"),
        eq.estimate_hurst(change(noise), kind=kind),
    )
    np.testing.assert_allclose([changed.value, changed.low], [plain.value, plain.low], rtol=1e-8)


WHITE = np.random.default_rng(3).standard_normal(2000)


@pytest.mark.parametrize(
    ("values", "kind", "words"),
    [
        (np.arange(40) ** 2, "path", "smoother than any H"),
        (np.arange(5000) ** 2, "path", "smoother than any H"),
        (WHITE.cumsum(), "noise", 'use kind="path"'),
        (lfilter([1], [1, -0.6], WHITE), "noise", "not a fractional noise"),
        (0.1 * np.arange(100), "path", "straight line"),
        (np.ones(100), "noise", "constant"),
        (WHITE[:3], "noise", "too short"),
        (np.append(WHITE, np.nan), "noise", "NaN at index 2000"),
        (WHITE.reshape(-1, 2), "noise", "one series"),
        (WHITE, "paths", "Did you mean 'path'"),
    ],
)
def test_other_series_are_refused_by_name(values, kind, words):
    with pytest.raises(eq.InputError, match=words):
        eq.estimate_hurst(values, kind=kind)
