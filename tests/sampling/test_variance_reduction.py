"""Antithetic twins and martingales, against closed forms."""

import attrs
import numpy as np
import pytest

import eqfree as eq

TIMES = np.linspace(0, 0.5, 6)


@attrs.frozen(kw_only=True)
class Walk(eq.SDEModel):
    dt: float = 0.01

    def drift(self, z, t):
        return (0.0,)

    def noise(self, z, t):
        return (1.0,)


@attrs.frozen(kw_only=True)
class Arrivals(eq.ReactionNetwork):
    rate: float = 300.0
    death: float = 0.0
    stoichiometry = ((2,), (-1,))

    def propensities(self, n, t):
        return self.rate, self.death * n[0]


@attrs.frozen(kw_only=True)
class Roots(Arrivals):
    def lift(self, x, t, rng):
        return (np.rint(x[0] ** 2),)

    def restrict(self, n):
        return (np.sqrt(n[0]),)


@pytest.mark.parametrize("jit", [True, False])
def test_twins_run_on_negated_noise_in_one_group(jit):
    bursts = eq.Sampler(Walk(jit=jit), rng=0).sample(0, TIMES, 140, antithetic=True)
    assert bursts.paths[:, -1].std() > 0.5
    assert np.array_equal(bursts.paths[::2], -bursts.paths[1::2])
    assert np.array_equal(bursts.groups[::2], bursts.groups[1::2])
    assert np.unique(bursts.groups).size == 70


def test_bursts_are_independent_and_plain_unless_asked():
    bursts = eq.Sampler(Walk(), rng=0).sample(0, TIMES, 2000)
    ends = bursts.paths[:, -1, 0]
    assert abs(np.corrcoef(ends[::2], ends[1::2])[0, 1]) < 4 / np.sqrt(1000)
    assert eq.Sampler(Arrivals(), rng=0).sample(0, TIMES, 2).martingale is None


@pytest.mark.parametrize("jit", [True, False])
def test_a_poisson_process_less_its_martingale_is_a_straight_line(jit):
    sampler = eq.Sampler(Arrivals(jit=jit), rng=0)
    bursts = sampler.sample(5, TIMES, 70, stream=1, martingale=True)
    assert np.allclose(bursts.quiet_paths[..., 0], 5 + 600 * TIMES, rtol=1e-12)
    assert np.array_equal(bursts.paths, sampler.sample(5, TIMES, 70, stream=1).paths)


@pytest.mark.parametrize(("kind", "x"), [(Arrivals, 9), (Roots, 3)])
@pytest.mark.parametrize("rate", [0, 10])
def test_a_martingale_has_mean_zero_even_past_extinction(kind, x, rate):
    sampler = eq.Sampler(kind(rate=rate, death=6), rng=0)
    known = sampler.sample(x, TIMES, 20_000, martingale=True).martingale[:, 1:]
    assert (np.abs(known.mean(axis=0)) < 4 * known.std(axis=0) / np.sqrt(len(known))).all()


def test_a_store_gives_the_martingale_back(tmp_path):
    runs = [
        eq.Sampler(Arrivals(), rng=0, store=tmp_path).sample(5, TIMES, 9, martingale=True)
        for _ in range(2)
    ]
    for other in (runs[1], *eq.open_store(tmp_path)):
        assert np.array_equal(other.paths, runs[0].paths)
        assert np.array_equal(other.martingale, runs[0].martingale)


@pytest.mark.parametrize(
    ("model", "n", "option", "cause"),
    [
        (Walk(), 3, "antithetic", "must be even"),
        (Arrivals(), 2, "antithetic", "Arrivals is neither"),
        (Walk(), 2, "martingale", "needs a ReactionNetwork"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(model, n, option, cause):
    with pytest.raises(eq.InputError, match=cause):
        eq.Sampler(model).sample(1, TIMES, n, **{option: True})
