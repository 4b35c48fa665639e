"""Data for the timings, made without eqfree."""

import numpy as np

STEP = 0.01


def relaxed(inputs, memory):
    """Filter the last axis by x[k + 1] = memory x[k] + input[k], by doubling."""
    values, lag = np.array(inputs), 1
    while lag < values.shape[-1] and memory**lag > 1e-12:
        values[..., lag:] += memory**lag * values[..., :-lag]
        lag *= 2
    return values


def normals(*shape):
    return np.random.default_rng(11).standard_normal(shape)


def rough_series(points, variables=1):
    """Return a bent function of an OU process, so that drift and diffusion both vary."""
    x = relaxed(0.1 * normals(variables, points), 1 - 2 * STEP).T
    return x + 0.1 * x**2


def smooth_series(points):
    """Return the integral of a fast OU velocity, whose memory is twenty steps, on a weak spring."""
    step, (kicks, bridges) = 0.05, normals(2, points)
    velocity, share = (
        relaxed(np.sqrt(-np.expm1(-2 * step)) * kicks, np.exp(-step)),
        np.tanh(step / 2),
    )
    # Given the velocity at both ends, its integral over a step is normal.
    moves = share * (velocity + np.roll(velocity, 1)) + np.sqrt(2 * step - 4 * share) * bridges
    return relaxed(moves, 1 - 2e-5)


def persistent_noise(points, hurst=0.65):
    """Return fractional Gaussian noise, by embedding its covariance in a circle."""
    powers = np.abs(np.arange(-1, points + 2)) ** (2 * hurst)
    spectrum = np.fft.hfft(np.diff(powers, 2) / 2)
    return np.fft.irfft(np.fft.rfft(normals(2 * points)) * spectrum[: points + 1] ** 0.5)[:points]


def seasonal_series(points):
    """Return a forced, relaxing series with a period of 50 steps."""
    seasons = 0.2 + 0.3 * np.cos(2 * np.pi * np.arange(points) / 50)
    return relaxed(seasons + 0.2 * persistent_noise(points), 0.93)


def bursts(count, start=0.0, forcing=0.0):
    """Return the times and (count, 33) paths of dx = (forcing cos(2 pi t) - x) dt + 0.3 dW."""
    times = start + STEP * np.arange(33)
    rng = np.random.default_rng(round(1000 * start))
    inputs = 0.03 * rng.standard_normal((count, 33))
    inputs += STEP * forcing * np.cos(2 * np.pi * (times - STEP / 2))
    inputs[:, 0] = np.resize(np.linspace(-1, 1, 9), count)
    return times, relaxed(inputs, np.exp(-STEP))


def table(path, rows):
    """Write a series as a CSV file with a time column, and return its name."""
    columns = np.column_stack([STEP * np.arange(rows), rough_series(rows)])
    np.savetxt(path, columns, fmt=["%.2f", "%.6f"], delimiter=",", header="time,x", comments="")
    return path
