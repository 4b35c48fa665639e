"""The wrappers in examples/simulators, and the plugin, against their known answers."""

import os
import pathlib
import subprocess
import sys

import numpy as np
import pytest

import eqfree as eq

EXAMPLES = pathlib.Path(__file__).parents[2] / "examples"
WELL_ROOTS = np.sort(np.roots([20, 0, -20, 1.5]))


def example(name, package=None):
    if package:
        pytest.importorskip(package)
    return eq.load_model(f"{EXAMPLES / 'simulators' / name}")


@pytest.mark.parametrize(
    ("name", "package", "start", "tol", "truth", "stable"),
    [
        ("openmm_well.py:OpenMMWell", "openmm", -0.9, 0.05, WELL_ROOTS[0], True),
        ("openmm_well.py:OpenMMWell", "openmm", 0.0, 0.08, WELL_ROOTS[1], False),
        ("openmm_well.py:OpenMMWell", "openmm", 0.9, 0.05, WELL_ROOTS[2], True),
        ("mesa_epidemic.py:Epidemic", "mesa", 0.4, 0.015, 1 - 0.02 / 0.05, True),
        ("rebop_dimers.py:Dimers", "rebop", 80, 1.5, np.roots([0.005, 0.495, -100]).max(), True),
        ("executable.py:Executable", None, 0.8, 0.05, 1.0, True),
    ],
)
def test_the_known_root_is_found(name, package, start, tol, truth, stable):
    root = eq.find_root(eq.Sampler(example(name, package), rng=1), start, tol=tol)
    assert root.x.half_width[0] <= tol
    assert abs(root.x.value[0] - truth) < 4 * root.x.stderr[0]
    assert root.stable is stable


def test_openmm_gives_the_same_bits_on_workers():
    model, times = example("openmm_well.py:OpenMMWell", "openmm"), [0, 0.1, 0.5]
    alone, shared = (eq.Sampler(model, rng=1, workers=n).sample(0.5, times, 30) for n in (1, 2))
    np.testing.assert_array_equal(alone.paths, shared.paths)
    assert len(set(alone.paths[:, -1, 0])) == 30


def test_an_installed_plugin_is_found_by_name(tmp_path):
    pytest.importorskip("hatchling")
    install = ["pip", "install", "-q", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run(
        [sys.executable, "-m", *install, "--target", tmp_path, EXAMPLES / "plugin"], check=True
    )
    script = "import eqfree as eq; print(eq.load_model('logistic', capacity=3).drift((1.5,), 0))"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert printed.strip() == b"(0.75,)"
