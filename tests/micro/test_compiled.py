"""Compiled models, against plain Python, libm and closed forms."""

import importlib
import math
import subprocess
import sys
import tracemalloc
from math import exp
from typing import ClassVar

import attrs
import numba
import numpy as np
import pytest

import eqfree as eq
from eqfree.micro.compiler import program
from eqfree.micro.request import Request

SPEED = 1.0
SPECIAL = [
    0.0,
    -0.0,
    np.inf,
    -np.inf,
    np.nan,
    1,
    -1,
    2,
    -3,
    0.5,
    5e-324,
    709.7,
    710,
    -745,
    1e22,
    1e308,
]


def helper(x):
    return SPEED * x


@numba.njit
def jitted_helper(x):
    return SPEED * x


def pull(model, x):
    return -model.rate * x


@attrs.frozen(kw_only=True)
class Decay(eq.SDEModel):
    rate: float = 1.0
    sigma: float = 0.0
    dt: float = 0.1

    def drift(self, z, t):
        return (pull(self, z[0]),)

    def noise(self, z, t):
        return (self.sigma,)


def end(model, x=1.0, t=0.1):
    return eq.Sampler(model, rng=0).sample(x, [0, t], 1).paths[0, -1]


def test_elementary_functions_match_libm_everywhere():
    @attrs.frozen(kw_only=True)
    class Table(eq.CompiledModel):
        """Applies functions to pairs from a table."""

        x: np.ndarray
        y: np.ndarray
        dt: float = 1.0
        noise_size = 0

        def step(self, z, t, normals):
            x, y = self.x[int(z[0])], self.y[int(z[0])]
            first = exp(x), np.log(x), math.sin(x), np.cos(x), math.tanh(x), np.sqrt(x)
            return (*first, x**y, np.power(x, 3.0), x**-2, math.pow(x, 0.5))

    rng = np.random.default_rng(0)
    wide = rng.normal(size=300) * 10.0 ** rng.uniform(-300, 300, 300)
    x = np.concatenate([np.repeat(SPECIAL, len(SPECIAL)), 5 * rng.normal(size=300), wide])
    y = np.concatenate([np.tile(SPECIAL, len(SPECIAL)), rng.integers(-8, 8, 600) / 2])
    starts = np.repeat(np.arange(x.size, dtype=float)[:, None], 10, axis=1)
    # The sampler refuses NaN, so ask the model's runner.
    request = Request(starts, np.arange(x.size), np.array([0.0, 1.0]), np.zeros(2, np.uint64))
    found = Table(x=x, y=y).runner(request)(request)[:, 1].T
    with np.errstate(all="ignore"):
        halves = np.full(x.size, 0.5)
        wanted = [np.exp(x), np.log(x), np.sin(x), np.cos(x), np.tanh(x), np.sqrt(x)]
        wanted += [x**y, x**3, 1 / x**2, np.power(x, halves)]
    for row, (ours, theirs) in enumerate(zip(found, wanted, strict=True)):
        np.testing.assert_allclose(
            ours, theirs, rtol=4e-15, atol=1e-15 if row in (2, 3) else 1e-307
        )


@attrs.frozen(kw_only=True)
class Everything(Decay):
    """Uses each kind of thing that a method may reach."""

    weights: tuple[float, ...] = (1, 0.5)
    table: np.ndarray = attrs.field(factory=lambda: np.array([0.25, 0.75]), eq=False)
    shape: object = math.tanh
    mode: str = "warm"
    fixed: float | None = None
    _hidden: float = 2.0
    CONSTANT: ClassVar[float] = 3.0
    sigma = 0.4

    @property
    def doubled(self):
        return sum(2 * weight for weight in self.weights)

    @staticmethod
    def square(x):
        return x * x

    def _coupling(self, x, strength=1.0):
        return strength * self.shape(x) * self.table[1] / Everything.CONSTANT

    def lift(self, x, t, rng):
        fast = rng.uniform(-1, 1) if self.fixed is None else self.fixed
        return x[0], fast + rng.poisson(2.0) if self.mode == "warm" else 0, 1

    def drift(self, z, t):
        own = Decay.drift(self, z, t)[0] + self._coupling(z[1], strength=self._hidden)
        return own, -self.doubled * z[1] + math.cos(t), -self.square(z[2]) * self.weights[1]

    def noise(self, z, t):
        return (self.sigma, 0), (0.1, self.CONSTANT), (0, 0)

    def restrict(self, z):
        return np.array([z[0] + z[2]])


def test_compiled_paths_are_those_of_plain_python():
    sampler, times = eq.Sampler(Everything(), rng=1), 2 + 0.1 * np.array([0, 1, 7, 45])
    compiled = sampler.sample(0.3, times, 70, stream=0).paths
    plain = sampler.with_params(jit=False).sample(0.3, times, 70, stream=0).paths
    assert Everything().sigma == 0.4
    assert compiled.std(axis=0)[-1] > 0.1
    np.testing.assert_allclose(compiled, plain, rtol=1e-10, atol=1e-12)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="numba lacks the opcode of super()")
def test_a_method_can_extend_its_bases():
    @attrs.frozen(kw_only=True)
    class Pushed(Decay):
        def drift(self, z, t):
            return (super().drift(z, t)[0] + 3,)

    assert end(Pushed()) == pytest.approx(1.2)


