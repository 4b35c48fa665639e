"""The first bursts: a scan of the time scales, and the radius that their spread calls for."""

import contextlib

import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.basis import monomial_powers
from eqfree.core.bursts import Bursts
from eqfree.core.errors import ScaleError
from eqfree.drivers.common.cancelling import Cancelling
from eqfree.drivers.common.clock import Clock
from eqfree.drivers.common.domain import widest_radius
from eqfree.drivers.survey.activity import Activity
from eqfree.drivers.survey.frozen_noise import refuse_frozen_noise
from eqfree.drivers.survey.pool import Batch, Pool
from eqfree.drivers.survey.survey import Survey
from eqfree.estimators.diffusion.displacement import measure_displacement
from eqfree.estimators.diffusion.memory import memory_exponent
from eqfree.estimators.drift.groups import dense_labels, group_sums
from eqfree.estimators.drift.monomials import Monomials
from eqfree.estimators.drift.regression import Undetermined
from eqfree.estimators.drift.surface import Surface
from eqfree.estimators.least_squares import LeastSquares

# The scan doubles the bursts until the slow dynamics surely change this much during one.
SLOW_SCALE = 0.2
# Noise that still has memory keeps it doubling up to here.
LONGEST = 0.6
# Or until a parabola misses this share of the drift, which strong noise can bring about first.
BENT = 0.25
# What the bursts are cut back to where groups part. The bias of curvature goes as its square.
NOISY_ACTIVITY = 0.07
MOST_DOUBLINGS, LUCKY_ROUNDS = 20, 6
# The starts must reach past the noise's spread, or the curvature that it feels is not measured.
# Where the bursts of a group part, their differences are noisy and need a longer lever.
SPREADS = (2.5, 4.5)
# Where nothing moves at the centre, the starts reach this many rounding errors: six lattice points.
STILL_REACH = 15.0
# A chi-square on three degrees of freedom that chance passes in under one scan of ten.
CLEAR_EFFECT = 14.0
FIRST_BURSTS = 16
SCAN_GROUPS = (14, 26)


def least_radius(survey: Survey, central: Bursts, floor: FloatArray) -> FloatArray:
    """Return the radius that holds the bursts' travel and scatter, and a lattice's spacing."""
    offsets = central.paths - central.starts[:, None]
    travel = np.abs(offsets.mean(axis=0)).max(axis=0)
    steps = survey.clock.length / (survey.clock.dt or survey.clock.step)
    precision = 1e4 * steps * np.spacing(np.abs(survey.centre)) * (survey.centre != 0)
    scatter = offsets[:, -1].std(axis=0)
    lattice = survey.rounding(central) * np.where(offsets.any(axis=(0, 1)), SPREADS[0], STILL_REACH)
    radius = np.max([1.3 * travel, scatter, lattice, floor, precision], axis=0)
    # A variable that rests at zero, with no noise and no tolerance, offers no scale at all.
    return np.where(radius > 0, radius, np.where(survey.radius > 0, survey.radius, 1e-6))


def spread_radius(
    survey: Survey, central: Bursts, floor: FloatArray, scale: FloatArray | float = 1.0
) -> FloatArray:
    """Return a few times the spread that the noise gives a burst, times ``scale``."""
    spread = (central.paths[:, -1] - central.paths[:, 0]).std(axis=0) * scale
    return np.maximum(survey.by_parting(SPREADS) * spread, least_radius(survey, central, floor))


def noise_of(surface: Surface, central: Bursts, skip: int) -> tuple[Bursts, BoolArray]:
    """Return compensated bursts from row ``skip``, and which variables have noise of their own.

    The others are set to zero: what is left in them is the smooth misfit of the drift.
    """
    residuals = surface.residuals(central.window(skip))
    spread = central.paths[:, -1].std(axis=0)
    misfit = 3 * surface.jacobian(surface.basis.centre).noise @ spread * residuals.duration
    rounding = 1e3 * np.spacing(np.abs(central.paths[:, -1]).max(axis=0) + surface.basis.scale)
    own = (residuals.paths[:, -1] - residuals.paths[:, 0]).std(axis=0)
    rough = np.diff(residuals.paths, 2, axis=1).std(axis=0).mean(axis=0)
    noisy = (own > 0.02 * spread + rounding) & ((own > misfit) | (own < 10 * rough))
    return residuals.with_paths(residuals.paths * noisy), noisy


def noise_memory(surface: Surface, central: Bursts) -> tuple[int, float | None]:
    """Return the rows over which the noise has memory, and its Hurst exponent if endless."""
    if central.times.size < 9:
        return 0, None
    measured = measure_displacement(noise_of(surface, central, 1)[0])
    return max(measured.memory(), measured.smoothness()), memory_exponent(measured)


def scan_time_scales(
    survey: Survey,
    floor: FloatArray,
    *,
    fixed: bool = False,
    shortest: bool = False,
    cancel: bool = False,
) -> None:
    """Double the bursts until they outlast the noise's memory and feel the slow dynamics.

    Differences on common noise show the slow scale at little cost, at unstable roots too. The
    survey is left with a clock and a radius. With ``fixed``, only the radius is set. With
    ``shortest``, the bursts need only outlast the memory. With ``cancel``, the survey cancels
    the noise if that pays.
    """
    _scan(survey, floor, fixed, shortest, cancel)
    if cancel:
        survey.try_cancelling()


