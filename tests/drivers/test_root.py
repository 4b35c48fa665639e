"""find_root against roots that are known in closed form."""

import logging
import math

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eqfree as eq

WELL = eq.load_model("double-well")
LOW, MIDDLE, HIGH = np.sort(np.roots([-1, 0, 1, 0.2]).real)


@attrs.frozen(kw_only=True)
class Cubic(eq.SDEModel):
    """A polynomial drift in u = (x - offset) / length, on a clock that ticks ``time`` per unit."""

    powers: tuple[float, ...] = (0.2, 1.0, 0.0, -1.0)
    sigma: float = 0.3
    length: float = 1.0
    time: float = 1.0
    offset: float = 0.0
    forcing: float = 0.0
    low: float | None = None

    @property
    def dt(self):
        return 0.004 * self.time

    @property
    def variables(self):
        return (eq.Variable("x", bounds=(self.low, None)),)

    def drift(self, z, t):
        u = (z[0] - self.offset) / self.length
        a, b, c, d = self.powers
        rate = a + u * (b + u * (c + u * d)) + self.forcing * math.sin(t)
        return (rate * self.length / self.time,)

    def noise(self, z, t):
        return (self.sigma * self.length / math.sqrt(self.time),)


@attrs.frozen(kw_only=True)
class Plane(eq.SDEModel):
    """A linear flow about (1, -2), with a product term, in variables of unlike units."""

    matrix: tuple[float, ...] = (1.0, 0.5, 0.4, -1.5)
    sigmas: tuple[float, float] = (0.2, 0.3)
    unit: float = 1.0
    dt: float = 0.002

    def drift(self, z, t):
        u, v = z[0] - 1, z[1] / self.unit + 2
        a, b, c, d = self.matrix
        return a * u + b * v + 0.3 * u * v, (c * u + d * v) * self.unit

    def noise(self, z, t):
        return self.sigmas[0], self.sigmas[1] * self.unit


@attrs.frozen(kw_only=True)
class Counts(eq.MicroModel):
    """Immigration and death in whole numbers, lifted by plain rounding; the root is arrivals."""

    arrivals: float = 3.4
    dt: float = 0.01
    variables = (eq.Variable("n", bounds=(0, None)),)

    def simulate(self, x, times, rng):
        assert x[0] >= 0
        counts = [round(x[0])]
        for survive in np.exp(-np.diff(times)):
            newcomers = rng.poisson(self.arrivals * (1 - survive))
            counts.append(rng.binomial(counts[-1], survive) + newcomers)
        return counts


def search(model, x0, tol, seed=0, **options):
    return eq.find_root(eq.Sampler(model, rng=seed), x0, tol=tol, **options)


def assert_near(estimate, truth, errors=4):
    assert (np.abs(estimate.value - truth) <= errors * estimate.stderr).all()


@pytest.mark.parametrize(("x0", "truth", "stable"), [(0.9, HIGH, True), (-0.05, MIDDLE, False)])
def test_interval_covers_the_root_at_a_cost_near_the_limit(x0, truth, stable):
    model, slope, tol = attrs.evolve(WELL, good_lift=False), 1 - 3 * truth**2, 0.015
    roots = [search(model, x0, tol, seed) for seed in range(30)]
    # 25 of 30 is three standard errors under 95%.
    assert sum(root.x.covers(truth)[0] for root in roots) >= 25
    assert sum(root.rates.covers(slope / 1.01)[0] for root in roots) >= 25
    assert all(root.x.half_width[0] <= tol and root.stable is stable for root in roots)
    limit = 0.095 * (1.96 / (slope * tol)) ** 2
    assert np.median([root.cost.micro_time for root in roots]) < 2.5 * limit


@pytest.mark.parametrize(
    ("x0", "truth"), [(-0.66, LOW), (-0.43, MIDDLE), (0.22, MIDDLE), (0.66, HIGH), (3.0, HIGH)]
)
def test_search_ends_at_the_nearest_root(x0, truth):
    assert_near(search(WELL, x0, 0.02).x, truth)


