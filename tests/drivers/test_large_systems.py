"""find_root and trace_branch with many variables, against closed forms and direct solves."""

import attrs
import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import fsolve

import eqfree as eq
from eqfree_models.bratu import LIMIT_FOLD, Bratu
from eqfree_models.fitzhugh_nagumo import FitzHughNagumo

SIZE = 24
LAPLACIAN = np.eye(SIZE, k=1) + np.eye(SIZE, k=-1) - 2 * np.eye(SIZE)
RAMP = np.linspace(1.0, 2.0, SIZE)


@attrs.frozen(kw_only=True)
class Chain(eq.MicroModel):
    """dx = (source RAMP - x^2 + Laplacian x / 2) dt + sigma dW, less a pool that the lift omits.

    With ``pool``, x swaps quickly with a hidden pool of that relative size, which starts empty.
    """

    source: float = 1.0
    sigma: float = 0.0
    pool: float = 0.0
    unit: float = 1.0
    forcing: float = 0.0
    frozen: bool = False
    dt: float = 0.01

    def simulate(self, x, times, rng):
        rng = np.random.default_rng(0) if self.frozen else rng
        counts, x, hidden = self.step_counts(times), x / self.unit, 0.0
        kicks = self.sigma * self.dt**0.5 * rng.standard_normal((counts[-1], SIZE))
        path = [x]
        for step, kick in enumerate(kicks):
            source = self.source + self.forcing * np.sin(times[0] + step * self.dt)
            flux = 0.4 * (self.pool * x - hidden)
            x = x + self.dt * (source * RAMP - x**2 + LAPLACIAN @ x / 2) + kick - flux
            hidden = hidden + flux
            path.append(x)
        return self.unit * np.array(path)[counts]


CHAIN_ROOT = fsolve(lambda x: RAMP - x**2 + LAPLACIAN @ x / 2, np.ones(SIZE), xtol=1e-12)
CHAIN_RATES = np.linalg.eigvalsh(LAPLACIAN / 2 - np.diag(2 * CHAIN_ROOT))[::-1]


@attrs.frozen(kw_only=True)
class Linear(eq.MicroModel):
    """x' = A (x - 1), solved exactly. A has the eigenvalues gain +- 2i, decay, and -3 to -40."""

    gain: float = -0.5
    decay: float = -1.0
    dt: float = 0.01

    def simulate(self, x, times, rng):
        matrix = np.diag([self.gain, self.gain, self.decay, *np.linspace(-3, -40, SIZE - 3)])
        matrix[0, 1], matrix[1, 0], matrix[0, 5:] = 2.0, -2.0, 0.5
        step, path = expm(matrix * (times[1] - times[0])), [x - 1]
        for _ in times[1:]:
            path.append(step @ path[-1])
        return np.add(path, 1)


