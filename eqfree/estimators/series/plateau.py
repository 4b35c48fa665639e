"""Choosing the lag: the most precise one whose reading no longer lag contradicts."""

import itertools

import attrs
import numpy as np
from scipy.special import stdtrit

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError, ScaleError
from eqfree.core.estimate import NORMAL_QUANTILE
from eqfree.estimators.diffusion.hidden_mode import (
    hidden_share,
    seen_by_chord,
    seen_by_slope,
    trial_times,
)
from eqfree.estimators.series.ladder import Rung

# The chance that noise alone parts a lag from the next, and its fall with each further octave. A
# false alarm there costs twice the variance, so its chance must fall faster (Lepski's rule).
FALSE_ALARM, ALARM_FALL = 0.008, 3
# A far lag counts only if a neighbour departs the same way, by this many standard errors.
CONFIRMATION = 1.0
# In box units, far under any rounding error: it only keeps a division finite.
SMALLEST_ERROR = 1e-100
# Two lags that differ by less than this share agree, whatever their errors.
NEGLIGIBLE = 0.01
# The bias that is left at a lag is taken as this share of its change from its neighbour.
LEFTOVER_SHARE = 0.45
# Of a short lag's change to lag 2, what exceeds this many standard errors counts as bias too.
EXPLAINED = 1.5
# The diffusion must be shown to this relative error.
LOOSEST = 0.2
# The slope per sample at which neighbouring samples correlate by 0.35.
STEEPEST = 0.96
# From this rate per sample on, each doubling of the lag costs much of the instrument's strength.
COARSE_SAMPLING = 0.25
# Fractional noise changes the diffusion by a share in this range each octave. Less is a Hurst
# exponent within 0.05 of a half, and a smooth fast variable begins with more.
POWER_OCTAVE = (0.07, 0.45)
# Its later changes keep this share of the first, less a loss that was measured on fractional OU
# with Hurst exponents from 0.3 to 0.85.
SECOND_KEPT, POWER_KEPT, POWER_FADES = 0.8, 0.7, 0.04
# From this many relaxation times on, the drift's error is much of the diffusion's.
LONG_LAG = 0.08
# In relaxation times: the slowest weak hidden variable that is allowed for, and the last lag that
# is asked about it.
SLOWEST_HIDDEN, LAST_WITNESS = 0.15, 0.35


@attrs.frozen(eq=False)
class Plateau:
    """The chosen rung, and the (d, d) standard error that stands for the bias of its lag.

    ``onset`` is the first rung of the plateau, which measures observation noise best.
    """

    rung: Rung
    onset: Rung
    leftover: FloatArray

    @property
    def error(self) -> float:
        """The largest relative error of a variable's diffusion."""
        variances = np.diag(self.rung.diffusion.value)
        errors = np.diag(np.hypot(self.rung.diffusion.error, self.leftover))
        return float((errors / variances).max()) if (variances > 0).all() else np.inf

    @property
    def is_shown(self) -> bool:
        return self.error <= LOOSEST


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
            onset = rungs[steady.index(True, 1)]
            options.append(Plateau(rung, onset, LEFTOVER_SHARE * np.abs(change.value)))
        elif index + 1 < len(rungs) and (
            index == 0 or (index == 1 and rung.rate > COARSE_SAMPLING)
        ):
            # No shorter lag vouches for this one, so it is known only as well as the next.
            change = rungs[index + 1].diffusion - rung.diffusion
            leftover = np.hypot(change.error, LEFTOVER_SHARE * change.value)
            options.append(Plateau(rung, rung, leftover))
    options = [_doubted(option, rungs) for option in options]
    if options and options[0].rung.lag == 0 and options[0].is_shown:
        return options[0]
    return min(options, key=lambda option: option.error, default=None)


def _doubted(plateau: Plateau, rungs: list[Rung]) -> Plateau:
    """Charge lags 0 and 1 with a large change at lag 2, even one that is not significant."""
    if plateau.rung.lag > 1 or len(rungs) < 3:
        return plateau
    change = rungs[2].diffusion - plateau.rung.diffusion
    excess = np.maximum(np.abs(change.value) - EXPLAINED * change.error, 0)
    return attrs.evolve(plateau, leftover=np.hypot(plateau.leftover, excess))