def test_search_gets_past_the_ghost_of_a_fold():
    truth = np.roots([-1, 0, 1, 0.45]).real.max()
    assert_near(search(Cubic(powers=(0.45, 1, 0, -1)), -1.0, 0.02).x, truth)


@pytest.mark.parametrize(("length", "time"), [(1e-10, 1e6), (1e6, 1e-10)])
def test_answer_does_not_depend_on_units(length, time):
    plain = search(Cubic(), 0.0, 0.02)
    scaled = search(Cubic(length=length, time=time), 0.0, 0.02 * length)
    assert scaled.x.value / length == pytest.approx(plain.x.value, rel=1e-5)
    assert scaled.rates.value * time == pytest.approx(plain.rates.value, rel=1e-5)
    assert scaled.cost.bursts == plain.cost.bursts


@settings(max_examples=6, deadline=None, derandomize=True)
@given(offset=st.floats(-1e8, 1e8), sigma=st.sampled_from([0.0, 0.3]))
def test_answer_does_not_depend_on_the_origin(offset, sigma):
    root = search(Cubic(offset=offset, sigma=sigma), offset + 0.9, 0.02)
    assert_near(root.x, offset + HIGH)
    assert root.stable


@pytest.mark.parametrize("good_lift", [True, False])
@pytest.mark.parametrize(("x0", "truth"), [(0.9, HIGH), (0.0, MIDDLE)])
def test_deterministic_root_is_found_to_a_tight_tolerance(good_lift, x0, truth):
    @attrs.frozen(kw_only=True)
    class Quiet(type(WELL)):
        def lift(self, x, t, rng):
            return x[0], x[0] * self.good_lift

        def noise(self, z, t):
            return 0, 0

    root = search(Quiet(good_lift=good_lift), x0, 1e-7)
    assert abs(root.x.value[0] - truth) < 1e-7
    assert_near(root.rates, (1 - 3 * truth**2) / 1.01)
    assert root.diffusion.value == 0


def test_start_at_the_root_of_a_deterministic_model():
    root = search(Cubic(powers=(0, 1, 0, -1), sigma=0), 0.0, 1e-6)
    assert abs(root.x.value[0]) < 1e-6
    assert root.stable is False


@pytest.mark.parametrize(
    ("matrix", "sigmas"),
    [
        ((1.0, 0.5, 0.4, -1.5), (0.2, 0.3)),
        ((0.3, 2.0, -2.0, 0.3), (0.2, 0.2)),
        ((0.0, 1.0, -1.0, -0.5), (0.0, 0.3)),
        ((-0.5, 0.2, 5.0, -30.0), (0.1, 0.3)),
        ((1.0, 0.5, 0.4, -1.5), (0.0, 0.0)),
    ],
    ids=["saddle", "spiral", "noise in one variable", "stiff", "deterministic"],
)
def test_plane_root_spectrum_and_diffusion(matrix, sigmas):
    model = Plane(matrix=matrix, sigmas=sigmas, unit=1e4)
    root = search(model, [1.4, -2.3e4], [0.02, 200])
    assert_near(root.x, [1, -2e4])
    assert (root.x.half_width <= [0.02, 200]).all()
    # Euler's step turns a rate r into log(1 + r dt) / dt.
    rates = np.linalg.eigvals(np.reshape(matrix, (2, 2))).astype(complex)
    rates = np.sort(np.log1p(rates * model.dt) / model.dt)[::-1]
    assert_near(root.rates, rates.real)
    assert root.stable == (rates.real.max() < 0)
    assert root.diffusion.value[1, 1] == pytest.approx((sigmas[1] * 1e4) ** 2, rel=0.2)


def test_start_on_a_bound():
    assert_near(search(Cubic(powers=(0.5, -1, 0, 0), low=0.0), 0.0, 0.02).x, 0.5)


def test_whole_numbers_near_zero_are_never_lifted_below_it():
    root = search(Counts(), 0, 0.25)
    assert_near(root.x, 3.4)
    assert_near(root.rates, -1)


