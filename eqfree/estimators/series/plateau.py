"""Choosing the lag: the most precise one whose reading no longer lag contradicts."""

import attrs
import numpy as np
from scipy.special import stdtrit

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError, ScaleError
from eqfree.estimators.series.ladder import Rung

# The chance that noise alone parts a lag from the next, from the one after, and from each beyond.
FALSE_ALARMS = (0.01, 0.005, 0.001)
# A far lag counts only if a neighbour departs the same way, by this many standard errors.
CONFIRMATION = 1.0
# In box units, far under any rounding error: it only keeps a division finite.
SMALLEST_ERROR = 1e-100
# Two lags that differ by less than this share agree, whatever their errors.
NEGLIGIBLE = 0.01
# The bias that is left at a lag is taken as this share of its change from its neighbour.
LEFTOVER_SHARE = 0.45
# The diffusion must be shown to this relative error.
LOOSEST = 0.2
# The slope per sample at which neighbouring samples correlate by 0.35.
STEEPEST = 0.96
# From this rate per sample on, each doubling of the lag costs much of the instrument's strength.
COARSE_SAMPLING = 0.25
# A diffusion that follows a power of the lag changes its logarithm by under this in an octave,
# where a smooth fast variable begins with ln 2.
POWER_OCTAVE = 0.45
LATE_PLATEAU = 0.08


@attrs.frozen(eq=False)
class Plateau:
    """The chosen rung, and the (d, d) standard error that stands for the bias of its lag."""

    rung: Rung
    leftover: FloatArray

    @property
    def error(self) -> float:
        """The largest relative error of a variable's diffusion."""
        variances = np.diag(self.rung.diffusion.value)
        errors = np.diag(np.hypot(self.rung.diffusion.error, self.leftover))
        return float((errors / variances).max()) if (variances > 0).all() else np.inf


def find_plateau(rungs: list[Rung]) -> Plateau | None:
    """Return the best-known rung among those whose reading has settled, if there is one."""
    steady = [_is_steady(rung, rungs[index + 1 :]) for index, rung in enumerate(rungs)]
    options = []
    for index, rung in enumerate(rungs):
        if not steady[index]:
            continue
        if index and steady[index - 1]:
            # A fast variable's memory decays exponentially, so twice a lag that passed is safe.
            change = rung.diffusion - rungs[index - 1].diffusion
            options.append(Plateau(rung, LEFTOVER_SHARE * np.abs(change.value)))
        elif index + 1 < len(rungs) and (
            index == 0 or (index == 1 and rung.rate > COARSE_SAMPLING)
        ):
            # No shorter lag vouches for this one, so it is known only as well as the next.
            change = rungs[index + 1].diffusion - rung.diffusion
            options.append(Plateau(rung, np.hypot(change.error, LEFTOVER_SHARE * change.value)))
    if options and options[0].rung.lag == 0 and options[0].error < LOOSEST:
        return options[0]
    return min(options, key=lambda option: option.error, default=None)


def require_plateau(rungs: list[Rung], dt: float, scale: FloatArray) -> Plateau:
    """Return the plateau, or say why there is none. ``scale`` (d,) gives diffusions their units."""
    plateau = find_plateau(rungs)
    if plateau is None or plateau.error > LOOSEST:
        raise ScaleError(
            f"The diffusion does not settle, to within {LOOSEST:.0%}, as the lag grows. "
            f"{_readings(rungs, dt, scale)} Either the series is too short, or what it hides is not "
            "much faster than the variables themselves. Record for longer, or add the next slowest "
            "variable."
        )
    if _follows_a_power(rungs, plateau.rung):
        raise ScaleError(
            f"The diffusion follows a power of the lag, as it does with fractional noise. "
            f"{_readings(rungs, dt, scale)} No Ito equation describes that: try estimate_hurst "
            "or fit_periodic_fou."
        )
    return plateau


