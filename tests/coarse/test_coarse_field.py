"""CoarseField against closed forms, on fields whose coefficients are set by hand."""

import json

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import expm, solve_continuous_lyapunov

import eqfree as eq
from eqfree.coarse.expansion import Expansion
from eqfree.coarse.hierarchy import Hierarchy
from eqfree.coarse.refinement import total_degree
from eqfree.coarse.region import Region
from eqfree.io.plain import as_json


def field_of(drift, diffusion, low, high, degree=3, variables=None, errors=(0.0, 0.0)):
    """Interpolate two functions. ``errors`` are standard errors of a constant added to each."""
    low, high = np.atleast_1d(low).astype(float), np.atleast_1d(high).astype(float)
    variables = variables or [eq.Variable(name) for name in "xyz"[: low.size]]
    periods = np.array([variable.period or 0.0 for variable in variables])
    sites = np.random.default_rng(0).uniform(low, high, (500, low.size))
    region = Region(low, high, periods, sites)
    basis = Hierarchy.constant(low, high, region.rings).with_levels(total_degree(low.size, degree))
    fits = []
    for row, function in enumerate((drift, diffusion)):
        values = np.linalg.lstsq(basis(sites), function(sites))[0]
        values[np.abs(values) < 1e-11] = 0.0
        deviations = np.zeros((2, *values.shape))
        deviations[row, 0] = errors[row]
        fits.append(Expansion(basis, values, deviations))
    return eq.CoarseField(
        variables=tuple(variables), region=region, drift_fit=fits[0], diffusion_fit=fits[1]
    )


def well(tilt=0.2, noise=0.2, **options):
    return field_of(lambda x: x - x**3 + tilt, lambda x: noise + 0.1 * x**2, -2.2, 2.2, **options)


def ring():
    angle = [eq.Variable("angle", period=2 * np.pi)]
    return field_of(lambda x: 0.5 - np.sin(x), lambda x: 1 + 0 * x, -np.pi, np.pi, 1, angle)


def action(x, tilt=0.2, noise=0.2):
    return quad(lambda y: 2 * (y - y**3 + tilt) / (noise + 0.1 * y**2), 0, x)[0]


def weight(x):
    return np.exp(action(x)) / (0.2 + 0.1 * x**2)


def test_splines_of_a_level_span_all_cubic_splines_on_its_knots():
    from scipy.interpolate import CubicSpline

    frame = Hierarchy.constant(np.array([1.0]), np.array([5.0]), np.array([False]))
    basis, x = frame.with_levels(total_degree(1, 6)), np.linspace(1, 5, 200)[:, None]
    spline = CubicSpline(np.linspace(1, 5, 9), np.random.default_rng(0).normal(size=9))
    weights = np.linalg.lstsq(basis(x), spline(x[:, 0]))[0]
    assert len(basis) == 11
    np.testing.assert_allclose(basis(x) @ weights, spline(x[:, 0]), atol=1e-10)
    np.testing.assert_allclose(basis.gradient(x)[..., 0] @ weights, spline(x[:, 0], 1), atol=1e-6)


def test_roots_have_the_closed_form_and_its_error():
    roots = well(errors=(0.01, 0.0)).roots()
    exact = np.sort(np.roots([-1, 0, 1, 0.2]))
    slopes = 1 - 3 * exact**2
    np.testing.assert_allclose([root.x.value[0] for root in roots], exact, atol=1e-9)
    np.testing.assert_allclose([root.x.stderr[0] for root in roots], 0.01 / np.abs(slopes), 1e-6)
    np.testing.assert_allclose([root.rates.value[0] for root in roots], slopes, 1e-6)
    moved = [root.jacobian.stderr[0, 0] for root in roots]
    np.testing.assert_allclose(moved, np.abs(6 * exact * 0.01 / slopes), 1e-4)
    assert [root.stable for root in roots] == [True, False, True]


