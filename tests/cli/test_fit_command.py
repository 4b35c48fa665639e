"""``eqfree fit``."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import eqfree as eq
from eqfree.cli.main import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Write dX = -2 X dt + 0.5 dW at dt = 0.02, and the same, hourly, on a daily cycle."""
    monkeypatch.chdir(tmp_path)
    keep, rows = math.exp(-0.04), np.arange(20_000)
    kicks = 0.25 * math.sqrt(1 - keep**2) * np.random.default_rng(0).normal(size=rows.size)
    x = signal.lfilter([1], [1, -keep], kicks)
    pd.DataFrame({"t": rows / 50, "x": x}).to_csv("ou.csv", sep=";", decimal=",", index=False)
    pd.DataFrame({"step": rows, "x": x}).to_csv("steps.csv", index=False)
    np.save("bare.npy", x)
    hours = pd.date_range("2024-01-01", periods=1000, freq="h")
    cycle = {"Date": hours, "x": x[:1000] + np.cos(math.tau * rows[:1000] / 24), "y": x[-1000:]}
    pd.DataFrame(cycle).to_csv("hourly.csv", index=False)


def fit(capsys, line):
    assert main(["fit", *line.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_diffusion_is_fitted_saved_and_drawn(capsys, tmp_path):
    printed = fit(capsys, "ou.csv --save ou.eqf --plot ou.png")
    field = eq.load("ou.eqf")
    for estimate, truth in ((field.drift(0.2), -0.4), (field.diffusion(0.0), 0.25)):
        assert np.abs(estimate.value - truth) < 4 * estimate.stderr < abs(truth)
    assert (tmp_path / "ou.png").read_bytes().startswith(b"\x89PNG")
    for same in ("bare.npy --dt 0.02", "steps.csv --dt 0.02", "ou.csv --dt 0.02 --columns X"):
        assert fit(capsys, same) == printed


def test_a_period_on_dates_takes_a_unit(capsys):
    printed = fit(capsys, "hourly.csv --columns x --period 24h --hurst 0.5")
    assert (printed["period"], printed["dt"]) == (1, 1 / 24)
    assert printed["alpha"]["value"] == pytest.approx(0.96, abs=4 * printed["alpha"]["stderr"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("absent.csv", "No such file"),
        ("bare.npy", "give --dt"),
        ("ou.csv --dt 1", "steps of 0.02"),
        ("ou.csv --reverse", "Leave out --reverse"),
        ("ou.csv --save ./ou.csv", "overwrite the data"),
        ("ou.csv --hurst 0.7", "--hurst needs --period"),
        ("ou.csv --period 24h", "Where the times are dates"),
        ("hourly.csv --period 1", "--columns, from: x, y"),
    ],
)
def test_bad_input_is_named(capsys, line, cause):
    assert main(["fit", *line.split()]) == 2
    assert cause in capsys.readouterr().err
