"""Time fractional_noise, estimate_hurst and fit_periodic_fou on one core, beside their peers."""

import os
import timeit
import tracemalloc

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
os.environ["RAYON_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import sys  # noqa: E402

import stochastic_rs  # noqa: E402
import whittlehurst  # noqa: E402

import eqfree as eq  # noqa: E402
from eqfree.core.text import table  # noqa: E402


def seconds(task, repeat=7):
    """Return the best time of a call, after a first that fills the caches."""
    task()
    number = max(1, int(0.02 / timeit.timeit(task, number=1)))
    return min(timeit.repeat(task, number=number, repeat=repeat)) / number


def noise():
    rows = [("paths x length", "eqfree", "stochastic-rs", "ratio")]
    for size, n in ((4096, 1024), (1, 2**20)):
        peer = stochastic_rs.PyFgn(0.7, n, seed=1)
        theirs = seconds(peer.sample if size == 1 else lambda p=peer, m=size: p.sample_par(m))
        ours = seconds(lambda n=n, m=size: eq.fractional_noise(n, 0.7, size=m, rng=1))
        each = 1e9 / (size * n)
        cells = f"{ours * each:.1f}", f"{theirs * each:.1f}", f"{theirs / ours:.1f}"
        rows.append((f"{size} x {n}", *cells))
    print(table("Fractional Gaussian noise, H = 0.7, ns per value", rows))


def hurst():
    rows = [("n", "eqfree", "whittlehurst", "ratio", "largest difference, H = 0.1 to 0.9")]
    for n in (10**3, 10**4, 10**5, 10**6):
        series = [eq.fractional_noise(n, h, rng=n) for h in (0.1, 0.5, 0.9, 0.7)]
        gap = max(
            abs(eq.estimate_hurst(x, kind="noise").value - whittlehurst.whittle(x)) for x in series
        )
        ours = seconds(lambda x=series[-1]: eq.estimate_hurst(x, kind="noise"))
        theirs = seconds(lambda x=series[-1]: whittlehurst.whittle(x), repeat=3)
        cells = f"{ours * 1e3:.3f}", f"{theirs * 1e3:.3f}", f"{theirs / ours:.1f}", f"{gap:.0e}"
        rows.append((n, *cells))
    print(table("Whittle's estimate of H, ms", rows))


def fit():
    rows = [("N", "seconds", "peak bytes per row")]
    for n, repeat in ((500, 5), (2000, 5), (10**4, 3), (10**5, 1), (10**6, 0)):
        x = eq.fractional_ou(n, 0.1, alpha=1, hurst=0.7, sigma=0.5, mu=(1, 2, -1), rng=n)

        def task(x=x):
            return eq.fit_periodic_fou(x, 0.1, period=1)

        time = seconds(task, repeat) if repeat else timeit.timeit(task, number=1)
        tracemalloc.start()
        task()
        rows.append((n, f"{time:.3f}", f"{tracemalloc.get_traced_memory()[1] / n:.0f}"))
        tracemalloc.stop()
    print(table("fit_periodic_fou, sigma and H unknown", rows))


if __name__ == "__main__":
    parts = {"noise": noise, "hurst": hurst, "fit": fit}
    for name in sys.argv[1:] or parts:
        parts[name]()
