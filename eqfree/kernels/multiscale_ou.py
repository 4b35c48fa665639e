"""The multiscale Ornstein-Uhlenbeck process, sampled exactly at any step.

    dx = (-rate x + sigma y / eps) dt,    dy = -y dt / eps^2 + dW / eps.

With rate = 0 this is equation (5) of Papavasiliou's "Coarse-grained modeling of multiscale
diffusions: the p-variation estimates". As eps falls, x tends to dx = -rate x dt + sigma dW.
"""

import functools
import math
from typing import TypeAlias

import numpy as np
from numpy import uint64

from eqfree.core.arrays import FloatArray, RngLike, WordArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_count, as_number, as_positive
from eqfree.core.limits import MOST_VALUES, require_size
from eqfree.core.seeds import draw_entropy, stream_key
from eqfree.kernels.intrinsics import fma
from eqfree.kernels.jit import kernel
from eqfree.kernels.streams import LANES, NOISE, fill_normals, new_states, seed_lanes
from eqfree.kernels.threads import map_threads

Step: TypeAlias = tuple[float, float, float, float, float, float]

# Over this share of the fastest time scale, a second-order series is exact to rounding.
SERIES_REACH = 2.0**-26
STATIONARY_VARIANCE = 0.5
# The filter's distance from its steady state falls at least tenfold a step.
FILTER_STEPS = 20
# 8 KiB of normals at a time stay in the first-level cache.
PAIRS_PER_FILL = 8
STEPS_PER_TASK = 1 << 17
# In e-folds; the square of exp(300) is still a float.
MOST_GROWTH = 300


def multiscale_ou_step(dt: float, sigma: float, eps: float, rate: float = 0.0) -> Step:
    """Return the weights (a, b, c, d, e, f) of the exact step, for independent normals n1, n2.

        x' = a x + b y + c n1 + d n2,    y' = e y + f n1.

    The step lasts ``dt``; ``sigma``, ``eps`` and ``rate`` are as in ``multiscale_ou_path``.
    The closed forms cancel where the step is short or the two rates are near each other. So the
    step is built by doubling a very short one, which only ever adds positive terms.
    """
    sigma, eps = as_positive(sigma, "sigma"), as_positive(eps, "eps")
    return _step(as_positive(dt, "dt"), sigma, eps, as_number(rate, "rate"))


@functools.lru_cache
def _step(dt: float, sigma: float, eps: float, rate: float) -> Step:
    fast_step, ratio = dt / eps**2, rate * eps**2
    if -rate * dt > MOST_GROWTH:
        raise InputError(f"With rate = {rate:g}, the process overflows in one step of {dt:g}.")
    doublings = max(math.frexp(fast_step * max(1.0, abs(ratio)) / SERIES_REACH)[1], 0)
    # In units in which sigma = eps = 1:
    span = math.ldexp(fast_step, -doublings)
    push = span * (1 - (1 + ratio) * span / 2)
    covariance = span**2 / 2 * (1 - (1 + ratio / 3) * span)
    variance = span**3 / 3 * (1 - 3 * (1 + ratio) * span / 4)
    for _ in range(doublings):
        slow, fast = math.exp(-ratio * span), math.exp(-span)
        fast_variance = -math.expm1(-2 * span) / 2
        variance += slow**2 * variance + 2 * slow * push * covariance + push**2 * fast_variance
        covariance += fast * (slow * covariance + push * fast_variance)
        push *= slow + fast
        span *= 2
    fast_noise = math.sqrt(-math.expm1(-2 * span) / 2)
    shared = covariance / fast_noise
    own = math.sqrt(variance - shared**2)
    unit = sigma * eps
    return math.exp(-rate * dt), unit * push, unit * shared, unit * own, math.exp(-span), fast_noise


@kernel
def _fill(
    paths: FloatArray, step: Step, x0: float, y0: float, y_variance: float, states: WordArray
) -> None:
    """Sample x alone, which takes one normal a step where the pair (x, y) takes two.

    Here y is the mean of the fast variable given the slow path so far. Kalman's filter gives the
    exact law of the next x, and the share of its surprise that passes to y.
    """
    slow, push, shared, own, fast, fast_noise = step
    spreads, gains = np.empty(FILTER_STEPS), np.empty(FILTER_STEPS)
    for index in range(FILTER_STEPS):
        variance = push**2 * y_variance + shared**2 + own**2
        gain = (fast * push * y_variance + shared * fast_noise) / variance
        y_variance *= (fast - gain * push) ** 2
        y_variance += (fast_noise - gain * shared) ** 2 + (gain * own) ** 2
        spreads[index] = math.sqrt(variance)
        gains[index] = gain * spreads[index]
    normals = np.empty(2 * PAIRS_PER_FILL * LANES)
    used = normals.size
    for path in paths:
        x, y = x0, y0
        path[0] = x
        done = 0
        while done < path.size - 1:
            if used == normals.size:
                fill_normals(states, normals, PAIRS_PER_FILL)
                used = 0
            run = min(path.size - 1 - done, normals.size - used)
            for index in range(run):
                normal = normals[uint64(used + index)]
                age = uint64(min(done + index, FILTER_STEPS - 1))
                x = fma(slow, x, fma(push, y, spreads[age] * normal))
                y = fma(fast, y, gains[age] * normal)
                path[uint64(done + index + 1)] = x
            done, used = done + run, used + run


def multiscale_ou_path(
    steps: int,
    dt: float,
    *,
    eps: float,
    sigma: float = 1.0,
    rate: float = 0.0,
    centre: float = 0.0,
    x0: float = 0.0,
    y0: float | None = None,
    size: int | None = None,
    rng: RngLike = None,
) -> FloatArray:
    """Sample the slow variable of the multiscale OU process at 0, dt, ..., steps dt.

    Parameters
    ----------
    eps, sigma
        The fast time is eps^2, and the diffusion over longer times is sigma^2.
    rate, centre
        The drift is ``-rate (x - centre)``.
    x0, y0
        The starts. By default the fast variable's is drawn from its stationary law.
    size
        A number of independent paths.
    rng
        A seed, SeedSequence or Generator.

    Returns
    -------
    (steps + 1,) array, or (size, steps + 1)
    """
    shape = 1 if size is None else as_count(size, "size"), as_count(steps, "steps") + 1
    require_size("values in the paths", math.prod(shape), MOST_VALUES, "Make them in parts.")
    dt, rate, centre = as_positive(dt, "dt"), as_number(rate, "rate"), as_number(centre, "centre")
    if -rate * dt * steps > MOST_GROWTH:
        raise InputError(f"With rate = {rate:g}, the path overflows within {steps} steps.")
    step = multiscale_ou_step(dt, sigma, eps, rate)
    fast_start = (0.0, STATIONARY_VARIANCE) if y0 is None else (as_number(y0, "y0"), 0.0)
    offset = as_number(x0, "x0") - centre
    key = stream_key(draw_entropy(rng))
    paths = np.empty(shape)
    rows = max(STEPS_PER_TASK // shape[1], 1)

    def fill(first: int) -> None:
        states = new_states()
        seed_lanes(states, key, np.arange(first * LANES, (first + 1) * LANES), NOISE)
        block = paths[first : first + rows]
        _fill(block, step, offset, *fast_start, states)
        if centre:
            block += centre

    list(map_threads(fill, range(0, shape[0], rows)))
    return paths[0] if size is None else paths