def test_infeasible_starts_are_never_lifted():
    @attrs.frozen(kw_only=True)
    class Walled(Plane):
        def feasible(self, x):
            return x[0] + x[1] <= -0.9

        def lift(self, x, t, rng):
            return x[0], x[1] if x[0] + x[1] <= -0.9 else math.nan

    assert_near(search(Walled(), [0.6, -2.2], 0.03).x, [1, -2])


def test_a_budget_alone_is_spent():
    sampler = eq.Sampler(WELL, rng=0, budget=2000)
    root = eq.find_root(sampler, 0.9)
    assert 1950 < root.cost.micro_time <= 2000
    assert_near(root.x, HIGH)
    assert root.x.half_width[0] < 1.6 * 1.96 * math.sqrt(0.095 / 2000) / 2.55


def test_requests_depend_on_neither_workers_nor_budget():
    samplers = eq.Sampler(WELL, rng=3, workers=1), eq.Sampler(WELL, rng=3, workers=3, budget=1e9)
    first, second = (eq.find_root(sampler, 0.9, tol=0.01) for sampler in samplers)
    assert first.x == second.x
    assert first.cost == second.cost


def test_memory_is_bounded_by_banking_the_fits(monkeypatch):
    monkeypatch.setattr("eqfree.drivers.survey.survey.POOL_VALUES", 40_000)
    root = eq.find_root(eq.Sampler(WELL, rng=0, black_box=True), 0.9, tol=0.004)
    assert max(np.diff([step.bursts for step in root.history])) < 1500
    assert_near(root.x, HIGH)
    # Banked fits must neither overstate what the bursts can tell, nor lose most of it.
    # The variance itself is good to 9%.
    assert 0.73 < root.x.stderr[0] ** 2 / (0.095 / root.cost.micro_time / 2.55**2) < 2.5
    assert_near(root.diffusion, 0.095 / 1.01**2)


@pytest.mark.parametrize("sigma", [0.0, 0.3])
@pytest.mark.parametrize("powers", [(1, 0, 0, 0), (1, 0, 1, 0), (0.05, 0, 1, 0)])
def test_a_drift_with_no_root_is_refused(powers, sigma):
    with pytest.raises(eq.ConvergenceError, match="No root") as caught:
        search(Cubic(powers=powers, sigma=sigma), 0.5, 0.02)
    assert not caught.value.result.converged
    assert np.isnan(caught.value.result.x.value).all()
    assert caught.value.result.history


@pytest.mark.parametrize("sigma", [0.0, 0.3])
def test_a_drift_that_is_zero_everywhere_is_refused(sigma):
    with pytest.raises(eq.ConvergenceError, match="no isolated root"):
        search(Cubic(powers=(0, 0, 0, 0), sigma=sigma), 0.5, 0.02)


def test_a_root_outside_the_bounds_is_refused():
    with pytest.raises(eq.ConvergenceError):
        search(Cubic(powers=(-1, -1, 0, 0), low=0.0), 1.0, 0.02)


@pytest.mark.parametrize("good_lift", [True, False])
def test_scales_that_are_too_close_are_refused(good_lift):
    with pytest.raises(eq.ScaleError, match="too close") as caught:
        search(attrs.evolve(WELL, eps=0.5, good_lift=good_lift), 0.9, 0.01)
    assert caught.value.result.cost.bursts > 0


def test_a_blow_up_is_named():
    with pytest.raises(eq.SimulationError, match=r"NaN|infinity") as caught:
        search(WELL, 100.0, 0.01)
    assert not caught.value.result.converged


def test_a_spent_budget_leaves_an_honest_partial_result():
    with pytest.raises(eq.BudgetExceeded) as caught:
        eq.find_root(eq.Sampler(WELL, rng=0, budget=1000), 0.9, tol=0.0002)
    partial = caught.value.result
    assert partial.cost.micro_time <= 1000
    assert partial.x.half_width[0] > 0.0002
    assert_near(partial.x, HIGH)


def test_a_forced_model_is_sent_to_find_orbit():
    with pytest.raises(eq.InputError, match=r"depends on time.*find_orbit"):
        search(Cubic(forcing=0.05), 0.9, 0.02)


