"""integrate_projective, against closed forms and direct runs."""

import json
import math
from collections.abc import Callable

import attrs
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import eqfree as eq
from eqfree.cli.main import main
from eqfree_models.double_well import DoubleWell
from eqfree_models.michaelis_menten import MichaelisMenten

TIMES = np.linspace(0, 4, 9)


@attrs.frozen(kw_only=True)
class Euler(eq.MicroModel):
    """Euler steps on ``rate``. The leading micro variables are the coarse ones."""

    rate: Callable
    hidden: tuple[float, ...] = ()
    dt: float = 1e-3
    digits: int | None = None

    def simulate(self, x, times, rng):
        z, rows, counts = np.r_[x, self.hidden], [], self.step_counts(times)
        for count in range(counts[-1] + 1):
            rows.append(z[: x.size])
            z = z + self.dt * np.asarray(self.rate(times[0] + count * self.dt, z))
        path = np.array(rows)[counts]
        return path if self.digits is None else path.round(self.digits)


@attrs.frozen(kw_only=True)
class Linear(eq.SDEModel):
    """dx = (rate x + force cos 3t + y) dt + sigma dW, where y decays from ``lifted``."""

    rate: float = -1.0
    force: float = 0.0
    sigma: float = 0.2
    noise_from: float = -1e9
    lifted: float = 0.0
    eps: float = 0.01
    dt: float = 0.001

    def lift(self, x, t, rng):
        return x[0], self.lifted

    def drift(self, z, t):
        return self.rate * z[0] + self.force * math.cos(3 * t) + z[1], -z[1] / self.eps

    def noise(self, z, t):
        return self.sigma if t > self.noise_from else 0.0, 0.0

    def restrict(self, z):
        return (z[0],)

    def flow(self, x0, times):
        def drift(t, x):
            return self.rate * x + self.force * np.cos(3 * t)

        return solve_ivp(drift, times[[0, -1]], [x0], t_eval=times, rtol=1e-9, atol=1e-11).y.T


def direct(model, x0, times):
    return eq.Sampler(model).sample(x0, times, 1).paths[0]


def assert_follows(model, truth, times, tol):
    path = eq.integrate_projective(model, truth[0], times, tol=tol)
    assert path.x.covers(truth).all()
    assert (path.x.half_width <= tol).all()
    return path


@pytest.mark.parametrize("good_lift", [True, False])
def test_michaelis_menten_takes_a_thirtieth_of_a_direct_run(good_lift):
    model, times = MichaelisMenten(good_lift=good_lift), np.linspace(0, 6, 25)
    path = eq.integrate_projective(model, 1.0, times, tol=1e-3)
    assert np.abs(path.x.value - direct(model, 1.0, times)).max() < 1e-3
    assert np.abs(path.x.value[:, 0] - model.limit_path(1.0, times)).max() < 1e-3
    assert path.cost.micro_time < 6 / 30


@pytest.mark.parametrize("tol", [1e-3, 1e-5])
def test_a_poor_lift_does_not_limit_the_accuracy(tol):
    # The lift makes x jump by 4e-4. A direct run is taken from when it has healed.
    model = MichaelisMenten(eps=1e-3, good_lift=False)
    assert_follows(model, direct(model, 1.2, TIMES)[1:], TIMES[1:], tol)


