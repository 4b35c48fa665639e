"""Tracing a bifurcation diagram."""

import contextlib

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.errors import BudgetExceeded, ConvergenceError, ScaleError, SimulationError
from eqfree.core.results.branch import Branch, Event
from eqfree.drivers.branch.corrector import PatchCorrector
from eqfree.drivers.branch.problem import Problem
from eqfree.drivers.branch.readings import Local
from eqfree.drivers.branch.refinement import Refinement
from eqfree.drivers.branch.start import first_chart, first_root
from eqfree.drivers.branch.walk import Walk
from eqfree.drivers.campaign import LOGGER, MOST_DIMENSIONS, Callback, reporting, wants_stop
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.protocol import Estimator
from eqfree.micro.model import MicroModel
from eqfree.sampling.sampler import Sampler

# ``tol`` is measured across the branch in a diagram that is drawn this much higher than wide.
ASPECT = 2.0
# With a budget and no tol, the branch is narrowed to these shares of the diagram in turn.
SHARES = 0.03 / 2.0 ** np.arange(16)


def trace_branch(
    sampler: Sampler | MicroModel,
    x0: ArrayLike | Event,
    parameter: str,
    bounds: ArrayLike,
    *,
    tol: ArrayLike | None = None,
    parameter_tol: float | None = None,
    estimator: Estimator = LeastSquares(),
    callback: Callback | None = None,
    burst: float | None = None,
) -> Branch:
    """Follow a root of the coarse drift as a parameter changes, through folds and when unstable.

    Pseudo-arclength continuation on local polynomials in state and parameter. It starts at the
    model's own value of the parameter and goes both ways, to the bounds or round a closed loop.
    An event is reported only between points where its test has significant, opposite signs.

    Parameters
    ----------
    x0
        A state near a root. Or a branch point from ``Branch.events``, to trace the other branch
        that passes through it.
    parameter, bounds
        The name of a real field of the model, and its ``(low, high)``. Nothing is run outside them.
    tol
        The wanted half-width of the 95% band across the branch, in the units of x; one number, or
        one per variable. With None, the sampler's budget is spent.
    parameter_tol
        The wanted half-width of each event's parameter; by default, 1% of the bounds.
    estimator, burst
        As in ``find_root``.
    callback
        Called with the partial Branch after each batch. Returning True stops the run, and that
        Branch is returned with ``converged=False``.

    Raises
    ------
    ConvergenceError, ScaleError, SimulationError, BudgetExceeded
        With the part traced so far as ``.result``.
    """
    problem = Problem.checked(
        sampler, x0, parameter, bounds, tol, parameter_tol, estimator, callback, burst
    )
    if problem.start.size > MOST_DIMENSIONS + 1:
        from eqfree.drivers.krylov.branch import trace_large_branch

        return trace_large_branch(problem)
    tracer = _Tracer.of(problem)
    with reporting(problem.sampler, "trace_branch", lambda: tracer.result(converged=False)):
        with contextlib.suppress(_Stopped):
            tracer.trace()
            return tracer.result(converged=True)
        return tracer.result(converged=False)


class _Stopped(Exception):
    """The callback has asked to stop."""


@attrs.define(eq=False)
class _Tracer(Refinement):
    """The two passes: a rough walk that finds the diagram's size, and then its refinement."""

    @classmethod
    def of(cls, problem: Problem) -> "_Tracer":
        def report() -> None:
            LOGGER.info("%d points; %s", len(tracer.walk.stations), problem.sampler.cost)
            if wants_stop(problem.callback, lambda: tracer.result(converged=False)):
                raise _Stopped

        ones = np.ones(problem.start.size)
        resolution = (
            0 * ones if problem.tol is None else np.append(problem.tol, problem.parameter_tol)
        )
        corrector = PatchCorrector(report, resolution, ones)
        tracer = cls(Walk(problem, corrector, ones[:-1]), corrector)
        return tracer

    def trace(self) -> None:
        walk, problem = self.walk, self.walk.problem
        point, scales = first_root(problem)
        chart, walk.least_span = first_chart(problem, point, scales)
        if problem.switch and problem.switch.crossing is not None:
            walk.begin_beside(point, problem.switch.crossing, Local(chart))
        else:
            walk.begin_at(point, Local(chart))
        try:
            walk.run()
        except (ConvergenceError, ScaleError, SimulationError):
            # The part that was traced is worth its events too, but the first failure is the cause.
            with contextlib.suppress(BudgetExceeded, ConvergenceError, ScaleError, SimulationError):
                self.locate_events(problem.parameter_tol)
            raise
        self.corrector.scale = walk.scale()
        if problem.tol is None:
            self._spend_budget()
            return
        heights = walk.spans()[:-1] / problem.tol
        sideways = ASPECT * problem.width / max(heights.max(), 1e-9)
        self.narrow(np.append(problem.tol, min(sideways, problem.parameter_tol)))
        self.decide_signs()
        self.locate_events(problem.parameter_tol)

    def _spend_budget(self) -> None:
        scale = self.walk.scale()
        self.locate_events(SHARES[0] * scale[-1])
        with contextlib.suppress(BudgetExceeded, ConvergenceError):
            for share in SHARES[1:]:
                self.locate_events(share * scale[-1])
                self.narrow(share * scale)
