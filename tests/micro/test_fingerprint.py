"""Every kind of edit changes a model's key, and nothing else does."""

import os
import subprocess
import sys

import pytest

import eqfree as eq
from eqfree.micro.identity import identified

SOURCE = """
import collections, dataclasses, fractions, functools, pathlib
import attrs, numpy as np, pandas as pd, scipy.sparse
import eqfree as eq
import {helper}

GAIN = 1.5
WORDS = {{"alpha", "beta", frozenset({{"gamma", "delta"}})}}
TABLE = np.linspace(0, 1, 5000)
MATRIX = scipy.sparse.csr_array([[0.0, 11.0]])
FRAME = pd.DataFrame({{"column": [1.0]}})
RATIO = fractions.Fraction(1, 12)
QUEUE = collections.deque([13])
LOOKUP = {{"key": 14}}.get
DATA = pathlib.Path(__file__).with_name("data.txt")
SQUARE = np.vectorize(lambda x: x * 15)
UNUSED = 99

class Agent:
    def __init__(self):
        self.speed = 16
        self.friends = {{self}}

@attrs.frozen
class Settings:
    depth: int = 17

@dataclasses.dataclass
class Options:
    sizes: list = dataclasses.field(default_factory=lambda: [18])

@functools.cache
def cached(x, scale=19):
    return x * scale

def make(level):
    return lambda: level

CLOSURE, HERD = make(20), Agent()

@attrs.frozen(kw_only=True)
class Base(eq.MicroModel):
    def inherited(self):
        return 21

@attrs.frozen(kw_only=True)
class Model(Base):
    dt: float = 0.1
    rate: float = 22.0

    @functools.cached_property
    def lazy(self):
        return 23

    def cache_token(self):
        return os.environ.get("EQFREE_TEST_TOKEN")

    def simulate(self, x, times, rng):
        from {helper}_late import late
        things = GAIN, WORDS, TABLE, MATRIX, FRAME, RATIO, QUEUE, LOOKUP, DATA, SQUARE, HERD
        return {helper}.force(x) + 24, Agent(), Settings(), Options(), cached(1), CLOSURE(), things

import os
"""
EDITS = [
    *((f"{number}", f"{number}1") for number in range(11, 28)),
    ("GAIN = 1.5", "GAIN = 2.5"),
    ("5000)", "5000); TABLE[2500] = 9"),
    ('"delta"', '"other"'),
    ('"column"', '"other"'),
]


def write(folder, old="", new=""):
    files = {
        "model.py": SOURCE.format(helper="edited_helper"),
        "edited_helper.py": "SIZE = 25\ndef force(x): return SIZE * x",
        "edited_helper_late.py": "def late(): return 26",
        "data.txt": "27",
    }
    assert any(old in text for text in files.values())
    for name, text in files.items():
        (folder / name).write_text(text.replace(old, new))


@pytest.fixture
def key_after(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def key(*edit):
        write(tmp_path, *edit)
        with identified(eq.load_model(f"{tmp_path / 'model.py'}:Model")) as identity:
            pass
        del sys.modules["edited_helper"], sys.modules["edited_helper_late"]
        return identity.key

    return key


@pytest.mark.parametrize(("old", "new"), EDITS)
def test_an_edit_changes_the_key(key_after, old, new):
    assert key_after() != key_after(old, new)


@pytest.mark.parametrize(("old", "new"), [("UNUSED = 99", "UNUSED = 0"), ("GAIN =", "#\n\nGAIN =")])
def test_comments_and_unread_globals_leave_the_key(key_after, old, new):
    assert key_after() == key_after(old, new)


def test_the_cache_token_changes_the_key(key_after, monkeypatch):
    before = key_after()
    monkeypatch.setenv("EQFREE_TEST_TOKEN", "2")
    assert key_after() != before


def test_the_key_is_the_same_under_another_hash_seed(key_after, tmp_path):
    key = key_after()
    script = (
        "import eqfree as eq; from eqfree.micro.identity import identified\n"
        "with identified(eq.load_model('model.py:Model')) as identity: print(identity.key)"
    )
    environment = os.environ | {"PYTHONHASHSEED": "4321"}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert printed.decode().strip() == key