def test_all_nine_roots_of_two_wells_are_found_in_order():
    field = field_of(
        lambda x: x - x**3, lambda x: np.ones((len(x), 3)) * [1, 0, 1], [-2, -2], [2, 2]
    )
    found = np.array([root.x.value for root in field.roots()])
    assert sorted(map(tuple, found.round(6) + 0.0)) == [
        (a, b) for a in (-1, 0, 1) for b in (-1, 0, 1)
    ]
    assert (np.diff(found[:, 0]) >= 0).all()


def test_landscape_matches_quadrature():
    field, x = well(), np.array([-1.3, 0.0, 0.4, 1.1])
    density = np.array([weight(point) for point in x]) / quad(weight, -2.2, 2.2)[0]
    np.testing.assert_allclose(field.density(x).value, density, 1e-4)
    np.testing.assert_allclose(field.free_energy(x).value, -np.log(density), atol=1e-4)
    potential = x**4 / 4 - x**2 / 2 - 0.2 * x
    np.testing.assert_allclose(field.potential(x, reference=0).value, potential, atol=1e-5)
    assert field.potential(1.0880339).value == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(("start", "target"), [(-0.9, 1.0), (1.0, -0.9)])
def test_passage_time_matches_quadrature(start, target):
    edge = -2.2 if start < target else 2.2
    exact = 2 * quad(lambda y: np.exp(-action(y)) * quad(weight, edge, y)[0], start, target)[0]
    assert well().passage_time(start, target).value == pytest.approx(exact, 1e-4)


def test_passage_interval_is_that_of_the_shifted_fields_on_a_log_scale():
    estimate = well(errors=(0.002, 0.0)).passage_time(-0.9, 1.0)
    shifted = [
        well(tilt=0.2 + side * 1.96 * 0.002).passage_time(-0.9, 1.0).value for side in (1, -1)
    ]
    np.testing.assert_allclose([estimate.low, estimate.high], shifted, 1e-3)
    assert estimate.low * estimate.high == pytest.approx(estimate.value**2)


def test_a_barrier_of_hundreds_follows_kramers_law():
    field = field_of(lambda x: x - x**3, lambda x: 0.002 + 0 * x, -1.5, 1.5)
    assert field.passage_time(-1, 1).value == pytest.approx(2 * np.pi / 2**0.5 * np.exp(250), 0.01)


def test_ring_matches_the_discretised_generator():
    count = 720
    x, step = np.linspace(-np.pi, np.pi, count, endpoint=False), 2 * np.pi / count
    up, down = np.roll(np.eye(count), 1, axis=1), np.roll(np.eye(count), -1, axis=1)
    generator = (0.5 - np.sin(x))[:, None] * (up - down) / (2 * step)
    generator += (up + down - 2 * np.eye(count)) / (2 * step**2)
    balance = np.vstack([generator.T[1:], np.full(count, step)])
    density = np.linalg.solve(balance, np.eye(count)[-1])
    np.testing.assert_allclose(ring().density(x + 4 * np.pi).value, density, 1e-3)
    times = np.linalg.solve(generator[1:, 1:], -np.ones(count - 1))
    assert ring().passage_time(x[400], np.pi).value == pytest.approx(times[399], 1e-3)
    found = [root.x.value[0] for root in ring().roots()]
    np.testing.assert_allclose(found, [np.pi / 6, 5 * np.pi / 6], atol=1e-9)


def test_a_box_that_cuts_off_mass_widens_the_interval_and_then_refuses():
    cut = field_of(lambda x: -x, lambda x: 2 + 0 * x, -2, 2).density(0.0)
    assert cut.value > 1.04 / np.sqrt(2 * np.pi)
    assert cut.covers(1 / np.sqrt(2 * np.pi))
    with pytest.raises(eq.InputError, match="beyond"):
        field_of(lambda x: x, lambda x: 2 + 0 * x, -2, 2).density(0.0)


