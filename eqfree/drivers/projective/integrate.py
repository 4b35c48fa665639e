"""Integrating the coarse drift over times far longer than a burst."""

from collections.abc import Callable

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.cost import Cost
from eqfree.core.errors import BudgetExceeded, ConvergenceError, InputError
from eqfree.core.estimate import Estimate
from eqfree.core.inputs import as_positive, as_times
from eqfree.core.results.trajectory import Steps, Trajectory
from eqfree.core.variables import box
from eqfree.drivers.campaign import (
    LOGGER,
    MOST_BURSTS,
    Callback,
    checked_start,
    checked_tolerance,
    new_survey,
    reporting,
    wants_stop,
)
from eqfree.drivers.clock import Clock
from eqfree.drivers.projective.exact import ExactProbe, NoiseSeen
from eqfree.drivers.projective.noisy import NoisyProbe
from eqfree.drivers.projective.path import Path, assemble
from eqfree.drivers.projective.pulses import abrupt_times
from eqfree.drivers.projective.reading import Effort, Probe, Reading
from eqfree.drivers.projective.sweep import Sweep
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.protocol import Estimator, as_estimator
from eqfree.micro.model import MicroModel
from eqfree.sampling.sampler import Sampler

MOST_VARIABLES = 100
# Steps times variables. Each carries 512 combinations of errors.
MOST_STEP_VALUES = 30_000
FEWEST_STEPS = 20
MOST_SWEEPS = 12
# Shares of tol: for a first sweep's step and its healing, then for each source in later sweeps.
FIRST_STEP_SHARE, FIRST_HEALING_SHARE = 0.02, 0.1
NOISE_SHARE, STEP_SHARE, NOISY_STEP_SHARE, BIAS_SHARE = 0.8, 0.5, 0.25, 0.2
# A sweep that is far too noisy may have gone the wrong way, so it is trusted for this factor only.
MOST_COST_GROWTH = 25.0
# A rehearsal at a fraction of the cost sets the scales of a dear sweep, which is then run once.
REHEARSAL = 12.0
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
    best: tuple[list[Reading], Path] | None = None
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
        effort = Effort(
            tol=goal, step_error=FIRST_STEP_SHARE, drift_error=FIRST_HEALING_SHARE / self.span
        )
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
            cost, width = self.sampler.cost.micro_time - before, _share(path.half_width, effort)
            LOGGER.info("sweep %d: %d steps, %.3g of tol", self.sweeps, len(self.readings), width)
            if self.best is None or width < _share(self.best[1].half_width, effort):
                self.best = self.readings, path
            if spend:
                room = 0.7 * self.sampler.remaining / cost
                if room < 1.5 or len(self.readings) * self.x0.size > MOST_STEP_VALUES / 8:
                    return True
                effort = _affordable(effort, path, room, cost / self.span)
                continue
            if width <= 1:
                return True
            systematic = _share(path.steps + path.bias, effort)
            if systematic > max(_share(path.noise, effort), 0.8 * excess):
                stalls += 1
            if stalls > 1:
                break
            excess = systematic
            effort = self._harder(probe, effort, path, cost)
        if spend:
            return True
        raise self._stalled(effort)

    def _sweep(self, probe: Probe, effort: Effort, stop: Callable[[], bool]) -> Path | None:
        self.sweeps += 1
        self.sweep = Sweep(
            probe, effort, self.x0, self.times[0], self.times[-1], self.max_step, self.abrupt
        )
        shown = 0
        for attempt, _ in enumerate(self.sweep.run()):
            if attempt * self.x0.size > MOST_STEP_VALUES:
                raise self._too_many_steps(f"By t = {self.sweep.nodes[-1].time:.4g} it had taken")
            # A partial result costs as much as all steps so far, so it is shown ever more rarely.
            if attempt >= 1.05 * shown:
                shown = attempt
                if stop():
                    return None
        return assemble(self.readings, self.x0, self.times)

    def _harder(self, probe: Probe, effort: Effort, path: Path, cost: float) -> Effort:
        """Raise the effort against each source of error that takes more than its share."""
        noise, times = _share(path.noise, effort), np.array([item.time for item in self.readings])
        # What is not clearly above the noise may be noise, which the next sweep lowers anyway.
        level = max(noise / 2, 1.0)
        steps = _share(path.steps, effort) / (NOISY_STEP_SHARE * level if noise else STEP_SHARE)
        basis, healing, window = (
            _share(part, effort) / (BIAS_SHARE * level)
            for part in (path.basis, path.healing, path.window)
        )
        cut = max(steps, 1.0) ** (1 / 3)
        if times.size * self.x0.size * cut > MOST_STEP_VALUES:
            raise self._too_many_steps("Errors grow so much along the path that tol would take")
        probe.cut_bias(basis > 1, healing > 1, window > 1)
        return attrs.evolve(
            effort,
            density=self._density(effort, path, cost),
            step_error=effort.step_error / cut**4,
            drift_error=effort.drift_error / max(2 * healing, 1.0),
            limits=(times[:-1], np.diff(times) / cut) if noise and cut > 1 else effort.limits,
        )

    def _density(self, effort: Effort, path: Path, cost: float) -> float:
        """Return the micro time per unit of coarse time that brings the noise within its share."""
        needed = (_share(path.unit_noise, effort) / NOISE_SHARE) ** 2
        if _share(path.noise, effort) > NOISE_SHARE:
            needed = max(needed, 1.2 * effort.density)
        bursts = needed * self.span / max(reading.burst for reading in self.readings)
        if bursts > MOST_BURSTS and effort.density and self.sampler.budget is None:
            raise ConvergenceError(
                f"This tolerance would take about {bursts:.1g} bursts, past the limit of "
                f"{MOST_BURSTS:.0g}. The cost goes as 1 / tol^2, and grows where nearby paths "
                "part: ask for a wider tol, or a shorter span."
            )
        spent = cost / self.span
        if needed > MOST_COST_GROWTH * spent:
            return min(needed / REHEARSAL, MOST_COST_GROWTH * spent)
        return needed

    def _too_many_steps(self, cause: str) -> ConvergenceError:
        return ConvergenceError(
            f"{cause} over {MOST_STEP_VALUES // self.x0.size:,} steps, the limit for "
            f"{self.x0.size} variable(s). The path may be chaotic or blow up. Ask for a wider tol, "
            "or a shorter span."
        )

    def _stalled(self, effort: Effort) -> ConvergenceError:
        assert self.best is not None
        path = self.best[1]
        causes = {
            "noise": path.noise,
            "changes too quick for the bursts to resolve": path.steps + path.window,
            "curvature of the drift across the bursts' spread": path.basis,
            "what healing and rounding leave in the velocity": path.healing,
        }
        cause = max(causes, key=lambda name: _share(causes[name], effort))
        row = np.argmax((path.half_width > effort.tol).any(axis=1))
        return ConvergenceError(
            f"The half-width passes tol at t = {self.times[row]:.4g}, and has stopped at "
            f"{_share(path.half_width, effort):.3g} times tol. Most of it comes from {cause}. "
            "Ask for a wider tol, or a shorter span."
        )

    def summary(self, converged: bool = False) -> Trajectory:
        readings, path = self.best or (self.readings, None)
        if path is None and len(readings) >= 4:
            path = assemble(readings, self.x0, self.times[self.times <= readings[-1].time])
        reached = path.estimate() if path else Estimate.symmetric(self.x0[None], 0.0)
        rest = Estimate.unknown((self.times.size - reached.shape[0], self.x0.size))
        variables = self.sampler.variables(self.x0.size)
        value, low, high = np.clip([reached.value, reached.low, reached.high], *box(variables))
        parts = zip((value, reached.stderr, low, high), attrs.astuple(rest), strict=True)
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


def _share(error: FloatArray, effort: Effort) -> float:
    return float(np.nan_to_num(error / effort.tol, nan=np.inf).max())


def _affordable(effort: Effort, path: Path, room: float, density: float) -> Effort:
    """Return the effort of a sweep that costs up to ``room`` times the last."""
    noisy = path.noise.any()
    growth = min(room, MOST_COST_GROWTH if room > 4 * MOST_COST_GROWTH else room) if noisy else 0
    # Noise falls as the root of the cost, and the steps' error as its cube.
    gain = np.sqrt(growth) if noisy else min(room, 3.0) ** 3
    widths = path.half_width.max(axis=0)
    tol = np.where(widths > 0, widths / gain, effort.tol)
    tol = np.maximum(tol, 1e-8 * np.abs(path.value).max(axis=0))
    return attrs.evolve(effort, tol=tol, density=growth * density)
