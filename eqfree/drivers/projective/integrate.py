"""Integrating the coarse drift over times far longer than a burst."""

from collections.abc import Callable

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.cost import Cost
from eqfree.core.errors import BudgetExceeded, InputError
from eqfree.core.estimate import Estimate
from eqfree.core.inputs import as_positive, as_times
from eqfree.core.limits import require_size
from eqfree.core.results.trajectory import Steps, Trajectory
from eqfree.core.variables import box
from eqfree.drivers.common.arguments import checked_start, checked_tolerance
from eqfree.drivers.common.clock import Clock
from eqfree.drivers.common.reporting import LOGGER, Callback, report_is_due, reporting, wants_stop
from eqfree.drivers.projective.exact import ExactProbe, NoiseSeen
from eqfree.drivers.projective.noisy import NoisyProbe
from eqfree.drivers.projective.path import Path, assemble
from eqfree.drivers.projective.planning import (
    MOST_STEP_VALUES,
    Outcome,
    first_effort,
    too_many_steps,
)
from eqfree.drivers.projective.pulses import abrupt_times
from eqfree.drivers.projective.reading import Effort, Probe, Reading
from eqfree.drivers.projective.sweep import Sweep
from eqfree.drivers.survey.campaign import new_survey
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.protocol import Estimator, as_estimator
from eqfree.micro.model import MicroModel
from eqfree.sampling.sampler import Sampler

MOST_VARIABLES = 100
MOST_REPORTED_VALUES = 10**6
FEWEST_STEPS = 20
MOST_SWEEPS = 12
# With no tol, the first sweep aims at this share of each variable's range.
LOOSE = 0.03


def integrate_projective(
    sampler: Sampler | MicroModel,
    x0: ArrayLike,
    times: ArrayLike,
    *,
    tol: ArrayLike | None = None,
    estimator: Estimator = LeastSquares(),
    callback: Callback | None = None,
    max_step: float | None = None,
) -> Trajectory:
    """Solve dx/dt = coarse drift from ``x0`` at ``times[0]``, with short bursts and long steps.

    Each step reads the drift from healed bursts and credits it to the healed state, so a poor lift
    costs time but not accuracy. The steps are adaptive and of third order. Their error, what
    healing leaves and the noise are carried along the path, and the sweep is repeated with more
    effort until every interval is within ``tol``. For a noisy model the result is the flow of the
    drift, which is neither a sample path nor the mean of an ensemble.

    Parameters
    ----------
    times : (m,) array
        Absolute times at which to report. They do not affect the steps.
    tol
        The wanted half-width of the 95% interval at every time; one number, or one per variable.
        With None, the result is the best that the sampler's budget pays for.
    estimator
        Fits the drift of a noisy model. A model with no noise needs no fit.
    callback
        Called with the partial Trajectory as the steps go. Returning True stops the run.
    max_step
        By default a twentieth of the span. Set it for pulses of forcing that last under a
        hundredth of the span; longer ones are found.

    Raises
    ------
    ConvergenceError, ScaleError, SimulationError, BudgetExceeded
        With the partial Trajectory as ``.result``.
    """
    sampler, start = checked_start(sampler, x0, "x0")
    tolerance, times = checked_tolerance(sampler, tol, start.size), as_times(times)
    if start.size > MOST_VARIABLES:
        raise InputError(
            f"integrate_projective takes up to {MOST_VARIABLES} coarse variables, not {start.size}."
        )
    require_size(
        "values to report", times.size * start.size, MOST_REPORTED_VALUES, "Give fewer times."
    )
    longest = float(np.ptp(times)) / FEWEST_STEPS
    longest = longest if max_step is None else min(as_positive(max_step, "max_step"), longest)
    if np.ptp(times) / longest * start.size > MOST_STEP_VALUES:
        raise InputError(
            f"max_step = {longest:g} needs over {MOST_STEP_VALUES // start.size:,} steps, the "
            f"limit for {start.size} variable(s). Integrate over a shorter span."
        )
    run = _Run(sampler, as_estimator(estimator), start, times, longest, sampler.cost)
    with reporting(sampler, "integrate_projective", run.summary):
        try:
            return run.summary(run.solve(tolerance, lambda: wants_stop(callback, run.summary)))
        except BudgetExceeded:
            if tolerance is not None or run.best is None:
                raise
            return run.summary(converged=True)


