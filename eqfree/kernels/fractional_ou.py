"""The exact sampler of dX = (L(t) - alpha X) dt + sigma dB^H, for a periodic L."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray, RngLike
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_count, as_floats, as_number, as_positive
from eqfree.core.limits import MOST_FUNCTIONS, require_size
from eqfree.kernels.circulant import MOST_VALUES, Normals, check_size, normal_source
from eqfree.kernels.forcing import Forcing, PeriodicFunctions
from eqfree.kernels.fractional import MOST_DAMPING, as_hurst, step_embedding
from eqfree.kernels.jit import kernel

# A stationary start forgets all but exp(-25) of its past over this many relaxation times.
BURN_IN = 25.0
LARGEST_EXPONENT = 700.0


def as_forcing(
    mu: ArrayLike, period: float, basis: PeriodicFunctions | None
) -> tuple[Forcing, FloatArray]:
    """Return a user's periodic functions, Fourier's by default, and their weights."""
    weights, period = np.atleast_1d(as_floats(mu, "mu")), as_positive(period, "period")
    require_size("weights in mu", weights.size, MOST_FUNCTIONS)
    harmonics = weights.size // 2
    forcing = Forcing.fourier(period, harmonics) if basis is None else Forcing.of(period, basis)
    if weights.shape != (forcing.size,):
        wanted = "a constant, then a cosine and a sine for each harmonic"
        wanted = wanted if basis is None else f"a weight for each of {forcing.size} basis functions"
        raise InputError(f"mu must hold {wanted}, but has shape {weights.shape}.")
    return forcing, weights


@kernel
def relax(inputs: FloatArray, rho: float, scale: float, starts: FloatArray) -> None:
    """Replace each row u of ``inputs`` by x[1:], where x[k + 1] = rho x[k] + scale u[k]."""
    for path in range(len(inputs)):
        state = starts[path]
        for step in range(inputs.shape[1]):
            state = rho * state + scale * inputs[path, step]
            inputs[path, step] = state


def noise_response(
    n: int, paths: int, damping: float, hurst: float, stationary: bool, normals: Normals
) -> FloatArray:
    """Return (paths, n + 1) values of the unforced process with unit step and unit sigma."""
    if stationary and not damping > 0:
        raise InputError("Only a process with alpha > 0 has a stationary start. Give x0.")
    if stationary and BURN_IN / damping > MOST_VALUES:
        raise InputError(
            f"With alpha dt = {damping:.3g}, a stationary start takes {BURN_IN / damping:.3g} "
            f"steps, over the limit of {MOST_VALUES:.3g}. Give x0, or a longer step."
        )
    parts = max(math.ceil(abs(damping) / MOST_DAMPING), 1)
    damping /= parts
    # The past is part of the same draw, since X(0) is correlated with the noise that follows.
    past = math.ceil(BURN_IN / damping) if stationary else 0
    check_size(paths, past + n * parts)
    noise = step_embedding(past + n * parts, hurst, damping).sample(paths, normals)
    relax(noise, math.exp(-damping), float(parts) ** -hurst, np.zeros(paths))
    out = np.empty((paths, n + 1))
    out[:, 0] = noise[:, past - 1] if stationary else 0.0
    out[:, 1:] = noise[:, past + parts - 1 :: parts]
    return out


def forced_paths(
    n: int,
    dt: float,
    alpha: float,
    sigma: float,
    hurst: float,
    pushes: Callable[[FloatArray], FloatArray],
    starts: FloatArray,
    stationary: bool,
    rng: RngLike,
) -> FloatArray:
    """Return (paths, n + 1) values.

    ``pushes`` maps elapsed times to what the forcing adds in the step after each. ``starts``
    (paths,) are the first values, or their means if the start is stationary.
    """
    if -alpha * dt * n > LARGEST_EXPONENT:
        raise InputError(
            f"With alpha = {alpha:g} the path grows by exp({-alpha * dt * n:.0f}), which "
            f"overflows. Simulate for less than {LARGEST_EXPONENT / -alpha:.3g} time units."
        )
    paths = noise_response(n, starts.size, alpha * dt, hurst, stationary, normal_source(rng))
    paths *= sigma * dt**hurst
    elapsed = dt * np.arange(n + 1, dtype=np.float64)
    forced = pushes(elapsed[:-1]).reshape(1, n)
    relax(forced, math.exp(-alpha * dt), 1.0, np.zeros(1))
    paths[:, 1:] += forced
    paths += starts[:, None] * np.exp(-alpha * elapsed)
    return paths


def as_starts(x0: ArrayLike, size: int | None) -> tuple[FloatArray, bool]:
    """Return a start for each path, and whether the caller asked for a batch."""
    starts = as_floats(x0, "x0")
    paths = starts.size if size is None else as_count(size, "size")
    if starts.ndim > 1 or starts.size not in (1, paths) or not paths:
        raise InputError(f"x0 must be one number, or one for each path, not shape {starts.shape}.")
    return np.broadcast_to(starts, paths), size is not None or starts.ndim == 1


def fractional_ou(
    n: int,
    dt: float,
    *,
    alpha: float,
    hurst: float,
    sigma: float = 1.0,
    mu: ArrayLike = 0.0,
    period: float = 1.0,
    basis: PeriodicFunctions | None = None,
    x0: ArrayLike | None = None,
    t0: float = 0.0,
    size: int | None = None,
    rng: RngLike = None,
) -> FloatArray:
    """Sample dX = (mu . basis(t) - alpha X) dt + sigma dB^H with no discretisation error.

    Parameters
    ----------
    n, dt, t0
        The times are ``t0 + dt * arange(n + 1)``.
    alpha
        Negative for an explosive process.
    hurst
        The Hurst exponent H of the noise, between 0 and 1.
    basis
        Periodic functions of an array of times. By default 1, sqrt2 cos(2 pi t / period),
        sqrt2 sin(2 pi t / period), and further harmonics, as many as ``mu`` has weights.
    x0
        The start, or one for each path. None starts in the stationary state.
    size, rng
        A number of independent paths; a seed, SeedSequence or Generator.

    Returns
    -------
    (n + 1,) array, or (paths, n + 1) if ``size`` or several starts are given.
    """
    n, dt, hurst = as_count(n, "n"), as_positive(dt, "dt"), as_hurst(hurst)
    alpha, sigma, t0 = as_number(alpha, "alpha"), as_number(sigma, "sigma"), as_number(t0, "t0")
    if sigma < 0:
        raise InputError(f"sigma must not be negative: {sigma:g}.")
    forcing, weights = as_forcing(mu, period, basis)
    stationary = x0 is None
    if x0 is None:
        x0 = forcing.response(np.array([t0]), alpha)[0] @ weights if alpha > 0 else 0.0
    starts, batch = as_starts(x0, size)

    def pushes(elapsed: FloatArray) -> FloatArray:
        return forcing.sum(forcing.step_series(alpha, dt) @ weights[:, None], t0 + elapsed)

    paths = forced_paths(n, dt, alpha, sigma, hurst, pushes, starts, stationary, rng)
    return paths if batch else paths[0]