def test_a_bound_reflects_in_passage_times_and_in_paths():
    walled = [eq.Variable("x", bounds=(0, 1))]
    field = field_of(lambda x: 0 * x, lambda x: 1 + 0 * x, 0, 1, variables=walled)
    assert field.passage_time(0.2, 0.8).value == pytest.approx(0.8**2 - 0.2**2)
    ends = field.simulate(0.1, [0, 2], 2000, rng=0).paths[:, -1, 0]
    assert ends.min() >= 0
    assert ends.mean() == pytest.approx(0.5, abs=4 * (12 * 2000) ** -0.5)


def test_paths_have_the_moments_of_a_linear_equation():
    jacobian = np.array([[-1.0, 2, 0], [-2, -1, 0], [1, 0, -2]])
    diffusion = np.array([[0.5, 0.3, 0.1], [0.3, 0.4, -0.1], [0.1, -0.1, 0.6]])
    upper = diffusion[np.triu_indices(3)]
    field = field_of(lambda x: x @ jacobian.T, lambda x: upper + 0 * x[:, :1], [-3] * 3, [3] * 3, 1)
    count, start = 40_000, np.array([1.0, 0, 0.5])
    bursts = field.simulate(start, [1.0, 1.7], count, rng=1)
    flow, steady = expm(0.7 * jacobian), solve_continuous_lyapunov(jacobian, -diffusion)
    ends = bursts.paths[:, -1]
    np.testing.assert_allclose(ends.mean(axis=0), flow @ start, atol=4 * (0.25 / count) ** 0.5)
    exact = steady - flow @ steady @ flow.T
    np.testing.assert_allclose(np.cov(ends.T), exact, atol=4 * 0.25 * (2 / count) ** 0.5)
    assert np.array_equal(field.simulate(start, [1.0, 1.7], 70, rng=1).paths, bursts.paths[:70])


def test_paths_that_leave_the_data_are_refused():
    with pytest.raises(eq.InputError, match="outside the data"):
        field_of(lambda x: x, lambda x: 1 + 0 * x, -1, 1).simulate(0.5, [0, 5], 10, rng=0)
    with pytest.raises(eq.InputError, match="Too many"):
        well().simulate(0.0, [0, 1e12], 10)


def test_shapes_and_refusals_of_points():
    field = well()
    assert field.drift(0.5).shape == field.drift([0.5]).shape == (1,)
    assert field.drift([0.1, 0.2, 0.3]).shape == (3, 1)
    assert field.diffusion([0.1, 0.2, 0.3]).shape == (3, 1, 1)
    assert field.density(0.5).shape == field.passage_time(0, 1).shape == ()
    with pytest.raises(eq.InputError, match=r"no data near \(5\)"):
        field.drift([0.0, 5.0])


def test_a_diffusion_that_noise_made_indefinite_is_returned_positive_definite():
    field = field_of(lambda x: -x, lambda x: [1, 1.01e3, 1e6] + 0 * x[:, :1], [-1, -1], [1, 1], 1)
    estimate = field.diffusion([0, 0])
    assert np.linalg.eigvalsh(estimate.value).min() > 0
    np.testing.assert_allclose(estimate.value, [[1, 1e3], [1e3, 1e6]], 0.01)


def test_equations_tables_and_json():
    assert "0.2 + 1 x" in str(well())
    assert "- 1 x^3" in str(well())
    assert "- 1 sin(angle)" in str(ring())
    far = field_of(lambda x: -2 * (x - 1e6), lambda x: 1 + 0 * x, 1e6 - 1, 1e6 + 1, 1)
    assert "- 2 (x - 1000000)" in str(far)
    frame = well().to_frame([0.0, 1.0])
    np.testing.assert_allclose(
        frame[["x", "drift_x", "diffusion_x"]], [[0, 0.2, 0.2], [1, 0.2, 0.3]]
    )
    profile = json.loads(as_json(well()))["profile"]
    x = np.array(profile["x"])
    np.testing.assert_allclose(profile["drift"]["value"], x - x**3 + 0.2, atol=1e-9)
