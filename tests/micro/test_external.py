"""ExternalModel, on real processes."""

import contextlib
import json
import pathlib
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import psutil
import pytest

import eqfree as eq
from eqfree.micro.request import BurstFault
from eqfree.micro.resampling import resample

PROGRAM = """
import json, os, subprocess, sys, time
mode, x, seed, notes = sys.argv[1:5]
if mode == "arguments":
    open(notes, "w").write(json.dumps(sys.argv[5:]))
if mode in ("hang", "litter") and float(x) >= 0:
    sleep = [sys.executable, "-S", "-c", "import time; time.sleep(60)"]
    children = [subprocess.Popen(sleep, start_new_session=new) for new in (False, mode == "hang")]
    open(notes + ".new", "w").write(json.dumps([os.getpid(), *(child.pid for child in children)]))
    os.replace(notes + ".new", notes)
    time.sleep(60 * (mode == "hang"))
while float(x) < 0 and not os.path.exists(notes):
    time.sleep(0.01)
print("noise\\n" * 2000 + "the last words", file=sys.stderr)
if mode != "missing":
    with open("out.txt", "x") as file:
        for step in range(6 if mode == "truncated" else 11):
            print(2 + step / 10, "nan" if mode == "nan" else float(x) + step, file=file)
sys.exit(7 if mode == "exit" or float(x) < 0 else 0)
"""


@attrs.frozen(kw_only=True)
class Program(eq.ExternalModel):
    mode: str = "fine"
    notes: str = ""
    extra: tuple = ()
    dt: float = 0.1

    def command(self, x, times, seed, workdir):
        arguments = self.mode, x[0], seed, self.notes, *self.extra
        return [sys.executable, "-S", "-c", PROGRAM, *arguments]

    def read(self, workdir):
        table = np.loadtxt(workdir / "out.txt")
        return table[:, 0], table[:, 1]


