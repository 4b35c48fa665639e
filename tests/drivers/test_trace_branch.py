"""trace_branch against diagrams that are known in closed form."""

import json
import math

import attrs
import numpy as np
import pytest

import eqfree as eq
from eqfree.cli.main import main
from eqfree.drivers.common.renewal import renew

FOLD = 2 / 27**0.5


@attrs.frozen(kw_only=True)
class Euler(eq.MicroModel):
    """dx = f(x, p) dt + sigma dW, whose roots and folds do not depend on dt."""

    f: object
    p: float = attrs.field(validator=attrs.validators.lt(1e7))
    sigma: float = 0.0
    dt: float = 0.01
    bursts_per_call: int = 32
    variables: object = None

    def simulate_many(self, starts, times, rng):
        x, path = starts.T, [starts.T]
        for steps in np.diff(self.step_counts(times)):
            for _ in range(steps):
                noise = self.sigma * self.dt**0.5 * rng.normal(size=x.shape) if self.sigma else 0
                x = x + self.dt * np.array(self.f(*x, self.p)) + noise
            path.append(x)
        return np.transpose(path, (2, 0, 1))


def well(x, p):
    return [x - x**3 + p]


def pitchfork(x, p):
    return [(p - 2) * (x - 1) - (x - 1) ** 3]


def trace(f, p, x0, bounds, tol=1e-3, sigma=0.0, variables=None, **options):
    sampler = eq.Sampler(Euler(f=f, p=p, sigma=sigma, variables=variables), rng=0)
    return eq.trace_branch(sampler, x0, "p", bounds, tol=tol, **options)


def kinds(branch):
    return [event.kind for event in branch.events]


def within(estimate, truth):
    """Allow four standard errors."""
    return (np.abs(estimate.value - truth) <= 4 * estimate.stderr).all()


@pytest.fixture(scope="module")
def s_curve():
    return trace(well, 0.2, 1.0, (-0.6, 0.6), tol=0.02, sigma=0.1)


def test_noisy_s_curve_has_two_folds_and_an_unstable_middle(s_curve):
    assert kinds(s_curve) == ["fold", "fold"]
    assert s_curve.parameter[[0, -1]].tolist() == [-0.6, 0.6]
    for event, sign in zip(s_curve.events, (1, -1), strict=True):
        assert within(event.parameter, sign * FOLD)
        assert within(event.x, -sign / 3**0.5)
        assert event.parameter.half_width <= 0.012
    x, decided = s_curve.x.value[:, 0], s_curve.decided
    assert decided.mean() > 0.8
    assert (s_curve.stable == (3 * x**2 > 1))[decided].all()
    first, second = (event.index for event in s_curve.events)
    assert not s_curve.stable[first + 1 : second - 1].any()


def test_points_lie_within_their_band_and_the_band_within_tol(s_curve):
    x, (up, sideways) = s_curve.x.value[:, 0], s_curve.across.T
    assert (up <= 0.02).all()
    band = np.abs(1 - 3 * x**2) * up + sideways
    assert (np.abs(x - x**3 + s_curve.parameter) < 2 * band).all()


def test_x_is_an_interval_at_the_listed_parameter(s_curve):
    for index in np.flatnonzero(np.abs(np.abs(s_curve.parameter) - FOLD) > 0.03):
        roots, x = np.roots([-1, 0, 1, s_curve.parameter[index]]), s_curve.x[index, 0]
        assert within(x, roots[np.abs(roots - x.value).argmin()].real)


@pytest.mark.parametrize("sigma", [0.0, 0.05])
def test_pitchfork_met_from_the_side_is_a_branch_point(sigma):
    branch = trace(pitchfork, 3.0, 2.0, (0, 4), tol=0.01, sigma=sigma)
    assert kinds(branch) == ["branch"]
    assert within(branch.events[0].parameter, 2)
    assert within(branch.events[0].x, 1)
    assert branch.stable.all()
    assert np.sort(branch.x.value[[0, -1], 0]) == pytest.approx(
        1 + np.array([-1, 1]) * 2**0.5, abs=0.02
    )


