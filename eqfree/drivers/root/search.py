"""The search for a zero of a surveyed drift, which roots and orbits share."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.errors import ConvergenceError, ScaleError, SimulationError
from eqfree.core.estimate import Estimate
from eqfree.core.results.root import Round
from eqfree.core.results.scales import Scales
from eqfree.core.uncertainty import Uncertain
from eqfree.core.variables import box
from eqfree.drivers.common.domain import pulled_inside
from eqfree.drivers.common.renewal import renew
from eqfree.drivers.common.reporting import LOGGER, Callback, wants_stop
from eqfree.drivers.root.absorbing import AbsorbingBounds
from eqfree.drivers.root.stepping import Stepper
from eqfree.drivers.survey.campaign import BIAS_SHARE, STOPPING_WIDENING, Campaign
from eqfree.drivers.survey.zeros import (
    Zero,
    inverse,
    significance,
    significances,
    slope_error,
    transformed,
    zero_with_interval,
    zeros_near,
)
from eqfree.estimators.drift.regression import Undetermined
from eqfree.estimators.drift.surface import Surface

# The centre stays until the drift there is this many standard errors from zero. Moving on less
# would send some searches past the nearest root.
CLEAR, MOVE, SURE = 2.0, 3.5, 10.0
# Relative errors of the Jacobian: enough to step on, and enough to end on. Where the slope alone
# ends a search, luck would steepen it unless it is sharper still.
STEP_SLOPE, FINAL_SLOPE, LONE_SLOPE = 0.4, 0.25, 0.1
# Under this activity a drift counts as constant, and the search follows it.
PLATEAU = 0.004
MOST_ROUNDS, MOST_UNSETTLED_ROUNDS = 120, 5
# A guess at a search's size, while no root is in sight to say better.
TYPICAL_BURSTS = 20_000
# Up to here, bursts go mostly to a slope that is still vague.
FIRST_SLOPE_BURSTS = 1000
MOST_UNDECIDED_BURSTS, MOST_FLAT_BURSTS = 100_000, 5000


@attrs.define(eq=False)
class Search:
    """Pools all bursts near a moving centre, and follows the zero nearest to ``origin``.

    Attributes
    ----------
    surface, answer
        The latest fit, and its zero if one is established.
    escaped
        Whether the search has had to follow the flow out of a minimum that was no root.
    absorbed
        Which variables of the centre rest on an absorbing bound.
    """

    campaign: Campaign
    origin: FloatArray
    stepper: Stepper = attrs.Factory(Stepper)
    bounds: AbsorbingBounds = attrs.Factory(AbsorbingBounds)
    surface: Surface | None = None
    answer: Estimate | None = None
    history: list[Round] = attrs.Factory(list)
    wandering: int = 0
    escaped: bool = False
    absorbed: BoolArray = attrs.Factory(lambda: np.zeros(1, bool))

    def run(self, callback: Callback | None, partial: Callable[[], Any]) -> bool:
        """Search until the answer is final (True) or the callback stops it (False)."""
        survey = self.campaign.survey
        while True:
            centre, scales = survey.centre, survey.scales
            try:
                surface = self.campaign.next_fit()
            except SimulationError as error:
                if not self.stepper.flow_steps:
                    raise
                raise self._no_root(f"Following the flow from there failed. {error}") from error
            except Undetermined as error:
                raise self._no_root("The bursts there run away too fast to be fitted.") from error
            try:
                done = self._advance(surface)
            except ScaleError as error:
                if not self.escaped:
                    raise
                raise self._no_root(f"The search left a minimum of the drift. {error}") from error
            finally:
                self._record(centre, scales)
            if wants_stop(callback, partial) or done:
                return done

    def _record(self, centre: FloatArray, scales: Scales) -> None:
        cost, answer = self.campaign.cost, self.answer
        x, width = (answer.value, answer.half_width) if answer else (centre, centre * 0 + np.inf)
        self.history.append(Round(centre, scales, x, width, cost.bursts, cost.micro_time))
        LOGGER.info("batch %d: x = %s; %s; %s", len(self.history), answer or x, scales, cost)

    def _advance(self, surface: Surface) -> bool:
        campaign, tuner = self.campaign, self.campaign.tuner
        if tuner.shorten_if_overlong(surface):
            self._count_round(True)
            return False
        survey, zero = campaign.survey, self._locate(surface)
        size = (
            np.maximum(np.abs(survey.centre), np.abs(survey.centre - self.origin)) + survey.radius
        )
        if zero and zero.interval:
            goal = campaign.goal(zero.interval.half_width, size)
            healed = tuner.heal(surface, zero.gain, BIAS_SHARE * goal, zero.interval.stderr / 2)
        else:
            drift = surface.drift(survey.centre)
            speed = np.abs(drift.value / survey.radius).max() * survey.radius
            rounding = 10 * np.spacing(np.abs(survey.centre)) / (survey.clock.dt or np.inf)
            rough = np.max([0.5 * drift.noise, 0.05 * speed, rounding], axis=0)
            healed = tuner.heal(surface, np.eye(survey.dimension), rough, rough)
        zero = zero if healed is surface else self._locate(healed)
        self.surface, self.answer = healed, zero.interval if zero else None
        if zero and (doubt := self._nearer_doubt(healed, zero)) is not None:
            self.answer = None
            self._explore(healed, None, doubt)
            return False
        if zero and zero.interval:
            self.stepper = Stepper()
            return self._refine(healed, zero, zero.interval, size)
        self._explore(healed, zero)
        return False

    def _locate(self, surface: Surface) -> Zero | None:
        """Return the zero nearest the origin, passing over doubtful ones at the design's edge."""
        survey, doubtful = self.campaign.survey, None
        for x in zeros_near(surface, self.origin):
            zero = zero_with_interval(surface, x, STOPPING_WIDENING)
            slack = zero.interval.half_width if zero.interval else survey.radius / 2
            inside = pulled_inside(survey.sampler, survey.centre, x[None])[0]
            if (np.abs(inside - x) > 1.5 * slack + 1e-3 * survey.radius).any():
                continue
            central = (np.abs(x - survey.centre) < 0.75 * survey.radius).all()
            if zero.interval or (central and self._is_patient(surface, zero)):
                return zero
            doubtful = doubtful or zero
        return doubtful

    def _nearer_doubt(self, surface: Surface, zero: Zero) -> FloatArray | None:
        """Return a point, nearer the origin than this zero, where another could still hide."""
        survey = self.campaign.survey
        way = zero.x - self.origin
        length, behind = (
            np.abs(x / survey.radius).max() for x in (way, survey.centre - self.origin)
        )
        if length < 0.3 or behind > 0.8 or not self._is_patient(surface, None):
            return None
        if zero.interval and (np.abs(way) < 2 * zero.interval.half_width).all():
            return None
        points = self.origin + np.linspace(-0.6, 0.5, 12)[:, None] * way
        near = (np.abs(points - survey.centre) <= survey.radius).all(axis=1)
        points = points[near & survey.sampler.can_lift(points)]
        doubts = points[significances(surface.drift(points)) < CLEAR]
        distances = np.linalg.norm((doubts - self.origin) / survey.radius, axis=1)
        return doubts[distances.argmin()] if len(doubts) else None

    def _is_patient(self, surface: Surface, zero: Zero | None) -> bool:
        """Say whether more bursts are still worth spending on a zero that may not be there."""
        survey, tol = self.campaign.survey, self.campaign.tol
        if zero is None or tol is None or survey.count < MOST_UNDECIDED_BURSTS / 2:
            # Where the dynamics fade away, bursts grow ever longer, so fewer are allowed.
            first = self.history[0].scales.burst if self.history else np.inf
            share = np.clip(8 * first / survey.clock.length, 0.01, 1.0)
            return bool(survey.count < share * MOST_UNDECIDED_BURSTS)
        noise = transformed(surface.drift(zero.x), zero.gain).noise
        return survey.count < survey.capacity and bool((noise > tol / 6).any())

    def _refine(self, surface: Surface, zero: Zero, noisy: Estimate, size: FloatArray) -> bool:
        campaign, survey = self.campaign, self.campaign.survey
        offset = np.abs((zero.x - survey.centre) / survey.radius).max()
        wanted = LONE_SLOPE if self.absorbed.any() else FINAL_SLOPE
        error = slope_error(surface, zero.x)
        vague = error > wanted and survey.count < MOST_UNDECIDED_BURSTS
        noisy = _allowing_for_stopping(noisy, error)
        self.answer, done = campaign.advance(surface, zero.x, zero.gain, noisy, size)
        if done and (campaign.affordable < 100 or (offset < 0.5 and not vague)):
            return True
        self._count_round(done or not campaign.singles)
        if done and vague:
            campaign.plan(2 * survey.pool.groups, 1.0)
        elif vague:
            campaign.groups = max(campaign.groups, campaign.singles // 9)
        sharp = (noisy.half_width < survey.radius / 8).all()
        clear = significance(surface.drift(survey.centre)) > (CLEAR if sharp else MOVE)
        # The centre may rest on another zero, where the drift is no clearer than at this one.
        apart = (np.abs(zero.x - survey.centre) > MOVE * noisy.half_width).any()
        move = done or clear or apart or self._is_backwards(zero)
        self._go(zero.x if move else survey.centre, surface, noisy)
        return False

    def _explore(
        self, surface: Surface, zero: Zero | None, doubt: FloatArray | None = None
    ) -> None:
        campaign, tuner, survey = self.campaign, self.campaign.tuner, self.campaign.survey
        self._count_round(True)
        centre, activity = survey.centre, tuner.activity(surface)
        strength = significance(surface.drift(centre))
        plateau = activity.most < PLATEAU and strength > MOVE
        vague = slope_error(surface, centre) > STEP_SLOPE and not (activity.flat or plateau)
        moving = doubt is None and strength > (SURE if vague and not zero else MOVE)
        # With the noise cancelled the drift is sure at once, but a step needs the slope too.
        moving &= not (vague and survey.cancelling.method and survey.count < FIRST_SLOPE_BURSTS)
        if moving and tuner.is_cut_short(activity) and tuner.lengthen(activity):
            return
        if not moving and tuner.unsettled_rounds > 1:
            if tuner.doubts_fast_scale(activity) or tuner.lengthen(activity):
                return
            tuner.require_separation(activity)
            if tuner.unsettled_rounds > MOST_UNSETTLED_ROUNDS:
                raise tuner.unsettled(activity)
        # On a plateau, longer bursts would only widen the design past whatever lies beyond it.
        if not plateau and tuner.adapt_length(activity, survey.count / TYPICAL_BURSTS):
            return
        if moving:
            step = (
                self.stepper.step(surface, activity.flat or plateau, strength > SURE)
                if not zero
                else zero.x - centre
            )
            self._go(centre + step, surface)
            campaign.plan(survey.count / 2 if zero and survey.pool.batches else 0, 0.2)
            if not zero and (np.abs(survey.centre - centre) < 0.01 * np.abs(step)).all():
                self.stepper.reversals += 1  # the edge of the domain is in the way
            self.escaped |= self.stepper.dead_ends > 0 and not (activity.flat or plateau)
            if self.stepper.lost:
                raise self._no_root(
                    "Newton's steps lead to a minimum of the drift that is not zero."
                )
            return
        if not self._is_patient(surface, zero) or (
            activity.flat and survey.count > MOST_FLAT_BURSTS
        ):
            if tuner.forced or not tuner.settled:
                raise tuner.unsettled(activity)
            raise self._no_root(
                f"After {survey.count:,} bursts the drift there cannot be told from zero, but "
                "neither can its slope, so no isolated root is resolved."
            )
        growth = 1.0
        if zero and campaign.tol is not None:
            noise = 2 * transformed(surface.drift(zero.x), zero.gain).noise
            growth = float(np.clip(np.square(noise / campaign.tol).max() / 2 - 1, 0.3, 1.0))
        share = (
            0.75 if vague and survey.count < FIRST_SLOPE_BURSTS else max(survey.group_share(), 0.1)
        )
        campaign.plan(growth * survey.count, share)
        if doubt is None:
            doubt = zero.x if zero and self._is_backwards(zero) else centre
        self._go(doubt, surface)

    def _is_backwards(self, zero: Zero) -> bool:
        """Say whether a zero lies much nearer the origin than the centre does."""
        survey = self.campaign.survey
        distances = [
            np.linalg.norm((x - self.origin) / survey.radius) for x in (zero.x, survey.centre)
        ]
        return bool(distances[0] < distances[1] / 2)

    def _go(self, x: FloatArray, surface: Surface, zero: Estimate | None = None) -> None:
        survey = self.campaign.survey
        centre = pulled_inside(survey.sampler, survey.centre, x[None])[0]
        centre = self._on_absorbing_bounds(centre, surface, zero)
        if (np.abs(centre - survey.centre) > survey.radius / 4).any():
            survey.sampler = renew(survey.sampler, centre)
        self.campaign.tuner.adapt_reach(surface)
        self.campaign.tuner.travel_to(centre, surface)

    def _on_absorbing_bounds(
        self, centre: FloatArray, surface: Surface, zero: Estimate | None
    ) -> FloatArray:
        """Move the centre onto any absorbing bound that the zero cannot be told from."""
        survey = self.campaign.survey
        x, reach = centre, survey.radius / 4
        if zero:
            x = pulled_inside(survey.sampler, centre, zero.value[None])[0]
            reach = np.clip(2 * zero.half_width, survey.radius / 100, survey.radius)
        bound, self.absorbed = self.bounds.catch(survey, x, reach)
        self.campaign.tuner.hold_radius(self.absorbed, surface)
        if (self.absorbed & (bound != survey.centre)).any():
            survey.start_afresh()  # the noise of earlier bursts is of another size
        return np.where(self.absorbed, bound, centre)

    def _count_round(self, wandering: bool) -> None:
        self.wandering += wandering
        if self.wandering > MOST_ROUNDS:
            raise self._no_root(f"The search had not settled after {MOST_ROUNDS} batches.")

    def _no_root(self, cause: str) -> ConvergenceError:
        self.answer = None
        return ConvergenceError(
            f"No root was found from x0 = {self.origin.tolist()}; the search ended at "
            f"{np.array2string(self.campaign.survey.centre, precision=4)}. {cause} There may be no "
            "root: try another start, or look at the whole drift with eq.map_field."
        )

    def position(self) -> Estimate:
        """Return the answer within the bounds, or NaN with no limits while there is none."""
        if self.answer is None:
            return Estimate.unknown(self.origin.shape)
        survey, x = self.campaign.survey, self.answer
        exact = self.absorbed & (np.abs(x.value - survey.centre) <= 2 * x.half_width)
        value = np.where(exact, survey.centre, x.value)
        x = Estimate(value, x.stderr, np.minimum(x.low, value), np.maximum(x.high, value))
        return x.clipped(*box(survey.sampler.variables(self.origin.size)))

    def jacobian(self, surface: Surface, x: FloatArray, careful: bool) -> Uncertain:
        """Return the Jacobian at the zero, with the error of the zero's place, and its bias."""
        jacobian = surface.jacobian(x)
        gain = inverse(jacobian.value, surface.basis.scale)
        shifts = -transformed(surface.drift(x), gain).deviations
        moved = jacobian.deviations + surface.slope(x + shifts) - jacobian.value
        biases = self.campaign.biases(surface, lambda fit: fit.jacobian(x)) if careful else []
        return attrs.evolve(jacobian, deviations=moved).with_bias(*biases)


def _allowing_for_stopping(interval: Estimate, slope_error: float) -> Estimate:
    """Widen an interval whose width depends on the noise, since a narrow one ends the search.

    Noise that steepens the fitted slope, or moves the zero to where the drift is steeper, narrows
    the interval. So searches tend to end on such noise, with the truth on the flatter, longer side.
    Even a sharp slope leaves the noise of the standard error itself, which takes 2.1 to 2.2.
    """
    sides = np.array([interval.value - interval.low, interval.high - interval.value])
    lopsided = (sides - sides[::-1]).clip(0) / np.maximum(sides.sum(axis=0), 1e-300)
    below, above = sides * (1 + lopsided + np.clip(0.5 * slope_error, 0.045, 0.5))
    return attrs.evolve(interval, low=interval.value - below, high=interval.value + above)
