"""The same bits wherever bursts run, and through the death of workers."""

import multiprocessing
import os
import pathlib
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import attrs
import numpy as np
import psutil
import pytest

import eqfree as eq

TIMES = np.linspace(0, 0.5, 6)


@attrs.frozen(kw_only=True)
class Walk(eq.MicroModel):
    dt: float = 0.1

    def simulate(self, x, times, rng):
        return x + rng.normal(size=(len(times), 1)).cumsum(axis=0)


@attrs.frozen(kw_only=True)
class Counts(Walk):
    """Poisson draws use up the generator at a pace that depends on all the block's starts."""

    def simulate_many(self, starts, times, rng):
        return rng.poisson(1 + starts, size=(len(starts), len(times)))


@attrs.frozen(kw_only=True)
class Compiled(eq.SDEModel):
    dt: float = 0.1

    def drift(self, z, t):
        return (-z[0],)

    def noise(self, z, t):
        return (1.0,)


def paths_on(workers, model, **options):
    with eq.Sampler(model, rng=1, workers=workers, **options) as sampler:
        calls = [sampler.sample([[0], [30], [2]], TIMES, 70, common=[0, 1, 0]) for _ in range(2)]
        assert sampler.cost.bursts == 420
    return np.array([bursts.paths for bursts in calls])


