"""The wrappers in examples/simulators, and the plugin, against their known answers."""

import os
import pathlib
import runpy
import subprocess
import sys

import numpy as np
import pytest

import eqfree as eq

EXAMPLES = pathlib.Path(__file__).parents[2] / "examples"
SIMULATORS = EXAMPLES / "simulators"
WELL_ROOTS = np.sort(np.roots([20, 0, -20, 1.5]))
# Each script's library, its tolerance, and its roots with their stability.
KNOWN = {
    "executable.py": ("numpy", 0.05, {1.0: True}),
    "mesa_epidemic.py": ("mesa", 0.015, {1 - 0.02 / 0.05: True}),
    "openmm_well.py": ("openmm", 0.08, dict(zip(WELL_ROOTS, [True, False, True], strict=True))),
    "rebop_dimers.py": ("rebop", 1.5, {np.roots([0.005, 0.495, -100]).max(): True}),
}
# program.py is the simulator that executable.py runs.
SCRIPTS = sorted(set(SIMULATORS.glob("*.py")) - {SIMULATORS / "program.py"})


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_the_script_finds_the_known_roots(script):
    library, tol, truths = KNOWN[script.name]
    pytest.importorskip(library)
    names = runpy.run_path(str(script), run_name="__main__")
    roots = names.get("roots") or [names["root"]]
    for root, (truth, stable) in zip(roots, truths.items(), strict=True):
        assert root.x.half_width[0] <= tol
        assert abs(root.x.value[0] - truth) < 4 * root.x.stderr[0]
        assert root.stable is stable


def test_openmm_gives_the_same_bits_on_workers():
    pytest.importorskip("openmm")
    model, times = eq.load_model(f"{SIMULATORS / 'openmm_well.py'}:OpenMMWell"), [0, 0.1, 0.5]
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
