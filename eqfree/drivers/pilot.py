"""The first bursts: a scan of the time scales, and tests of what drivers assume of a model."""

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.basis import Monomials, monomial_powers
from eqfree.core.bursts import Bursts
from eqfree.core.errors import ScaleError, SimulationError
from eqfree.drivers.activity import Activity
from eqfree.drivers.survey import Survey
from eqfree.estimators.displacement import measure_displacement
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.memory import memory_exponent
from eqfree.estimators.surface import Surface

# The scan doubles the bursts until the slow dynamics surely change this much during one.
SLOW_SCALE = 0.2
# Noise that still has memory keeps it doubling up to here.
LONGEST = 0.6
MOST_DOUBLINGS = 20
# The starts must reach past the noise's spread, or the curvature that it feels is not measured.
# Where the bursts of a group part, their differences are noisy and need a longer lever.
SPREADS = (2.5, 3.8)
FIRST_BURSTS = 16
SCAN_GROUPS = (14, 26)


def least_radius(survey: Survey, central: Bursts, floor: FloatArray) -> FloatArray:
    """Return the radius that holds the bursts' travel and scatter, and a lattice's spacing."""
    offsets = central.paths - central.starts[:, None]
    travel = np.abs(offsets.mean(axis=0)).max(axis=0)
    recent = survey.pool.batches[-1].bursts if survey.pool.batches else central
    rounding = np.sqrt(np.square(recent.paths[:, 0] - recent.starts).mean(axis=0))
    steps = survey.clock.length / (survey.clock.dt or survey.clock.step)
    precision = 1e4 * steps * np.spacing(np.abs(survey.centre)) * (survey.centre != 0)
    parts = [1.3 * travel, offsets[:, -1].std(axis=0), SPREADS[0] * rounding, floor, precision]
    radius = np.max(parts, axis=0)
    # A variable that rests at zero, with no noise and no tolerance, offers no scale at all.
    return np.where(radius > 0, radius, np.where(survey.radius > 0, survey.radius, 1e-6))


def spread_radius(survey: Survey, central: Bursts, floor: FloatArray) -> FloatArray:
    spread = central.paths[:, -1].std(axis=0)
    return np.maximum(survey.by_parting(SPREADS) * spread, least_radius(survey, central, floor))


def noise_of(surface: Surface, central: Bursts, skip: int) -> tuple[Bursts, BoolArray]:
    """Return compensated bursts from row ``skip``, and which variables have noise of their own.

    The others are set to zero: what is left in them is the smooth misfit of the drift.
    """
    residuals = surface.residuals(central.window(skip))
    spread = central.paths[:, -1].std(axis=0)
    misfit = 3 * surface.jacobian(surface.basis.centre).noise @ spread * residuals.duration
    rounding = 1e3 * np.spacing(np.abs(central.paths[:, -1]).max(axis=0))
    own = (residuals.paths[:, -1] - residuals.paths[:, 0]).std(axis=0)
    rough = np.diff(residuals.paths, 2, axis=1).std(axis=0).mean(axis=0)
    noisy = (own > 0.02 * spread + rounding) & ((own > misfit) | (own < 10 * rough))
    return residuals.with_paths(residuals.paths * noisy), noisy


def noise_memory(surface: Surface, central: Bursts) -> tuple[int, float | None]:
    """Return the rows over which the noise has memory, and its Hurst exponent if that never ends."""
    if central.times.size < 9:
        return 0, None
    measured = measure_displacement(noise_of(surface, central, 1)[0])
    return max(measured.memory(), measured.smoothness()), memory_exponent(measured)


