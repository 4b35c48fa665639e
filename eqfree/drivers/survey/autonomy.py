"""Finding out whether a model depends on time, and refusing it where the question needs that."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.drivers.survey.survey import Survey


def depends_on_time(survey: Survey) -> bool:
    # Prime shifts are unlikely to be whole periods. The far one finds slow or late changes.
    shifts = [41 * survey.clock.step, 100_003 * survey.clock.step]
    return changes_with_start(survey, shifts, 1e-6 * survey.radius)


def changes_with_start(survey: Survey, shifts: list[float], negligible: FloatArray) -> bool:
    """Rerun the same noise from later starts, and see whether the mean path changes."""
    stream = survey.sampler.fresh_stream()

    def paths_after(shift: float) -> FloatArray:
        times = survey.clock.times() + shift
        return survey.sampler.sample(survey.centre, times, 12, stream=stream).paths[:, 1:]

    first = paths_after(0.0)
    negligible = (
        negligible + 1e-6 * np.ptp(first, axis=(0, 1)) + 64 * np.spacing(np.abs(first[0, 0]))
    )
    for shift in shifts:
        gaps = paths_after(shift) - first
        # Rounding in the times, which chaos may magnify, leaves the mean alone.
        noise = 7 * gaps.std(axis=0, ddof=1) / np.sqrt(len(gaps))
        if (np.abs(gaps.mean(axis=0)) > noise + negligible).any():
            return True
    return False


def refuse_time_dependence(survey: Survey, sought: str) -> None:
    """Raise InputError for a forced model, which has no ``sought``, such as "root"."""
    if depends_on_time(survey):
        raise InputError(
            f"{type(survey.sampler.model).__name__} depends on time: the same noise gives a new "
            f"path from a later start, so it has no {sought}. For periodic forcing, use "
            "eq.find_orbit."
        )
