"""Time p_variation and the exact multiscale OU sampler beside their peers, on one thread."""

import functools
import timeit
from collections.abc import Callable

import numpy as np
import stochastic_rs

import eqfree as eq
from eqfree.core.text import table
from eqfree_models.multiscale_ou import MultiscaleOU

# The C++ library p-var, in multiples of np.cumsum on the same Brownian path of 1e5 points. These
# are stated figures from a Zen 4 core: the library is in no package registry.
PEER_COSTS = {1.5: 18.5, 2.0: 12.7, 2.3: 11.0, 3.0: 10.0}


def seconds(call: Callable[[], object], repeat: int = 5) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeat))


def brownian() -> str:
    # Twenty paths in turn, so that the branch predictor cannot learn one by heart.
    paths = np.random.default_rng(0).normal(size=(20, 100_000)).cumsum(axis=1)
    out = np.empty(paths.shape[1])
    baseline = seconds(lambda: [np.cumsum(path, out=out) for path in paths], 15)
    rows = [("p", "ns/point", "x cumsum", "p-var, x cumsum", "speed-up")]
    for p, peer in PEER_COSTS.items():
        ours = seconds(lambda p=p: [eq.p_variation(path, p) for path in paths], 15)
        cost = ours / baseline
        rows.append(
            (p, f"{ours / paths.size * 1e9:.2f}", f"{cost:.2f}", peer, f"{peer / cost:.1f}")
        )
    return table(f"Brownian paths; cumsum takes {baseline / paths.size * 1e9:.2f} ns/point", rows)


def shapes(size: int) -> dict[str, np.ndarray]:
    index = np.arange(size)
    sign = np.where(index % 2, -1.0, 1.0)
    noise = np.random.default_rng(0).normal(size=size)
    return {
        "shallow zigzag": sign + index / size,
        "steep zigzag": sign + 2 * index / np.sqrt(size),
        "growing": sign * (1 + index),
        "shrinking": sign * (size - index),
        "shrinking, growing": sign * (1 + np.abs(index - size // 2)),
        "white noise": noise,
        "Brownian": noise.cumsum(),
    }


def hard_shapes() -> str:
    sets = [shapes(size) for size in (10**4, 10**5, 10**6)]
    rows = [("shape", "p", "ns/point at 1e6", "1e5 over 1e4", "1e6 over 1e5")]
    for name in sets[0]:
        for p in (2.0, 2.3):
            small, medium, large = (
                seconds(functools.partial(eq.p_variation, paths[name], p)) for paths in sets
            )
            ratios = f"{medium / small:.1f}", f"{large / medium:.1f}"
            rows.append((name, p, f"{large * 1e3:.1f}", *ratios))
    return table("Ten times the points", rows)


def vector_paths() -> str:
    rows = [("points", "ns/point")]
    for size in (10**3, 10**4, 10**5):
        path = np.random.default_rng(0).normal(size=(size, 3)).cumsum(axis=0)
        ours = seconds(functools.partial(eq.p_variation, path, 2, batch=False), 3)
        rows.append((size, f"{ours / size * 1e9:.0f}"))
    return table("Brownian paths in three dimensions, p = 2", rows)


def multiscale_ou() -> str:
    rows = [("steps", "paths a call", "ns/step", "stochastic-rs", "speed-up")]
    # The peer is seeded once, outside its timing, as a Generator is.
    generator = np.random.default_rng(1)
    for steps, size, rng, repeat in (
        (10**7, 1, generator, 3),
        (10**6, 1, generator, 10),
        (10**5, 1, generator, 50),
        (10**4, 1, generator, 1000),
        (10**4, 1, 1, 1000),
        (10**4, 10, generator, 50),
    ):
        peer = stochastic_rs.PyFouqueOU2D(1.0, 0.0, 0.01, 0.0, steps, t=1.0, seed=1)
        theirs = seconds(peer.sample, repeat) / steps * 1e9
        sample = functools.partial(eq.multiscale_ou_path, steps, 1e-4, eps=0.1, size=size, rng=rng)
        ours = seconds(sample, repeat) / (steps * size) * 1e9
        label = size if rng is generator else f"{size}, from a seed"
        rows.append((steps, label, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}"))
    model = MultiscaleOU()
    times = np.arange(0, steps + 1, 100) * model.dt
    sample = functools.partial(eq.Sampler(model, rng=1, workers=1).sample, 0.0, times, 1024)
    ours = seconds(sample) / (steps * 1024) * 1e9
    rows.append((steps, "1024, by Sampler", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}"))
    return table("The multiscale OU process", rows)


if __name__ == "__main__":
    for section in (brownian, hard_shapes, vector_paths, multiscale_ou):
        print(section())
