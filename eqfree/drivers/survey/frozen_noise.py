"""Refusing a simulator that ignores its seed."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import SimulationError
from eqfree.drivers.survey.survey import Survey


def _later_roughness(survey: Survey) -> FloatArray | float:
    """Measure the roughness three bursts on, by when a fast variable's ringing has died."""
    clock = survey.clock
    times = clock.start + clock.step * np.arange(4 * clock.rows + 1)
    try:
        path = survey.sampler.sample(survey.centre, times, 1).paths[0, -clock.rows :]
    except SimulationError:
        return np.inf
    return np.median(np.abs(np.diff(path, 5, axis=0)), axis=0)


def refuse_frozen_noise(survey: Survey, paths: FloatArray) -> None:
    """Stop a simulator whose bursts are all one rough path: its interval would be false."""
    late = np.diff(paths[:, paths.shape[1] // 4 :], axis=1)
    if late.shape[1] < 8:
        return
    path = late.mean(axis=0)
    bends = np.diff(path, 4, axis=0)
    # A map with a negative multiplier zigzags too, but by a steady factor each step.
    steady = np.abs(bends[1:-1] ** 2 - bends[:-2] * bends[2:]).sum(axis=0) < 0.02 * (bends**2).sum(
        axis=0
    )
    rough = np.median(np.abs(bends), axis=0) * ~steady
    size = np.maximum(np.abs(path - path.mean(axis=0)).max(axis=0), 0.02 * survey.radius)
    frozen = (rough > 0.5 * size) & (late.std(axis=0).max(axis=0) < 0.01 * rough)
    if frozen.any() and (_later_roughness(survey) > 0.05 * rough)[frozen].any():
        raise SimulationError(
            f"{type(survey.sampler.model).__name__} gives one noisy path for every seed, so an "
            "interval from its bursts would be false. Draw all randomness from rng, or pass its "
            "seed on. If the model is deterministic and chaotic, make its lift random."
        )