def test_euler_maruyama_has_the_exact_moments_of_its_recursion():
    count = 200_000
    ends = eq.Sampler(Decay(sigma=2), rng=0).sample(1.0, [0, 1], count).paths[:, 1, 0]
    variance = 0.4 * (1 - 0.81**10) / (1 - 0.81)
    assert abs(ends.mean() - 0.9**10) < 4 * math.sqrt(variance / count)
    assert abs(ends.var() / variance - 1) < 4 * math.sqrt(2 / count)


def test_bits_depend_on_neither_threads_nor_batch_nor_recording():
    model, times = eq.load_model("double-well"), np.linspace(0, 2, 11)

    def paths(workers, count, times):
        return eq.Sampler(model, rng=5, workers=workers).sample(0.5, times, count).paths

    whole = paths(1, 3000, times)
    assert np.array_equal(paths(3, 3000, times), whole)
    assert np.array_equal(paths(2, 67, times[[0, 3, 10]]), whole[:67, [0, 3, 10]])


def test_memory_does_not_grow_with_the_number_of_steps():
    sampler, peaks = eq.Sampler(Decay(sigma=1), rng=0, workers=1), []
    for length in (1, 1, 10_000):
        tracemalloc.start()
        sampler.sample(0.0, [0, length], 64)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 20_000


def test_changing_a_parameter_never_recompiles():
    end(Decay(rate=1))
    before = {
        key: len(item.signatures)
        for p in program._PROGRAMS.values()
        for key, item in p.compiled.items()
    }
    assert end(Decay(rate=2.5)) == pytest.approx(0.75)
    assert before == {
        key: len(item.signatures)
        for p in program._PROGRAMS.values()
        for key, item in p.compiled.items()
    }


def test_an_edited_global_never_meets_a_stale_kernel(monkeypatch):
    @attrs.frozen(kw_only=True)
    class Helped(Decay):
        def drift(self, z, t):
            return (helper(z[0]) + jitted_helper(z[0]),)

    assert end(Helped()) == pytest.approx(1.2)
    monkeypatch.setitem(globals(), "SPEED", 5.0)
    assert end(Helped()) == pytest.approx(2.0)


def test_the_disk_cache_is_used_and_sees_an_edit_in_another_file(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    script = (
        "import attrs, eqfree as eq, forces\n"
        "from eqfree.micro.compiler.program import _PROGRAMS\n"
        "@attrs.frozen(kw_only=True)\n"
        "class Pushed(eq.SDEModel):\n"
        "    dt: float = 1.0\n"
        "    def drift(self, z, t): return (forces.push(z[0]),)\n"
        "    def noise(self, z, t): return (0.0,)\n"
        "end = eq.Sampler(Pushed()).sample(1.0, [0, 1], 1).paths[0, 1, 0]\n"
        "kernels = [f for p in _PROGRAMS.values() for f in p.compiled.values()]\n"
        "print(end, any(f.stats.cache_misses for f in kernels))"
    )

    def run(factor):
        (tmp_path / "forces.py").write_text(f"def push(x): return {factor} * x")
        command = [sys.executable, "-B", "-c", script]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout.split()

    assert [run(2), run(2), run(3)] == [["3.0", "True"], ["3.0", "False"], ["4.0", "True"]]


def test_a_method_that_cannot_compile_shows_its_line_and_the_way_out():
    @attrs.frozen(kw_only=True)
    class Lookup(Decay):
        def drift(self, z, t):
            return (importlib.import_module("math").fabs(z[0]),)

    with pytest.raises(eq.InputError, match=r"(?s)compile drift.*import_module.*jit=False"):
        end(Lookup())
    assert end(Lookup(jit=False)) == pytest.approx(1.1)


def test_global_randomness_is_refused():
    @attrs.frozen(kw_only=True)
    class Careless(Decay):
        def lift(self, x, t, rng):
            return (x[0] + np.random.normal(),)  # noqa: NPY002

    with pytest.raises(eq.InputError, match="global random"):
        end(Careless())


@pytest.mark.parametrize(
    ("method", "output"),
    [
        ("drift", (1.0, 2.0)),
        ("noise", (1.0, 2.0)),
        ("restrict", (1.0, 2.0)),
        ("drift", None),
        ("lift", [[1.0]]),
    ],
)
def test_a_wrong_shape_names_the_method(method, output):
    model = attrs.frozen(type("Wrong", (Decay,), {method: lambda self, *_: output}))()
    with pytest.raises(eq.InputError, match=f"Wrong.{method}"):
        end(model)


def test_times_off_the_grid_are_named():
    with pytest.raises(eq.InputError, match=r"grid.*1\.5 steps"):
        end(Decay(), t=0.15)


def test_a_missing_decorator_is_refused():
    class Bare(Decay):
        rate: float = 3.0

    with pytest.raises(eq.InputError, match=r"attrs\.frozen"):
        Bare()


def test_unknown_names_suggest_the_nearest():
    with pytest.raises(eq.InputError, match="Did you mean 'double-well'"):
        eq.load_model("double_wel")
    with pytest.raises(eq.InputError, match="Did you mean 'eps'"):
        eq.load_model("double-well", epsi=0.1)


@pytest.mark.parametrize("name", eq.available_models())
def test_every_bundled_model_builds_with_its_defaults(name):
    assert isinstance(eq.load_model(name), eq.MicroModel)
