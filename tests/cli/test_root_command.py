"""``eqfree root``, ``eqfree orbit`` and ``eqfree models``."""

import io
import json
import sys

import pytest

import eqfree as eq
from eqfree.cli.main import main

MODEL = """
import attrs, eqfree as eq

@attrs.frozen(kw_only=True)
class Pair(eq.MicroModel):
    target: tuple = (0.0, 0.0)
    dt: float = 0.01

    def simulate(self, x, times, rng):
        print("chatter")
        return self.target + (x - self.target) * 0.5 ** (times - times[0])[:, None]
"""


def run(capsys, line, *more):
    status = main([*line.split(), *map(str, more)])
    return status, *capsys.readouterr()


def test_json_mirrors_the_root_and_a_seed_repeats_it(capsys, tmp_path):
    line = "root double-well --x0 -9e-1 --tol 0.02 --set c=0 --seed 3 --json"
    status, out, _ = run(capsys, line, "--plot", tmp_path / "a b;.png")
    root = json.loads(out)
    assert status == 0
    assert root["x"]["value"] == pytest.approx([-1], abs=0.04)
    assert root["stable"] is True
    assert (tmp_path / "a b;.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads(run(capsys, line)[1])["x"] == root["x"]


@pytest.mark.parametrize("start", ["-1,-2.5", "-1 -2.5", "[-1, -2.5]"])
def test_a_model_in_a_file_takes_vector_starts_and_parameters(capsys, tmp_path, start):
    (tmp_path / "pair.py").write_text(MODEL)
    line = f"root {tmp_path / 'pair.py'}:Pair --x0 {start} --tol 1e-4 --set target=-2,3 --json"
    assert json.loads(run(capsys, line)[1])["x"]["value"] == pytest.approx([-2, 3], abs=1e-4)


def test_the_estimator_can_be_chosen(capsys):
    line = "root multiscale-ou --set rate=1 centre=0.5 --x0 0 --tol 0.05 --seed 1 --json"
    plain, chosen = (
        json.loads(run(capsys, line, *more)[1])
        for more in ([], ["--estimator", "p-variation:p=1.5"])
    )
    assert chosen["x"]["value"] == pytest.approx([0.5], abs=0.1)
    assert chosen["diffusion"]["value"] != plain["diffusion"]["value"]


def test_orbit_takes_the_models_own_period(capsys):
    orbit = json.loads(run(capsys, "orbit periodic-fou --x0 0 --tol 0.05 --seed 1 --json")[1])
    assert orbit["x"]["value"] == pytest.approx([1.28939], abs=0.1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("root double-wel --x0 1 --tol 0.1", "Did you mean 'double-well'"),
        ("root double-well --x0 1 --tol -0.1", "positive"),
        ("root double-well --x0 1", "budget"),
        ("root double-well --x0 1,2 --tol 0.1", "restrict"),
        ("root double-well --x0 1 --tol 0.1 --set k=1", "Unknown parameter"),
        ("root double-well --x0 1 --tol 0.1 --set c=high", "must be a number"),
        ("root double-well --x0 1 --tol 0.001 --budget 100", "BudgetExceeded"),
        ("root double-well --x0 1 --tol 0.1 --plot missing/a.png", "folder"),
        ("root double-well --x0 1 --tol 0.1 --plot a.png --save ./a.png", "both name"),
        ("root double-well --x0 1 --tol 0.1 --workers 100000", "limit of 1,024"),
        ("root double-well --x0 1 --tol 0.1 --burst 1e12", "Too many steps"),
        ("root double-well --x0 1 --tol 0.1 --estimator median", "Unknown estimator"),
        ("root absent.py:Model --x0 1 --tol 0.1", "absent.py"),
    ],
)
def test_an_error_is_one_clear_line(capsys, line, cause):
    status, out, error = run(capsys, line)
    assert (status > 0, out, error.count("\n")) == (True, "", 1)
    assert cause in error


def test_a_closed_pipe_does_not_lose_the_saved_result(monkeypatch, tmp_path):
    class Closed(io.StringIO):
        def write(self, text):
            raise BrokenPipeError

    monkeypatch.setattr(sys, "stdout", Closed())
    line = "root double-well --x0 0.9 --tol 0.02 --seed 1 --save"
    assert main([*line.split(), str(tmp_path / "root")]) == 1
    assert eq.load(tmp_path / "root").x.value == pytest.approx([1.088], abs=0.04)


def test_models_lists_names_and_parameters(capsys):
    assert "DoubleWell(c=0.2" in run(capsys, "models")[1].split("double-well\n")[1]
