"""Figures of roots, orbits, local fits, bursts and series."""

import io

import attrs
import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import eqfree as eq


@pytest.fixture(scope="module")
def root():
    return eq.find_root(eq.Sampler(eq.load_model("double-well"), rng=0), 0.9, tol=0.01)


def test_a_root_is_drawn_without_touching_global_state(root):
    settings, figures = dict(matplotlib.rcParams), pyplot.get_fignums()
    drift, starts, convergence = eq.plot(root).axes
    (curve,) = (line for line in drift.lines if line.get_label().startswith("fitted"))
    x, y = curve.get_data()
    np.testing.assert_allclose(y, x - x**3 + 0.2, atol=0.06)
    assert len(starts.lines[0].get_xdata()) == len(root.history)
    assert convergence.lines[0].get_xdata()[-1] == root.cost.micro_time
    assert (dict(matplotlib.rcParams), pyplot.get_fignums()) == (settings, figures)


def test_given_axes_are_used_and_text_stays_text(root):
    ax = Figure().add_subplot()
    named = attrs.evolve(root, variables=(eq.Variable(r"$\bad{$", unit="$"),))
    assert eq.plot(named, ax=ax) is ax.figure
    ax.figure.savefig(io.BytesIO())
    assert "bad" in ax.get_xlabel()


def test_a_partial_result_can_be_drawn():
    with pytest.raises(eq.BudgetExceeded) as caught:
        eq.find_root(eq.Sampler(eq.load_model("double-well"), rng=0, budget=1), 0.9, tol=0.01)
    assert eq.plot(caught.value.result).axes[0].get_title() == "Unfinished search"


def test_a_local_fit_shows_its_plateau():
    fit = eq.estimate_local(eq.Sampler(eq.load_model("multiscale-ou", rate=1), rng=0), 0.0, tol=0.1)
    lines = {line.get_label(): line for line in eq.plot(fit).axes[0].lines}
    assert lines["reported"].get_ydata()[0] == fit.diffusion.value[0, 0]
    assert lines["lag on the plateau"].get_xdata()[0] in fit.curve.lags


def test_an_orbit_is_drawn_over_one_period():
    orbit = eq.find_orbit(eq.Sampler(eq.load_model("periodic-fou"), rng=0), 0.0, period=1, tol=0.05)
    assert eq.plot(orbit).axes[0].lines[0].get_xdata()[[0, -1]].tolist() == [0, 1]


def test_other_objects_are_refused():
    with pytest.raises(eq.InputError, match="cannot draw a float"):
        eq.plot(1.0)


def test_the_roots_of_a_box_share_a_panel_and_those_of_searches_do_not(root):
    roots = eq.find_roots(eq.Sampler(eq.load_model("double-well"), rng=0), (-1.5, 1.5), tol=0.05)
    (ax,) = eq.plot(roots).axes
    drawn = sorted(tuple(bars.lines[0].get_xydata()[0]) for bars in ax.containers)
    assert drawn == [(root.x.value[0], root.rates.value[0]) for root in roots]
    assert ax.get_legend_handles_labels()[1] == ["stable", "unstable"]
    assert len(eq.plot([root, root]).axes) == 6


def test_many_bursts_are_thinned_and_keep_every_start():
    starts = np.repeat([0.0, 1.0, 2.0], 400)
    (ax,) = eq.plot(eq.Bursts([0, 1], np.column_stack([starts, starts + 1]))).axes
    assert ax.get_title() == "50 of 1,200 bursts"
    assert {line.get_ydata()[0] for line in ax.lines} == {0, 1, 2}


def test_a_series_is_drawn_against_its_time_with_gaps_open(tmp_path):
    (tmp_path / "gauge.csv").write_text("time,level\n0,1\n2,3\n4,2\n8,5\n")
    (ax,) = eq.plot(eq.read_series(tmp_path / "gauge.csv")).axes
    np.testing.assert_array_equal(ax.lines[0].get_data(), [[0, 2, 4, 6, 8], [1, 3, 2, np.nan, 5]])