@attrs.frozen(kw_only=True)
class Ringing(eq.MicroModel):
    """x' = A (x - 1), where all but two modes ring far faster than a burst is recorded."""

    dt: float = 0.01

    def simulate(self, x, times, rng):
        rates = np.r_[-1 + 1j, -2 + 1j * np.linspace(100, 250, SIZE // 2 - 1)]
        modes = np.fft.fft((x - 1).view(complex)) * np.exp(np.outer(times - times[0], rates))
        return 1 + np.fft.ifft(modes).view(float)


@attrs.frozen(kw_only=True)
class Tethered(Chain):
    """A lift that only works near its reference."""

    reference: tuple[float, ...] = (2.0,) * SIZE

    def simulate(self, x, times, rng):
        if np.abs(x - self.reference).max() > 0.5:
            raise ValueError("too far from the reference")
        return Chain.simulate(self, x, times, rng)

    def renewed(self, x, rng):
        return attrs.evolve(self, reference=tuple(x))


@attrs.frozen(kw_only=True)
class Cascade(eq.MicroModel):
    """x' = 1.2 (previous - 1) - (x - 1): one rate of -1, with a single eigenvector."""

    dt: float = 0.01

    def simulate(self, x, times, rng):
        matrix = 1.2 * np.eye(SIZE, k=-1) - np.eye(SIZE)
        return 1 + expm(np.multiply.outer(times - times[0], matrix)) @ (x - 1)


@attrs.frozen(kw_only=True)
class Crowd(eq.MicroModel):
    """Noisy sites that are pulled to their mean m, with m' = c + gain m - m^3."""

    c: float = 0.0
    gain: float = 1.0
    sigma: float = 0.03
    dt: float = 0.04

    def simulate_many(self, starts, times, rng):
        counts, path = self.step_counts(times), [starts]
        for kick in self.sigma * self.dt**0.5 * rng.standard_normal((counts[-1], *starts.shape)):
            x, m = path[-1], path[-1].mean(axis=1, keepdims=True)
            path.append(x + self.dt * (self.c + self.gain * m - m**3 + 3 * (m - x)) + kick)
        return np.swapaxes(path, 0, 1)[:, counts]

    def simulate(self, x, times, rng):
        return self.simulate_many(x[None], times, rng)[0]


def root_of(model, x0=None, tol=1e-6, seed=0, budget=None, **options):
    x0 = np.ones(SIZE) if x0 is None else x0
    return eq.find_root(eq.Sampler(model, rng=seed, budget=budget), x0, tol=tol, **options)


@pytest.mark.parametrize("upper", [False, True])
def test_bratu_root_and_rates_match_a_direct_solve(upper):
    model = Bratu(points=60)
    root = root_of(model, 1.1 * model.limit_profile(upper))
    second = 61**2 * (np.eye(60, k=1) + np.eye(60, k=-1) - 2 * np.eye(60))
    exact = model.limit_profile(upper)
    for _ in range(6):
        jacobian = second + np.diag(3 * np.exp(exact))
        exact = exact - np.linalg.solve(jacobian, second @ exact + 3 * np.exp(exact))
    assert root.x.covers(exact).all()
    assert root.x.half_width.max() <= 1e-6
    step = np.linalg.solve(
        np.eye(60) - model.dt * second, np.diag(1 + 3 * model.dt * np.exp(exact))
    )
    rates = np.log(np.sort(np.linalg.eigvals(step).real)[::-1][:4]) / model.dt
    assert root.rates.covers(rates).all()
    assert root.stable is (not upper)
    assert root.jacobian is None


def test_bursts_do_not_grow_with_the_mesh():
    coarse, fine = (root_of(Bratu(points=n), np.zeros(n)).cost.bursts for n in (100, 1600))
    assert fine < 1.2 * coarse


def test_lattice_boltzmann_front_has_the_mean_of_the_whole_lattice_map():
    model = FitzHughNagumo()
    root = root_of(model, model.front())
    assert root.x.value[:200].mean() == pytest.approx(-0.243171, abs=1e-6)
    assert root.stable


def test_a_lift_that_loses_half_the_state_leaves_no_bias():
    root = root_of(Chain(pool=1.0), 2 * np.ones(SIZE), tol=1e-5)
    assert root.x.covers(CHAIN_ROOT).all()
    # Half of every change is in the pool, which halves the rates.
    assert root.rates.value[0] == pytest.approx(CHAIN_RATES[0] / 2, rel=0.02)


def test_complex_rates_of_a_non_normal_system():
    root = root_of(Linear(gain=0.3), np.zeros(SIZE))
    assert root.rates.covers([0.3, 0.3, -1, -3]).all()
    assert root.frequencies.covers([2, -2, 0, 0]).all()
    assert root.stable is False


def test_noisy_intervals_cover():
    roots = [root_of(Chain(sigma=0.1, dt=0.02), tol=0.02, seed=seed) for seed in range(3)]
    scores = np.concatenate([(root.x.value - CHAIN_ROOT) / root.x.stderr for root in roots])
    # The root mean square of 72 nearly independent scores has a standard error of 0.09.
    assert np.sqrt(np.mean(scores**2)) == pytest.approx(1, abs=0.3)
    assert all(root.x.half_width.max() <= 0.02 for root in roots)
    assert all(
        abs(root.rates.value[0] - CHAIN_RATES[0]) < 3 * root.rates.stderr[0] for root in roots
    )


def test_cancelled_noise_beats_the_black_box_limit():
    @attrs.frozen(kw_only=True)
    class Sites(eq.SDEModel):
        dt: float = 0.005

        def drift(self, z, t):
            return RAMP - np.array(z) ** 2

        def noise(self, z, t):
            return 0.2 * np.array(z)

    root = root_of(Sites(), tol=1e-3)
    assert (np.abs(root.x.value - np.sqrt(RAMP)) < 4.5 * root.x.stderr).all()
    # At each site the noise is 0.2 x and the slope is 2 x.
    assert root.cost.micro_time < (1.96 * 0.1 / 1e-3) ** 2 / 5


def test_ringing_is_not_taken_for_frozen_noise():
    assert root_of(Ringing(), RAMP).x.covers(1.0).all()


def test_a_cascade_has_a_root_though_its_rates_are_vague():
    root = root_of(Cascade(), np.zeros(SIZE))
    assert root.x.covers(1.0).all()
    assert root.rates.covers(-1.0).all()


@pytest.mark.parametrize("sigma", [0.0, 0.02])
def test_a_reference_follows_the_search(sigma):
    root = root_of(Tethered(sigma=sigma, dt=0.02), 2 * np.ones(SIZE), tol=0.01)
    assert (np.abs(root.x.value - CHAIN_ROOT) < 4.5 * root.x.stderr).all()


def test_a_reference_follows_the_branch():
    sampler = eq.Sampler(Tethered(dt=0.02), rng=0)
    branch = eq.trace_branch(sampler, 2 * np.ones(SIZE), "source", (1, 4), tol=1e-3)
    end = fsolve(lambda x: 4 * RAMP - x**2 + LAPLACIAN @ x / 2, np.ones(SIZE), xtol=1e-12)
    assert branch.x[-1].covers(end).all()


def test_the_ghost_of_a_noisy_fold_is_no_root():
    root = root_of(Crowd(c=0.39), np.full(SIZE, -0.7), tol=0.03)
    only_root = np.roots([-1, 0, 1, 0.39]).real.max()
    assert (np.abs(root.x.value - only_root) < 4.5 * root.x.stderr).all()


def test_a_noisy_pitchfork_is_one_event_and_the_rates_hold_at_the_bounds():
    sampler = eq.Sampler(Crowd(gain=-0.3, sigma=0.01), rng=0)
    branch = eq.trace_branch(sampler, np.zeros(SIZE), "gain", (-0.3, 0.4), tol=0.03)
    (event,) = branch.events
    assert event.kind == "branch"
    assert abs(event.parameter.value) < 4 * event.parameter.stderr
    assert branch.parameter[[0, -1]] == pytest.approx([-0.3, 0.4])
    rates = np.log1p(0.04 * branch.parameter) / 0.04
    assert (np.abs(branch.rates.value[:, 0] - rates) < 4.5 * branch.rates.stderr[:, 0]).all()


def test_units_do_not_matter():
    unit = 2.0**-30
    plain, scaled = (root_of(Chain(unit=u), u * np.ones(SIZE), tol=u * 1e-6) for u in (1.0, unit))
    assert scaled.cost.bursts == plain.cost.bursts
    np.testing.assert_array_equal(scaled.x.low, unit * plain.x.low)


def test_a_budget_is_spent_or_reported():
    model = Chain(sigma=0.1, dt=0.02)
    root = root_of(model, tol=None, budget=900)
    assert 0.6 * 900 < root.cost.micro_time <= 900
    assert (np.abs(root.x.value - CHAIN_ROOT) < 4.5 * root.x.stderr).all()
    with pytest.raises(eq.BudgetExceeded) as caught:
        root_of(model, tol=1e-4, budget=60)
    assert not caught.value.result.converged


def test_a_callback_stops_the_search():
    root = root_of(Chain(), callback=lambda partial: True)
    assert not root.converged
    assert len(root.history) == 1


@pytest.mark.parametrize(
    ("model", "error", "words"),
    [
        (Bratu(points=SIZE, heating=4.0), eq.ConvergenceError, "No root"),
        (Linear(decay=0.0), eq.ConvergenceError, "no isolated root"),
        (Chain(forcing=0.3), eq.InputError, "depends on time"),
        (Chain(sigma=0.1, frozen=True), eq.SimulationError, "noisy path for every seed"),
    ],
)
def test_a_model_with_no_honest_root_is_refused(model, error, words):
    with pytest.raises(error, match=words) as caught:
        root_of(model, tol=1e-3)
    assert np.isnan(caught.value.result.x.value).all()


def test_what_cannot_be_done_is_refused_at_once():
    with pytest.raises(eq.InputError, match="limit is 20,000"):
        root_of(Bratu(points=20_001), np.zeros(20_001))
    with pytest.raises(eq.InputError, match="no effect"):
        root_of(Chain(), estimator=eq.PVariation())


def test_bratu_fold_matches_shooting():
    model = Bratu(points=31)
    branch = eq.trace_branch(eq.Sampler(model, rng=0), np.zeros(31), "heating", (3, 4), tol=1e-4)

    def end_and_slope(unknowns):
        """March from the peak to the wall, with the derivative by the peak."""
        peak, heating = unknowns
        here, source = (
            np.array([peak, 1.0]),
            lambda u: heating / 32**2 * np.exp(u[0]) * np.array([1, u[1]]),
        )
        after = here - source(here) / 2
        for _ in range(15):
            here, after = after, 2 * after - here - source(after)
        return after

    peak, heating = fsolve(end_and_slope, [1.2, 3.5], xtol=1e-13)
    (fold,) = branch.events
    assert fold.kind == "fold"
    assert fold.parameter.covers(heating)
    assert fold.x[15].covers(peak)
    assert fold.parameter.value == pytest.approx(LIMIT_FOLD, rel=0.005)
    assert branch.stable[: fold.index].all()
    assert not branch.stable[fold.index :].any()


@pytest.mark.parametrize(("parameter", "kind"), [("gain", "hopf"), ("decay", "branch")])
def test_a_rate_that_passes_zero_is_one_event(parameter, kind):
    sampler = eq.Sampler(Linear(), rng=0)
    (event,) = eq.trace_branch(sampler, np.zeros(SIZE), parameter, (-1, 0.4), tol=1e-3).events
    assert event.kind == kind
    assert event.parameter.covers(0.0)
    assert kind != "hopf" or event.frequency.covers(2.0)