def require_plateau(rungs: list[Rung], dt: float, scale: FloatArray) -> Plateau:
    """Return the plateau, or say why there is none. ``scale`` (d,) gives diffusions their units."""
    plateau = find_plateau(rungs)
    if plateau is None or not plateau.is_shown:
        raise ScaleError(
            f"The diffusion does not settle, to within {LOOSEST:.0%}, as the lag grows. "
            f"{_readings(rungs, dt, scale)} Either the series is too short, or what it hides is "
            "not much faster than the variables themselves. Record for longer, or add the next "
            "slowest variable."
        )
    if plateau.rung.lag and _follows_a_power(rungs):
        raise ScaleError(
            f"The diffusion follows a power of the lag, as it does with fractional noise. "
            f"{_readings(rungs, dt, scale)} No Ito equation describes that: try estimate_hurst "
            "or fit_periodic_fou."
        )
    return _allowing_for_hidden_noise(plateau, rungs)


def _allowing_for_hidden_noise(plateau: Plateau, rungs: list[Rung]) -> Plateau:
    """Add to the leftover what a hidden variable too weak to part the lags may still bring."""
    own = plateau.rung
    later = [rung for rung in rungs if rung.lag > own.lag and rung.relaxation <= LAST_WITNESS]
    if not later:
        return plateau
    span, lags = np.array(max(own.lag, 1.0)), np.array([rung.lag for rung in later])
    times = trial_times(float(span) / 2, SLOWEST_HIDDEN / max(own.rate, SLOWEST_HIDDEN / lags[-1]))
    read = (seen_by_slope if own.lag else seen_by_chord)(span, times)
    changes, shares = [rung.diffusion - own.diffusion for rung in later], []
    for axis, size in enumerate(np.diag(own.diffusion.value)):
        gaps = np.array([change.value[axis, axis] for change in changes]) / size
        deviations = np.array([change.deviations[:, axis, axis] for change in changes]) / size
        curves = seen_by_slope(lags, times) - read
        shares.append(hidden_share(gaps, deviations @ deviations.T, curves, 1 - read[:, 0]))
    hidden = np.diag(np.minimum(shares, 1.0)) / NORMAL_QUANTILE * own.diffusion.value
    return attrs.evolve(plateau, leftover=np.hypot(plateau.leftover, hidden))


def require_resolved(rungs: list[Rung]) -> None:
    """Refuse a series that does not hold three lags within its relaxation time and its records."""
    if not rungs:
        raise InputError("The series takes too few different values to determine a drift.")
    is_steep = np.abs(rungs[0].slopes.value).max() > STEEPEST
    if is_steep or (len(rungs) == 2 and max(rung.rate for rung in rungs) > COARSE_SAMPLING):
        raise ScaleError(
            "The series is sampled too slowly: it forgets most of its state within a sample or "
            "two, so drift and diffusion cannot be told apart. Record it more often."
        )
    if len(rungs) < 3:
        raise InputError(
            "The records are too short: a fit needs many runs of five samples without a gap."
        )


def _is_steady(rung: Rung, later: list[Rung]) -> bool:
    dimension = len(rung.slopes.value)
    freedom, tests = len(rung.slopes.deviations) - 1, dimension * (dimension + 3) / 2
    scores = [_departures(rung, other) for other in later]
    for distance, score in enumerate(scores):
        chance = FALSE_ALARM / ALARM_FALL**distance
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
    if other.relaxation > LONG_LAG:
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


def _follows_a_power(rungs: list[Rung]) -> bool:
    """Say whether a diffusion changed evenly, octave by octave, until errors hid the change."""
    if len(rungs) < 4:
        return False
    octaves = list(itertools.pairwise(rung.diffusion for rung in rungs[1:]))
    levels = np.array([np.abs(np.diag(short.value + long.value)) / 2 for short, long in octaves])
    levels += SMALLEST_ERROR
    changes = np.array([np.diag((long - short).value) for short, long in octaves]) / levels
    errors = np.array([np.diag((long - short).error) for short, long in octaves]) / levels
    first, onward = np.abs(changes[0]), np.sign(changes[0]) * changes
    begins = (first > np.maximum(POWER_OCTAVE[0], 3 * errors[0])) & (first < POWER_OCTAVE[1])
    # The fitted drift takes up more of a power the longer the lag, and the stronger the power.
    relaxations = np.array([[rung.relaxation] for rung in rungs[1:-1]])
    least = first * (POWER_KEPT - relaxations * first / POWER_FADES)
    flat = (onward + 2 * errors < least) & (least > 0) & (relaxations < 1.5 * LONG_LAG)
    # A fast variable that begins like a power has lost more of its pace by the second octave.
    second = first * max(SECOND_KEPT - 2 * rungs[2].relaxation, 0.5)
    flattens = flat.any(axis=0) | (onward[1] + errors[1] < second)
    steepens = (onward - 2.5 * errors > 1.5 * first).any(axis=0)
    return bool((begins & ~flattens & ~steepens).any())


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
