"""Tracing a bifurcation diagram."""

import contextlib

import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.errors import BudgetExceeded, ConvergenceError
from eqfree.core.results.branch import Branch, Event
from eqfree.drivers.branch.atlas import Atlas
from eqfree.drivers.branch.corrector import ChartCorrector
from eqfree.drivers.branch.junctions import Lookout
from eqfree.drivers.branch.problem import Problem
from eqfree.drivers.branch.readings import Local
from eqfree.drivers.branch.refinement import Refinement
from eqfree.drivers.branch.start import first_chart, first_root
from eqfree.drivers.branch.walk import Walk
from eqfree.drivers.common.reporting import Callback, Stopped, reporting
from eqfree.drivers.survey.campaign import MOST_DIMENSIONS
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
        from eqfree.drivers.large_systems.branch import trace_large_branch

        return trace_large_branch(problem)
    tracer = _Tracer(problem)
    with reporting(problem.sampler, "trace_branch", tracer.result):
        with contextlib.suppress(Stopped):
            tracer.trace()
            return tracer.result(converged=True)
        return tracer.result()


class _Tracer:
    """The two passes: a rough walk that finds the diagram's size, and then its refinement."""

    def __init__(self, problem: Problem) -> None:
        ones = np.ones(problem.start.size)
        self.problem = problem
        self.atlas = Atlas(self._report, problem.tol, ones)
        corrector = ChartCorrector(self.atlas, Lookout(self.atlas))
        self.walk = Walk(problem, corrector, ones[:-1])
        self.refinement = Refinement(self.walk, corrector)

    def result(self, converged: bool = False) -> Branch:
        return self.refinement.result(converged)

    def trace(self) -> None:
        problem, walk, refinement = self.problem, self.walk, self.refinement
        point, scales = first_root(problem)
        chart, walk.least_span = first_chart(problem, point, scales)
        walk.follow(point, Local(chart), lambda: refinement.locate_events(problem.parameter_tol))
        self.atlas.scale = walk.scale()
        if problem.tol is None:
            self._spend_budget()
            return
        heights = walk.spans()[:-1] / problem.tol
        sideways = ASPECT * problem.width / max(heights.max(), 1e-9)
        refinement.narrow(np.append(problem.tol, min(sideways, problem.parameter_tol)))
        refinement.decide_signs()
        refinement.locate_events(problem.parameter_tol)

    def _report(self) -> None:
        self.problem.report(len(self.walk.stations), self.result)

    def _spend_budget(self) -> None:
        scale, refinement = self.walk.scale(), self.refinement
        refinement.locate_events(SHARES[0] * scale[-1])
        with contextlib.suppress(BudgetExceeded, ConvergenceError):
            for share in SHARES[1:]:
                refinement.locate_events(share * scale[-1])
                refinement.narrow(share * scale)