def test_switching_gives_the_crossing_branch():
    trivial = trace(pitchfork, 1.0, 1.1, (0, 4))
    assert trivial.x.value == pytest.approx(1, abs=1e-3)
    crossing = trace(pitchfork, 1.0, trivial.events[0], (0, 4))
    x = crossing.x.value[:, 0]
    assert (x - 1) ** 2 == pytest.approx(crossing.parameter - 2, abs=5e-3)
    assert np.ptp(x) == pytest.approx(8**0.5, abs=2e-3)
    assert kinds(crossing) == ["branch"]


def test_imperfect_pitchfork_is_followed_round_its_corner():
    branch = trace(lambda x, p: [p * x - x**3 + 1e-3], -0.5, 0.0, (-1, 1))
    assert kinds(branch) == []
    assert branch.x.value[-1, 0] == pytest.approx(1.0005, abs=1e-3)


def trace_noisy(f, p, x0, bounds, tol, sigma, seed):
    sampler = eq.Sampler(Euler(f=f, p=p, sigma=sigma, bursts_per_call=512), rng=seed)
    return eq.trace_branch(sampler, x0, "p", bounds, tol=tol)


def test_noise_does_not_turn_the_walk_at_crossings_of_a_curved_branch():
    def crossings(x, p):
        off = x - np.sin(2 * p) / 2
        return [off * (np.sin(5 * p) / 2 - off)]

    for seed in range(2):
        branch = trace_noisy(crossings, -0.9, -0.45, (-1, 1), 0.02, 0.03, seed)
        assert kinds(branch) == ["branch"] * 3
        for event, turns in zip(branch.events, (-1, 0, 1), strict=True):
            assert within(event.parameter, turns * np.pi / 5)
        assert within(branch.x[:, 0], np.sin(2 * branch.parameter) / 2)


def test_a_gap_of_several_tolerances_is_no_crossing_under_noise():
    branch = trace_noisy(lambda x, p: [p * x - x * x * x + 4e-3], -0.5, 0, (-1, 1), 0.02, 0.03, 0)
    assert kinds(branch) == []
    assert within(branch.x[-1], np.roots([-1, 0, 1, 4e-3]).real.max())


def test_loop_that_starts_beside_a_crossing_closes_after_one_round():
    branch = trace(lambda x, p: [x * (1 - x**2 - p**2)], 0.99, 0.14, (-2, 2), tol=0.02)
    assert branch.closed
    assert kinds(branch) == ["branch", "branch"]


@attrs.frozen(kw_only=True)
class Saturating(eq.SDEModel):
    """The Jacobian at the origin has the trace w - 2, and no polynomial fits the spread."""

    w: float = 1.7
    dt: float = 0.005

    def drift(self, z, t):
        excited = math.tanh(4 * self.w * z[0] - 6 * z[1])
        return excited / 4 - z[0], math.tanh(6 * z[0]) / 4 - z[1]

    def noise(self, z, t):
        return 0.06, 0.06


def test_hopf_interval_allows_for_the_bias_of_slopes():
    for seed in range(4):
        sampler = eq.Sampler(Saturating(), rng=seed, black_box=True)
        (event,) = eq.trace_branch(sampler, [0, 0], "w", (0.5, 2.8), tol=0.02).events
        assert within(event.parameter, 2)


def test_flat_and_sharp_folds_of_a_network_are_found_for_few_bursts():
    """The folds are those of the rate equations at 10,000 sites."""
    sampler = eq.Sampler(eq.load_model("co-oxidation"), rng=0)
    branch = eq.trace_branch(sampler, [0.1, 0.65], "beta", (1, 11), tol=0.02)
    assert kinds(branch) == ["fold", "fold"]
    events = sorted(branch.events, key=lambda event: event.parameter.value)
    for event, truth in zip(events, (2.523146, 8.512785), strict=True):
        assert within(event.parameter, truth)
        assert event.parameter.half_width <= 0.1
    assert branch.cost.bursts < 100_000  # over 200,000 with no noise cancelled


