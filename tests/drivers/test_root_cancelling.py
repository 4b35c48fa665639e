"""find_root where the noise is cancelled, so that bias is the whole error, and at bounds."""

import math

import attrs
import numpy as np
import pytest
from scipy import optimize

import eqfree as eq
from eqfree.drivers.common.cancelling import Cancelling

WELL, SCHLOEGL = eq.load_model("double-well"), eq.load_model("schloegl")
HIGH = np.roots([-1, 0, 1, 0.2]).real.max()


@attrs.frozen(kw_only=True)
class Hill(eq.SDEModel):
    """A switch with a root at 1, under noise so strong that no polynomial spans it."""

    dt: float = 0.001

    def drift(self, z, t):
        return (z[0] ** 4 / (1 + z[0] ** 4) - 0.2 - 0.3 * z[0],)

    def noise(self, z, t):
        return (0.4,)


@attrs.frozen(kw_only=True)
class Stepped(eq.CompiledModel):
    """A curved drift with a root at 0, in steps that are not short."""

    dt: float = 0.02
    noise_size = 1

    def step(self, z, t, normals):
        x = z[0]
        return (x + (x * x - x - x**3) * self.dt + 0.4 * math.sqrt(self.dt) * normals[0],)


@attrs.frozen(kw_only=True)
class Logistic(eq.SDEModel):
    rate: float
    dt: float = 0.002
    variables = (eq.Variable("x", bounds=(0, None)),)

    def drift(self, z, t):
        return (z[0] * (self.rate - z[0]),)

    def noise(self, z, t):
        return (0.2 * math.sqrt(max(z[0], 0.0)),)


@attrs.frozen(kw_only=True)
class Prey(eq.ReactionNetwork):
    """Predators that cannot live on 200 prey."""

    stoichiometry = ((1, 0), (-1, 0), (-1, 1), (0, -1))

    def propensities(self, n, t):
        return 200.0, n[0], 0.002 * n[0] * n[1], n[1]


@attrs.frozen(kw_only=True)
class Even(eq.CompiledModel):
    """Noise that is the same for negated normals."""

    dt: float = 0.01
    noise_size = 2

    def step(self, z, t, normals):
        return (z[0] * (1 - self.dt) + 0.03 * normals[0] * normals[1],)


@attrs.frozen(kw_only=True)
class Unrepeatable(eq.MicroModel):
    """A double well with a slow hidden variable, lifted to 0. No two starts share noise."""

    dt: float = 0.01

    def simulate(self, x, times, rng):
        rng = np.random.default_rng([rng.integers(2**32), *x.view(np.uint32)])
        steps = np.rint((times - times[0]) / self.dt).astype(int)
        path, hidden = [float(x[0])], 0.0
        for kick in (0.03 * rng.normal(size=steps[-1])).tolist():
            now = path[-1]
            path.append(now + (hidden - now**3 + 0.2) * self.dt + kick)
            hidden += (now - hidden) * self.dt
        return np.array(path)[steps]


@attrs.frozen(kw_only=True)
class Isomers(eq.ReactionNetwork):
    """A slow total of two forms that swap quickly, lifted with none of the second."""

    stoichiometry = ((1, 0), (-1, 1), (1, -1), (0, -1))

    def propensities(self, n, t):
        return 50.0, 60 * n[0], 40 * n[1], n[1]

    def lift(self, x, t, rng):
        return self.round_at_random(x[0], rng), 0.0

    def restrict(self, n):
        return (n[0] + n[1],)


def search(model, x0, tol, **options):
    return eq.find_root(eq.Sampler(model, rng=0, **options), x0, tol=tol)


def assert_near(estimate, truth):
    assert (np.abs(estimate.value - truth) <= 4 * estimate.stderr).all()


