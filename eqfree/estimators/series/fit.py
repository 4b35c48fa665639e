"""``fit_series``: the coarse equation of a recorded series, with no lag to choose."""

import math
from collections.abc import Iterable, Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.field import CoarseField
from eqfree.coarse.hierarchy import CUBIC, Hierarchy, Level
from eqfree.coarse.refinement import FALSE_ALARM, MOST_TERMS, Refiner, total_degree
from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_count, as_positive
from eqfree.core.uncertainty import student_quantile
from eqfree.core.variables import Variable
from eqfree.estimators.diffusion.jumps import with_jumps
from eqfree.estimators.series.corrections import Corrector
from eqfree.estimators.series.fitters import DiffusionFitter, DriftFitter
from eqfree.estimators.series.ladder import Ladder, Rung
from eqfree.estimators.series.plateau import (
    Plateau,
    find_plateau,
    require_plateau,
    require_resolved,
)
from eqfree.estimators.series.records import Records
from eqfree.estimators.series.weights import Loudness

HIGHEST_DEGREE = 15
# Past this many relaxation times, instruments are too weak to show a term that is really there.
PROBE_RELAXATION = 0.15
# Observation noise is undone where it is this many standard errors from zero.
CLEAR_NOISE = 3.0
# A diffusion that varies by this factor weights the next fit, which gives better weights in turn.
UNEVEN, REWEIGHTINGS = 3.0, 2


def fit_series(
    values: ArrayLike | Sequence[ArrayLike],
    dt: float,
    *,
    degree: int | None = None,
    variables: Iterable[Variable | str] | None = None,
) -> CoarseField:
    """Fit dX = drift dt + sigma dW to evenly sampled data, by regression on earlier states.

    Fast hidden variables, observation noise and camera blur all tie a step to the present state.
    A state one lag earlier is free of them, and serves as the instrument. The lag is doubled until
    the readings settle; clean data need none. Errors are a jackknife over blocks, widened by what
    the lag, the step and the basis may have left.

    Parameters
    ----------
    values : (N,) or (N, d) array, or a list of such records
        NaN is a gap. At most 20 variables.
    dt
        The time between samples.
    degree
        The drift's polynomial degree, or its harmonics on a ring. By default terms, and then
        splines, are added while the data call for them. A degree that the data reject is still
        used, and the band is widened to hold the misfit.
    variables
        Names, units and periods. By default the names of a pandas object's columns.

    Raises
    ------
    ScaleError
        If the series is sampled too slowly, or no lag gives a steady diffusion.
    """
    dt = as_positive(dt, "dt")
    records = Records.read(values, variables)
    region, dimension = records.region, len(records.variables)
    fixed = None if degree is None else _levels_of_degree(degree, dimension)
    frame = Hierarchy.constant(region.low, region.high, region.rings, int(degree or CUBIC))
    refiner = Refiner(frame, region.sites)
    rows, columns = np.triu_indices(dimension)
    units = frame.half[rows] * frame.half[columns] / dt

    ladder, rungs, probe, needed = _choose_drift_basis(records, refiner, fixed)
    plateau = require_plateau(rungs, dt, units[rows == columns])
    lag = plateau.rung.lag
    fitter = probe if probe.lag == lag else DriftFitter(records, lag, sums=ladder.sums_at(lag))
    # A lag that reads the diffusion too low reads the drift's terms too low by as much.
    probed = next(rung for rung in rungs if rung.lag == probe.lag)
    gain = np.diag(plateau.rung.diffusion.value) / np.abs(np.diag(probed.diffusion.value))
    drift, diffusion = _fit_with_misfit(refiner, fitter, probe, gain, needed, fixed)
    for _ in range(REWEIGHTINGS):
        loudness = Loudness.of(diffusion, region.sites)
        if loudness(region.sites).max() < UNEVEN * loudness(region.sites).min():
            break
        probe = DriftFitter(records, probe.lag, loudness)
        fitter = probe if probe.lag == lag else DriftFitter(records, lag, loudness)
        needed = refiner.refine(probe, fixed or total_degree(dimension, 1))
        drift, diffusion = _fit_with_misfit(refiner, fitter, probe, gain, needed, fixed)

    noise = _observation_noise(plateau.onset)
    corrector = Corrector.at(region.sites, drift.active(), diffusion, noise)
    drift, diffusion = _with_biases(drift, diffusion, corrector, plateau)
    field = CoarseField(
        variables=records.variables,
        region=region,
        drift_fit=drift.mapped(np.diag(frame.half / dt)),
        diffusion_fit=diffusion.mapped(np.diag(units)),
        quantile=float(student_quantile(len(records.edges) - 2)),
        lag=lag * dt,
        observation_noise=noise * np.outer(frame.half, frame.half) if noise.any() else None,
    )
    span = max(lag, 1)
    return with_jumps(field, records.samples[:-span:span], records.samples[span::span], span * dt)


def _levels_of_degree(degree: int, dimension: int) -> set[Level]:
    degree = as_count(degree, "degree", least=0)
    if degree > HIGHEST_DEGREE or math.comb(degree + dimension, dimension) > MOST_TERMS:
        raise InputError(
            f"degree={degree} is too high for {dimension} variable(s): the limits are degree "
            f"{HIGHEST_DEGREE} and {MOST_TERMS} terms. Leave it out, and the basis is chosen."
        )
    return total_degree(dimension, degree)