def test_endemic_branch_ends_where_it_meets_extinction():
    sampler = eq.Sampler(eq.load_model("dying-epidemic", infection=1.6), rng=0)
    branch = eq.trace_branch(sampler, 0.4, "infection", (0.5, 2), tol=0.01)
    assert branch.ends == ("domain", "bound")
    assert branch.parameter[0] < 1.1
    assert within(branch.x[:, 0], 1 - 1 / branch.parameter)


def test_periodic_variable_closes_the_loop_after_one_turn():
    phase = (eq.Variable("phase", period=2 * np.pi),)
    branch = trace(lambda x, p: [p - np.sin(x)], 0.2, 0.2, (-1.5, 1.5), variables=phase)
    assert branch.closed
    folds = sorted(event.parameter.value for event in branch.events)
    assert folds == pytest.approx([-1, 1], abs=1e-3)


def test_resumed_trace_repeats_the_whole_one(tmp_path):
    def run(**options):
        callback = options.pop("callback", None)
        sampler = eq.Sampler(eq.load_model("double-well"), rng=0, **options)
        return eq.trace_branch(sampler, 1.0, "c", (0, 0.3), tol=0.05, callback=callback)

    run(store=tmp_path, callback=lambda part: part.parameter.size > 3)
    resumed, whole = run(store=tmp_path, workers=2), run(workers=1)
    assert 0 < resumed.cost.reused < resumed.cost.bursts
    assert resumed.x.value.tolist() == whole.x.value.tolist()


def test_isola_closes_after_one_round():
    branch = trace(lambda x, p: [1 - x**2 - p**2], 0.0, 1.1, (-2, 2))
    assert branch.closed
    assert kinds(branch) == ["fold", "fold"]
    angles = np.unwrap(np.arctan2(branch.parameter, branch.x.value[:, 0]))
    assert 5.8 < np.ptp(angles) < 2 * np.pi


def test_hopf_point_has_its_frequency():
    branch = trace(lambda x, y, p: [p * x - 2 * y - x**3, 2 * x + p * y], -0.5, [0.1, 0], (-1, 1))
    assert kinds(branch) == ["hopf"]
    # An Euler step is neutral where |1 + dt (p + 2i)| = 1.
    assert within(branch.events[0].parameter, (np.sqrt(1 - 0.02**2) - 1) / 0.01)
    assert within(branch.events[0].frequency, np.arcsin(0.02) / 0.01)


def test_neutral_saddle_is_no_event():
    assert (
        kinds(trace(lambda x, y, p: [(1 + p) * x + y**2, p / 10 - y], 0.3, [0, 0], (-0.5, 0.5)))
        == []
    )


def test_folds_do_not_depend_on_units():
    branch = trace(lambda x, p: [x - 1e18 * x**3 + 1e-15 * p], 2e5, 1e-9, (-6e5, 6e5), tol=1e-12)
    folds = [event.parameter.value for event in branch.events]
    assert folds == pytest.approx([1e6 * FOLD, -1e6 * FOLD], rel=1e-3)


def test_branch_ends_at_the_edge_of_the_domain():
    positive = (eq.Variable("x", bounds=(0, None)),)
    branch = trace(lambda x, p: [p - x], 0.5, 0.4, (-1, 1), variables=positive)
    assert branch.ends == ("domain", "bound")
    assert 0 <= branch.parameter[0] < 0.02


@pytest.mark.parametrize(
    ("f", "last"),
    [(lambda x, p: [p + 3 * (p > 0.5) - x], 0.5), (lambda x, p: [1 + (p - 0.7) * x], 0.7)],
)
def test_lost_branch_raises_with_the_part_traced(f, last):
    with pytest.raises(eq.ConvergenceError, match="lost at p") as caught:
        trace(f, 0.0, 1.0, (-1, 1), tol=0.01)
    part = caught.value.result
    assert not part.converged
    assert part.parameter[[0, -1]] == pytest.approx([-1, last], abs=0.05)