@pytest.mark.parametrize(
    ("model", "x0", "tol", "truth", "slope", "diffusion"),
    [
        (WELL, 0.9, 0.001, HIGH, -2.5515, 0.095 / 1.01**2),
        (SCHLOEGL, 280, 0.5, 248.35363, 0.8764, SCHLOEGL.limit_diffusion(248.35363)),
    ],
)
def test_a_tight_root_costs_far_less_than_a_black_box_allows(
    model, x0, tol, truth, slope, diffusion
):
    root = search(model, x0, tol)
    assert_near(root.x, truth)
    assert_near(root.diffusion, diffusion)
    assert root.x.half_width[0] <= tol
    assert root.cost.micro_time < diffusion * (1.96 / (slope * tol)) ** 2 / 10


def test_twins_gain_under_multiplicative_noise():
    root = search(eq.load_model("noise-induced-drift"), 0.7, 0.05)
    assert_near(root.x, 0.487)
    assert root.cost.micro_time < 0.45 * (1.96 / (0.5 * 0.05)) ** 2


def test_a_black_box_sampler_pays_the_information_limit():
    assert search(WELL, 0.9, 0.005, black_box=True).cost.micro_time > 0.095 * (1.96 / 0.01276) ** 2


def test_a_poor_polynomial_is_not_taken_for_a_slow_transient():
    root = search(Hill(), 1.1, 0.002)
    assert root.x.covers(1.0).all()
    assert_near(root.jacobian, 0.7)


def test_a_root_is_where_one_step_has_no_mean_displacement():
    # The integral along the path would put it 0.0016 away.
    assert search(Stepped(), 0.1, 0.0003).x.covers(0.0).all()


@pytest.mark.parametrize("black_box", [False, True])
@pytest.mark.parametrize(("rate", "x0"), [(-0.7, 0.2), (1.0, 0.2), (1.0, 0.0)])
def test_extinction_is_found_exactly_with_its_rate(rate, x0, black_box):
    root = search(Logistic(rate=rate), x0, 0.005, black_box=black_box)
    assert root.x.value[0] == root.diffusion.value[0, 0] == 0
    assert root.stable is (rate < 0)
    assert_near(root.rates, rate)


def test_one_species_dies_out_while_another_settles():
    root = search(Prey(), [180, 20], 1.0)
    assert root.x.value[1] == 0
    assert_near(root.x, [200, 0])
    assert_near(root.rates, [-0.6, -1.0])


def test_a_root_near_an_absorbing_bound_is_not_moved_onto_it():
    model = eq.load_model("dying-epidemic", infection=1.02)
    truth = optimize.brentq(model.limit_drift, 0.001, 1)
    assert search(model, 0.05, 0.002).x.covers(truth).all()


def test_a_slow_rate_beside_a_fast_one_keeps_its_precision():
    root = search(eq.load_model("stiff-valley"), [0.3, 0.4], 0.01)
    assert_near(root.rates, [-1, -100])
    assert root.rates.half_width[0] < 0.05


def test_the_diffusion_allows_for_the_error_of_the_root():
    root = search(eq.load_model("noise-cliff"), 0.2, 0.04)
    assert_near(root.diffusion, 0.42**2)
    # The diffusion's slope at the root is 1.28.
    assert root.diffusion.stderr[0, 0] > 0.8 * root.x.stderr[0]


def test_twins_are_given_up_where_they_prove_a_loss():
    sampler, times = eq.Sampler(Even(), rng=0), np.linspace(0, 0.5, 3)
    trusted = Cancelling("antithetic", 1000.0)
    copies = trusted.sample(sampler, np.zeros((400, 1)), times)
    assert trusted.remeasured(list(copies)) == Cancelling()


def test_noise_that_twins_share_costs_no_more_than_a_black_box():
    costs = [search(Even(), 0.3, 0.02, black_box=box).cost.micro_time for box in (False, True)]
    assert costs[0] < 1.2 * costs[1]


def test_a_slow_hidden_variable_is_refused_without_common_noise():
    with pytest.raises(eq.ScaleError):
        search(Unrepeatable(), 0.9, 0.04)


@pytest.mark.parametrize("black_box", [False, True])
def test_fast_reactions_do_not_set_the_burst_length(black_box):
    root = search(Isomers(), 70, 2.0, black_box=black_box)
    assert_near(root.x, 50 + (50 + 40 * 50) / 60)
    assert root.scales.burst > 0.1
