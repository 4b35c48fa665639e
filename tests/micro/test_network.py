"""Reaction networks against closed forms and the master equation."""

import itertools
import math

import attrs
import numpy as np
import pytest
from scipy import linalg, optimize, stats

import eqfree as eq
from eqfree_models.co_oxidation import COOxidation, COOxidationWithInert
from eqfree_models.curie_weiss import CurieWeiss
from eqfree_models.schloegl import Schloegl

LEVEL = 1e-3


@attrs.frozen(kw_only=True)
class BirthDeath(eq.ReactionNetwork):
    birth: float = 0.0
    death: float = 1.0
    leak: float = 0.0
    pairs: float = 0.0
    stoichiometry = ((1,), (-1,))

    def propensities(self, n, t):
        return self.birth + self.pairs * n[0] ** 2, self.death * n[0] + self.leak


@attrs.frozen(kw_only=True)
class Forced(BirthDeath):
    def propensities(self, n, t):
        return 20 * (1 + math.sin(3 * t)), n[0]


@attrs.frozen(kw_only=True)
class Bounded(Forced):
    ceiling: float = 40.0

    def propensity_bounds(self, n):
        return self.ceiling, n[0]


@attrs.frozen(kw_only=True)
class Dimerisation(eq.ReactionNetwork):
    stoichiometry = ((0, -2, 1), (0, 2, -1), (1, 0, 0), (-1, 0, 0))
    variables = tuple(map(eq.Variable, ("solvent", "monomer", "dimer")))

    def propensities(self, n, t):
        return n[1] * (n[1] - 1), n[2], 1.0, n[0]


def sample(model, x, times, n, **options):
    return eq.Sampler(model, rng=0).sample(x, times, n, **options).paths


def chi_square_level(indices, probabilities):
    """Compare sampled states with their law, pooling the states that are expected rarely."""
    seen = np.bincount(indices.astype(int), minlength=len(probabilities))
    expected = probabilities * len(indices)
    common = expected >= 10
    seen, expected = seen[: len(expected)][common], expected[common]
    pooled = [np.append(part, len(indices) - part.sum()) for part in (seen, expected)]
    return stats.chisquare(*pooled).pvalue


def master_equation(model, states, start, duration):
    index = {state: row for row, state in enumerate(states)}
    generator = np.zeros((len(states), len(states)))
    for state, row in index.items():
        for change, rate in zip(model.stoichiometry, model.propensities(state, 0.0), strict=True):
            if (target := tuple(np.add(state, change))) in index:
                generator[row, index[target]] += rate
                generator[row, row] -= rate
    return linalg.expm(generator * duration)[index[start]]


@pytest.mark.parametrize("outputs", [2, 50])
def test_death_process_is_binomial_on_any_grid(outputs):
    ends = sample(BirthDeath(), 100, np.linspace(0, 1, outputs), 50_000)[:, -1, 0]
    assert ends.mean() == pytest.approx(36.79, abs=4 * math.sqrt(23.25 / ends.size))
    assert ends.var() == pytest.approx(23.25, abs=4 * 23.25 * math.sqrt(2 / ends.size))
    assert chi_square_level(ends, stats.binom.pmf(range(101), 100, math.exp(-1))) > LEVEL


def test_schloegl_follows_its_master_equation():
    law = master_equation(Schloegl(), [(n,) for n in range(600)], (250,), 0.3)
    assert chi_square_level(sample(Schloegl(), 250, [0, 0.3], 50_000)[:, 1, 0], law) > LEVEL


def test_two_species_follow_their_joint_master_equation():
    model = COOxidation(sites=12)
    law = master_equation(model, list(itertools.product(range(13), repeat=2)), (3, 3), 0.7)
    ends = np.rint(12 * sample(model, [0.25, 0.25], [5, 5.7], 200_000)[:, 1])
    assert chi_square_level(ends @ [13, 1], law) > LEVEL


def test_forced_births_are_exact_given_bounds():
    # Survivors of a Poisson stream are Poisson, with mean m' = 20 (1 + sin 3t) - m.
    def periodic(t):
        return 20 + 2 * (math.sin(3 * t) - 3 * math.cos(3 * t))

    law = stats.poisson.pmf(range(80), periodic(3.5) - periodic(2) * math.exp(-1.5))
    assert chi_square_level(sample(Bounded(), 0, [2, 3.5], 100_000)[:, 1, 0], law) > LEVEL


def test_a_path_depends_on_neither_grid_nor_workers_nor_compiling():
    starts, times = [[85.5], [570.0]], np.linspace(0, 0.02, 41)
    dense = sample(Schloegl(), starts, times, 3000)
    alone = eq.Sampler(Schloegl(), rng=0, workers=1).sample(starts, times[::20], 3000).paths
    np.testing.assert_array_equal(alone, dense[:, ::20])
    np.testing.assert_array_equal(sample(Schloegl(jit=False), 85.5, times, 70), dense[:70])


def test_shared_noise_cancels_in_a_difference():
    paths = sample(Schloegl(), [[240], [260]], [0, 0.05], 4000, common=[0, 0])
    low, high = paths[:, 1, 0].reshape(2, -1)
    # The clocks drift apart by |a(x) - a(y)| t, a tenth of the a(x) t + a(y) t of separate noise.
    assert np.var(high - low) < 0.1 * (low.var() + high.var())


