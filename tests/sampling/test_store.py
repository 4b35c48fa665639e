"""Nothing finished is lost, and nothing stale is reused."""

import errno
import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import time

import attrs
import numpy as np
import pytest

import eqfree as eq
from eqfree.cli.main import main

TIMES = np.linspace(0, 0.4, 5)
CALLS = []
SHIFT = 0.0


@attrs.frozen(kw_only=True)
class Relaxing(eq.MicroModel):
    """An OU process. Beyond x = 50 it also feels SHIFT, a file and an environment variable."""

    rate: float = 1.0
    table: str | pathlib.Path | None = None
    log: str | None = None
    dt: float = 0.1
    variables = (eq.Variable("height", unit="m", bounds=(-1000, None)),)

    def simulate(self, x, times, rng):
        CALLS.append(1)
        if self.log:
            with open(self.log, "a") as file:
                file.write(".")
        if x[0] > 900:
            raise RuntimeError("too high")
        kicks = rng.normal(size=len(times) - 1) * np.sqrt(np.diff(times))
        path = [x[0] + float(os.environ.get("EQFREE_TEST_LEVEL", 0))]
        for step, kick in zip(np.diff(times), kicks, strict=True):
            path.append(path[-1] * np.exp(-self.rate * step) + kick)
        far = SHIFT + (float(pathlib.Path(self.table).read_text()) if self.table else 0)
        return np.add(path, far * (x[0] > 50))


def run(model=Relaxing(), rng=1, **options):
    sampler = eq.Sampler(model, rng=rng, **options)
    near, far = sampler.sample(1.0, 2 * TIMES, 40), sampler.sample(60.0, TIMES, 40)
    return np.array([near.paths, far.paths]), sampler.cost


def blocks_in(store):
    return sorted(store.rglob("*.npz"))


def test_a_resume_reruns_one_burst_and_reads_the_rest(tmp_path):
    model = Relaxing(log=str(tmp_path / "log"))
    first, _ = run(model, store=tmp_path / "store")
    again, cost = run(model, store=tmp_path / "store")
    assert (tmp_path / "log").read_text() == "." * 81
    assert (cost.bursts, cost.reused, cost.micro_time) == (80, 80, pytest.approx(48))
    np.testing.assert_array_equal(again, first)
    np.testing.assert_array_equal(again, run()[0])


def test_without_a_seed_the_stores_entropy_is_used(tmp_path):
    first, _ = run(rng=None, store=tmp_path)
    other, cost = run(rng=2, store=tmp_path)
    assert cost.reused == 0
    np.testing.assert_array_equal(other, run(rng=2)[0])
    np.testing.assert_array_equal(run(rng=None, store=tmp_path)[0], first)


@pytest.mark.parametrize("change", ["parameter", "global", "path", "name", "environment"])
def test_a_change_never_reuses_old_bursts_and_undoing_it_does(tmp_path, monkeypatch, change):
    table, store = tmp_path / "table", tmp_path / "store"
    table.write_text("1")
    model = changed = Relaxing(table=str(table) if change == "name" else table)
    before, _ = run(model, store=store)
    if change == "parameter":
        changed = attrs.evolve(model, rate=1 + 1e-12)
    elif change == "global":
        monkeypatch.setitem(globals(), "SHIFT", 1.0)
    elif change == "environment":
        monkeypatch.setenv("EQFREE_TEST_LEVEL", "0.001")
    else:
        table.write_text("2")
    after, cost = run(changed, store=store)
    assert cost.reused == 0
    assert not np.array_equal(after, before)
    assert run(changed, store=store)[1].reused == 80
    monkeypatch.undo()
    table.write_text("1")
    np.testing.assert_array_equal(run(model, store=store)[0], before)


def test_an_edit_in_a_samplers_lifetime_is_seen(tmp_path, monkeypatch):
    sampler = eq.Sampler(Relaxing(), store=tmp_path)
    before = sampler.sample(60.0, TIMES, 5, stream=0).paths
    monkeypatch.setitem(globals(), "SHIFT", 3.0)
    np.testing.assert_allclose(sampler.sample(60.0, TIMES, 5, stream=0).paths, before + 3)


