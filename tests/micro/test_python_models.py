"""MicroModel, simulate_many, SteppedModel and engines, and how their failures are reported."""

import math
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest

import eqfree as eq

TIMES = np.linspace(0, 1, 5)


def ou_paths(starts, times, rng):
    paths = [np.array(starts)]
    for step in np.diff(times):
        spread = math.sqrt((1 - math.exp(-2 * step)) / 2)
        paths.append(paths[-1] * math.exp(-step) + spread * rng.normal(size=np.shape(starts)))
    return np.stack(paths, axis=-2)


@attrs.frozen(kw_only=True)
class Vectorised(eq.MicroModel):
    dt: float = 0.25
    bursts_per_call: int = 16

    def simulate_many(self, starts, times, rng):
        assert len(starts) == self.bursts_per_call
        if (starts > 50).any():
            raise OverflowError("too far out")
        return ou_paths(starts, times, rng)


@attrs.frozen(kw_only=True)
class Stepped(eq.SteppedModel):
    dt: float = 0.25

    def lift(self, x, t, rng):
        return {"x": x, "unpicklable": threading.Lock()}

    def advance(self, state, t, duration, rng):
        state["x"][:] = ou_paths(state["x"], [t, t + duration], rng)[-1]
        return state

    def restrict(self, state):
        return state["x"]


@pytest.mark.parametrize("model", [Vectorised(), Stepped()])
def test_bursts_have_the_exact_law(model):
    count = 4000
    ends = eq.Sampler(model, rng=1).sample(2.0, TIMES, count).paths[:, -1, 0]
    variance = (1 - math.exp(-2)) / 2
    assert abs(ends.mean() - 2 / math.e) < 4 * math.sqrt(variance / count)
    assert abs(ends.var() / variance - 1) < 4 * math.sqrt(2 / count)
    assert len(set(ends)) == count


def test_a_vectorised_burst_does_not_depend_on_the_size_of_the_request():
    few, many = (eq.Sampler(Vectorised(), rng=1).sample(2.0, TIMES, n).paths for n in (5, 37))
    np.testing.assert_array_equal(few, many[:5])


def test_vectorised_starts_with_one_label_share_their_noise():
    bursts = eq.Sampler(Vectorised(), rng=1).sample([[0], [5], [1]], TIMES, 21, common=[0, 1, 0])
    first, other, second = bursts.paths[..., 0].reshape(3, 21, -1)
    np.testing.assert_allclose(second - first, np.tile(np.exp(-TIMES), (21, 1)))
    assert (other - first)[:, -1].std() > 0.3


def test_a_subclass_that_rewrites_simulate_is_not_run_by_its_base():
    @attrs.frozen(kw_only=True)
    class Resting(Vectorised):
        def simulate(self, x, times, rng):
            return np.full(len(times), 7.0)

    assert (eq.Sampler(Resting()).sample(0.0, TIMES, 3).paths == 7).all()


def test_an_exception_in_a_block_is_traced_to_its_start():
    with pytest.raises(eq.SimulationError, match=r"x = \[99.0\].*OverflowError: too far out"):
        eq.Sampler(Vectorised()).sample([[0], [1], [99], [2]], TIMES, 1)


def test_advance_gets_absolute_times_and_loses_no_step_to_rounding():
    @attrs.frozen(kw_only=True)
    class Counter(eq.SteppedModel):
        dt: float = 0.1

        def lift(self, x, t, rng):
            return 0, t

        def advance(self, state, t, duration, rng):
            return state[0] + int(duration / self.dt), t + duration

        def restrict(self, state):
            return state

    steps = np.arange(120).cumsum()
    path = eq.Sampler(Counter()).sample([0, 0], 3 + 0.1 * steps, 1).paths[0]
    np.testing.assert_array_equal(path[:, 0], steps)
    np.testing.assert_allclose(path[:, 1], 3 + 0.1 * steps)


def test_an_advance_that_returns_nothing_is_named():
    @attrs.frozen(kw_only=True)
    class Forgetful(Stepped):
        def advance(self, state, t, duration, rng):
            super().advance(state, t, duration, rng)

    with pytest.raises(eq.InputError, match="must return the state"):
        eq.Sampler(Forgetful()).sample(0.0, TIMES, 1)