def scan_time_scales(
    survey: Survey, floor: FloatArray, *, fixed: bool = False, shortest: bool = False
) -> None:
    """Double the bursts until they outlast the noise's memory and feel the slow dynamics.

    Differences on common noise show the slow scale at little cost, at unstable roots too. The
    survey is left with a clock and a radius. With ``fixed``, only the radius is set. With
    ``shortest``, the bursts need only outlast the memory.
    """
    ladder = [monomial_powers(survey.dimension, degree, 1) for degree in (1, 2)]
    central = survey.sampler.sample(survey.centre, survey.clock.times(), FIRST_BURSTS)
    survey.move(survey.centre, spread_radius(survey, central, floor))
    for _ in range(MOST_DOUBLINGS):
        batch = survey.sample(0, int(survey.by_parting(SCAN_GROUPS)) + 4 * survey.dimension)
        survey.pool = attrs.evolve(survey.pool, batches=[batch])
        radius, clock = spread_radius(survey, batch.central(), floor), survey.clock
        if (batch.bursts.paths[:, 0] == batch.bursts.paths[0, 0]).all(axis=0).any():
            survey.move(survey.centre, np.maximum(radius, 4 * survey.radius))  # within one cell
            continue
        healed = batch.bursts.window(clock.rows // 4)
        # A line is the less noisy fit, and a parabola shows the dynamics where the slope is zero.
        bases = [Monomials(survey.centre, survey.radius, powers) for powers in ladder]
        surfaces = [Surface.fit(LeastSquares(), healed, basis) for basis in bases]
        line, curve = (
            Activity.of(fit, survey.centre, survey.radius, clock.length) for fit in surfaces
        )
        survey.measure_parting(surfaces[1])
        radius = spread_radius(survey, batch.central(), floor)
        memory, hurst = noise_memory(surfaces[1], batch.central())
        forgotten = memory <= clock.rows // 4 or hurst is not None
        least = 0 if forgotten else LONGEST
        slow = any(shown.least > least and shown.most > SLOW_SCALE for shown in (line, curve))
        if not fixed and _start_is_forgotten(batch.bursts, survey.radius):
            survey.set_clock(clock.halved() or clock)
            slow = True
        if fixed or slow or ((shortest or curve.flat) and forgotten):
            refuse_frozen_noise(survey, batch.central().paths)
            survey.healing = min(max(memory, 2), survey.clock.rows // 2)
            survey.move(survey.centre, radius)
            return
        survey.set_clock(clock.doubled())
        survey.move(survey.centre, np.sqrt(2) * radius)
    raise ScaleError(
        f"No slow time scale showed in bursts of up to {survey.clock.length:.3g} time units from "
        f"x = {survey.centre.tolist()}. If the coarse dynamics are slower still, give burst=."
    )


def _start_is_forgotten(bursts: Bursts, radius: FloatArray) -> bool:
    """Say whether the bursts' ends no longer depend on their starts, so that they are too long."""
    starts, ends = ((x - x.mean(axis=0)) / radius for x in (bursts.starts, bursts.paths[:, -1]))
    slopes = np.linalg.lstsq(starts, ends)[0]
    errors = (ends - starts @ slopes).std(axis=0) / np.linalg.norm(starts, axis=0)[:, None]
    return bool((np.abs(slopes) + 2 * errors < 0.3).all())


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


def refuse_frozen_noise(survey: Survey, paths: FloatArray) -> None:
    """Stop a simulator whose bursts are all the same rough path, since its interval would be false."""
    late = np.diff(paths[:, paths.shape[1] // 4 :], axis=1)
    if late.shape[1] < 8:
        return
    path = late.mean(axis=0)
    rough = np.median(np.abs(np.diff(path, 4, axis=0)), axis=0)
    size = np.maximum(np.abs(path - path.mean(axis=0)).max(axis=0), 0.02 * survey.radius)
    if ((rough > 0.5 * size) & (late.std(axis=0).max(axis=0) < 0.01 * rough)).any():
        raise SimulationError(
            f"{type(survey.sampler.model).__name__} gives the same noisy path for every seed, so an "
            "interval from its bursts would be false. Draw all randomness from rng, or pass its "
            "seed on. If the model is deterministic and chaotic, make its lift random."
        )