def all_ended(pids, patience=10.0):
    """Wait for processes that the test's own program started to end."""

    def alive(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + patience
    while any(map(alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not any(map(alive, pids))


def test_each_burst_has_a_new_folder_which_is_then_removed(tmp_path):
    bursts = eq.Sampler(Program(scratch=tmp_path)).sample([[0.5], [1 / 3]], [2, 2.3, 3], 2)
    expected = np.repeat([0.5, 1 / 3], 2)[:, None] + [0, 3, 10]
    np.testing.assert_array_equal(bursts.paths[..., 0], expected)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ("exit", "exit status 7"),
        ("missing", "missing"),
        ("truncated", "ends early"),
        ("nan", "NaN"),
    ],
)
def test_a_failure_gives_the_start_seed_stderr_and_folder(tmp_path, mode, cause):
    model = Program(mode=mode, scratch=tmp_path)
    with pytest.raises(eq.SimulationError, match=cause) as caught:
        eq.Sampler(model, rng=1).sample(0.75, [2, 3], 3)
    message = str(caught.value)
    (folder,) = tmp_path.iterdir()
    assert all(part in message for part in ("[0.75]", str(folder), "the last words"))
    assert len(message) < 6000
    seed = re.search(r"Seed: \d+", message)[0]
    with pytest.raises(eq.SimulationError, match=seed):
        model.replay([0.75], [2, 3], seed=re.search(r"seed='(.*)'", message)[1])


def test_awkward_text_reaches_the_program_as_it_is(tmp_path):
    words = ("two words", "it's", '"quoted"', "a; touch b", "$HOME `x` *", "", "é\n")
    folder = tmp_path / "a b; 'c' $d"
    folder.mkdir()
    model = Program(
        mode="arguments", notes=str(folder / "n"), extra=(*words, folder), scratch=folder
    )
    eq.Sampler(model).sample(0.0, [2, 3], 1)
    assert json.loads((folder / "n").read_text()) == [*words, str(folder)]


def test_a_relative_path_is_taken_from_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pathlib.Path("input").touch()
    model = Program(mode="arguments", notes=str(tmp_path / "n"), extra=(pathlib.Path("input"),))
    eq.Sampler(model).sample(0.0, [2, 3], 1)
    assert json.loads((tmp_path / "n").read_text()) == [str(tmp_path / "input")]


def test_a_command_line_in_one_string_is_refused():
    @attrs.frozen(kw_only=True)
    class OneLine(Program):
        def command(self, x, times, seed, workdir):
            return "simulate --seed 1"

    with pytest.raises(eq.InputError, match="must return a list"):
        eq.Sampler(OneLine()).sample(0.0, [2, 3], 1)


def test_a_time_out_ends_the_command_and_its_children(tmp_path):
    model = Program(mode="hang", notes=str(tmp_path / "n"), timeout=1.5, scratch=tmp_path)
    with pytest.raises(eq.SimulationError, match="timed out"):
        eq.Sampler(model).sample(0.0, [2, 3], 1)
    assert all_ended(json.loads((tmp_path / "n").read_text()))


@pytest.mark.skipif(sys.platform == "win32", reason="orphans are found by their process group")
def test_what_a_successful_command_leaves_running_is_ended(tmp_path):
    eq.Sampler(Program(mode="litter", notes=str(tmp_path / "n"))).sample(0.0, [2, 3], 1)
    assert all_ended(json.loads((tmp_path / "n").read_text()))


@pytest.mark.parametrize("threads", [False, True])
def test_a_failure_ends_the_commands_of_other_workers(tmp_path, threads):
    model = Program(mode="hang", notes=str(tmp_path / "n"), scratch=tmp_path)
    with ThreadPoolExecutor(2) as pool:
        with pytest.raises(eq.SimulationError, match="exit status 7"):
            eq.Sampler(model, workers=pool if threads else 2).sample([[0], [-1]], [2, 3], 1)
        assert all_ended(json.loads((tmp_path / "n").read_text()))


@pytest.mark.parametrize("workers", [None, 2])
def test_nothing_outlives_a_run_that_is_killed(tmp_path, workers):
    notes = tmp_path / "n"
    script = (
        "import sys, eqfree as eq\n"
        "model = eq.load_model(sys.argv[1], mode='hang', notes=sys.argv[2], scratch=sys.argv[3])\n"
        f"eq.Sampler(model, workers={workers}).sample(0.0, [2, 3], 1)"
    )
    argv = [sys.executable, "-c", script, f"{__file__}:Program", notes, tmp_path]
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as run:
        while not notes.exists() and run.poll() is None:
            time.sleep(0.02)
        family = [child.pid for child in psutil.Process(run.pid).children(recursive=True)]
        run.kill()
    assert set(json.loads(notes.read_text())) < set(family)
    assert all_ended(family)


def six_digits(times):
    return [float(f"{time:.6g}") for time in times]


@pytest.mark.parametrize(
    ("written", "times", "dt", "rows"),
    [
        ([0, 1e-7, 0.31, 0.52, 1.7], [0, 0.5, 1], 0.5, [0, 2, 3]),  # events, past the end
        ([0, 0.2, np.inf], [0, 0.5, 1], 0.5, [0, 1, 1]),  # extinction
        (np.cumsum([0] + [0.1] * 10), [0, 0.3, 1], 0.1, [0, 3, 10]),  # a drifting clock
        (np.arange(-8, 41) / 40, [0, 0.3, 1], 0.1, [8, 20, 48]),  # finer, from before the start
        (six_digits(np.arange(31) / 3), [0, 1 / 3, 10], 1 / 3, [0, 1, 30]),
        (six_digits(1000 + np.arange(101) / 1000), [1000, 1000.017, 1000.1], 0.001, [0, 17, 100]),
        (six_digits(1000 + np.arange(17) / 1000), [1000, 1000.004, 1000.016], 0.001, [0, 4, 16]),
        (np.arange(5) * 1e-15, [0, 2e-15, 4e-15], 1e-15, [0, 2, 4]),
    ],
)
def test_output_is_placed_on_the_requested_times(written, times, dt, rows):
    values = np.arange(len(written))
    assert resample(written, values, np.array(times, float), dt, 1)[:, 0].tolist() == rows


@pytest.mark.parametrize(
    ("written", "times", "cause"),
    [
        ([0, 0.3, 0.9], [0, 0.5, 1], "ends early"),
        ([0, 0.5, 1], [5, 5.5, 6], "times are absolute"),
        ([0.1, 0.5, 1], [0, 0.5, 1], "must begin"),
        ([0, 0.7, 0.6, 1], [0, 0.5, 1], "backwards"),
        ([0, 0.5, 1], [0, 0.1, 0.2, 1], "writes every 0.5"),
        (six_digits(1e5 + np.array([0, 0.1, 0.2, 0.9, 5])), [1e5, 1e5 + 0.5, 1e5 + 1], "digits"),
        (six_digits(1e4 + np.arange(97) / 100), [1e4, 1e4 + 0.5, 1e4 + 1], "ends early"),
    ],
)
def test_output_that_cannot_be_placed_is_refused(written, times, cause):
    with pytest.raises(BurstFault, match=cause):
        resample(written, np.zeros(len(written)), np.array(times, float), 0.01, 1)