FAULTS = {
    "ZeroDivisionError": lambda path: 1 / 0,
    "SystemExit": lambda path: sys.exit(3),
    "NaN": lambda path: path * np.nan,
    "infinity": lambda path: path + np.inf,
    r"shape \(4, 1\)": lambda path: path[:-1],
    "complex": lambda path: path * 1j,
    "None": lambda path: None,
}


@attrs.frozen(kw_only=True)
class Fragile(eq.MicroModel):
    fault: str
    dt: float = 0.25

    def simulate(self, x, times, rng):
        path = ou_paths(x, times, rng)
        return FAULTS[self.fault](path) if path.max() > 1.4 else path


@pytest.mark.parametrize("fault", FAULTS)
def test_a_rare_failure_is_never_dropped_and_its_line_replays_it(fault):
    healthy = eq.Sampler(Stepped(), rng=1).sample(0.25, TIMES, 300).paths
    culprit = np.argmax(healthy.max(axis=(1, 2)) > 1.4)
    assert culprit > 0
    model = Fragile(fault=fault)
    with pytest.raises(
        eq.SimulationError, match=rf"Burst {culprit}, from x = \[0.25\].*{fault}"
    ) as e:
        eq.Sampler(model, rng=1).sample(0.25, TIMES, 300)
    seed = re.search(r"model.replay\(\[0.25\], \[0.0, .*1.0\], seed='(.*)'\)", str(e.value))[1]
    with pytest.raises(eq.SimulationError, match=fault):
        model.replay([0.25], TIMES, seed=seed)
    np.testing.assert_array_equal(Stepped().replay([0.25], TIMES, seed=seed), healthy[culprit])


def test_plain_seeds_suit_other_simulators():
    rng = np.random.default_rng(0)
    seeds = [eq.plain_seed(rng) for _ in range(1000)]
    assert {type(seed) for seed in seeds} == {int}
    assert 1 <= min(seeds) < 2**25
    assert 2**31 - 2**25 < max(seeds) < 2**31


BUILT = []
OFFSET = 0.0


@attrs.frozen(kw_only=True)
class Engined(eq.MicroModel):
    level: float = 1.0
    dt: float = 0.25

    def build_engine(self):
        BUILT.append(self.level)
        return {"level": self.level + OFFSET}

    def simulate(self, x, times, rng):
        self.engine["x"] = x[0]
        time.sleep(1e-4)
        return np.full(len(times), self.engine["x"] + self.engine["level"])


def test_an_engine_is_built_once_and_again_only_after_a_change(monkeypatch):
    before = len(BUILT)
    sampler = eq.Sampler(Engined(level=3.0))
    for _ in range(3):
        assert (sampler.sample(0.0, TIMES, 20).paths == 3).all()
        assert (sampler.with_params(level=4.0).sample(0.0, TIMES, 20).paths == 4).all()
    assert len(BUILT) - before <= 3
    monkeypatch.setitem(globals(), "OFFSET", 10.0)
    assert (sampler.sample(0.0, TIMES, 2).paths == 13).all()


def test_threads_take_turns_on_an_engine():
    starts = np.arange(100.0)[:, None]
    with ThreadPoolExecutor(4) as pool:
        bursts = eq.Sampler(Engined(), workers=pool).sample(starts, TIMES, 1)
    np.testing.assert_array_equal(bursts.paths[:, -1], starts + 1)


def test_a_failure_of_a_large_state_is_short_and_can_be_replayed():
    @attrs.frozen(kw_only=True)
    class Wide(eq.MicroModel):
        dt: float = 1.0

        def simulate(self, x, times, rng):
            raise RuntimeError(f"{x.sum() + times.sum() + rng.random()} is too much")

    with pytest.raises(eq.SimulationError) as first:
        eq.Sampler(Wide()).sample(np.arange(500) / 7, np.arange(100) ** 2, 1)
    message = str(first.value)
    assert len(message) < 600
    with pytest.raises(eq.SimulationError) as again:
        eval(re.search(r"model\.replay.*", message)[0], {"model": Wide(), "error": first.value})
    assert str(again.value.__cause__) == str(first.value.__cause__)
