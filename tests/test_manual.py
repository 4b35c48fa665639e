"""Every example, and every code block of the README and the manual, runs as it stands.

A page's blocks run in order, in an empty folder. A Python block that opens with ``# name.py`` is
also saved under that name, for the commands after it. A ``py`` block needs a cluster, and is only
compiled. The examples in subfolders are run by ``examples/test_simulators.py``.
"""

import pathlib
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
import types

import numpy as np
import pandas as pd
import pytest

import eqfree as eq
from eqfree.cli.main import main

PROJECT = pathlib.Path(__file__).parents[1]
DOCS, EXAMPLES = PROJECT / "docs", PROJECT / "examples"
PAGES = [PROJECT / "README.md", *sorted(DOCS.glob("*.md"))]
FENCED = re.compile(r"^```(\S*).*\n((?s:.*?))^```", re.MULTILINE)
INDENTED_COMMAND = re.compile(r"^    ((?:eqfree|make|python) .*)", re.MULTILINE)
BLOCK = re.compile(f"{FENCED.pattern}|{INDENTED_COMMAND.pattern}", re.MULTILINE)
# Output, and the directives that Sphinx runs.
NOT_CODE = {"text", "{eval-rst}"}


def blocks(page):
    """List a page's code as (language, text)."""
    found = BLOCK.findall(page.read_text("utf-8"))
    pairs = [("sh", command) if command else (language, text) for language, text, command in found]
    return [(language, text) for language, text in pairs if language not in NOT_CODE]


def write_the_readers_files():
    """Supply the recordings that files.md takes its reader to have."""
    path = eq.fractional_ou(20_000, 0.01, alpha=1, hurst=0.5, rng=1)
    np.save("positions.npy", path)
    rows = np.column_stack([0.01 * np.arange(path.size), path])
    np.savetxt("COLVAR", rows, header="FIELDS time phi", comments="#! ")
    daily = eq.fractional_ou(1500, 1, alpha=0.2, hurst=0.5, mu=(2, 1, 0), period=365.25, rng=1)
    days = pd.date_range("2020-01-01", periods=daily.size, name="date")
    pd.Series(daily, days, name="temperature").to_csv("temperatures.csv")


def run_command(line):
    """Run eqfree, or a script from the page. Of the project's own, check that they exist."""
    match shlex.split(line, comments=True):
        case []:
            pass
        case ["eqfree", *arguments]:
            assert main(arguments) == 0, line
        case ["python", script, *arguments] if pathlib.Path(script).exists():
            subprocess.run([sys.executable, script, *arguments], check=True)
        case ["python" | ".venv-peers/bin/python", script, *_]:
            assert (PROJECT / script).is_file(), line
        case ["make", target]:
            assert f"\n{target}:" in (PROJECT / "Makefile").read_text("utf-8"), line
        case _:
            pytest.fail(f"No rule runs this command: {line}")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_example_runs_and_reports(script, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out.strip()


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda path: path.name)
def test_code_blocks_run_in_order(page, monkeypatch):
    module = types.ModuleType(f"page_{page.stem}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    if page.name == "files.md":
        write_the_readers_files()
    for language, text in blocks(page):
        match language:
            case "python":
                if named := re.match(r"# (\w+\.py)\n", text):
                    pathlib.Path(named[1]).write_text(text, "utf-8")
                exec(compile(text, str(page), "exec"), vars(module))
            case "sh":
                for line in text.replace("\\\n", " ").splitlines():
                    run_command(line)
            case "py":
                compile(text, str(page), "exec")
            case "toml":
                tomllib.loads(text)
            case _:
                pytest.fail(f"No rule runs a block marked {language!r}. Mark output as text.")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_files_that_a_page_names_exist(page):
    prose = FENCED.sub("", page.read_text("utf-8"))
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    named = re.findall(r"[` ]((?:benchmarks|eqfree|examples|models|tests)/[\w/]+\.\w+)", prose)
    paths = [page.parent / link for link in links] + [PROJECT / name for name in named]
    assert [path for path in paths if not path.exists()] == []


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []


def test_the_gallery_lists_every_example():
    listed = re.findall(r"\(\.\./examples/(\S+\.py)\)", (DOCS / "gallery.md").read_text("utf-8"))
    assert {EXAMPLES / name for name in listed} == set(EXAMPLES.rglob("*.py"))


def test_the_api_reference_lists_every_public_name():
    listed = re.findall(r"^   (\w+)$", (DOCS / "api.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == eq.__all__