@attrs.define(eq=False)
class _Run:
    """Repeats the sweep with more effort. ``best`` is the narrowest one that has ended."""

    sampler: Sampler
    estimator: Estimator
    x0: FloatArray
    times: FloatArray
    max_step: float
    spent_before: Cost
    sweep: Sweep | None = None
    best: Outcome | None = None
    abrupt: FloatArray = attrs.Factory(lambda: np.empty(0))
    sweeps: int = 0

    @property
    def span(self) -> float:
        return float(self.times[-1] - self.times[0])

    @property
    def readings(self) -> list[Reading]:
        return [node.reading for node in self.sweep.nodes] if self.sweep else []

    def solve(self, tol: FloatArray | None, stop: Callable[[], bool]) -> bool:
        """Say whether the path is final, rather than stopped by the callback."""
        x0, first = self.x0, float(self.times[0])
        clock = Clock.first(self.sampler.model, x0, first, None)
        self.abrupt = abrupt_times(self.sampler, x0, clock, self.span)
        goal = self._loose_tolerance(clock) if tol is None else tol
        effort = first_effort(goal, self.span)
        try:
            if not clock.dt:  # reactions are random even where none can fire at first
                raise NoiseSeen
            exact = ExactProbe(self.sampler, clock, first, self.span, x0, x0, np.eye(x0.size))
            return self._refine(exact, effort, tol is None, stop)
        except NoiseSeen:
            self.best = self.sweep = None
        survey = new_survey(self.sampler, x0, self.estimator, first, None)
        noisy = NoisyProbe.piloted(survey, self.span, goal, self.abrupt)
        return self._refine(noisy, effort, tol is None, stop)

    def _loose_tolerance(self, clock: Clock) -> FloatArray:
        paths = self.sampler.sample(self.x0, clock.times(), 4).paths
        travel = np.ptp(paths, axis=(0, 1)) * self.span / clock.length
        sizes = np.array([travel, np.abs(self.x0)])
        size = np.where(sizes.all(axis=0), sizes.min(axis=0), sizes.max(axis=0))
        return LOOSE * np.where(size > 0, size, 1.0)

    def _refine(self, probe: Probe, effort: Effort, spend: bool, stop: Callable[[], bool]) -> bool:
        stalls, excess = 0, np.inf
        for _ in range(MOST_SWEEPS):
            before = self.sampler.cost.micro_time
            path = self._sweep(probe, effort, stop)
            if path is None:
                return False
            cost = self.sampler.cost.micro_time - before
            outcome = Outcome(effort, self.readings, path, cost / self.span)
            width = outcome.share(path.half_width)
            LOGGER.info("sweep %d: %d steps, %.3g of tol", self.sweeps, len(self.readings), width)
            if self.best is None or width < outcome.share(self.best.path.half_width):
                self.best = outcome
            if spend:
                room = 0.7 * self.sampler.remaining / cost
                if room < 1.5 or len(self.readings) * self.x0.size > MOST_STEP_VALUES / 8:
                    return True
                effort = outcome.affordable(room)
                continue
            if width <= 1:
                return True
            systematic = outcome.share(path.steps + path.bias)
            if systematic > max(outcome.share(path.noise), 0.8 * excess):
                stalls += 1
            if stalls > 1:
                break
            excess = systematic
            effort = outcome.harder(probe, limited=self.sampler.budget is None)
        assert self.best is not None
        if spend:
            return True
        raise self.best.stalled(self.times)

    def _sweep(self, probe: Probe, effort: Effort, stop: Callable[[], bool]) -> Path | None:
        self.sweeps += 1
        self.sweep = Sweep(
            probe, effort, self.x0, self.times[0], self.times[-1], self.max_step, self.abrupt
        )
        for attempt, _ in enumerate(self.sweep.run()):
            if attempt * self.x0.size > MOST_STEP_VALUES:
                cause = f"By t = {self.sweep.nodes[-1].time:.4g} it had taken"
                raise too_many_steps(cause, self.x0.size)
            if report_is_due(attempt) and stop():
                return None
        return assemble(self.readings, self.x0, self.times)

    def summary(self, converged: bool = False) -> Trajectory:
        readings, path = (
            (self.best.readings, self.best.path) if self.best else (self.readings, None)
        )
        if path is None and len(readings) >= 4:
            path = assemble(readings, self.x0, self.times[self.times <= readings[-1].time])
        reached = path.estimate() if path else Estimate.symmetric(self.x0[None], 0.0)
        rest = Estimate.unknown((self.times.size - reached.shape[0], self.x0.size))
        variables = self.sampler.variables(self.x0.size)
        reached = reached.clipped(*box(variables))
        parts = zip(attrs.astuple(reached), attrs.astuple(rest), strict=True)
        return Trajectory(
            times=self.times,
            x=Estimate(*map(np.vstack, parts)),
            variables=variables,
            steps=Steps(
                times=np.array([reading.time for reading in readings]),
                burst=np.array([reading.burst for reading in readings]),
                healing=np.array([reading.healing for reading in readings]),
            ),
            sweeps=self.sweeps,
            converged=converged,
            cost=self.sampler.cost - self.spent_before,
            provenance=self.sampler.provenance,
        )