HIDDEN = {
    "a lift that loses half of the state": Euler(
        rate=lambda t, z: [(z[1] - z[0]) / 2e-3 - z[0] ** 2, (z[0] - z[1]) / 2e-3], hidden=(0,)
    ),
    "a weak transient under a fast one": Euler(
        rate=lambda t, z: [z[1] + z[2] - z[0], -z[1] / 1e-3, -z[2] / 2e-2],
        hidden=(3, 0.01),
        dt=5e-4,
    ),
    "a ringing transient": Euler(
        rate=lambda t, z: [z[1] - z[0], 800 * z[2] - 400 * z[1], -800 * z[1] - 400 * z[2]],
        hidden=(1, 0),
        dt=5e-4,
    ),
    "a transient of a thousand steps": Linear(sigma=0, lifted=1, dt=1e-5),
    "forcing": Linear(sigma=0, lifted=1, force=2, eps=2e-3),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_hidden_variables_are_healed(name):
    assert_follows(HIDDEN[name], direct(HIDDEN[name], 2.0, TIMES)[1:], TIMES[1:], 1e-3)


PLAIN = {
    "growth from near a source": (lambda t, z: z * (1 - z), [1e-3], 3 * TIMES, 1e-2),
    "a limit cycle": (lambda t, z: [z[1], (1 - z[0] ** 2) * z[1] - z[0]], [2, 0], 2 * TIMES, 1e-2),
    "an initial layer": (
        lambda t, z: [-z[0] * z[1], 100 * (z[0] - z[1])],
        [1, 0],
        np.array([0, 0.01, 0.03, 0.5, 1]),
        1e-3,
    ),
    "a switch": (lambda t, z: (t > 1.23) - z, [1], TIMES, 2e-2),
    "a short pulse": (lambda t, z: 3 * (2.51 < t < 2.56) - z, [1], TIMES, 5e-2),
    "rest": (lambda t, z: -z, [0], TIMES, 1e-3),
}


@pytest.mark.parametrize("name", PLAIN)
def test_interval_covers_a_direct_run(name):
    rate, x0, times, tol = PLAIN[name]
    assert_follows(Euler(rate=rate), direct(Euler(rate=rate), x0, times), times, tol)


def test_a_switch_that_sets_off_a_transient_is_resolved():
    @attrs.frozen(kw_only=True)
    class Lagging(Linear):
        def lift(self, x, t, rng):
            return x[0], x[0]

        def drift(self, z, t):
            return (1.0 if 1 < t < 2 else 0.0) + z[1] - 2 * z[0], (z[0] - z[1]) / 1e-3

    model, times = Lagging(sigma=0, dt=2e-4), np.array([0, 1.5, 2.5, 4])
    assert_follows(model, direct(model, 0.0, times), times, 1e-3)


def test_output_with_few_digits_is_within_the_interval():
    model = Euler(rate=lambda t, z: -z, dt=0.01)
    assert_follows(attrs.evolve(model, digits=7), direct(model, 1.0, TIMES), TIMES, 1e-3)


def test_steps_grow_as_the_cube_root_of_the_accuracy():
    model = Linear(sigma=0, force=2, dt=1e-5)
    paths = [eq.integrate_projective(model, 1.0, TIMES, tol=tol) for tol in (1e-3, 3e-5)]
    gain = paths[0].x.half_width.max() / paths[1].x.half_width.max()
    assert np.log(gain) / np.log(paths[1].steps.times.size / paths[0].steps.times.size) > 2.5


@pytest.mark.parametrize("sigma", [0.0, 0.2])
def test_units_do_not_matter(sigma):
    size, pace = 2.0**-30, 2.0**12
    model = Linear(sigma=sigma, lifted=1)
    scaled = Linear(
        rate=-pace,
        sigma=sigma * size * pace**0.5,
        lifted=size * pace,
        eps=model.eps / pace,
        dt=model.dt / pace,
    )
    one = eq.integrate_projective(eq.Sampler(model, rng=1), 1.0, TIMES, tol=0.05)
    other = eq.integrate_projective(eq.Sampler(scaled, rng=1), size, TIMES / pace, tol=0.05 * size)
    np.testing.assert_allclose(other.x.high / size, one.x.high, rtol=1e-5)


def test_noisy_errors_are_as_large_as_the_intervals_say():
    model, times = Linear(rate=0.5, lifted=1, sigma=0.1), TIMES[:5]
    paths = [
        eq.integrate_projective(eq.Sampler(model, rng=seed, black_box=True), 1.0, times, tol=0.1)
        for seed in range(16)
    ]
    scores = [(p.x.value - model.flow(1.0, times))[-1, 0] / p.x.stderr[-1, 0] for p in paths]
    # The 99.9% ranges of the mean and of the root mean square of 16 standard normals.
    assert abs(np.mean(scores)) < 0.83
    assert 0.47 < np.sqrt(np.mean(np.square(scores))) < 1.61
    assert all((path.x.half_width <= 0.1).all() for path in paths)


def test_cancelled_noise_costs_a_tenth_and_still_covers():
    model = Linear(lifted=1)
    paths = [
        eq.integrate_projective(eq.Sampler(model, rng=0, black_box=plain), 1.0, TIMES, tol=0.002)
        for plain in (False, True)
    ]
    assert paths[0].x.covers(model.flow(1.0, TIMES)).all()
    assert paths[0].cost.micro_time < paths[1].cost.micro_time / 10


@pytest.mark.parametrize(
    "model",
    [
        Linear(force=2, lifted=2, sigma=0.05),
        Linear(lifted=0.5, sigma=0.05, dt=1e-4),
        Linear(noise_from=3.0),
    ],
    ids=["forced", "slow healing", "late noise"],
)
def test_noisy_path_is_within_four_standard_errors(model):
    times = TIMES + 1
    path = eq.integrate_projective(eq.Sampler(model, rng=0), 1.0, times, tol=0.04)
    step_bias = model.dt * 3  # of Euler's steps, against the exact flow
    assert (np.abs(path.x.value - model.flow(1.0, times)) <= 4 * path.x.stderr + step_bias).all()
    assert path.x.stderr[-1] > 1e-3


def test_a_short_pulse_is_found_under_noise():
    @attrs.frozen(kw_only=True)
    class Dosed(Linear):
        def drift(self, z, t):
            return 10 * math.exp(-(((t - 2.53) / 0.03) ** 2)) - z[0], 0.0

    path = eq.integrate_projective(eq.Sampler(Dosed(sigma=0.05), rng=0), 0.0, TIMES, tol=0.05)
    truth = 0.3 * math.sqrt(math.pi) * math.exp(2.53 - 3)
    assert abs(path.x.value[6, 0] - truth) < 4 * path.x.stderr[6, 0] < truth / 2


def test_it_follows_the_drift_and_not_the_ensemble_mean():
    model, times = DoubleWell(sigma=0.6), TIMES[:6]
    truth = solve_ivp(lambda t, x: model.limit_drift(x), (0, 2.5), [0.2], rtol=1e-8).y[0, -1]
    path = eq.integrate_projective(eq.Sampler(model, rng=0), 0.2, times, tol=0.1)
    mean = eq.Sampler(model, rng=0).sample(0.2, times, 1000).paths[:, -1].mean()
    assert abs(path.x.value[-1, 0] - truth) < 4 * path.x.stderr[-1, 0] < truth - mean


def test_workers_do_not_matter():
    one, two = (
        eq.integrate_projective(eq.Sampler(Linear(), rng=3, workers=n), 1.0, TIMES, tol=0.1)
        for n in (1, 2)
    )
    assert one.x == two.x


@pytest.mark.parametrize(("sigma", "budget"), [(0.0, 3.0), (0.2, 2000.0)])
def test_a_larger_budget_buys_a_narrower_interval(sigma, budget):
    small, large = (
        eq.integrate_projective(eq.Sampler(Linear(sigma=sigma), rng=1, budget=b), 1.0, TIMES)
        for b in (budget, 8 * budget)
    )
    assert large.x.half_width.max() < small.x.half_width.max() / 1.5
    assert large.cost.micro_time <= 8 * budget


def test_nothing_is_lifted_outside_the_domain():
    starts = []

    @attrs.frozen(kw_only=True)
    class Shares(Euler):
        variables = (eq.Variable("a", bounds=(0, 1)), eq.Variable("b", bounds=(0, 1)))

        def feasible(self, x):
            return x.sum() <= 1

        def simulate(self, x, times, rng):
            starts.append(x.copy())
            return super().simulate(x, times, rng)

    model = Shares(rate=lambda t, z: [-3 * z[0], 3 * z[0] - z[1]])
    assert_follows(model, direct(model, [1, 0], TIMES), TIMES, 1e-2)
    assert np.min(starts) >= 0
    assert np.sum(starts, axis=1).max() <= 1


def test_the_reference_state_is_renewed_along_the_path():
    @attrs.frozen(kw_only=True)
    class Near(Euler):
        reference: float = 1.0

        def renewed(self, x, rng):
            return attrs.evolve(self, reference=float(x[0]))

        def simulate(self, x, times, rng):
            assert abs(x[0] - self.reference) < 0.2
            return super().simulate(x, times, rng)

    path = eq.integrate_projective(Near(rate=lambda t, z: -z), 1.0, TIMES, tol=1e-2)
    assert path.x.value[-1, 0] == pytest.approx(np.exp(-4), abs=1e-2)


def test_the_estimator_is_the_one_that_is_used():
    @attrs.frozen
    class Pushed(eq.LeastSquares):
        def drift(self, bursts, basis):
            fitted = super().drift(bursts, basis)
            return attrs.evolve(fitted, values=fitted.values + np.eye(len(fitted.values), 1))

    sampler = eq.Sampler(Linear(), rng=1)
    path = eq.integrate_projective(sampler, 0.0, TIMES, tol=0.1, estimator=Pushed())
    assert path.x.value[-1, 0] == pytest.approx(1 - np.exp(-4), abs=0.2)


def test_a_callback_stops_the_run():
    def past_one(partial):
        return bool(np.isfinite(partial.x.value[2, 0]))

    path = eq.integrate_projective(MichaelisMenten(), 1.0, TIMES, tol=1e-3, callback=past_one)
    assert not path.converged
    assert path.x.value[2, 0] == pytest.approx(MichaelisMenten().limit_path(1, 1), abs=1e-3)
    assert np.isnan(path.x.value[-1, 0])
    assert "Unfinished" in str(path)


def test_errors_carry_the_path_so_far():
    with pytest.raises(eq.BudgetExceeded) as caught:
        eq.integrate_projective(eq.Sampler(MichaelisMenten(), budget=0.02), 1.0, TIMES, tol=1e-3)
    assert caught.value.result.x.value[1, 0] == pytest.approx(0.8789, abs=1e-3)


def test_chaos_is_refused():
    def lorenz(t, z):
        return 10 * (z[1] - z[0]), z[0] * (28 - z[2]) - z[1], z[0] * z[1] - 8 / 3 * z[2]

    with pytest.raises(eq.ConvergenceError, match="chaotic"):
        eq.integrate_projective(Euler(rate=lorenz), [1, 1, 20], [0, 25], tol=1.0)


@pytest.mark.parametrize(
    "model",
    [
        DoubleWell(eps=1, good_lift=False),
        DoubleWell(eps=1),
        Euler(rate=lambda t, z: [z[1] - z[0], -0.5 * z[1]], hidden=(1,), dt=0.01),
    ],
    ids=["noisy", "behind a good lift", "deterministic"],
)
def test_a_hidden_slow_variable_is_refused(model):
    with pytest.raises(eq.ScaleError, match="next slowest"):
        eq.integrate_projective(eq.Sampler(model, rng=0), 0.3, [0, 2], tol=0.02)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"times": [1.0]}, "at least one later"),
        ({"times": [1, 0]}, "must increase"),
        ({"x0": -1}, "outside the model's domain"),
        ({"tol": None}, "Give tol"),
        ({"max_step": 1e-9}, "the limit"),
        ({"sampler": Euler(rate=np.subtract), "x0": np.ones(101)}, "up to 100"),
    ],
)
def test_bad_input_is_named(changes, words):
    arguments = {"sampler": MichaelisMenten(), "x0": 1.0, "times": TIMES, "tol": 1e-3}
    with pytest.raises(eq.InputError, match=words):
        eq.integrate_projective(**arguments | changes)


def test_command_prints_plots_and_saves(tmp_path, capsys):
    files = ["--save", str(tmp_path / "path.eqf"), "--plot", str(tmp_path / "path.png")]
    model = "eqfree_models.michaelis_menten:MichaelisMenten"
    options = ["--x0", "1", "--times", "0", "6", "--tol", "1e-3", "--json"]
    assert main(["integrate", model, *options, *files]) == 0
    printed = json.loads(capsys.readouterr().out)["x"]["value"]
    assert printed[-1][0] == pytest.approx(0.1200282, abs=1e-3)
    path = eq.load(tmp_path / "path.eqf")
    assert path.to_frame().loc[(6.0, "x"), "value"] == printed[-1][0]
    np.testing.assert_array_equal(eq.plot(path).axes[0].lines[0].get_ydata(), np.ravel(printed))
    assert (tmp_path / "path.png").stat().st_size > 0