def test_a_simulator_with_a_seed_of_its_own_is_stopped():
    @attrs.frozen(kw_only=True)
    class Frozen(eq.MicroModel):
        dt: float = 0.01

        def simulate(self, x, times, rng):
            path, own = [x[0]], np.random.default_rng(7)
            for decay in np.exp(-np.diff(times)):
                path.append(path[-1] * decay + 0.3 * math.sqrt(1 - decay**2) * own.normal())
            return path

    with pytest.raises(eq.SimulationError, match="every seed"):
        search(Frozen(), 0.5, 0.02)


@pytest.mark.parametrize(
    ("x0", "tol", "cause"),
    [(0.9, -1, "positive"), (0.9, None, "budget"), (0.9, [1, 1], "tol"), (math.nan, 1, "NaN")],
)
def test_bad_arguments_are_named(x0, tol, cause):
    with pytest.raises(eq.InputError, match=cause):
        search(WELL, x0, tol)


def test_an_estimators_drift_steers_the_search():
    @attrs.frozen
    class Tilted(eq.LeastSquares):
        def drift(self, bursts, basis):
            fitted = super().drift(bursts, basis)
            values = fitted.values.copy()
            values[0] += 0.5
            return eq.Coefficients.from_covariance(values, fitted.covariance)

    truth = np.roots([-1, 0, 1, 0.7]).real.max()
    assert_near(search(Cubic(), 0.9, 0.02, estimator=Tilted()).x, truth)


def test_an_estimators_diffusion_sets_the_design_and_is_reported():
    seen = []

    @attrs.frozen
    class Spy(eq.LeastSquares):
        def recording_step(self, dt):
            return dt

        def diffusion(self, bursts):
            seen.append(bursts.step)
            return eq.Estimate.symmetric([[0.81]], 0.01)

    model = Cubic(powers=(0.5, -1, 0, 0))
    plain, spied = search(model, 0.4, 0.01), search(model, 0.4, 0.01, estimator=Spy())
    assert spied.diffusion.value[0, 0] == 0.81
    assert seen == pytest.approx([model.dt] * len(seen))
    assert spied.scales.radius[0] == pytest.approx(3 * plain.scales.radius[0], rel=0.4)
    assert [step.bursts for step in spied.history] != [step.bursts for step in plain.history]


def test_a_callback_watches_and_stops_the_search(caplog):
    seen = []

    def watch(partial):
        seen.append(partial.cost.bursts)
        return len(seen) == 2

    with caplog.at_level(logging.INFO, "eqfree"):
        root = search(WELL, 0.9, 0.001, callback=watch)
    assert not root.converged
    assert seen == [step.bursts for step in root.history]
    assert "batch 2" in caplog.text


def test_the_burst_length_can_be_overridden():
    assert search(WELL, 0.9, 0.02, burst=0.16).scales.burst == pytest.approx(0.16)


def test_global_random_state_is_untouched():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    search(WELL, 0.9, 0.05, seed=None)
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


@attrs.frozen(kw_only=True)
class Saturating(eq.SDEModel):
    """A drift of height * tanh(steepness x) - leak x, which no low polynomial fits."""

    height: float
    steepness: float
    leak: float
    dt: float = 0.002

    def drift(self, z, t):
        return (self.height * math.tanh(self.steepness * z[0]) - self.leak * z[0],)

    def noise(self, z, t):
        return (0.3,)


@pytest.mark.parametrize(
    ("height", "steepness", "leak", "x0"),
    [(-1, 5, 0, -5.0), (-1.5, 0.7, 0, -20.0), (1.5, 5, 1, 0.45)],
    ids=["across a plateau", "from far away", "against Newton's direction"],
)
def test_a_saturating_drift_leads_to_the_nearest_root(height, steepness, leak, x0):
    model = Saturating(height=height, steepness=steepness, leak=leak)
    assert_near(search(model, x0, 0.02).x, 0)


def test_a_first_burst_that_outlasts_the_slow_scale_is_shortened():
    assert_near(
        search(attrs.evolve(Plane(matrix=(-1, 0, 0, -1)), dt=0.4), [1.2, -2], 0.03).x, [1, -2]
    )
