"""eqfree works when it is installed away from the checkout."""

import json
import os
import pathlib
import shutil
import subprocess
import sys

import pytest

PROJECT = pathlib.Path(__file__).parents[1]
HEAVY = {"numba", "scipy", "matplotlib", "pandas", "tqdm", "loky"}


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Build an sdist, build the wheel from that, and unpack it into a folder."""
    folder = tmp_path_factory.mktemp("installed")
    python("-m", "build", "--no-isolation", "--outdir", folder / "dist", PROJECT)
    (wheel,) = (folder / "dist").glob("*.whl")
    python(
        "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--target", folder / "site", wheel
    )
    return folder / "site"


def test_wheel_holds_both_typed_packages_and_the_calibration(installed):
    for name in (
        "eqfree/py.typed",
        "eqfree_models/py.typed",
        "eqfree/estimators/p_variation/table.csv",
    ):
        assert (installed / name).exists()
    assert not (installed / "models").exists()
    sources = {path.relative_to(PROJECT) for path in (PROJECT / "eqfree").rglob("*.py")}
    assert {path for path in sources if not (installed / path).exists()} == set()


def test_command_works_where_no_cache_can_be_written(installed, tmp_path):
    # Permissions do not bind root, so each cache folder is blocked by a file of its name.
    for folder in [
        path for path in installed.rglob("*") if path.is_dir() and "__pycache__" not in path.parts
    ]:
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        (folder / "__pycache__").touch()
    home = tmp_path / "home"
    home.touch()
    environment = {
        **os.environ,
        "PYTHONPATH": str(installed),
        "HOME": str(home),
        "XDG_CACHE_HOME": str(home),
    }
    environment.pop("NUMBA_CACHE_DIR", None)
    options = {"env": environment, "cwd": tmp_path}
    assert python("-c", "import eqfree; print(eqfree.__file__)", **options).startswith(
        str(installed)
    )
    command = "-m eqfree root double-well --x0 0.9 --tol 0.02 --seed 1 --json"
    root = json.loads(python(*command.split(), **options))
    assert root["x"]["value"] == pytest.approx([1.088], abs=0.04)


def test_import_and_help_load_no_heavy_library():
    script = (
        "import sys, eqfree.cli.main as cli\n"
        "try: cli.main(['--help'])\n"
        "except SystemExit: print(*sys.modules)"
    )
    assert HEAVY & set(python("-c", script).splitlines()[-1].split()) == set()


WITHOUT_POSIX = """
import importlib, os, pkgutil, signal, sys
import loky, matplotlib.figure, numba, pandas, psutil, scipy.integrate  # these choose by platform

for name in ("fork", "killpg", "setsid", "getuid", "uname", "sched_getaffinity"):
    vars(os).pop(name, None)
for name in ("SIGKILL", "SIGALRM", "alarm"):
    vars(signal).pop(name, None)
sys.modules.update(fcntl=None, resource=None, pwd=None, termios=None)

import eqfree as eq

for module in pkgutil.walk_packages(eq.__path__, "eqfree."):
    importlib.import_module(module.name)
sampler = eq.Sampler(eq.load_model("double-well"), rng=1, store="store")
eq.save(eq.find_root(sampler, 0.9, tol=0.02), "root")
print(eq.load("root").x.value[0])
"""


def test_nothing_needs_a_call_that_windows_lacks(tmp_path):
    assert float(python("-c", WITHOUT_POSIX, cwd=tmp_path)) == pytest.approx(1.088, abs=0.04)


def test_every_public_name_resolves():
    import eqfree as eq

    assert [name for name in eq.__all__ if getattr(eq, name) is None] == []
    with pytest.raises(AttributeError, match="find_rot"):
        _ = eq.find_rot
