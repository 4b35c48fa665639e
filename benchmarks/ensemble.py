"""A user's two-variable SDE through Sampler.sample, beside NumPy and a scalar numba loop."""

import math
import subprocess
import sys
import time
import timeit
import tracemalloc

import attrs
import numba
import numpy as np

import eqfree as eq

DT, PATHS, STEPS, SAVES = 1e-3, 4096, 10_000, 100


@attrs.frozen(kw_only=True)
class Polynomial(eq.SDEModel):
    dt: float = DT

    def drift(self, z, t):
        x, y = z
        return x - x**3 + y, 100 * (x / 2 - y)

    def noise(self, z, t):
        return 0.3, 10.0


def with_term(term):
    @attrs.frozen(kw_only=True)
    class Model(Polynomial):
        def drift(self, z, t):
            x, y = z
            return x - x**3 + y + 0.1 * term(x), 100 * (x / 2 - y)

    return Model()


TERMS = {
    "sin": lambda x: math.sin(x),
    "np.cos": lambda x: np.cos(x),
    "exp": lambda x: math.exp(-x * x),
    "log": lambda x: math.log(1 + x * x),
    "tanh": lambda x: np.tanh(x),
    "sqrt": lambda x: math.sqrt(1 + x * x),
    "x ** 2.3": lambda x: abs(x) ** 2.3,
}


def with_numpy(paths, steps):
    rng, saved = np.random.Generator(np.random.SFC64(0)), []
    x, y, kicks = np.zeros(paths), np.zeros(paths), np.empty((2, paths))
    for step in range(steps):
        rng.standard_normal(out=kicks)
        x, y = (
            x + (x - x * x * x + y) * DT + 0.3 * DT**0.5 * kicks[0],
            y + 100 * DT * (x / 2 - y) + 10 * DT**0.5 * kicks[1],
        )
        if step % (STEPS // SAVES) == 0:
            saved.append((x, y))


@numba.njit(fastmath=True)
def scalar_loop(rng, saved):
    for path in range(len(saved)):
        x = y = 0.0
        for save in range(SAVES):
            for _ in range(STEPS // SAVES):
                x, y = (
                    x + (x - x * x * x + y) * DT + 0.3 * DT**0.5 * rng.standard_normal(),
                    y + 100 * DT * (x / 2 - y) + 10 * DT**0.5 * rng.standard_normal(),
                )
            saved[path, save] = x, y


def nanoseconds(run, steps):
    run()
    return min(timeit.repeat(run, number=1, repeat=5)) / steps * 1e9


def ours(model, workers, steps=STEPS):
    times = np.linspace(0, steps * DT, SAVES + 1)
    return lambda: eq.Sampler(model, rng=0, workers=workers).sample([0, 0], times, PATHS)


if __name__ == "__main__":
    one = nanoseconds(ours(Polynomial(), 1), PATHS * STEPS)
    rng, saved = np.random.Generator(np.random.SFC64(0)), np.empty((512, SAVES, 2))
    rows = {
        "eqfree, one thread": one,
        "eqfree, two threads": nanoseconds(ours(Polynomial(), 2), PATHS * STEPS),
        "scalar numba loop, SFC64, fastmath": nanoseconds(
            lambda: scalar_loop(rng, saved), 512 * STEPS
        ),
        "vectorised NumPy, SFC64": nanoseconds(lambda: with_numpy(PATHS, 1000), PATHS * 1000),
    }
    for name, term in TERMS.items():
        rows[f"eqfree, one thread, with {name}"] = nanoseconds(
            ours(with_term(term), 1), PATHS * STEPS
        )
    print(f"{'':36} ns/step  over one thread")
    for name, value in rows.items():
        print(f"{name:36} {value:7.2f} {value / one:8.2f}")
    for steps in (STEPS, 10 * STEPS):
        tracemalloc.start()
        recorded = ours(Polynomial(), 2, steps)().paths.nbytes
        extra = tracemalloc.get_traced_memory()[1] - recorded
        tracemalloc.stop()
        print(f"{steps} steps: {recorded / 1e6:.1f} MB recorded, {extra / 1e6:.1f} MB more")
    for run in ("first", "second"):
        began = time.perf_counter()
        command = [
            sys.executable,
            *["-m", "eqfree", "root", "double-well", "--x0", "0.9", "--tol", "0.005", "--json"],
        ]
        subprocess.run(command, check=True, capture_output=True)
        print(f"eqfree root double-well, {run} run: {time.perf_counter() - began:.2f} s")
