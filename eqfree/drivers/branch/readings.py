"""From a solved condition to a station or an event, with intervals."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.estimate import Estimate
from eqfree.core.results.branch import Event
from eqfree.core.spectrum import perturbed_eigenvalues
from eqfree.core.uncertainty import Uncertain
from eqfree.core.variables import box
from eqfree.drivers.branch.aims import PointAim, across_rows, jacobian_rows
from eqfree.drivers.branch.brackets import SIGNIFICANT, spectral_tests, sure_sign
from eqfree.drivers.branch.chart import Chart, interval
from eqfree.drivers.branch.conditions import Solution
from eqfree.drivers.branch.saddle import Saddle
from eqfree.drivers.branch.station import Station
from eqfree.drivers.survey.rates import blurred_spectrum

# Rates under this share of the fastest are taken for zero, as a centre's are.
NEGLIGIBLE_RATE = 1e-7


@attrs.frozen(eq=False)
class Local:
    """Where a station was read.

    Attributes
    ----------
    tests : (2,) array
        The values behind its ``determinant`` and ``pairs``.
    jacobian : (d, d) Estimate
    """

    chart: Chart
    aim: PointAim | None = None
    tests: FloatArray | None = None
    jacobian: Estimate | None = None


def read_station(chart: Chart, solution: Solution, aim: PointAim) -> Station:
    size, survey = aim.goal.size, chart.tuner.survey
    point = solution.point
    if not aim.normal[:-1].any():
        point[-1] = aim.through[-1]
    across = chart.measure(solution, aim.goal[:, None] * across_rows(solution, aim.goal))
    heading = chart.measure(solution, solution.rows(2 * size - 1, 1))
    turning = chart.measure(solution, across_rows(solution, aim.metric, size))
    rows, shape = jacobian_rows(solution), (size - 1, size - 1)
    flat = chart.measure_seen(solution, rows)
    jacobian = Uncertain(
        flat.value.reshape(shape),
        flat.deviations.reshape(-1, *shape),
        flat.freedom,
        np.reshape(flat.bias, shape),
    )
    # A rare event moves all entries together. Taken one by one, they would swamp a slow rate.
    rare = chart.rare_events(solution, rows).reshape(-1, *shape)
    deviations = np.vstack([jacobian.all_deviations(), rare])
    values, draws = perturbed_eigenvalues(jacobian.value, deviations)
    tests = spectral_tests(values)
    errors = np.sqrt(np.mean(np.square(spectral_tests(draws) - tests), axis=0))
    errors += NEGLIGIBLE_RATE * np.abs(values).max()
    _, rates, frequencies = blurred_spectrum(survey, jacobian, deviations)
    return Station(
        point=point,
        tangent=solution.others * solution.radius,
        across=interval(across).half_width,
        x=_within_bounds(chart, _at_fixed_parameter(chart, solution)),
        rates=rates,
        frequencies=frequencies,
        heading=sure_sign(heading.value[0], heading.stderr[0]),
        determinant=sure_sign(tests[0], errors[0]),
        pairs=sure_sign(tests[1], errors[1]) if size > 2 else 1,
        wobble=float(np.linalg.norm(turning.stderr)),
        bend=_bend(solution, solution.others) * solution.radius,
        local=Local(chart, aim, tests, jacobian.estimate()),
    )


def _bend(solution: Solution, tangent: FloatArray) -> FloatArray:
    """Return the second derivative of the branch along a tangent, in the units of the design."""
    second = np.einsum("i,idj,j->d", tangent, solution.slopes[:, :, 1:], tangent)
    return np.linalg.lstsq(np.vstack([solution.jet[:, 1:], tangent]), np.append(-second, 0))[0]


def _at_fixed_parameter(chart: Chart, solution: Solution) -> Estimate:
    """Return x at the station's own parameter.

    An error across the branch slides the root along it, by a distance s with b s + a s^2 = the
    error in the parameter. Near a fold, where b vanishes, the curvature a keeps s finite.
    """
    size, radius = solution.radius.size, solution.radius
    tangent = solution.others / np.linalg.norm(solution.others)
    bend = _bend(solution, tangent)
    rows = across_rows(solution, radius)
    shift = interval(chart.measure(solution, rows[-1:])).half_width[0]
    slope, room = abs(tangent[-1]), 2 * abs(bend[-1]) * shift
    # The secant's slope, towards the fold. Past it, the interval spans both sheets.
    if slope**2 > room:
        secant = (slope + np.sqrt(slope**2 - room)) / 2
    else:
        secant = room / 2 / max(slope + np.sqrt(slope**2 + room), 1e-300)
    slide = np.outer(tangent[:-1], rows[-1]) / np.copysign(max(secant, 1e-12), tangent[-1])
    errors = chart.measure(solution, radius[: size - 1, None] * (rows[:-1] - slide))
    return interval(attrs.evolve(errors, value=solution.point[:-1]))


def _within_bounds(chart: Chart, x: Estimate) -> Estimate:
    survey = chart.tuner.survey
    return x.clipped(*box(survey.sampler.variables(survey.dimension)[:-1]))


def read_event(
    kind: str, chart: Chart, solution: Solution, tangent: FloatArray, resolution: FloatArray
) -> Event | None:
    """Read an event on the branch that has this tangent. None if its frequency may be zero.

    A gap at a branch point counts if it is significant, and wider than ``resolution`` (d + 1,).
    """
    size, radius = solution.radius.size, solution.radius
    errors = chart.measure(solution, radius[:, None] * solution.rows(0, size))
    centre = solution.surface.basis.centre
    place = interval(attrs.evolve(errors, value=centre + errors.value))
    x, scales = _within_bounds(chart, place[:-1]), chart.tuner.survey.scales
    scales = attrs.evolve(scales, radius=scales.radius[:-1])
    event = Event(kind=kind, parameter=place[-1], x=x, scales=scales)
    if kind == "hopf":
        last = chart.measure(solution, solution.rows(size, 1))
        if sure_sign(last.value[0], last.stderr[0]) < 1:
            return None
        # The trapezoid rule turns an angle w h into 2 tan(w h / 2).
        blur = last.value**3 / chart.tuner.survey.clock.rows**2 / 12
        estimate = interval(last.with_bias(blur))[0]
        per_time = np.array(attrs.astuple(estimate)) / solution.length
        return attrs.evolve(event, frequency=Estimate(*per_time))
    if kind != "branch":
        return event
    if not (saddle := Saddle.of(solution, resolution)):
        return None
    if is_open(chart, saddle):
        return attrs.evolve(event, kind="near-branch")
    crossing = saddle.lines(tangent, radius)[1]
    crossing *= np.sign(crossing[np.abs(crossing / radius).argmax()])
    return attrs.evolve(event, crossing=crossing)


def is_open(chart: Chart, saddle: Saddle) -> bool:
    """Say whether a saddle's gap is significant, and wider than its unit of length."""
    level = chart.measure(saddle.solution, saddle.level_row)
    return saddle.gap > 1 and bool(abs(level.value[0]) > (SIGNIFICANT + 1) * level.stderr[0])