def _choose_drift_basis(
    records: Records, refiner: Refiner, fixed: set[Level] | None
) -> tuple[Ladder, list[Rung], DriftFitter, set[Level]]:
    """Find the levels that the drift needs, at a lag short enough to show them.

    Returns the ladder, its rungs for those levels, the fitter at that lag, and the levels.
    """
    dimension = len(records.variables)
    least = fixed or total_degree(dimension, 1)
    first = total_degree(dimension, 2 if refiner.frame.rings.all() else CUBIC, 1)
    ladder = Ladder(records, refiner.basis(first | least))
    rungs = ladder.climb(ladder.basis)
    if len(rungs) < 3:
        rungs = ladder.climb(refiner.basis(least))
    require_resolved(rungs)
    strong = [rung.lag for rung in rungs if rung.lag <= 1 or rung.relaxation < PROBE_RELAXATION]
    plateau = find_plateau(rungs)
    lag = min(max(strong), plateau.rung.lag) if plateau else max(strong)
    probe = DriftFitter(records, lag)
    # The ladder's own sums give a first guess, which saves a pass through the series.
    first_fit = DriftFitter(records, lag, sums=ladder.sums_at(lag))
    is_curved = first > least and refiner.chance(first_fit, least, first - least) < FALSE_ALARM
    needed = refiner.refine(probe, least, first if is_curved else ())
    if not ladder.basis.holds(refiner.basis(needed)):
        ladder = Ladder(records, refiner.basis(needed))
    rungs = ladder.climb(refiner.basis(needed))
    # Cells that noise crosses within a lag or two have no instrument. The band holds what they did.
    while (finest := max(map(max, needed))) > refiner.frame.degree and not _reaches(rungs, lag):
        needed = {level for level in needed if max(level) < finest}
        rungs = ladder.climb(refiner.basis(needed))
    require_resolved(rungs)
    return (
        ladder,
        rungs,
        probe if lag <= rungs[-1].lag else DriftFitter(records, rungs[-1].lag),
        needed,
    )


def _reaches(rungs: list[Rung], lag: int) -> bool:
    plateau = find_plateau(rungs)
    return len(rungs) > 2 and rungs[-1].lag >= lag and plateau is not None and plateau.is_shown


def _fit_with_misfit(
    refiner: Refiner,
    fitter: DriftFitter,
    probe: DriftFitter,
    gain: FloatArray,
    needed: set[Level],
    fixed: set[Level] | None,
) -> tuple[Expansion, Expansion]:
    """Fit drift and diffusion at the fitter's lag, each with the error that its basis may leave.

    The drift's is measured at the probe's lag, and multiplied by ``gain`` (d,).
    """
    drift = refiner.fitted(fitter, needed)
    noise_fitter = DiffusionFitter(fitter.records, fitter.lag, drift, fitter.loudness)
    levels = refiner.refine(noise_fitter, total_degree(gain.size, 0))
    if fixed is not None:
        drift = refiner.fitted(fitter, fixed)
    if fixed is not None and needed != fixed:
        drift = drift.with_misfit(refiner.misfit(fitter, fixed, needed))
    if needed != fixed:
        misfit = refiner.remainder(probe, needed)
        drift = drift.with_misfit(misfit.mapped(np.diag(np.maximum(gain, 1))))
    misfit = refiner.misfit(noise_fitter, levels, refiner.margin(noise_fitter, levels))
    diffusion = (
        refiner.fitted(noise_fitter, levels).padded(len(drift.deviations)).with_misfit(misfit)
    )
    return drift.padded(len(diffusion.deviations)), diffusion


def _observation_noise(rung: Rung) -> FloatArray:
    """Return the (d, d) covariance of the noise on those variables that clearly have some."""
    noisy = np.diag(rung.noise.value) > CLEAR_NOISE * np.diag(rung.noise.error)
    return rung.noise.value * np.outer(noisy, noisy)


def _with_biases(
    drift: Expansion, diffusion: Expansion, corrector: Corrector, plateau: Plateau
) -> tuple[Expansion, Expansion]:
    """Correct for the step and the noise, and add a deviation for each bias that may be left."""
    rows, columns = np.triu_indices(len(corrector.noise))
    lost = corrector.lost_to_the_step()[:, rows, columns]
    drift, drift_doubts = corrector.corrected(drift, np.zeros_like(corrector.sites))
    diffusion, diffusion_doubts = corrector.corrected(diffusion, lost)
    constant = np.eye(len(diffusion.basis), 1)
    gained = constant * corrector.gained_from_noise()[rows, columns]
    # The stationary law is the same at every lag, so a lag's bias is a wrong clock, shared by both.
    clock = np.diag(plateau.leftover) / np.diag(plateau.rung.diffusion.value)
    nothing = np.zeros_like(drift.values)
    biases = [
        (drift.values * clock, diffusion.values * (clock[rows] + clock[columns]) / 2),
        (nothing, constant * plateau.leftover[rows, columns] * (rows != columns)),
        *zip(drift_doubts, diffusion_doubts, strict=True),
        # Noise that lasts for some samples, as a fast variable's does, adds that many times more.
        (nothing, gained * plateau.rung.lag / 8),
    ]
    drift_biases, diffusion_biases = map(np.array, zip(*biases, strict=True))
    diffusion = attrs.evolve(diffusion, values=diffusion.values - gained)
    return drift.widened(drift.basis, drift_biases), diffusion.widened(
        diffusion.basis, diffusion_biases
    )
