"""Tracing a branch of many coarse variables."""

import contextlib

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import BudgetExceeded, ConvergenceError
from eqfree.core.results.branch import Branch, Event
from eqfree.drivers.branch.problem import Problem
from eqfree.drivers.branch.summary import summarise
from eqfree.drivers.branch.walk import Walk
from eqfree.drivers.common.reporting import Stopped, reporting
from eqfree.drivers.large_systems.calibration import scan
from eqfree.drivers.large_systems.corrector import KrylovCorrector, Local
from eqfree.drivers.large_systems.events import locate_events
from eqfree.drivers.large_systems.root import LargeSearch, check_large

# With a budget and no tol, the first tolerance is this much of the state's size, or of the noise's
# spread.
FIRST_TOLERANCE = {False: 1e-4, True: 0.5}
# The diagram is taken to be at least this many tolerances high, and this share of the state's size.
LEAST_TOLERANCES, LEAST_SHARE = 10.0, 0.5


def trace_large_branch(problem: Problem) -> Branch:
    """Walk along a branch with a Newton-GMRES corrector, and locate its events."""
    check_large(problem.start.size - 1, problem.estimator)
    tracer = _Tracer(problem)
    with reporting(problem.sampler, "trace_branch", tracer.result):
        with contextlib.suppress(Stopped):
            return tracer.spend_budget() if problem.tol is None else tracer.trace(problem.tol)
        return tracer.result()


@attrs.define(eq=False)
class _Tracer:
    problem: Problem
    walk: Walk | None = None
    events: list[Event] = attrs.Factory(list)

    def result(self, converged: bool = False) -> Branch:
        if self.walk is None:
            return summarise(self.problem, [], ("open", "open"), [], converged)
        return summarise(self.problem, self.walk.stations, self.walk.ends, self.events, converged)

    def report(self) -> None:
        self.problem.report(len(self.walk.stations) if self.walk else 0, self.result)

    def trace(self, tolerance: FloatArray) -> Branch:
        problem, self.events = self.problem, []
        search = LargeSearch(problem.sampler, problem.start[:-1], tolerance, problem.burst)
        if problem.switch:
            # The equations are singular at a branch point, which is a root already.
            stepper = scan(problem.sampler, search.start, tolerance, problem.burst)
            x = lifted = search.start
        else:
            for _ in search.rounds():
                self.report()
            assert search.refinement is not None
            stepper, x = search.refinement.stepper, search.refinement.position().value
            lifted = search.refinement.point * stepper.scale
        size = tolerance * np.sqrt(np.mean(np.square(x / tolerance)))
        least_span = np.maximum(LEAST_TOLERANCES * tolerance, LEAST_SHARE * size)
        usual = (problem.sampler.cost - search.spent_before).bursts
        tolerances = np.append(tolerance, problem.parameter_tol)
        corrector = KrylovCorrector(self.report, tolerances, problem.burst is not None, usual)
        walk = self.walk = Walk(problem, corrector, least_span)
        stepper = stepper.along(problem.parameter, problem.bounds)
        local, point = (
            Local(stepper, np.append(lifted - x, 0.0), walk.scale()),
            np.append(x, problem.start[-1]),
        )

        def find_events() -> None:
            self.events.extend(locate_events(corrector, walk.stations, walk.closed))

        walk.follow(point, local, find_events)
        find_events()
        return self.result(converged=True)

    def spend_budget(self) -> Branch:
        """Trace the branch again and again, as finely as the rest of the budget should allow."""
        problem, sampler = self.problem, self.problem.sampler
        stepper = scan(sampler, problem.start[:-1], None, problem.burst)
        tolerance, before = FIRST_TOLERANCE[stepper.noisy] * stepper.scale, sampler.remaining
        best = self.trace(tolerance)
        with contextlib.suppress(BudgetExceeded, ConvergenceError):
            while stepper.noisy and sampler.remaining > 2 * (spent := before - sampler.remaining):
                tolerance = tolerance * max(np.sqrt(1.5 * spent / sampler.remaining), 0.25)
                before = sampler.remaining
                best = self.trace(tolerance)
        return attrs.evolve(best, cost=sampler.cost - problem.spent_before)
