"""Saving and loading results."""

import json
import math
import os
import pathlib
import sys
import zipfile

import attrs
import numpy as np
import pytest
from scipy import signal

import eqfree as eq
from eqfree.core.provenance import Provenance

FORMAT_1 = pathlib.Path(__file__).with_name("format-1.eqf")
ESTIMATE = eq.Estimate.symmetric([1.5, -2.0], [0.5, 0.25], 2)


def assert_same(loaded, saved):
    assert type(loaded) is type(saved)
    if attrs.has(type(saved)):
        assert_same(attrs.astuple(loaded, recurse=False), attrs.astuple(saved, recurse=False))
    elif isinstance(saved, dict):
        assert_same(list(loaded.items()), list(saved.items()))
    elif isinstance(saved, list | tuple):
        for pair in zip(loaded, saved, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(loaded, saved, strict=True)


def round_trip(result, folder):
    eq.save(result, folder / "result")
    return eq.load(folder / "result")


def written(folder, result, version=1):
    with zipfile.ZipFile(folder / "typed.eqf", "w") as archive:
        document = {"format": version, "eqfree": "9.0", "result": result}
        archive.writestr("eqfree.json", json.dumps(document))
    return folder / "typed.eqf"


def test_records_and_plain_values_come_back_exactly(tmp_path):
    origin = Provenance("wells:Well", {"c": 0.1, "tuple": [1, None], "record": "é"}, "ab" * 16, 7)
    paths = np.random.default_rng(0).normal(size=(3, 2, 1))
    angle = eq.Variable("ψ", "deg", period=360, bounds=(0, None))
    result = {
        "bursts": eq.Bursts([0, 1], paths, variables=[angle], provenance=origin),
        (0.5, 2): [ESTIMATE, ESTIMATE[0], eq.Estimate.unknown((2, 2)), [], ()],
        "plain": (math.nan, -math.inf, 2**80, 1 - 2j, np.float32(0.1), np.True_, np.eye(2) > 0),
    }
    loaded = round_trip(result, tmp_path)
    assert_same(loaded, result)
    assert not loaded[0.5, 2][0].value.flags.writeable


def test_fitted_models_still_work_after_loading(tmp_path):
    x = signal.lfilter([0.3], [1, -0.9], np.random.default_rng(0).normal(size=3000))
    forced = x[:500] + np.sin(np.arange(500) * math.tau / 50)
    # Each holds a record called Region, and the two differ.
    fits = [eq.fit_series(x, 0.1, degree=1), eq.fit_periodic_fou(forced, 0.1, period=5)]
    field, periodic = loaded = round_trip(fits, tmp_path)
    assert_same(loaded, fits)
    assert field.drift(0.3) == fits[0].drift(0.3)
    assert str(periodic) == str(fits[1])


def test_a_file_of_format_1_opens():
    root, bursts = eq.load(FORMAT_1)
    assert isinstance(root, eq.Root)
    assert root.x.covers(84.79016).all()
    assert (root.stable, root.provenance.seed) == (True, 1)
    assert root.provenance.parameters["inflow"] == 200
    assert "stable" in str(root)
    assert bursts.paths.tolist() == [[[1.0], [2.0]], [[3.0], [5.0]]]


def test_a_field_added_since_takes_its_default(tmp_path):
    path = written(tmp_path, {"record": "Variable", "fields": {"name": "x"}})
    assert eq.load(path) == eq.Variable("x")


@pytest.mark.parametrize("name", ["this.s", "Popen", "Sampler", "ReactionNetwork", "Variable"])
def test_only_known_records_are_built(tmp_path, name):
    with pytest.raises(eq.InputError, match=f"no record '{name}'"):
        eq.load(written(tmp_path, {"record": name, "fields": {"jit": True}}))
    assert "this" not in sys.modules


def test_what_is_not_a_result_is_refused_by_its_place(tmp_path):
    @attrs.frozen
    class Root:
        x: float

    for stranger in (Root(1.0), print, np.array([{}]), np.ma.masked_equal([1, 2], 2)):
        with pytest.raises(eq.InputError, match=r"Cannot save the result\[1\]\['a'\]"):
            eq.save([ESTIMATE, {"a": stranger}], tmp_path / "result")
    assert not list(tmp_path.iterdir())


def test_later_and_foreign_files_are_named(tmp_path):
    with pytest.raises(eq.InputError, match=r"format 2, from eqfree 9\.0.*Upgrade"):
        eq.load(written(tmp_path, None, version=2))
    np.savez(tmp_path / "arrays.npz", x=[1])
    (tmp_path / "data.csv").write_text("1,2\n")
    for name in ("arrays.npz", "data.csv"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(eq.InputError, match=r"not written by eq\.save"):
            eq.load(tmp_path / name)
        with pytest.raises(eq.InputError, match="was not replaced"):
            eq.save(ESTIMATE, tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_no_damaged_byte_changes_a_result_unnoticed(tmp_path):
    path, result = tmp_path / "result", [eq.Variable("x"), np.arange(4.0)]
    eq.save(result, path)
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 6]) + whole[place + 1 :])
        try:
            assert_same(eq.load(path), result)
        except eq.InputError:
            refused += 1
    assert refused > len(whole) / 2
    path.write_bytes(whole[:-30])
    with pytest.raises(eq.InputError, match="damaged or incomplete"):
        eq.load(path)


def test_damage_to_a_large_arrays_header_is_named(tmp_path):
    path = tmp_path / "result"
    eq.save(np.zeros(10_000), path)
    whole = path.read_bytes()
    for damaged in (whole.replace(b"), }", b"), ("), whole.replace(b"10000,", b"1000, "), b""):
        path.write_bytes(damaged)
        with pytest.raises(eq.InputError, match="damaged or incomplete"):
            eq.load(path)


def test_a_failed_write_leaves_the_earlier_result(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    eq.save(ESTIMATE[0], tmp_path / "result")
    eq.save(ESTIMATE, tmp_path / "result")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        eq.save(ESTIMATE[1], tmp_path / "result")
    assert eq.load(tmp_path / "result") == ESTIMATE
    assert os.listdir(tmp_path) == ["result"]
