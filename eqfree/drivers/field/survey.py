"""Bursts over a box, batch by batch, and the field that they give so far."""

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.field import CoarseField
from eqfree.coarse.hierarchy import Hierarchy, Level
from eqfree.coarse.refinement import MOST_TERMS, Refiner
from eqfree.core.arrays import FloatArray
from eqfree.core.bursts import Bursts
from eqfree.core.cost import Cost
from eqfree.core.errors import ScaleError
from eqfree.core.results.scales import Scales
from eqfree.core.seeds import burst_generator, stream_key
from eqfree.drivers.common.cancelling import Cancelling
from eqfree.drivers.field.biases import (
    PLAIN_MISFIT,
    STEP_ROOM,
    STEP_SITES,
    stands_out,
    step_errors,
    with_biases,
)
from eqfree.drivers.field.box import Domain
from eqfree.drivers.field.design import Targets, best_shares
from eqfree.drivers.field.diffusion import Lag, choose_lag, estimators_level, from_steps, step_error
from eqfree.drivers.field.ensemble import Ensemble
from eqfree.drivers.field.fit import (
    BurstFitter,
    estimators_drift,
    fit_banded,
    replaces,
)
from eqfree.drivers.field.timing import Timing, needed_healing
from eqfree.estimators.diffusion.displacement import slope_of_each
from eqfree.estimators.diffusion.jumps import with_jumps
from eqfree.estimators.protocol import Estimator
from eqfree.estimators.series.weights import Loudness

# Student's t for 64 blocks, and a little for stopping when the band happens to be narrow.
QUANTILE = 2.05
# Halvings of the splines that are always tried, by dimension.
FORESIGHT = {1: 5, 2: 4, 3: 3}
# As shares of the wanted half-width: splines left to the band, and bias that healing may leave.
NEGLIGIBLE, HEALING_BIAS = 0.25, 0.1
# A plain misfit over this share of the wanted half-width makes the next fit take smaller splines.
MISFIT_ROOM = 0.6
# Under cancelling, healing is judged against an error of at most this many times the noise.
MISFIT_OVER_NOISE = 2.0
HEALING_BURSTS, EARLY_HEALING_BIAS = 10_000, 0.4
# The least error of a drift whose noise is absent or cancelled, as a share of the aim.
SILENT_SHARE = 0.05
ROUNDING = 1e-9
# With no aim yet, terms count from this share of the typical speed.
FINEST_SHARE = 1e-4
BURSTS_PER_TERM = 8
# Healing and diffusion are measured on at most this many bursts, evenly picked.
MOST_EXAMINED = 400_000
# Finely recorded bursts, for an estimator that asks for them, are kept up to this many numbers.
MOST_FINE_NUMBERS = 2e7
# Bursts are shortened, healing permitting, while they last this many relaxation times, or while
# they stray by this share of the basis's finest cell.
LONGEST_RELAXATION, WIDEST_STRAY = 1.0, 0.3
# The cells that bursts must resolve from the start, since a later change throws more of them away.
FEWEST_CELLS = {1: 8, 2: 4, 3: 4}
# Bursts under this share of both limits are doubled.
TIMID = 0.45
# Past this many times the limits, bursts are shortened even if healing then wastes much of them.
BADLY_BLURRED = 1.5


