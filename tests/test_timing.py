import inspect
import pathlib
import re

import pytest

import eqfree as eq
from eqfree.cli.main import main


def test_every_public_function_and_command_is_timed(monkeypatch, capsys):
    monkeypatch.syspath_prepend(pathlib.Path(__file__).parents[1] / "benchmarks")
    from timing_cases import CASES

    with pytest.raises(SystemExit):
        main(["--help"])
    commands = re.findall(r"^    (\w+)", capsys.readouterr().out, re.MULTILINE)
    functions = {name for name in eq.__all__ if inspect.isfunction(getattr(eq, name))}
    assert "root" in commands
    assert functions | {f"eqfree {name}" for name in commands} <= {case.name for case in CASES}
