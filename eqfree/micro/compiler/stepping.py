"""The ensemble loop: fixed steps, with a burst in each SIMD lane."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray, WordArray
from eqfree.core.seeds import MIRRORED
from eqfree.kernels.streams import (
    LANES,
    NOISE,
    fill_normals,
    mirror_normals,
    new_states,
    seed_lanes,
)
from eqfree.micro.compiler.lifting import (
    lane_numbers,
    lift_blocks,
    lift_loop,
    reusable_generator,
    seeds_of,
)
from eqfree.micro.compiler.program import loop_compiler
from eqfree.micro.compiler.tuples import load_lane, store_lane
from eqfree.micro.request import Request, Runner

# Noise is made 20 KiB at a time, which stays in the first-level cache. Making it in a loop of its
# own keeps the generator vectorised whatever the user's step does.
NOISE_ROWS = 40


@attrs.frozen
class Sizes:
    """The lengths of a model's micro-state, of its normals per step and of its coarse state."""

    state: int
    noise: int
    coarse: int


def _steps_per_fill(noise_size: int) -> int:
    """Return an even count, since normals come in pairs."""
    return 2 * max(NOISE_ROWS // (2 * max(noise_size, 1)), 1)


def step_loop(size: int, noise_size: int, dimension: int) -> Callable[..., None]:
    """Build the loop for a model of these sizes."""
    per_fill = _steps_per_fill(noise_size)

    def advance(
        self: Any,
        blocks: FloatArray,
        numbers: IntArray,
        key: WordArray,
        start: float,
        dt: float,
        counts: IntArray,
        generators: WordArray,
        normals: FloatArray,
        coarse: FloatArray,
        paths: FloatArray,
    ) -> None:
        for block in range(len(blocks)):
            states = blocks[block]
            seed_lanes(generators, key, numbers[block], NOISE)
            mirrored = False
            for lane in range(LANES):
                mirrored |= numbers[block, lane] >= MIRRORED
            for row in range(len(counts)):
                for step in range(counts[max(row - 1, 0)], counts[row]):
                    if step % per_fill == 0:
                        ahead = min(per_fill, counts[-1] - step)
                        fill_normals(generators, normals, (ahead * noise_size + 1) // 2)
                        if mirrored:
                            mirror_normals(normals, numbers[block])
                    time = start + step * dt
                    first = step % per_fill * noise_size * LANES
                    for lane in range(LANES):
                        z = load_lane(states, lane, size)
                        noise = load_lane(normals, first + lane, noise_size)
                        store_lane(states, lane, size, self.step(z, time, noise))
                for lane in range(LANES):
                    store_lane(
                        coarse, lane, dimension, self.restrict(load_lane(states, lane, size))
                    )
                for lane in range(min(LANES, len(paths) - block * LANES)):
                    for axis in range(dimension):
                        paths[block * LANES + lane, row, axis] = coarse[axis * LANES + lane]

    return advance


def compiled_runner(model: Any, sizes: Sizes, counts: IntArray) -> Runner:
    """Return the function that runs requests through the model's kernels."""
    compile_loop = loop_compiler(model)
    lift_all = compile_loop(lift_loop, sizes.state)
    advance = compile_loop(step_loop, *attrs.astuple(sizes))
    dt = model.time_step()

    def run(request: Request) -> FloatArray:
        paths = np.empty(request.shape)
        blocks = lift_blocks(lift_all, request, sizes.state)
        normals = np.empty(_steps_per_fill(sizes.noise) * sizes.noise * LANES)
        scratch = new_states(), normals, np.empty(sizes.coarse * LANES)
        clock = float(request.times[0]), dt, counts
        advance(blocks, lane_numbers(request), request.key, *clock, *scratch, paths)
        return paths

    return run


def interpreted_runner(model: Any, sizes: Sizes, counts: IntArray) -> Runner:
    """Return the function that runs requests in plain Python, on the kernels' random numbers."""
    dt, per_fill = model.time_step(), _steps_per_fill(sizes.noise)

    def as_state(z: Any) -> tuple[float, ...]:
        return tuple(np.array(z, dtype=np.float64, ndmin=1))

    def run(request: Request) -> FloatArray:
        paths = np.empty(request.shape)
        rng, rng_state = reusable_generator()
        generators, normals = new_states(), np.empty((per_fill, sizes.noise, LANES))
        for burst, seed in enumerate(seeds_of(request)):
            rng_state[:], sign = seed, -1.0 if request.numbers[burst] >= MIRRORED else 1.0
            seed_lanes(generators, request.key, np.full(LANES, request.numbers[burst]), NOISE)
            z = as_state(model.lift(request.starts[burst].copy(), request.times[0], rng))
            for row, count in enumerate(counts):
                for step in range(counts[max(row - 1, 0)], count):
                    if step % per_fill == 0:
                        fill_normals(generators, normals.reshape(-1), per_fill * sizes.noise // 2)
                    noise = tuple(sign * normals[step % per_fill, :, 0])
                    z = as_state(model.step(z, request.times[0] + step * dt, noise))
                paths[burst, row] = model.restrict(z)
        return paths

    return run
