"""Streams, starts, cost and budget."""

import attrs
import numpy as np
import pytest

import eqfree as eq

TIMES = np.linspace(0, 0.2, 5)


@attrs.frozen(kw_only=True)
class Walk(eq.MicroModel):
    speed: float = 0.0
    dt: float = 0.01

    def simulate(self, x, times, rng):
        moves = self.speed * np.diff(times) + np.sqrt(np.diff(times)) * rng.normal(
            size=times.size - 1
        )
        return x + np.append(0, np.cumsum(moves))[:, None]


@pytest.fixture(params=["python", "compiled"])
def model(request):
    return Walk() if request.param == "python" else eq.load_model("double-well")


def test_each_call_is_fresh_and_a_named_stream_repeats(model):
    sampler = eq.Sampler(model, rng=0)
    first, second, named, again = (
        sampler.sample(0.5, TIMES, 4, stream=s) for s in (None, None, "a", "a")
    )
    assert (first.paths[:, 1:] != second.paths[:, 1:]).all()
    assert np.array_equal(named.paths, again.paths)
    assert len(set(eq.Bursts.concatenate([first, second, named, again]).groups)) == 12


def test_many_starts_are_laid_out_start_by_start(model):
    bursts = eq.Sampler(model, rng=0).sample([[0], [1], [1]], TIMES, 2)
    assert bursts.paths.shape == (6, 5, 1)
    assert bursts.starts[:, 0].tolist() == bursts.paths[:, 0, 0].tolist() == [0, 0, 1, 1, 1, 1]
    assert len(set(bursts.paths[:, -1, 0])) == len(set(bursts.groups)) == 6


def test_common_labels_share_noise():
    bursts = eq.Sampler(Walk(), rng=0).sample([[0], [5], [9]], TIMES, 2, common=[0, 0, 1])
    np.testing.assert_allclose(bursts.paths[2:4] - bursts.paths[:2], 5)
    assert (bursts.groups - bursts.groups[0]).tolist() == [0, 1, 0, 1, 2, 3]


def test_with_params_shares_noise_cost_and_budget():
    sampler = eq.Sampler(Walk(), rng=0, budget=5)
    moved = sampler.with_params(speed=2).sample(0, TIMES, 10, stream=1).paths
    still = sampler.sample(0, TIMES, 10, stream=1).paths
    np.testing.assert_allclose((moved - still)[:, -1], 0.4)
    with pytest.raises(eq.BudgetExceeded):
        sampler.with_params(speed=1).sample(0, TIMES, 10)
    assert (sampler.cost.bursts, sampler.cost.micro_time) == (20, pytest.approx(4))


def test_a_seed_sequence_is_left_unchanged_and_entropy_repeats_a_run():
    seed = np.random.SeedSequence(7)
    first, second = (eq.Sampler(Walk(), rng=seed).sample(0, TIMES, 3) for _ in range(2))
    third = eq.Sampler(Walk(), entropy=first.provenance.entropy).sample(0, TIMES, 3)
    assert np.array_equal(first.paths, second.paths)
    assert np.array_equal(first.paths, third.paths)


def test_an_angle_is_unwrapped_from_its_start():
    @attrs.frozen(kw_only=True)
    class Wheel(eq.MicroModel):
        dt: float = 0.05
        variables = (eq.Variable("angle", period=360),)

        def simulate(self, x, times, rng):
            return (x[0] + 2000 * times) % 360

    paths = eq.Sampler(Wheel()).sample(-10, TIMES, 1).paths
    np.testing.assert_allclose(paths[0, :, 0], [-10, 90, 190, 290, 390])


def test_the_bar_shows_only_when_asked_or_watched(capsys):
    eq.Sampler(Walk()).sample(0, TIMES, 5)
    assert capsys.readouterr().err == ""
    eq.Sampler(Walk(), progress=True).sample(0, TIMES, 5)
    assert "micro time" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("x", "times", "n", "cause"),
    [
        (np.nan, TIMES, 1, "NaN"),
        (0, [0.2, 0.1], 1, "increase"),
        (0, [0.0], 1, "later time"),
        (0, TIMES, 0, "n must"),
        (0, TIMES, 10**12, "limit"),
    ],
)
def test_bad_requests_are_named(x, times, n, cause):
    with pytest.raises(eq.InputError, match=cause):
        eq.Sampler(Walk()).sample(x, times, n)