def test_a_simulator_that_cannot_repeat_needs_vouching_for(tmp_path):
    @attrs.frozen(kw_only=True)
    class Unseeded(Relaxing):
        token: str | None = None

        def simulate(self, x, times, rng):
            return super().simulate(x, times, np.random.default_rng())

        def cache_token(self):
            return self.token

    run(Unseeded(), store=tmp_path)
    with pytest.raises(eq.InputError, match="does not repeat"):
        run(Unseeded(), store=tmp_path)
    run(Unseeded(token="1"), store=tmp_path)
    assert run(Unseeded(token="1"), store=tmp_path)[1].reused == 80


def test_a_damaged_block_is_found_and_recomputed(tmp_path):
    expected, _ = run(store=tmp_path)
    rng = np.random.default_rng(0)
    for trial in range(30):
        block = rng.choice(blocks_in(tmp_path))
        content = bytearray(block.read_bytes())
        place = rng.integers(len(content))
        content[place] ^= 1
        block.write_bytes(content[:place] if trial % 2 else content)
        paths, cost = run(store=tmp_path)
        np.testing.assert_array_equal(paths, expected)
        assert 40 <= cost.reused < 80
    assert run(store=tmp_path)[1].reused == 80


def test_opening_a_damaged_store_names_the_block_until_it_is_recomputed(tmp_path):
    run(store=tmp_path)
    block = blocks_in(tmp_path)[0]
    block.write_bytes(remains := block.read_bytes()[:-1])
    with pytest.raises(eq.EqfreeError, match=f"{block.name} is damaged"):
        eq.open_store(tmp_path)
    assert 40 <= sum(map(len, eq.open_store(tmp_path, unfinished=True))) < 80
    run(store=tmp_path)
    assert [len(bursts) for bursts in eq.open_store(tmp_path)] == [40, 40]
    assert block.with_suffix(".damaged").read_bytes() == remains


def test_other_files_in_a_store_are_left_alone(tmp_path):
    run(store=tmp_path)
    (data,) = tmp_path.iterdir()
    folders = [tmp_path, *(path for path in tmp_path.rglob("*") if path.is_dir())]
    names = ".DS_Store", "mine.npz", "eqfree-store-v1.zip"
    strangers = [folder / name for folder in folders for name in names]
    (seed,) = (data / "entropy").iterdir()
    for file in strangers:
        file.write_text("mine")
    seed.unlink()
    assert run(store=tmp_path)[1].reused == 80
    assert len(eq.open_store(data)) == 2
    assert {file.read_text() for file in strangers} == {"mine"}


def test_a_block_in_the_wrong_batch_is_not_taken(tmp_path):
    expected, _ = run(store=tmp_path)
    one, other = {block.parent for block in blocks_in(tmp_path)}
    shutil.rmtree(other)
    shutil.copytree(one, other)
    np.testing.assert_array_equal(run(store=tmp_path)[0], expected)


