"""Finding a zero of the coarse drift of many variables."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.cost import Cost
from eqfree.core.errors import (
    BudgetExceeded,
    ConvergenceError,
    InputError,
    ScaleError,
    SimulationError,
)
from eqfree.core.estimate import Estimate
from eqfree.core.results.root import Root, Round
from eqfree.core.spectrum import is_stable
from eqfree.core.variables import box
from eqfree.drivers.common.clock import ROWS as SURVEY_ROWS
from eqfree.drivers.common.reporting import LOGGER, Callback, reporting, wants_stop
from eqfree.drivers.large_systems.averaging import TooDear
from eqfree.drivers.large_systems.calibration import WIDEST_SHARE, scan, stretched
from eqfree.drivers.large_systems.candidate import Singular
from eqfree.drivers.large_systems.modes import LEADING
from eqfree.drivers.large_systems.newton import Stalled
from eqfree.drivers.large_systems.refinement import Refinement
from eqfree.drivers.large_systems.timestepper import ROWS
from eqfree.drivers.survey.autonomy import refuse_time_dependence
from eqfree.drivers.survey.frozen_noise import refuse_frozen_noise
from eqfree.drivers.survey.survey import Survey
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.protocol import Estimator, as_estimator
from eqfree.sampling.sampler import Sampler

# From each dead end of Newton's method, the flow is followed for this many bursts.
FLOW_BURSTS = (2, 8, 32, 256)


def find_large_root(
    sampler: Sampler,
    start: FloatArray,
    tolerance: FloatArray | None,
    *,
    estimator: Estimator = LeastSquares(),
    callback: Callback | None = None,
    burst: float | None = None,
) -> Root:
    """Find a root by Newton-GMRES on the coarse time-stepper, and its leading rates by Arnoldi.

    The arguments are those of ``find_root``, checked.
    """
    search = LargeSearch(sampler, start, tolerance, burst)
    check_large(start.size, estimator)
    with reporting(sampler, "find_root", search.summary):
        for _ in search.rounds():
            if wants_stop(callback, search.summary):
                return search.summary()
        return search.summary(converged=True)


def check_large(dimension: int, estimator: Estimator) -> None:
    if type(as_estimator(estimator)) is not LeastSquares:
        raise InputError(
            f"With {dimension} variables no drift or diffusion is fitted, so estimator="
            f"{type(estimator).__name__} would have no effect. Leave it out."
        )


@attrs.define(eq=False)
class LargeSearch:
    """Scans the time scales at the start, and refines from there."""

    sampler: Sampler
    start: FloatArray
    tolerance: FloatArray | None
    burst: float | None
    refinement: Refinement | None = None
    history: list[Round] = attrs.Factory(list)
    spent_before: Cost = attrs.Factory(lambda self: self.sampler.cost, takes_self=True)

    def rounds(self) -> Iterator[None]:
        """Yield after each Newton step and each batch, until the root is final."""
        stepper = scan(self.sampler, self.start, self.tolerance, self.burst)
        point, fixed = self.start / stepper.scale, self.burst is not None
        refinement = self.refinement = Refinement(stepper, point, self.tolerance, fixed=fixed)
        refuse_time_dependence(self._survey(refinement), "root")
        try:
            yield from self._search(refinement)
        except (ConvergenceError, ScaleError):
            with contextlib.suppress(BudgetExceeded):
                self._refuse_frozen_noise(refinement, self.start)
            raise
        self._refuse_frozen_noise(refinement, refinement.point * refinement.stepper.scale)

    def _search(self, refinement: Refinement) -> Iterator[None]:
        remedies: list[Callable[[Refinement], None]] = [
            functools.partial(self._follow_flow, bursts=count) for count in FLOW_BURSTS
        ]
        remedies[:0] = [] if refinement.fixed else [self._start_again]
        offered = len(remedies)
        while True:
            try:
                for _ in refinement.rounds():
                    self._record(refinement)
                    yield
                break
            except (Singular, TooDear) as error:
                if isinstance(error, Singular):
                    refinement.answer = refinement.modes = None
                raise ConvergenceError(str(error)) from None
            except Stalled as stalled:
                if not remedies:
                    raise self._no_root(refinement, str(stalled)) from None
                remedies.pop(0)(refinement)
            except SimulationError as error:
                if len(remedies) == offered:
                    raise
                cause = (
                    "Newton's steps reach no zero, and the bursts fail where the search went on."
                )
                raise self._no_root(refinement, cause) from error

    def _survey(self, refinement: Refinement) -> Survey:
        stepper = refinement.stepper
        clock = attrs.evolve(stretched(stepper.clock, ROWS / SURVEY_ROWS), rows=SURVEY_ROWS)
        radius = stepper.scale * (1.0 if stepper.noisy else WIDEST_SHARE)
        return Survey(stepper.sampler, LeastSquares(), clock, self.start, radius)

    def _refuse_frozen_noise(self, refinement: Refinement, x: FloatArray) -> None:
        """Look at the root if there is one: ripples die there, and frozen noise does not."""
        if refinement.stepper.noisy:
            return
        survey = self._survey(refinement)
        survey.centre = np.clip(x, *box(self.sampler.variables(x.size)))
        try:
            paths = survey.sampler.sample(survey.centre, survey.clock.times(), 2).paths
            refuse_frozen_noise(survey, paths)
        except SimulationError:
            refinement.answer = refinement.modes = None
            raise

    def _start_again(self, refinement: Refinement) -> None:
        """Go back to the start with longer bursts, since a lift that has not healed hides roots."""
        refinement.point = self.start / refinement.stepper.scale
        with contextlib.suppress(SimulationError):
            refinement.recalibrate(4)

    def _follow_flow(self, refinement: Refinement, bursts: int) -> None:
        stepper = refinement.stepper
        try:
            for _ in range(bursts):
                end = stepper.paths(refinement.point[None])[0][:, ROWS]
                refinement.point = stepper.inside(refinement.point, end)[0]
            refinement.recalibrate()
        except SimulationError as error:
            raise self._no_root(
                refinement,
                "Newton's steps lead to a minimum of the drift that is not zero, and the flow from "
                "there fails.",
            ) from error

    def _no_root(self, refinement: Refinement, cause: str) -> ConvergenceError:
        refinement.answer = refinement.modes = None
        return ConvergenceError(
            f"No root was found from x0. {cause} There may be no root: try another start."
        )

    def _record(self, refinement: Refinement) -> None:
        stepper, x = refinement.stepper, refinement.position()
        centre, cost = refinement.point * stepper.scale, self.sampler.cost - self.spent_before
        value = centre if refinement.answer is None else x.value
        spent = cost.bursts, cost.micro_time
        self.history.append(Round(centre, stepper.scales, value, x.half_width, *spent))
        LOGGER.info("step %d: half-width %.2g; %s", len(self.history), x.half_width.max(), cost)

    def summary(self, converged: bool = False) -> Root:
        refinement, variables = self.refinement, self.sampler.variables(self.start.size)
        x = refinement.position() if refinement else Estimate.unknown(self.start.shape)
        if refinement and refinement.answer:
            x = x.clipped(*box(variables))
        modes, unknown = refinement and refinement.modes, Estimate.unknown((LEADING,))
        return Root(
            x=x,
            jacobian=None,
            diffusion=None,
            rates=modes.rates if modes else unknown,
            frequencies=modes.frequencies if modes else unknown,
            stable=is_stable(modes.rates) if modes else None,
            variables=variables,
            converged=converged,
            cost=self.sampler.cost - self.spent_before,
            scales=refinement.stepper.scales if refinement else None,
            history=tuple(self.history),
            provenance=self.sampler.provenance,
        )