def test_budget_without_tol_is_kept_and_gives_the_folds():
    sampler = eq.Sampler(Euler(f=well, p=0.2, sigma=0.03), rng=0, budget=4000)
    branch = eq.trace_branch(sampler, 1.0, "p", (-0.6, 0.6))
    assert 2000 < round(branch.cost.micro_time, 6) <= 4000
    assert kinds(branch) == ["fold", "fold"]
    assert within(branch.events[0].parameter, FOLD)


def test_callback_stops_the_run():
    branch = trace(well, 0.2, 1.0, (-0.6, 0.6), callback=lambda part: part.parameter.size >= 3)
    assert not branch.converged
    assert 3 <= branch.parameter.size < 10


@pytest.mark.parametrize(
    ("parameter", "bounds", "message"),
    [
        ("sigmas", (0, 1), "Did you mean 'sigma'"),
        ("bursts_per_call", (1, 64), "bursts_per_call is an integer"),
        ("f", (0, 1), "only a real number"),
        ("p", (0.5, 1), "p = 0.2, which lies outside"),
        ("p", (1, 0), "bounds of p"),
        ("p", (0, 1e8), r"p = 1e\+08 is out of range"),
        ("dt", (0.001, 0.1), "dt changes"),
    ],
)
def test_bad_parameter_is_named(parameter, bounds, message):
    with pytest.raises(eq.InputError, match=message):
        eq.trace_branch(Euler(f=well, p=0.2), 1.0, parameter, bounds, tol=0.01)


def test_only_a_branch_point_can_be_switched_at(s_curve):
    with pytest.raises(eq.InputError, match="fold"):
        trace(well, 0.2, s_curve.events[0], (-0.6, 0.6))


def test_branch_is_saved_tabulated_and_drawn(s_curve, tmp_path):
    eq.save(s_curve, tmp_path / "branch.npz")
    loaded = eq.load(tmp_path / "branch.npz")
    assert str(loaded) == str(s_curve)
    frame = loaded.to_frame()
    assert frame["x_high"].tolist() == s_curve.x.high[:, 0].tolist()
    assert frame["stable"].isna().tolist() == (~s_curve.decided).tolist()
    lines = eq.plot(loaded).axes[0].lines
    dashed = np.concatenate([line.get_ydata() for line in lines if line.get_linestyle() == "--"])
    assert 0.4 < np.abs(dashed).max() < 0.62


def test_command_prints_the_branch_as_json(capsys):
    options = "--x0 1 --parameter c --bounds 0,0.3 --tol 0.05 --seed 1 --json"
    main(["trace", "double-well", *options.split()])
    branch = json.loads(capsys.readouterr().out)
    x, c = np.ravel(branch["x"]["value"]), np.array(branch["parameter"])
    assert c[[0, -1]].tolist() == [0, 0.3]
    assert np.abs(x - x**3 + c).max() < 0.25


@attrs.frozen(kw_only=True)
class Renewing(Euler):
    """Its lift is only right near the reference."""

    reference: float = 1.0

    def simulate_many(self, starts, times, rng):
        assert np.abs(starts - self.reference).max() < 0.9
        return super().simulate_many(starts, times, rng)

    def renewed(self, x, rng):
        return attrs.evolve(self, reference=x[0] + 1e-3 * rng.normal())


def test_reference_follows_the_branch():
    sampler = eq.Sampler(Renewing(f=well, p=0.2), rng=0)
    assert eq.trace_branch(sampler, 1.0, "p", (-0.6, 0.6), tol=1e-3).x.value.min() < -1.2


def test_renewal_is_repeatable_and_optional():
    model, x = Renewing(f=well, p=0.2), np.array([3.0])
    first, again, other = (renew(eq.Sampler(model, rng=seed), x).model for seed in (1, 1, 2))
    assert first.reference == again.reference != other.reference
    plain = eq.Sampler(Euler(f=well, p=0.2))
    assert renew(plain, x) is plain
