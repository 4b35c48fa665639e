"""map_field and find_roots against the drifts that the test models are given."""

import json
import math

import attrs
import numpy as np
import pytest

import eqfree as eq
from eqfree.cli.main import main

BOX = (-1.5, 1.5)
ROOTS = [-0.8788851, -0.2091488, 1.0880339]


@attrs.frozen(kw_only=True)
class Line(eq.SDEModel):
    """A cubic plus a sine, in any units, with noise that may grow with the state."""

    cubic: float = 1.0
    tilt: float = 0.2
    sine: float = 0.0
    sigma: float = 0.3
    growth: float = 0.0
    length: float = 1.0
    time: float = 1.0

    @property
    def dt(self):
        return 0.001 * self.time

    def drift(self, z, t):
        x = z[0] / self.length
        slow = self.cubic * (x - x**3) + self.tilt + self.sine * math.sin(3 * x)
        return (slow * self.length / self.time,)

    def noise(self, z, t):
        variance = (1 + self.growth * (z[0] / self.length) ** 2) / self.time
        return (self.sigma * self.length * math.sqrt(variance),)


@attrs.frozen(kw_only=True)
class Ring(eq.SDEModel):
    dt: float = 0.002
    variables = (eq.Variable("angle", period=2 * math.pi),)

    def drift(self, z, t):
        return (0.5 - math.sin(z[0]),)

    def noise(self, z, t):
        return (0.5,)


@attrs.frozen(kw_only=True)
class Triangle(eq.SDEModel):
    """Roots at (0.2, 0.2), (0.4, 0.4) and, outside the feasible triangle, (0.8, 0.8)."""

    dt: float = 0.001
    variables = (eq.Variable("a", bounds=(0, 1)), eq.Variable("b", bounds=(0, 1)))

    def feasible(self, x):
        return x[0] + x[1] <= 1

    def drift(self, z, t):
        a, b = z
        return -10 * (a - 0.2) * (a - 0.4) * (a - 0.8), a - b

    def noise(self, z, t):
        return (0.02, 0.0), (0.01, 0.02)


def cubic(x):
    return x - x**3 + 0.2


def sampler(seed=0, budget=None, black_box=False, **parameters):
    return eq.Sampler(Line(**parameters), rng=seed, budget=budget, black_box=black_box)


def within(estimate, truth, errors=3.5):
    return (
        np.abs(estimate.value.ravel() - np.ravel(truth)) <= errors * estimate.stderr.ravel()
    ).all()


@pytest.mark.parametrize("black_box", [False, True])
def test_bands_meet_the_tolerance_and_cover_a_sine_with_growing_noise(black_box):
    x, drifts, diffusions = np.linspace(*BOX, 31), [], []
    for seed in range(4):
        field = eq.map_field(sampler(seed, black_box=black_box, sine=0.6, growth=1.0), BOX, tol=0.3)
        assert field.converged
        assert field.drift(x).half_width.max() <= 0.3 * 1.001
        drifts.append(field.drift(x)[:, 0].covers(cubic(x) + 0.6 * np.sin(3 * x)))
        diffusions.append(field.diffusion(x)[:, 0, 0].covers(0.09 * (1 + x**2)))
    assert np.mean(drifts) >= 0.9
    assert np.mean(diffusions) >= 0.9


def test_bursts_go_where_the_noise_is():
    plain = sampler(black_box=True, cubic=0.1, growth=10.0)
    sites = eq.map_field(plain, (0, 2), tol=0.6).region.sites
    # Even starts would give a half, to within 0.02. Under two fifths of them are steered.
    assert np.mean(sites > 1) > 0.56


@pytest.mark.parametrize(
    ("name", "bounds", "tol"), [("noise-cliff", (0, 1), 0.1), ("curie-weiss", (-1, 1), 0.02)]
)
def test_cancelled_noise_cuts_the_cost_and_leaves_both_bands_right(name, bounds, tol):
    model = eq.load_model(name)
    quiet, plain = (
        eq.map_field(eq.Sampler(model, rng=0, black_box=black_box), bounds, tol=tol)
        for black_box in (False, True)
    )
    assert quiet.cost.micro_time < plain.cost.micro_time / 2
    assert within(quiet.profile.drift, model.limit_drift(quiet.profile.x))
    assert within(quiet.profile.diffusion, model.limit_diffusion(quiet.profile.x), errors=4)