@pytest.fixture(scope="module")
def dask():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(n_workers=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("model", [Walk(), Counts(), Compiled()])
def test_all_workers_give_the_same_bits(model, dask):
    expected = paths_on(None, model)
    with ThreadPoolExecutor(3) as threads:
        for workers in (1, 2, threads, dask.get_executor(pure=False)):
            np.testing.assert_array_equal(paths_on(workers, model), expected)


def test_a_driver_gives_the_same_answer_on_dask(dask):
    model = eq.load_model("periodic-fou", mu=(0.0,), hurst=0.5)
    roots = [
        eq.find_root(eq.Sampler(model, rng=1, workers=workers), 0.2, tol=0.1)
        for workers in (None, dask.get_executor(pure=False))
    ]
    assert roots[0].x == roots[1].x
    assert roots[0].cost == roots[1].cost


def test_a_failure_on_dask_names_its_burst(dask):
    sampler = eq.Sampler(Counts(), workers=dask.get_executor(pure=False))
    with pytest.raises(eq.SimulationError, match=r"x = \[-5.0\].*ValueError"):
        sampler.sample([[1], [-5]], TIMES, 3)


def test_a_dask_client_is_pointed_to_its_executor(dask):
    with pytest.raises(eq.InputError, match="get_executor"):
        eq.Sampler(Walk(), workers=dask)


SCRIPT = """
import functools, sys, attrs, numpy as np, eqfree as eq
import helper
OFFSET = 1.0

@functools.cache
def unit():
    return 1.0

@attrs.frozen(kw_only=True)
class Model(eq.MicroModel):
    dt: float = 1.0

    @functools.cached_property
    def zero(self):
        return 0.0

    def simulate(self, x, times, rng):
        return np.full(len(times), OFFSET * unit() + helper.level() + self.zero)
"""
CHANGES = """
sampler = eq.Sampler(model, workers=2)
def show():
    print(*set(sampler.sample(0.0, [0, 1], 8).paths.ravel()))
show()
type(model).simulate.__globals__["OFFSET"] = 2.0
show()
sys.modules["helper"].LEVEL = 20.0
show()
"""


@pytest.mark.parametrize(
    "opening",
    [SCRIPT + "model = Model()", "import sys, eqfree as eq; model = eq.load_model('m.py:Model')"],
    ids=["main", "file"],
)
def test_workers_see_the_code_and_globals_as_they_are_now(tmp_path, opening):
    (tmp_path / "helper.py").write_text("LEVEL = 10.0\ndef level(): return LEVEL")
    (tmp_path / "m.py").write_text(SCRIPT)
    printed = subprocess.check_output([sys.executable, "-c", opening + CHANGES], cwd=tmp_path)
    assert printed.split() == [b"11.0", b"12.0", b"22.0"]


@attrs.frozen(kw_only=True)
class Engined(eq.MicroModel):
    dt: float = 0.1

    def build_engine(self):
        return threading.Lock(), time.perf_counter()

    def simulate(self, x, times, rng):
        level = float(os.environ.get("EQFREE_TEST_LEVEL", 0))
        return np.tile([os.getpid(), self.engine[1], level], (len(times), 1))


def test_each_worker_builds_one_engine_follows_the_environment_and_ends(monkeypatch):
    with eq.Sampler(Engined(), workers=2) as sampler:
        seen = {
            tuple(row) for _ in range(3) for row in sampler.sample([0] * 3, TIMES, 40).paths[:, 0]
        }
        pids = {int(pid) for pid, _, _ in seen}
        assert len(seen) == len(pids)
        assert os.getpid() not in pids
        monkeypatch.setenv("EQFREE_TEST_LEVEL", "5")
        pid, _, level = sampler.sample([0] * 3, TIMES, 1).paths[0, 0]
        assert level == 5
    assert not any(map(psutil.pid_exists, [*pids, int(pid)]))


def test_a_model_that_cannot_be_pickled_is_told_about_engines():
    @attrs.frozen(kw_only=True)
    class Locked(Walk):
        lock: object = attrs.Factory(threading.Lock)

    with pytest.raises(eq.InputError, match="build_engine"):
        eq.Sampler(Locked(), workers=2).sample(0.0, TIMES, 4)


@attrs.frozen(kw_only=True)
class Mortal(Walk):
    """From x = 30, it takes one of ``lives`` and kills its own worker, or with none it sleeps."""

    lives: str | None = None

    def simulate(self, x, times, rng):
        if x[0] == 30:
            if self.lives is None:
                time.sleep(60)
            for life in pathlib.Path(self.lives).iterdir():
                life.unlink(missing_ok=True)
                os._exit(1)
        return super().simulate(x, times, rng)


def with_lives(folder, count):
    for life in range(count):
        (folder / str(life)).touch()
    return Mortal(lives=str(folder))


def test_the_bursts_of_a_dead_worker_are_rerun_with_their_seeds(tmp_path):
    np.testing.assert_array_equal(paths_on(2, with_lives(tmp_path, 2)), paths_on(None, Walk()))
    assert not list(tmp_path.iterdir())


def test_dask_reruns_the_bursts_of_a_dead_worker(tmp_path, dask):
    survived = paths_on(dask.get_executor(pure=False), with_lives(tmp_path, 1))
    np.testing.assert_array_equal(survived, paths_on(None, Walk()))
    assert not list(tmp_path.iterdir())


def test_a_burst_that_always_kills_its_worker_is_named_after_a_few_tries(tmp_path):
    sampler = eq.Sampler(with_lives(tmp_path, 20), workers=2)
    with pytest.raises(eq.SimulationError, match=r"x = \[30.0\].*worker died"):
        sampler.sample([[0], [1], [30], [2], [3]], TIMES, 1)
    assert len(list(tmp_path.iterdir())) >= 16


def test_a_users_pool_that_breaks_is_a_simulation_error(tmp_path):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        sampler = eq.Sampler(with_lives(tmp_path, 1), workers=pool)
        expected = eq.Sampler(Walk(), entropy=sampler.entropy.hex()).sample(0.0, TIMES, 3)
        np.testing.assert_array_equal(sampler.sample(0.0, TIMES, 3).paths, expected.paths)
        with pytest.raises(eq.SimulationError, match="BrokenProcessPool"):
            sampler.sample(30.0, TIMES, 1)


def test_a_simulator_that_sleeps_times_out():
    with pytest.raises(eq.SimulationError, match=r"(?s)x = \[30.0\].*timed out.*in simulate"):
        eq.Sampler(Mortal(), timeout=1.0).sample([[0], [30], [1]], TIMES, 1)


def test_tiny_bursts_are_sent_in_chunks():
    class Counting(ThreadPoolExecutor):
        tasks = 0

        def submit(self, *arguments):
            self.tasks += 1
            return super().submit(*arguments)

    with Counting(2) as pool:
        eq.Sampler(Walk(), workers=pool).sample(0.0, TIMES, 10_000)
    assert pool.tasks < 1000