def test_default_lift_is_whole_unbiased_and_never_negative():
    starts = sample(BirthDeath(), 0.3, [0, 1], 40_000)[:, 0, 0]
    assert set(starts) == {0, 1}
    assert starts.mean() == pytest.approx(0.3, abs=4 * math.sqrt(0.21 / starts.size))
    assert BirthDeath().variables == (eq.Variable("x", bounds=(0, None)),)
    for model, x in ((BirthDeath(), -0.1), (Dimerisation(), [1, -1, 1])):
        with pytest.raises(eq.InputError, match="outside the model's domain"):
            sample(model, x, [0, 1], 1)


def test_an_absorbing_state_stays_and_has_a_waiting_time():
    assert not sample(BirthDeath(), 3, [0, 50, 1e9], 100)[:, 1:].any()
    assert BirthDeath(death=4.0).waiting_time([0], 0.0) == BirthDeath().waiting_time([0], 0.0) / 4
    assert BirthDeath().waiting_time([1000], 0.0) == pytest.approx(1e-3, rel=0.01)


@pytest.mark.parametrize("jit", [True, False])
def test_time_dependence_without_bounds_is_refused(jit):
    @attrs.frozen(kw_only=True)
    class Late(BirthDeath):
        def propensities(self, n, t):
            return (t if n[0] > 5 else 9.0), 0.0

    for model in (Forced(jit=jit), Late(jit=jit)):
        with pytest.raises(eq.InputError, match=r"depends on the time t.*propensity_bounds"):
            sample(model, 0, [0, 9], 2)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (BirthDeath(leak=1.0), r"led to the counts \[-1\]"),
        (BirthDeath(leak=-2.5), r"reaction 1 has the rate -0.5 for the counts \[2\]"),
        (BirthDeath(birth=math.nan), "reaction 0 has the rate nan"),
        (BirthDeath(birth=math.inf), "reaction 0 has the rate inf"),
        (BirthDeath(pairs=1.0), "explodes"),
        (Bounded(ceiling=30.0), "above its propensity_bounds"),
    ],
)
def test_a_faulty_rate_is_named(model, cause):
    with pytest.raises(eq.SimulationError, match=cause):
        sample(model, 10, [0, 100], 1)


def test_a_fault_after_the_last_time_is_not_one():
    assert sample(BirthDeath(leak=1.0), 5, [0, 1e-9], 100).min() == 5


def test_mistakes_in_a_definition_are_named():
    @attrs.frozen(kw_only=True)
    class Given(BirthDeath):
        stoichiometry: tuple = ((1,), (-1,))

        def lift(self, x, t, rng):
            return x

    for rows, cause in [
        ((1, -1), "a row for each reaction"),
        (((0.5,), (-1,)), "whole numbers"),
        (((1, -1),), "one for each row"),
        (((1,), (-1,), (2,)), "one for each row"),
    ]:
        with pytest.raises(eq.InputError, match=cause):
            sample(Given(stoichiometry=rows), 3, [0, 1], 1)
    with pytest.raises(eq.SimulationError, match="round_at_random"):
        sample(Given(jit=False), 3.5, [0, 1], 1)


def test_a_conserved_total_names_the_variable_to_drop_and_still_samples():
    with pytest.raises(eq.InputError, match=r"changes monomer \+ 2 dimer.*Drop dimer"):
        Dimerisation().check_coarse([1, 10, 0])
    assert (sample(Dimerisation(jit=False), [1, 10, 0], [0, 1], 3) @ [0, 1, 2] == 10).all()
    CurieWeiss().check_coarse([1.0])
    COOxidationWithInert().check_coarse([0, 0, 0])


def test_a_full_lattice_is_never_overfilled():
    starts = sample(COOxidation(sites=12), [0.37, 0.63], [0, 1e-9], 20_000)[:, 0]
    np.testing.assert_allclose(starts.sum(axis=1), 1)
    assert starts[:, 0].mean() == pytest.approx(0.37, abs=4 * 0.5 / 12 / math.sqrt(20_000))


def test_curie_weiss_moves_with_its_stated_drift_and_diffusion():
    model, duration = CurieWeiss(), 0.005
    moves = np.diff(sample(model, 0.5, [0, duration], 400_000)[:, :, 0])
    error = math.sqrt(model.limit_diffusion(0.5) / duration / moves.size)
    assert moves.mean() / duration == pytest.approx(model.limit_drift(0.5), abs=4 * error)
    assert moves.var() / duration == pytest.approx(model.limit_diffusion(0.5), rel=0.015)


def test_bundled_networks_have_their_stated_roots_and_bifurcations():
    for root in (84.79016, 248.35363, 569.85621):
        assert optimize.newton(Schloegl().limit_drift, root + 5) == pytest.approx(root, abs=1e-5)
    assert optimize.newton(CurieWeiss().limit_drift, 0.8) == pytest.approx(0.8579992, abs=1e-7)
    assert CurieWeiss(b=1.00099).limit_drift(1e-4) < 0 < CurieWeiss(b=1.00101).limit_drift(1e-4)
    fold = COOxidation(beta=2.5223265, sites=10**9).limit_drift([0.36117, 0.33096])
    np.testing.assert_allclose(fold, 0, atol=1e-4)
    drift = COOxidationWithInert(beta=20.2394848, sites=10**9).limit_drift
    root = optimize.fsolve(drift, [0.3, 0.03, 0.6])
    rates = np.linalg.eigvals(optimize.approx_fprime(root, drift))
    assert np.abs(rates - 0.041372j).min() < 1e-5
