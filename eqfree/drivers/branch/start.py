"""The first root of a branch, and the scales to set out with."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import EqfreeError, SimulationError
from eqfree.core.results.root import Root
from eqfree.core.results.scales import Scales
from eqfree.core.variables import Variable
from eqfree.drivers.branch.augmented import AugmentedSampler
from eqfree.drivers.branch.chart import Chart
from eqfree.drivers.branch.design import (
    NARROWEST_REACH,
    WIDEST_REACH,
    ChartSurvey,
    ChartTuner,
    lowest_level,
)
from eqfree.drivers.branch.problem import Problem
from eqfree.drivers.common.clock import Clock
from eqfree.drivers.common.domain import pulled_inside
from eqfree.drivers.root.find import find_root

PROBE_BURSTS = 8
# The diagram is taken to span at least this many tolerances, and this many radii of the noise.
LEAST_TOLERANCES, LEAST_RADII = 10, 5


def first_root(problem: Problem) -> tuple[FloatArray, Scales]:
    """Return a point of the branch, found no more closely than the walk needs, and its scales."""
    if problem.switch and problem.switch.scales:
        return problem.start, problem.switch.scales

    def established(root: Root) -> bool:
        if root.scales is None or len(root.history) < 2:
            return False
        steady = root.history[-2].scales.burst == root.scales.burst
        return steady and bool((root.x.half_width < root.scales.radius / 4).all())

    try:
        root = find_root(
            problem.sampler,
            problem.start[:-1],
            tol=problem.tol,
            estimator=problem.estimator,
            callback=established,
            burst=problem.burst,
        )
    except EqfreeError as error:
        where = f"{problem.parameter} = {problem.start[-1]:g}"
        error.args = (f"The branch has no start at {where}. {error}",)
        raise
    assert root.scales
    return np.append(root.x.value, problem.start[-1]), root.scales


def first_chart(problem: Problem, point: FloatArray, scales: Scales) -> tuple[Chart, FloatArray]:
    """Return a chart that holds only scales, and the least span of the diagram in x."""
    sampler = AugmentedSampler(problem.sampler, Variable(problem.parameter, bounds=problem.bounds))
    sampler = sampler.near(point)
    clock = _clock(problem, point[:-1], scales.burst)
    reach, travel = _probe(sampler, point, clock, problem.width)
    spans = [LEAST_RADII * scales.radius, travel / reach]
    span = np.max(
        spans if problem.tol is None else [*spans, LEAST_TOLERANCES * problem.tol], axis=0
    )
    healing = int(np.clip(np.ceil(scales.healing / clock.step - 1e-6), 1, clock.rows // 2))
    radius = np.append(scales.radius, reach * problem.width)
    survey = ChartSurvey(sampler, problem.estimator, clock, point, radius, healing)
    survey.level = lowest_level(point.size)
    beside = pulled_inside(sampler, point, point + np.outer([-1, 1], np.append(span, 0) * reach))
    survey.random = not all(
        survey.coincide(sampler.sample(x, clock.times(), PROBE_BURSTS)) for x in beside
    )
    survey.try_cancelling()
    # Near a bifurcation the slowest rate vanishes, which is no reason for ever longer bursts.
    tuner = ChartTuner(
        survey=survey,
        floor=0 * radius,
        fixed=problem.burst is not None,
        longest=1.5 * clock.length,
        reach=np.full(point.size, reach),
    )
    tuner.least_healing = (healing - 1) * clock.step
    return Chart(None, np.zeros(span.size), tuner, 0), span


def _clock(problem: Problem, x: FloatArray, length: float) -> Clock:
    clock = Clock.first(problem.sampler.model, x, 0.0, problem.burst)
    while problem.burst is None and clock.length < length / 1.4:
        clock = clock.doubled()
    while problem.burst is None and clock.length > 1.45 * length and (shorter := clock.halved()):
        clock = shorter
    return clock


def _probe(
    sampler: AugmentedSampler, point: FloatArray, clock: Clock, width: float
) -> tuple[float, FloatArray]:
    """Return a change of the parameter that bursts survive, and how far it moves them."""
    reach = WIDEST_REACH
    while True:
        offsets = np.outer([-1, 1], np.eye(point.size)[-1]) * reach * width
        starts = pulled_inside(sampler, point, point + offsets)
        try:
            paths = sampler.sample(starts, clock.times(), PROBE_BURSTS, common=[0, 0]).paths
        except SimulationError:
            reach /= 4
            if reach < 1e3 * NARROWEST_REACH:
                raise
        else:
            ends = paths[:, -1, :-1].reshape(2, PROBE_BURSTS, -1).mean(axis=1)
            return reach, np.abs(ends[1] - ends[0]) / 2