@attrs.define
class BoxSurvey:
    """All bursts of the present length. ``aim`` (d,) is the wanted half-width of the drift.

    ``blur`` is over 1 where the bursts are too long for the drift's finest features. ``unseen``
    (d,) is the error that is allowed for rare events, where the everyday noise is cancelled.
    """

    domain: Domain
    estimator: Estimator
    timing: Timing
    began: Cost
    aim: FloatArray
    cancelling: Cancelling
    ensemble: Ensemble | None = None
    fine: Bursts | None = None
    loudness: Loudness | None = None
    drift_levels: set[Level] = attrs.field(factory=set)
    diffusion_levels: set[Level] = attrs.field(factory=set)
    may_retime: bool = True
    blur: float = 0.0
    unseen: FloatArray | float = 0.0
    _shares: FloatArray | float = 0.0
    _flow: Expansion | None = None
    _most_terms: int = 0
    _negligible: float = NEGLIGIBLE
    is_unhealed: bool = False

    def __len__(self) -> int:
        return 0 if self.ensemble is None else len(self.ensemble)

    def run(self, count: int, shares: FloatArray | None = None) -> None:
        """Add a batch, spread over the domain's points by ``shares``, or evenly."""
        sampler, points = self.domain.sampler, self.domain.points
        shares = np.full(len(points), 1 / len(points)) if shares is None else shares
        stream = sampler.fresh_stream()
        rng = burst_generator(stream_key(sampler.entropy, "design"), stream.number)
        starts = self.domain.draw(shares, max(count // self.cancelling.copies, 1), rng)
        self._shares = (self._shares * len(self) + shares * count) / (len(self) + count)
        clock, asks = self.timing.clock, getattr(self.estimator, "recording_step", None)
        stride = clock.refinement(asks(clock.dt or clock.step / 128)) if asks else 1
        times = clock.times(stride)
        room = int(MOST_FINE_NUMBERS / (times.size * starts.shape[1])) - len(self.fine or ())
        room = len(starts) if replaces(self.estimator, "drift") else np.clip(room, 0, len(starts))
        finely, parts = room * (stride > 1), [self.ensemble] if self.ensemble else []
        if finely:
            fine = Ensemble(*self.cancelling.sample(sampler, starts[:finely], times, stream))
            self.fine = Bursts.concatenate([self.fine, fine.bursts]) if self.fine else fine.bursts
            parts.append(fine.window(0, stride))
        if finely < len(starts):
            parts.append(Ensemble(*self.cancelling.sample(sampler, starts[finely:], clock.times())))
        self.ensemble = Ensemble.joined(parts)

    def plan(self, field: CoarseField, growth: float, targets: Targets) -> FloatArray:
        """Return the shares of a batch ``growth`` times the size of all before it."""
        points = self.domain.points
        done = np.broadcast_to(self._shares, len(points))
        terms = field.drift_fit.basis(self._midway(points))
        return best_shares(terms, self._loudness(points), done, growth, targets)

    def fit(self) -> CoarseField | None:
        """Fit the field. If the bursts prove too short or too long, drop them and return None."""
        assert self.ensemble is not None
        bursts, sample = self.ensemble.bursts, self.ensemble.thinned(MOST_EXAMINED)
        region, examined = self.domain.region(bursts.starts), sample.bursts
        frame = Hierarchy.constant(region.low, region.high, region.rings)
        speed = np.abs(examined.paths[:, -1] - examined.paths[:, 0]).mean(axis=0) / bursts.duration
        negligible = np.where(self.aim > 0, self._negligible * self.aim, FINEST_SHARE * speed)
        room = min(MOST_TERMS, len(bursts) // BURSTS_PER_TERM)
        refiner = Refiner(frame, region.sites, FORESIGHT[bursts.dimension], negligible, room)

        drift, misfit, residuals, quiet = self._fit_drift(refiner, sample)
        errors = np.hypot(drift.with_misfit(misfit).with_error(region.sites)[1], self.unseen)
        typical = np.median(errors, axis=0)
        if self.cancelling.is_strong:  # a transient would inflate the misfit, and so hide itself
            own = np.hypot(np.median(drift.with_error(region.sites)[1], axis=0), self.unseen)
            typical = np.minimum(typical, MISFIT_OVER_NOISE * own)
        width = np.maximum(self.aim, QUANTILE * typical) + ROUNDING * speed
        rates = np.abs(np.linalg.eigvals(drift.jacobian(self.domain.points))).max(axis=1)
        try:
            healing, leftover = self._heal(quiet, width)
            if healing != self.timing.healing:
                self.timing = attrs.evolve(self.timing, healing=healing)
                drift, misfit, residuals, quiet = self._fit_drift(refiner, sample)
            lag = choose_lag(self._healed(residuals), width, self.timing.is_noiseless)
            if better := self._better_timing(drift, misfit.basis, examined, rates, lag, errors):
                self._retime(better)
                return None
            diffusion = self._fit_diffusion(refiner, sample, residuals, lag)
        except ScaleError as error:
            self._retime(self.timing.outlasting(float(np.quantile(rates, 0.75)), str(error)))
            return None
        if replaces(self.estimator, "drift"):
            drift = estimators_drift(self.estimator, self._healed(self.fine or bursts), drift.basis)
        # With no noise, the residuals are misfit that the jackknife would average away.
        healed = self._healed(residuals)
        unfitted = np.std(healed.paths[:, -1] - healed.paths[:, 0], axis=0) / healed.duration
        floor = SILENT_SHARE * self.aim * (lag.silent | self.cancelling.is_strong)
        leftover = np.sqrt(leftover**2 + (lag.silent * unfitted) ** 2 + floor**2 + self.unseen**2)
        steps = step_errors(drift, region.sites, self.timing.clock, self._is_euler)
        drift = with_biases(drift, misfit, region.sites, leftover, steps, self.aim)
        # The two fits have independent errors, so their deviations take different rows.
        rows = len(drift.deviations) + len(diffusion.deviations)
        diffusion = diffusion.padded(rows)
        field = CoarseField(
            variables=self.domain.variables,
            region=region,
            drift_fit=drift.padded(rows),
            diffusion_fit=attrs.evolve(diffusion, deviations=diffusion.deviations[::-1]),
            quantile=QUANTILE,
            converged=False,
            scales=Scales(bursts.duration, healing * bursts.step, region.width / 2),
            cost=self.domain.sampler.cost - self.began,
            provenance=bursts.provenance,
        )
        starts, ends = examined.paths[:, healing], examined.paths[:, healing + lag.rows]
        return (
            field if lag.silent.any() else with_jumps(field, starts, ends, lag.rows * bursts.step)
        )

    def _heal(self, residuals: Bursts, width: FloatArray) -> tuple[int, FloatArray]:
        least = self.timing.least_healing
        box, allowance = self.domain.box, HEALING_BIAS * width
        healing, leftover, faint = needed_healing(residuals, box, allowance, least)
        # Few bursts overstate what is left, and till there are more the band holds it.
        share = HEALING_BIAS if len(residuals) >= HEALING_BURSTS else EARLY_HEALING_BIAS
        # A misfit can pass for a transient, so the next batch must confirm one.
        was_unhealed, self.is_unhealed = self.is_unhealed, bool((leftover > share * width).any())
        if was_unhealed and self.is_unhealed:
            raise ScaleError(
                f"The lift had not healed half way through bursts of {residuals.duration:.3g}."
            )
        # With the noise absent or cancelled, any decay that matters is plain.
        is_quiet = self.cancelling.is_strong or self.timing.is_noiseless
        return healing, leftover if is_quiet else np.maximum(leftover, faint)

    def _retime(self, timing: Timing) -> None:
        self.timing, self.ensemble, self.fine, self._shares = timing, None, None, 0.0
        self.is_unhealed = False

    @property
    def _is_euler(self) -> bool:
        return bool(self.domain.sampler.model.euler_dt())

    def _loudness(self, x: FloatArray) -> FloatArray:
        return self.loudness(x) if self.loudness else np.ones(len(x))

    def _midway(self, starts: FloatArray) -> FloatArray:
        """Predict where bursts are half way through their healed part."""
        if self._flow is None:
            return starts
        clock, reach = self.timing.clock, self.domain.box.width / 4
        time = (clock.length + self.timing.healing * clock.step) / 2
        halfway = starts + np.clip(time / 2 * self._flow(starts), -reach, reach)
        return starts + np.clip(time * self._flow(halfway), -reach, reach)

    def _healed(self, bursts: Bursts) -> Bursts:
        return bursts.window(
            self.timing.healing * (bursts.times.size - 1) // self.timing.clock.rows
        )

    def _fitter(self, healed: Ensemble, responses: FloatArray, power: int) -> BurstFitter:
        """Any function of a start is an instrument; the best is where the burst should go."""
        places = self._midway(healed.bursts.starts)
        return BurstFitter(healed, places, responses, self._loudness(places) ** -power)

    def _fit_drift(
        self, refiner: Refiner, sample: Ensemble
    ) -> tuple[Expansion, Expansion, Bursts, Bursts]:
        """Return the drift, its misfit, and the ``sample``'s plain and quiet residuals."""
        assert self.ensemble is not None
        healed = self.ensemble.window(self.timing.healing)
        fitter = self._fitter(healed, healed.quiet_moves(), 1)
        self.drift_levels, drift, misfit = fit_banded(
            refiner, fitter, 1, self.drift_levels, self.aim
        )
        if drift.basis.has_splines and len(drift.basis) > self._most_terms:
            # What called for longer bursts may have been the misfit of a coarser basis.
            self._most_terms, self.timing = (
                len(drift.basis),
                attrs.evolve(self.timing, shortest=0.0),
            )
        # Where the next terms are plain, leaving them in would pass for noise or for a transient.
        is_plain = stands_out(misfit, refiner.sites, PLAIN_MISFIT)
        widest = QUANTILE * misfit.with_error(refiner.sites)[1].max(axis=0)
        if (is_plain & (self.aim > 0) & (widest > MISFIT_ROOM * self.aim)).any():
            # No number of bursts would shrink this part of the band.
            self._negligible = max(self._negligible / 2, NEGLIGIBLE / 8)
        whole = drift.on(misfit.basis)
        self._flow = attrs.evolve(whole, values=whole.values + misfit.values * is_plain).active()
        plain, quiet = sample.residuals(self._flow)
        spread = np.std(plain.paths[:, -1] - plain.paths[:, self.timing.healing], axis=0)
        share = len(self) // len(drift.basis)
        self.unseen = self.cancelling.unseen(spread / healed.bursts.duration, share)
        return drift, misfit, plain, quiet

    def _fit_diffusion(
        self, refiner: Refiner, sample: Ensemble, residuals: Bursts, lag: Lag
    ) -> Expansion:
        """Regress each burst's slope on the basis, averaged along its path."""
        bursts, residuals, dimension = sample.bursts, self._healed(residuals), residuals.dimension
        rows, columns = np.triu_indices(dimension)
        slopes = slope_of_each(residuals.paths, lag.rows, residuals.step)[:, rows, columns]
        healed = Ensemble(self._healed(bursts), reach=sample.reach)
        fitter = self._fitter(healed, slopes * residuals.duration, 2)
        # A silent variable's residuals are the drift's misfit, whose shape is not worth a basis.
        floor = np.where(lag.silent, np.inf, 0.0)
        refiner = attrs.evolve(refiner, foresight=3, negligible=floor[rows] + floor[columns])
        self.diffusion_levels, fit, misfit = fit_banded(
            refiner, fitter, 0, self.diffusion_levels, np.zeros(1)
        )
        assert self._flow is not None
        stepped = step_error(fit, self._flow, refiner.sites, self.timing.clock, self._is_euler)
        whole = fit.with_misfit(misfit)
        self.loudness = Loudness.of(whole, self.domain.points)
        factor, error = np.ones(dimension), lag.error
        if replaces(self.estimator, "diffusion") and not lag.silent.all():
            recorded = self._healed(self.fine or bursts)
            stride = round(residuals.step / recorded.step)
            factor, error = estimators_level(
                self.estimator, self._even_noise(recorded), stride, lag.rows
            )
        biases = [
            fit.values * (error[rows] + error[columns]) / 2,
            np.eye(len(fit.basis), 1) * stepped[rows, columns],
        ]
        whole = whole.widened(fit.basis, np.array(biases))
        return whole.mapped(np.diag(np.sqrt(factor[rows] * factor[columns])))

    def _even_noise(self, bursts: Bursts) -> Bursts:
        """Take out the drift, and scale each step's noise to the mean size over the box."""
        assert self.loudness is not None
        assert self._flow is not None
        steps = np.diff(Ensemble(bursts).residuals(self._flow)[0].paths, axis=1)
        steps /= np.sqrt(
            self.loudness.by_variable((bursts.paths[:, 1:] + bursts.paths[:, :-1]) / 2)
        )
        return from_steps(bursts, steps)

    def _better_timing(
        self,
        drift: Expansion,
        basis: Hierarchy,
        bursts: Bursts,
        rates: FloatArray,
        lag: Lag,
        errors: FloatArray,
    ) -> Timing | None:
        """Shorten bursts that blur the basis's finest cells, and lengthen timid ones."""
        box, points, memory = self.domain.box, self.domain.points, lag.memory * bursts.step
        # The pilot's few bursts can take a bend of the drift for memory.
        timing = self.timing = attrs.evolve(
            self.timing, memory=min(self.timing.memory, max(memory, bursts.step))
        )
        middles = bursts.paths[:, (timing.clock.rows + timing.healing) // 2]
        strays = np.sqrt(np.mean((middles - self._midway(bursts.starts)) ** 2, axis=0))
        # A ring has no edge, next to which travel would leave a strip with no data.
        travel = np.abs(self._midway(points) - points).max(axis=0) * ~box.rings
        last = basis.terms.max(axis=0)
        fewest = FEWEST_CELLS[last.size]
        cells = box.width / np.maximum(np.where(basis.rings, last, last - 2), fewest)
        recorded = np.abs(
            step_errors(drift, bursts.starts[:STEP_SITES], timing.clock, True)[1]
        ).max(axis=0)
        self.blur = max(
            np.quantile(rates, 0.95) * bursts.duration / LONGEST_RELAXATION,
            (np.maximum(strays, travel) / cells).max() / WIDEST_STRAY,
            np.sqrt(recorded / np.where(self.aim > 0, STEP_ROOM * self.aim, np.inf)).max(),
        )
        if not self.may_retime:
            return None
        if self.blur > 1:
            return timing.shortened(memory, bool(self.blur > BADLY_BLURRED))
        # The bursts so far are lost, so this pays only while most are still to come.
        is_early = (errors.max(axis=0) > 2 * self.aim).any()
        return timing.lengthened() if is_early and self.blur < TIMID else None