def test_a_stiff_euler_scheme_gives_its_written_drift_in_bursts_of_a_given_length():
    model = eq.load_model("stiff-valley")
    field = eq.map_field(eq.Sampler(model, rng=0), [(0, 1)] * 2, tol=0.5, burst=0.008)
    assert field.scales.burst == pytest.approx(0.008)
    assert within(field.profile.drift, model.limit_drift(field.profile.x))


def test_find_roots_takes_an_estimator_and_shows_its_roots_to_a_callback():
    seen = []
    model = eq.load_model("multiscale-ou", rate=1, centre=0.3)
    options = {"tol": 0.2, "estimator": eq.PVariation(), "callback": seen.append}
    (root,) = eq.find_roots(eq.Sampler(model, rng=0), (-2, 2), **options)
    assert seen[-1][0].x == root.x
    assert within(root.x, 0.3)
    assert within(root.diffusion, 1.0)


def test_a_box_narrower_than_the_bursts_spread_is_mapped():
    model, x = eq.load_model("double-well", good_lift=False), np.linspace(1.04, 1.14, 5)
    field = eq.map_field(eq.Sampler(model, rng=0), (1.04, 1.14), tol=0.05)
    assert within(field.drift(x), cubic(x) / (1 + model.eps))


def test_a_bad_lift_is_healed():
    model, x = eq.load_model("double-well", good_lift=False), np.linspace(*BOX, 13)
    field = eq.map_field(eq.Sampler(model, rng=0), BOX, tol=0.12)
    assert field.scales.healing >= 2 * model.eps
    assert within(field.drift(x), cubic(x))


def test_scales_that_are_too_close_are_refused():
    model = eq.load_model("double-well", good_lift=False, eps=0.3)
    with pytest.raises(eq.ScaleError, match="too close"):
        eq.map_field(eq.Sampler(model, rng=0), BOX, tol=0.1)


def test_every_root_is_found_to_the_tolerance():
    roots = eq.find_roots(sampler(), BOX, tol=0.03)
    assert [root.stable for root in roots] == [True, False, True]
    for root, truth in zip(roots, ROOTS, strict=True):
        assert root.converged
        assert root.x.half_width <= 0.03
        assert within(root.x, truth)
        assert within(root.rates, 1 - 3 * truth**2)


@pytest.mark.parametrize(("tilt", "count"), [(0.34, 3), (0.43, 1)])
def test_roots_are_counted_on_either_side_of_a_fold(tilt, count):
    assert len(eq.find_roots(sampler(tilt=tilt, sigma=0.1), BOX, tol=0.2)) == count


def test_a_box_with_no_root_gives_none_and_a_flat_drift_is_refused():
    assert eq.find_roots(sampler(), (0, 0.8), tol=0.05) == []
    with pytest.raises(eq.BudgetExceeded, match="too flat"):
        eq.find_roots(sampler(budget=300, cubic=0.0, tilt=0.0), BOX, tol=0.05, burst=0.05)


def test_a_model_without_noise_is_covered():
    roots = eq.find_roots(sampler(cubic=0.0, tilt=0.5, sine=1.0, sigma=0.0), BOX, tol=1e-3)
    truths = [-5 * math.pi / 18, -math.pi / 18, 7 * math.pi / 18]
    assert all(root.x.covers(truth) for root, truth in zip(roots, truths, strict=True))
    assert all(root.diffusion.high < 1e-6 for root in roots)


def test_a_ring_has_one_periodic_field_and_each_root_once():
    roots = eq.find_roots(eq.Sampler(Ring(), rng=0), (np.pi / 6, 13 * np.pi / 6), tol=0.1)
    assert sorted(np.sin(root.x.value[0]) for root in roots) == pytest.approx([0.5, 0.5], abs=0.15)
    field, x = eq.map_field(eq.Sampler(Ring(), rng=0), (-3.14, 3.14), tol=0.1), np.arange(-9.0, 9)
    assert within(field.drift(x), 0.5 - np.sin(x))
    np.testing.assert_allclose(field.drift(x).value, field.drift(x + 2 * np.pi).value, atol=1e-9)


def test_two_variables_keep_to_a_feasible_triangle():
    """The sampler refuses any start outside it, so finishing shows that none was tried."""
    roots = eq.find_roots(eq.Sampler(Triangle(), rng=0), [(-1, 1), (0, 1)], tol=0.02)
    assert [root.stable for root in roots] == [True, False]
    for root, truth in zip(roots, (0.2, 0.4), strict=True):
        assert within(root.x, [truth, truth])
        assert within(root.diffusion, [[4e-4, 2e-4], [2e-4, 5e-4]])
    field = eq.map_field(eq.Sampler(Triangle(), rng=0), [(0, 1), (0, 1)], tol=0.1)
    with pytest.raises(eq.InputError, match="no data near"):
        field.drift([0.8, 0.8])
    assert field.profile.x.sum(axis=1).max() <= 1
    assert len(eq.plot(field).axes) == 7


