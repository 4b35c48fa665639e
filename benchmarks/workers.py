"""What eqfree adds to a Python burst, and how well it keeps workers busy.

Usage: python benchmarks/workers.py [overhead] [processes] [dask]
"""

import sys
import tempfile
import time

import attrs
import numpy as np

import eqfree as eq

TIMES = np.linspace(0, 0.16, 17)
BURST_SECONDS = 0.05
DASK_THREADS = 64


@attrs.frozen(kw_only=True)
class Trivial(eq.MicroModel):
    dt: float = 0.01

    def simulate(self, x, times, rng):
        return np.zeros((len(times), 1))


@attrs.frozen(kw_only=True)
class Spinning(Trivial):
    def simulate(self, x, times, rng):
        end = time.thread_time() + BURST_SECONDS
        while time.thread_time() < end:
            pass
        return super().simulate(x, times, rng)


@attrs.frozen(kw_only=True)
class Sleeping(Trivial):
    """An exact OU process with its root at 0."""

    def simulate(self, x, times, rng):
        time.sleep(BURST_SECONDS)
        decay = np.exp(times[0] - times)
        kicks = np.sqrt(np.diff(decay**-2, prepend=1) / 2) * rng.normal(size=len(times))
        return decay * (x[0] + kicks.cumsum())


def seconds(sampler, count):
    began = time.perf_counter()
    sampler.sample(0.0, TIMES, count)
    return time.perf_counter() - began


def overhead():
    with tempfile.TemporaryDirectory() as store:
        for name, options in {"in-process": {}, "with a store": {"store": store}}.items():
            sampler = eq.Sampler(Trivial(), **options)
            best = min(seconds(sampler, 10_000) for _ in range(5))
            print(f"trivial burst, {name:<24}{best * 100:8.1f} microseconds")
    sampler = eq.Sampler(eq.load_model("double-well"))
    best = min(seconds(sampler, 1) for _ in range(200))
    print(f"{'one call on a compiled model':<39}{best * 1e6:8.0f} microseconds")


def processes():
    alone = seconds(eq.Sampler(Spinning()), 100)
    with eq.Sampler(Spinning(), workers=2) as sampler:
        for name in ("with their start", "started"):
            print(f"100 bursts, 2 workers, {name:<16}{alone / seconds(sampler, 100):8.2f} times")


def dask():
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(n_workers=2, threads_per_worker=DASK_THREADS // 2, **local) as cluster,
        Client(cluster) as client,
    ):
        sampler = eq.Sampler(Sleeping(), rng=1, workers=client.get_executor(pure=False))
        began = time.perf_counter()
        root = eq.find_root(sampler, 0.5, tol=0.028)
        elapsed = time.perf_counter() - began
    busy = root.cost.bursts * BURST_SECONDS / DASK_THREADS / elapsed
    print(f"find_root, {DASK_THREADS} Dask threads: {root.cost.bursts} bursts, {busy:.0%} busy")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (overhead, processes, dask)}
    for name in sys.argv[1:] or parts:
        parts[name]()
