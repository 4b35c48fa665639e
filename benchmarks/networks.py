"""Time the exact simulation of reaction networks beside rebop, on one thread."""

import time
from collections.abc import Callable

import attrs
import numpy as np
import rebop

import eqfree as eq
from eqfree.core.text import table
from eqfree_models.schloegl import Schloegl

BURSTS = 256
PEER_BURSTS = 12
RING = 10


@attrs.frozen(kw_only=True)
class Expression(eq.ReactionNetwork):
    stoichiometry = ((1, 0), (-1, 0), (0, 1), (0, -1))

    def propensities(self, n, t):
        return 100.0, n[0], 10 * n[0], n[1]


@attrs.frozen(kw_only=True)
class Dimers(eq.ReactionNetwork):
    stoichiometry = ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -2, 1), (0, 0, -1))

    def propensities(self, n, t):
        return 100.0, n[0], 10 * n[0], 0.001 * n[1] * (n[1] - 1), n[2]


@attrs.frozen(kw_only=True)
class Ring(eq.ReactionNetwork):
    """Ten species, each turning into either neighbour."""

    @property
    def stoichiometry(self):
        unit = np.eye(RING)
        return np.vstack([np.roll(unit, 1, axis=1) - unit, np.roll(unit, -1, axis=1) - unit])

    def propensities(self, n, t):
        return n + n  # the tuple twice: each species leaves at rate 1 in either direction


RING_NAMES = "ABCDEFGHIJ"
# The model, its start, a duration of about 1e6 events, and the same reactions as rebop takes them.
CASES = {
    "Schloegl": (
        Schloegl(),
        [250],
        200.0,
        [(0.015, "AA", "AAA"), (1e-4 / 6, "AAA", "AA"), (200, "", "A"), (3.5, "A", "")],
    ),
    "gene expression": (
        Expression(),
        [100, 1000],
        450.0,
        [(100, "", "A"), (1, "A", ""), (10, "A", "AB"), (1, "B", "")],
    ),
    "dimers": (
        Dimers(),
        [100, 700, 500],
        450.0,
        [(100, "", "A"), (1, "A", ""), (10, "A", "AB"), (0.001, "BB", "C"), (1, "C", "")],
    ),
    "ring": (
        Ring(),
        [100] * RING,
        500.0,
        [(1, RING_NAMES[k], RING_NAMES[(k + way) % RING]) for way in (1, -1) for k in range(RING)],
    ),
}


def nanoseconds_per_event(model, times: np.ndarray, run: Callable[[], np.ndarray]) -> float:
    """Take the best of three runs. Events are counted by integrating the propensities."""
    costs = []
    for _ in range(3):
        began = time.perf_counter()
        paths = run()
        seconds = time.perf_counter() - began
        total = sum(model.propensities(tuple(np.moveaxis(paths, 2, 0)), 0.0))
        costs.append(seconds / np.trapezoid(total, times).sum() * 1e9)
    return min(costs)


def ours(model, start: list[int], times: np.ndarray, bursts: int) -> float:
    sampler = eq.Sampler(model, rng=0, workers=1)
    return nanoseconds_per_event(model, times, lambda: sampler.sample(start, times, bursts).paths)


def peer(model, start: list[int], times: np.ndarray, reactions: list) -> float:
    system, rng = rebop.Gillespie(), np.random.default_rng(0)
    for rate, taken, made in reactions:
        system.add_reaction(rate, list(taken), list(made))
    counts = dict(zip(RING_NAMES, start, strict=False))

    def run(sparse: bool) -> np.ndarray:
        grid = times[-1], times.size - 1
        runs = [system.run(counts, *grid, rng=rng, sparse=sparse) for _ in range(PEER_BURSTS)]
        return np.array([[path[name] for name in counts] for path in runs]).transpose(0, 2, 1)

    return min(nanoseconds_per_event(model, times, lambda s=s: run(s)) for s in (False, True))


def main() -> None:
    rows = [("network", "species", "reactions", "ours", "rebop", "speed-up", "ours, short bursts")]
    for name, (model, start, duration, reactions) in CASES.items():
        times = np.linspace(0, duration, 101)
        short = ours(model, start, np.linspace(0, 100 * model.waiting_time(start), 11), 100_000)
        fast, slow = ours(model, start, times, BURSTS), peer(model, start, times, reactions)
        sizes = np.shape(model.stoichiometry)[::-1]
        figures = (f"{figure:.1f}" for figure in (fast, slow, slow / fast, short))
        rows.append((name, *sizes, *figures))
    print(table("Nanoseconds per event. A short burst has 100 events and 11 recorded times", rows))


if __name__ == "__main__":
    main()