def test_no_result_depends_on_units_or_workers():
    plain = eq.map_field(sampler(), BOX, tol=0.3)
    moved = eq.map_field(sampler(length=1e-9, time=1e6), (-1.5e-9, 1.5e-9), tol=0.3e-15)
    np.testing.assert_allclose(moved.profile.drift.high, 1e-15 * plain.profile.drift.high, 1e-5)
    np.testing.assert_allclose(
        moved.profile.diffusion.low, 1e-24 * plain.profile.diffusion.low, 1e-5
    )
    alone = eq.map_field(eq.Sampler(Line(), rng=0, workers=1), BOX, tol=0.3)
    assert alone.profile.drift == plain.profile.drift


def test_a_budget_is_spent_and_gives_the_passage_time():
    from scipy.integrate import dblquad

    def potential(x):
        return (x**4 / 4 - x**2 / 2 - 0.2 * x) / 0.045

    exact = dblquad(
        lambda z, y: np.exp(potential(y) - potential(z)) / 0.045, -0.9, 1, -3, lambda y: y
    )
    field = eq.map_field(sampler(budget=4000), (-1.6, 1.3))
    time = field.passage_time(-0.9, 1.0)
    assert 3999 < field.cost.micro_time <= 4000
    assert abs(np.log(time.value / exact[0])) < 3 * time.stderr / time.value < 0.9


def test_errors_and_callbacks_carry_the_partial_result():
    with pytest.raises(eq.BudgetExceeded) as caught:
        eq.map_field(sampler(budget=1000, black_box=True), BOX, tol=0.02)
    assert not caught.value.result.converged
    assert within(caught.value.result.drift(0.5), cubic(0.5))
    with pytest.raises(eq.ConvergenceError, match="Loosen tol"):
        eq.map_field(sampler(), BOX, tol=1e-7)
    seen = []
    field = eq.map_field(
        sampler(), BOX, tol=0.02, callback=lambda f: seen.append(f) or len(seen) > 1
    )
    assert len(seen) == 2
    assert not field.converged


def test_an_estimators_own_methods_are_the_ones_reported():
    class Shifted(eq.LeastSquares):
        def drift(self, bursts, basis):
            fit = super().drift(bursts, basis)
            return attrs.evolve(fit, values=fit.values + np.eye(len(fit.values), 1))

        def diffusion(self, bursts):
            return eq.Estimate.symmetric([[0.5]], [[0.01]])

    field = eq.map_field(sampler(), BOX, tol=0.3, estimator=Shifted())
    assert within(field.drift(0.5), cubic(0.5) + 1)
    assert field.diffusion(0.5).value == pytest.approx(0.5, 0.05)


@pytest.mark.parametrize(
    ("bounds", "tol", "message"),
    [
        ((1, -1), 0.1, "low under high"),
        ((0, 1, 2), 0.1, "pair"),
        ((0, np.inf), 0.1, "finite"),
        ([(0, 1)] * 4, 0.1, "one to three"),
        (BOX, None, "tol"),
        (BOX, -1, "positive"),
    ],
)
def test_bad_input_is_named(bounds, tol, message):
    with pytest.raises(eq.InputError, match=message):
        eq.map_field(Line(), bounds, tol=tol)


def test_commands_print_json_and_write_figures_and_results(tmp_path, capsys):
    common = ["double-well", "--bounds", "-1.5,1.5", "--seed", "1", "--json"]
    files = ["--plot", str(tmp_path / "out.png"), "--save", str(tmp_path / "out.eqfree")]
    assert main(["roots", *common, "--tol", "0.05", *files]) == 0
    found = [root["x"]["value"][0] for root in json.loads(capsys.readouterr().out)]
    assert found == pytest.approx(ROOTS, abs=0.1)
    assert main(["map", *common, "--tol", "0.2", *files]) == 0
    profile = json.loads(capsys.readouterr().out)["profile"]
    loaded = eq.load(tmp_path / "out.eqfree")
    np.testing.assert_allclose(loaded.drift(profile["x"]).low, profile["drift"]["low"])
    np.testing.assert_allclose(profile["drift"]["value"], cubic(np.array(profile["x"])), atol=0.4)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    assert main(["map", "double-well", "--bounds", "1", "--tol", "1"]) == 2