def _scan(survey: Survey, floor: FloatArray, fixed: bool, shortest: bool, cancel: bool) -> None:
    central = survey.sampler.sample(survey.centre, survey.clock.times(), FIRST_BURSTS)
    survey.move(survey.centre, spread_radius(survey, central, floor))
    memoryless: list[Clock] = []
    earlier, flat_rounds = 0.0, 0
    for _ in range(MOST_DOUBLINGS):
        batch = survey.sample(0, int(survey.by_parting(SCAN_GROUPS)) + 4 * survey.dimension)
        survey.pool, clock, central = Pool([batch]), survey.clock, batch.central()
        healed = survey.pool.bursts.window(clock.rows // 4)
        basis = Monomials(survey.centre, survey.radius, monomial_powers(survey.dimension, 2, 1))
        surface = None
        if np.ptp(batch.bursts.paths[:, 0], axis=0).all():
            with contextlib.suppress(Undetermined):
                surface = Surface.fit(LeastSquares(), healed, basis)
        if surface is None:  # the starts were lifted to one or two points of a lattice
            radius = np.maximum(spread_radius(survey, central, floor), 4 * survey.radius)
            if (survey.radius >= widest_radius(survey.sampler, survey.dimension)).all():
                survey.set_clock(clock.doubled())
            survey.move(survey.centre, radius)
            continue
        activity = Activity.of(surface, survey.centre, survey.radius, clock.length)
        survey.measure_parting(surface, clock.rows // 4)
        memory, hurst = noise_memory(surface, central)
        forgotten = memory <= clock.rows // 4 or hurst is not None
        felt = max(
            _own_effect(batch, clock.rows // 4, basis), activity.most if activity.least > 0 else 0.0
        )
        slow = felt > (SLOW_SCALE if forgotten else LONGEST)
        # Strong noise can wash a bent drift out of wider designs before it is felt that much.
        faded = felt < earlier and earlier > SLOW_SCALE / 3 and survey.lifts_finely(batch)
        slow |= forgotten and (faded or survey.misfit.share > BENT)
        felt = earlier = max(felt, 2 * earlier * faded)
        radius = spread_radius(survey, central, floor)
        if not fixed and survey.starts_are_forgotten():  # the slow scale has been passed already
            refuse_frozen_noise(survey, central.paths)
            survey.set_clock(clock.halved() or clock)
            survey.move(survey.centre, radius)
            return
        # On a lattice, short bursts stay parallel by luck, until a jump tells them apart.
        flat_rounds = flat_rounds + 1 if activity.flat else 0
        flat = flat_rounds > (LUCKY_ROUNDS if batch.rounding.any() else 0)
        if fixed or slow or ((shortest or flat) and forgotten):
            refuse_frozen_noise(survey, central.paths)
            survey.healing = min(max(memory, 2), clock.rows // 2)
            if slow and memoryless and not fixed and survey.by_parting((0, 1)) > 0.5:
                # Noisy differences show the slow scale late, and are best used on shorter bursts.
                halvings = round(np.log2(np.clip(felt / NOISY_ACTIVITY, 2, 8)))
                survey.set_clock(memoryless[-halvings:][0])
                survey.healing, radius = 1, radius * np.sqrt(survey.clock.length / clock.length)
            survey.move(survey.centre, radius)
            return
        nearly = forgotten and felt > SLOW_SCALE / 10 and survey.lifts_finely(batch)
        if cancel and nearly and survey.by_parting((0, 1)) > 0:
            survey.try_cancelling()  # noisy differences would show the slow scale late
            survey.cancelling = survey.cancelling if survey.cancelling.is_strong else Cancelling()
            cancel = False
        memoryless = [*memoryless, clock] if memory <= 1 else []
        survey.set_clock(clock.doubled())
        survey.move(survey.centre, np.sqrt(2) * radius)
    raise ScaleError(
        f"No slow time scale showed in bursts of up to {survey.clock.length:.3g} time units from "
        f"x = {survey.centre.tolist()}. If the coarse dynamics are slower still, give burst=."
    )


def _own_effect(batch: Batch, healing: int, basis: Monomials) -> float:
    """Return how much a variable's start clearly changes its own displacement, per unit offset.

    A cubic in the start keeps its power where a line's slope cancels, as across an unstable root.
    """
    copies, groups = batch.grouped_copies(batch.groups), batch.bursts
    moves = np.mean([copy.window(healing).quiet_moves for copy in copies], axis=0) / basis.scale
    offsets = (groups.starts - basis.centre) / basis.scale
    labels, largest = dense_labels(groups.groups), 0.0
    for axis in range(groups.dimension):
        own = offsets[:, axis, None] ** [1, 2, 3]
        table = np.column_stack([np.delete(offsets, axis, axis=1), own, moves[:, axis]])
        table -= group_sums(table, labels)[labels] / 3
        *_, linear, square, cube, rest = np.linalg.qr(table).R[:, -1] ** 2
        noise = rest / (2 * len(table) // 3 - table.shape[1] + 1)
        if linear + square + cube > (CLEAR_EFFECT + 3 * np.log(groups.dimension)) * noise:
            largest = max(largest, (linear + square + cube) / np.square(own[:, 0]).sum())
    # The displacement covers three quarters of the burst.
    return float(np.sqrt(largest)) / 0.75