def test_a_full_disk_is_named_and_loses_nothing(tmp_path, monkeypatch):
    def open_until_full(path, mode):
        if len(blocks_in(tmp_path)) < 2:
            return open(path, mode)
        path.write_bytes(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr("eqfree.core.files.open", open_until_full, raising=False)
        with pytest.raises(eq.EqfreeError, match=os.strerror(errno.ENOSPC)):
            run(store=tmp_path)
    assert not list(tmp_path.rglob("*.partial"))
    kept = sum(map(len, eq.open_store(tmp_path, unfinished=True)))
    paths, cost = run(store=tmp_path)
    assert cost.reused == kept > 0
    np.testing.assert_array_equal(paths, run()[0])


def test_stored_bursts_open_for_analysis_but_survivors_do_not(tmp_path):
    sampler = eq.Sampler(Relaxing(), rng=1, store=tmp_path)
    bursts = sampler.sample([[0], [1]], TIMES, 30, common=[0, 0])
    sampler.with_params(rate=2.0).sample(0.0, TIMES, 7)
    with pytest.raises(eq.SimulationError):
        sampler.sample([[0], [999]], TIMES, 30)
    assert sorted(map(len, eq.open_store(tmp_path))) == [7, 60]
    assert len(eq.open_store(tmp_path, unfinished=True)) == 3
    (stored,) = eq.open_store(tmp_path, model=Relaxing())
    for name in ("times", "paths", "starts", "groups"):
        np.testing.assert_array_equal(getattr(stored, name), getattr(bursts, name))
    assert (stored.variables, stored.provenance) == (bursts.variables, bursts.provenance)


def test_a_store_of_format_1_still_opens():
    (bursts,) = eq.open_store(pathlib.Path(__file__).with_name("format_1"))
    np.testing.assert_array_equal(bursts.paths[..., 0], [[1, 2, 3], [5, 6, 7]])
    assert bursts.variables == (eq.Variable("height", unit="m"),)


def test_what_is_not_a_store_of_this_format_is_refused(tmp_path):
    with pytest.raises(eq.InputError, match="no store"):
        eq.open_store(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(eq.InputError, match="is a file"):
        eq.Sampler(Relaxing(), store=tmp_path / "file")
    (tmp_path / "eqfree-store-v2").mkdir()
    with pytest.raises(eq.InputError, match="Upgrade"):
        eq.Sampler(Relaxing(), store=tmp_path)


def test_the_command_line_resumes_on_other_workers(tmp_path, capsys):
    argv = ["root", f"{__file__}:Relaxing", "--x0", "1", "--tol", "0.2", "--json"]
    results = []
    for extra in ([], ["--workers", "2"]):
        assert main([*argv, "--store", str(tmp_path), *extra]) == 0
        results.append(json.loads(capsys.readouterr().out))
    assert results[0]["x"] == results[1]["x"]
    assert results[1]["cost"]["reused"] == results[0]["cost"]["bursts"]


SCRIPT = """
import signal, sys, time, attrs, eqfree as eq

# A shell's background job inherits an ignored Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)

@attrs.frozen(kw_only=True)
class Slow(eq.MicroModel):
    dt: float = 1.0

    def simulate(self, x, times, rng):
        time.sleep(0.01)
        return rng.normal(size=len(times))

sampler = eq.Sampler(Slow(), store=sys.argv[1], workers=int(sys.argv[2]))
paths = [sampler.sample(0.0, [0, 1], 100).paths.tolist() for _ in range(2)]
print(sampler.entropy.hex(), sampler.cost.reused, paths)
"""


def launch(store, workers=1):
    argv = [sys.executable, "-c", SCRIPT, store, str(workers)]
    return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def finish(process):
    """Return how many bursts a run reused, having compared its bits with an unbroken run's."""

    @attrs.frozen(kw_only=True)
    class Quick(eq.MicroModel):
        dt: float = 1.0

        def simulate(self, x, times, rng):
            return rng.normal(size=len(times))

    entropy, reused, paths = process.communicate()[0].split(maxsplit=2)
    sampler = eq.Sampler(Quick(), entropy=entropy)
    assert json.loads(paths) == [sampler.sample(0.0, [0, 1], 100).paths.tolist() for _ in range(2)]
    return entropy, int(reused)


@pytest.mark.parametrize("interrupt", [False, True], ids=["kill", "ctrl-c"])
def test_runs_that_are_stopped_at_random_lose_no_block(tmp_path, interrupt):
    if interrupt and sys.platform == "win32":
        pytest.skip("Ctrl-C cannot be sent to one process")
    rng = np.random.default_rng(1)
    for workers in (1, 2, 1):
        blocks = blocks_in(tmp_path)
        with launch(tmp_path, workers) as process:
            while blocks_in(tmp_path) == blocks and process.poll() is None:
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.1))
            process.send_signal(signal.SIGINT) if interrupt else process.kill()
        assert process.returncode != 0
        assert set(blocks) < set(blocks_in(tmp_path))
    kept = sum(map(len, eq.open_store(tmp_path, unfinished=True)))
    assert finish(launch(tmp_path))[1] == kept > 0


def test_two_runs_share_one_store(tmp_path):
    together = [launch(tmp_path), launch(tmp_path)]
    assert len({finish(process)[0] for process in together}) == 1
    assert finish(launch(tmp_path))[1] == 200
    assert [len(bursts) for bursts in eq.open_store(tmp_path)] == [100, 100]
