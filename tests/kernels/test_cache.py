import os
import pathlib
import shutil
import subprocess
import sys

import eqfree
from eqfree.kernels.cache import prune


def test_pruning_drops_whole_kernels_that_were_used_longest_ago(tmp_path):
    for name, read, written in [("stale", 20, 20), ("in_use", 90, 10), ("new", 50, 50)]:
        for ending in ("nbi", "1.nbc", "2.nbc"):
            file = tmp_path / f"loop.{name}-7.py311.{ending}"
            file.write_bytes(bytes(100))
            os.utime(file, (read, written))
    (tmp_path / "loop.cpython-311.pyc").write_bytes(bytes(1000))
    prune(str(tmp_path), 700)
    left = sorted(file.name.split(".")[1] for file in tmp_path.iterdir())
    assert left == ["cpython-311", *["in_use-7"] * 3, *["new-7"] * 3]


def test_a_kernel_sees_an_edit_of_its_helper_in_another_file(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(
        pathlib.Path(eqfree.__file__).parent, tmp_path / "eqfree", ignore=ignored
    )
    header = "from eqfree.kernels.jit import inline, kernel\n"
    caller = "from eqfree.kernels.helper import factor\n@kernel\ndef scaled(x): return factor() * x"
    (package / "kernels" / "caller.py").write_text(header + caller)
    script = "from eqfree.kernels.caller import scaled as f; print(f(5), len(f.stats.cache_hits))"

    def run(factor):
        helper = f"@inline\ndef factor(): return {factor}"
        (package / "kernels" / "helper.py").write_text(header + helper)
        return subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path).split()

    assert [run(2), run(2), run(3)] == [[b"10", b"0"], [b"10", b"1"], [b"15", b"0"]]
