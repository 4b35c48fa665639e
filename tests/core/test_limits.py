"""Sizes past the limits of ``docs/limits.md`` are refused before they are allocated."""

import gzip
import tracemalloc
import types

import attrs
import numpy as np
import psutil
import pytest

import eqfree as eq
from eqfree.io.tables import content

TIMES = np.arange(21) / 100
ENDLESS = np.broadcast_to(0.5, 10**11)
WIDE = np.zeros(20_001)
WALK = np.random.default_rng(0).normal(size=2000).cumsum()
FUNCTIONS = [np.sin] * 1001
MOST_BYTES = 20e6


@attrs.frozen(kw_only=True)
class Unused(eq.MicroModel):
    c: float = 0.0
    dt: float = 0.01
    bursts_per_call: int = 64

    def simulate_many(self, starts, times, rng):
        raise AssertionError("a burst was run")


@attrs.frozen(kw_only=True)
class Walk(eq.CompiledModel):
    dt: float = 0.01
    noise_size: int = 1

    def step(self, z, t, normals):
        return (z[0] + normals[0],)


def sample(model=Unused(), x=0.0, times=TIMES, n=1):
    return eq.Sampler(model).sample(x, times, n)


def bursts(dimension=1):
    return eq.Bursts(TIMES, np.random.default_rng(0).normal(size=(30, 21, dimension)).cumsum(1))


TOO_LARGE = {
    "recorded values": lambda: sample(n=10**8),
    "bursts": lambda: sample(times=[0, 0.01], n=4 * 10**8),
    "sampled variables": lambda: sample(x=WIDE),
    "times": lambda: sample(times=range(10**10)),
    "steps": lambda: sample(times=[0, 1e300]),
    "compiled steps": lambda: sample(Walk(), times=[0, 1e9]),
    "normals": lambda: sample(Walk(noise_size=10**9)),
    "bursts_per_call": lambda: sample(Unused(bursts_per_call=10**9)),
    "workers": lambda: eq.Sampler(Unused(), workers=10**5),
    "timeout": lambda: eq.Sampler(Unused(), timeout=1e300),
    "Bursts": lambda: eq.Bursts(TIMES, np.broadcast_to(0.0, (10**9, 21))),
    "find_root": lambda: eq.find_root(Unused(), WIDE, tol=1),
    "trace_branch": lambda: eq.trace_branch(Unused(), WIDE, "c", (-1, 1), tol=1),
    "check_model": lambda: eq.check_model(Unused(), WIDE),
    "estimate_local": lambda: eq.estimate_local(Unused(), WIDE[:21], tol=1),
    "find_orbit": lambda: eq.find_orbit(Unused(), WIDE[:21], period=1, tol=1),
    "map_field": lambda: eq.map_field(Unused(), [(0, 1)] * 4, tol=1),
    "projective variables": lambda: eq.integrate_projective(Unused(), WIDE[:101], TIMES, tol=1),
    "projective times": lambda: eq.integrate_projective(Unused(), WIDE[:100], range(20_000), tol=1),
    "local variables": lambda: eq.fit_local(bursts(101)),
    "local degree": lambda: eq.fit_local(bursts(), degree=16),
    "fit_series": lambda: eq.fit_series(ENDLESS, 1),
    "series degree": lambda: eq.fit_series(WALK, 1, degree=16),
    "fit_periodic_fou": lambda: eq.fit_periodic_fou(ENDLESS, 1, period=10),
    "periodic basis": lambda: eq.fit_periodic_fou(WALK, 1, period=10, basis=FUNCTIONS),
    "fit_linear_drift": lambda: eq.fit_linear_drift(bursts(), FUNCTIONS),
    "subsampled_drift": lambda: eq.subsampled_drift(WALK, 1, basis=FUNCTIONS),
    "subsampled_qv": lambda: eq.subsampled_qv(ENDLESS, 1),
    "estimate_hurst": lambda: eq.estimate_hurst(ENDLESS, kind="noise"),
    "p_variation": lambda: eq.p_variation(ENDLESS, 2),
    "fractional_noise": lambda: eq.fractional_noise(2**28 + 1, 0.7),
    "fractional_ou": lambda: eq.fractional_ou(9, 1, alpha=1, hurst=0.7, mu=WIDE[:1001]),
    "multiscale_ou_path": lambda: eq.multiscale_ou_path(10**9, 1, eps=1),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_size_past_its_limit_is_refused_before_it_is_allocated(name):
    cause = r"limit|takes (up to )?\d+|one to three"
    # The first call also pays for imports.
    with pytest.raises(eq.InputError, match=cause):
        TOO_LARGE[name]()
    tracemalloc.start()
    try:
        with pytest.raises(eq.InputError, match=cause):
            TOO_LARGE[name]()
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()


def test_a_file_is_measured_as_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(content, "MOST_BYTES", content.PIECE_BYTES)
    (tmp_path / "small.gz").write_bytes(gzip.compress(b"1.5\n" * content.PIECE_BYTES))
    with pytest.raises(eq.InputError, match=f"Too many bytes: {2 * content.PIECE_BYTES:,}"):
        eq.read_series(tmp_path / "small.gz")


def test_what_the_machine_cannot_hold_is_not_read(tmp_path, monkeypatch):
    sampler = eq.Sampler(eq.load_model("double-well"), store=tmp_path)
    eq.save(sampler.sample(0.0, TIMES, 100), tmp_path / "bursts")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(total=10_000))
    with pytest.raises(eq.InputError, match="this machine has"):
        eq.load(tmp_path / "bursts")
    with pytest.raises(eq.InputError, match="this machine has"):
        eq.open_store(tmp_path)