def require_resolved(rungs: list[Rung]) -> None:
    """Refuse a series that does not hold three lags within its relaxation time and its records."""
    if not rungs:
        raise InputError("The series takes too few different values to determine a drift.")
    is_steep = np.abs(rungs[0].slopes.value).max() > STEEPEST
    if is_steep or (len(rungs) == 2 and max(rung.rate for rung in rungs) > COARSE_SAMPLING):
        raise ScaleError(
            "The series is sampled too slowly: it forgets most of its state within a sample or two, "
            "so drift and diffusion cannot be told apart. Record it more often."
        )
    if len(rungs) < 3:
        raise InputError(
            "The records are too short: a fit needs many runs of five or more samples without a gap."
        )


def _is_steady(rung: Rung, later: list[Rung]) -> bool:
    dimension = len(rung.slopes.value)
    freedom, tests = len(rung.slopes.deviations) - 1, dimension * (dimension + 3) / 2
    scores = [_departures(rung, other) for other in later]
    for distance, score in enumerate(scores):
        chance = FALSE_ALARMS[min(distance, len(FALSE_ALARMS) - 1)]
        parted = np.abs(score) > stdtrit(freedom, 1 - chance / (2 * tests))
        if distance > 1:
            # Memory sets in over several octaves, so one far lag alone is an accident.
            beside = scores[distance - 1 : distance + 2 : 2]
            parted &= (np.sign(score) * beside > CONFIRMATION).any(axis=0)
        if parted.any():
            return False
    return True


def _departures(rung: Rung, other: Rung) -> FloatArray:
    """Count the standard errors, beyond what is negligible, by which each reading has changed."""
    # The trapezoid rule's own error differs between lags.
    slack = NEGLIGIBLE + min(rung.rate, other.rate) ** 2 / 4
    sizes = np.sqrt(np.abs(np.diag(rung.diffusion.value)))
    inflation = 1.0
    if other.relaxation > LATE_PLATEAU:
        # Errors here are mostly a common factor, so a low reading comes with too small an error.
        ratios = np.abs(np.diag(other.diffusion.value)) / np.maximum(sizes**2, SMALLEST_ERROR)
        inflation = 1 / np.clip(ratios.min(), SMALLEST_ERROR, 1)
    scores = []
    for change, size in (
        (other.diffusion - rung.diffusion, np.outer(sizes, sizes)),
        (other.slopes - rung.slopes, rung.rate),
    ):
        excess = np.copysign(np.maximum(np.abs(change.value) - slack * size, 0), change.value)
        scores.append((excess / np.maximum(inflation * change.error, SMALLEST_ERROR)).ravel())
    return np.concatenate(scores)


def _follows_a_power(rungs: list[Rung], chosen: Rung) -> bool:
    """Say whether the diffusion changed evenly, octave by octave, until errors hid the change."""
    if chosen.lag < 8 or chosen.relaxation < LATE_PLATEAU or len(rungs) < 5:
        return False
    readings = np.array([np.diag(rung.diffusion.value) for rung in rungs[1:5]])
    is_clear = np.abs(np.diag((rungs[2].diffusion - rungs[1].diffusion).value)) > 3 * np.diag(
        (rungs[2].diffusion - rungs[1].diffusion).error
    )
    usable = is_clear & (readings > 0).all(axis=0)
    first, _, third = np.diff(np.log(readings[:, usable]), axis=0)
    return bool(
        ((np.abs(first) < POWER_OCTAVE) & (third / first > 0.5) & (third / first < 2)).any()
    )


def _readings(rungs: list[Rung], dt: float, scale: FloatArray) -> str:
    """Quote the diffusion of the variable in which it changes most."""
    values = np.array([np.diag(rung.diffusion.value) for rung in rungs])
    axis = int(
        np.argmax(np.ptp(values, axis=0) / (np.abs(values).max(axis=0) + np.finfo(float).tiny))
    )
    pairs = [
        f"{value * scale[axis]:.3g} at {rung.lag * dt:.3g}"
        for rung, value in zip(rungs, values[:, axis], strict=True)
    ]
    subject = f"That of variable {axis}" if scale.size > 1 else "It"
    return f"{subject} reads {', '.join(pairs)}."
