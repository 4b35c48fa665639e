"""Bursts over a box, batch by batch, and the field that they give so far."""

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion, symmetric_from_upper
from eqfree.coarse.field import CoarseField
from eqfree.coarse.hierarchy import Hierarchy, Level
from eqfree.coarse.refinement import MOST_TERMS, Refiner
from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.bursts import Bursts
from eqfree.core.cost import Cost
from eqfree.core.errors import ScaleError
from eqfree.core.results.scales import Scales
from eqfree.core.seeds import burst_generator, stream_key
from eqfree.drivers.field.box import Domain
from eqfree.drivers.field.design import Targets, best_shares
from eqfree.drivers.field.fit import (
    BurstFitter,
    Lag,
    choose_lag,
    diffusion_step_error,
    estimators_drift,
    estimators_level,
    fit_banded,
    replaces,
    step_errors,
)
from eqfree.drivers.field.timing import Timing, needed_healing
from eqfree.estimators.displacement import slope_of_each
from eqfree.estimators.path_regression import compensate
from eqfree.estimators.protocol import Estimator
from eqfree.estimators.series.weights import Loudness

# Student's t for 64 blocks, and a little for stopping when the band happens to be narrow.
QUANTILE = 2.05
# Halvings of the splines that are always tried, by dimension.
FORESIGHT = {1: 5, 2: 4, 3: 3}
# As shares of the wanted half-width: splines left to the band, and bias that healing may leave.
NEGLIGIBLE, HEALING_BIAS = 0.25, 0.1
HEALING_BURSTS, EARLY_HEALING_BIAS = 10_000, 0.4
# Of a known gap, the share that as a standard error keeps it within the interval. The gap that the
# model's step makes may take STEP_ROOM of the wanted half-width.
STEP_SHARE, STEP_ROOM, STEP_SITES = 0.6, 0.3, 512
# The misfit beyond the band's own terms, over that within them.
FURTHER_MISFIT = 0.2
# The least error of a drift that has no noise, as a share of the aim.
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


@attrs.define
class BoxSurvey:
    """All bursts of the present length. ``aim`` (d,) is the wanted half-width of the drift.

    ``blur`` is over 1 where the bursts are too long for the drift's finest features.
    """

    domain: Domain
    estimator: Estimator
    timing: Timing
    began: Cost
    aim: FloatArray
    bursts: Bursts | None = None
    fine: Bursts | None = None
    loudness: Loudness | None = None
    drift_levels: set[Level] = attrs.field(factory=set)
    diffusion_levels: set[Level] = attrs.field(factory=set)
    may_retime: bool = True
    blur: float = 0.0
    _shares: FloatArray | float = 0.0
    _flow: Expansion | None = None
    _most_terms: int = 0
    is_unhealed: bool = False

    def __len__(self) -> int:
        return 0 if self.bursts is None else len(self.bursts)

    def run(self, count: int, shares: FloatArray | None = None) -> None:
        """Add a batch, spread over the domain's points by ``shares``, or evenly."""
        sampler, points = self.domain.sampler, self.domain.points
        shares = np.full(len(points), 1 / len(points)) if shares is None else shares
        stream = sampler.fresh_stream()
        rng = burst_generator(stream_key(sampler.entropy, "design"), stream.number)
        starts = self.domain.draw(shares, count, rng)
        self._shares = (self._shares * len(self) + shares * count) / (len(self) + count)
        clock, asks = self.timing.clock, getattr(self.estimator, "recording_step", None)
        stride = clock.refinement(asks(clock.dt or clock.step / 128)) if asks else 1
        times = clock.times(stride)
        room = int(MOST_FINE_NUMBERS / (times.size * starts.shape[1])) - len(self.fine or ())
        finely = (
            0 if stride == 1 else count if replaces(self.estimator, "drift") else min(room, count)
        )
        parts = [self.bursts] if self.bursts else []
        if finely > 0:
            fine = sampler.sample(starts[:finely], times, 1, stream=stream)
            self.fine = Bursts.concatenate([self.fine, fine]) if self.fine else fine
            parts.append(fine.with_paths(fine.paths[:, ::stride], clock.times()))
        if finely < count:
            parts.append(sampler.sample(starts[max(finely, 0) :], clock.times(), 1))
        self.bursts = Bursts.concatenate(parts)

    def plan(self, field: CoarseField, growth: float, targets: Targets) -> FloatArray:
        """Return the shares of a batch ``growth`` times the size of all before it."""
        points = self.domain.points
        done = np.broadcast_to(self._shares, len(points))
        terms = field.drift_fit.basis(self._midway(points))
        return best_shares(terms, self._loudness(points), done, growth, targets)

    def fit(self) -> CoarseField | None:
        """Fit the field. If the bursts prove too short or too long, drop them and return None."""
        bursts = self.bursts
        assert bursts is not None
        region = self.domain.region(bursts.starts)
        examined = bursts.select(slice(None, None, len(bursts) // MOST_EXAMINED + 1))
        frame = Hierarchy.constant(region.low, region.high, region.rings)
        speed = np.abs(examined.paths[:, -1] - examined.paths[:, 0]).mean(axis=0) / bursts.duration
        negligible = np.where(self.aim > 0, NEGLIGIBLE * self.aim, FINEST_SHARE * speed)
        room = min(MOST_TERMS, len(bursts) // BURSTS_PER_TERM)
        refiner = Refiner(frame, region.sites, FORESIGHT[bursts.dimension], negligible, room)

        drift, misfit, residuals = self._fit_drift(refiner, bursts, examined)
        errors = drift.with_misfit(misfit).with_error(region.sites)[1]
        width = np.maximum(self.aim, QUANTILE * np.median(errors, axis=0)) + ROUNDING * speed
        rates = np.abs(np.linalg.eigvals(drift.jacobian(self.domain.points))).max(axis=1)
        try:
            healing, leftover = self._heal(residuals, width)
            if healing != self.timing.healing:
                self.timing = attrs.evolve(self.timing, healing=healing)
                drift, misfit, residuals = self._fit_drift(refiner, bursts, examined)
            lag = choose_lag(self._healed(residuals), width, self.timing.is_noiseless)
            if better := self._better_timing(drift, misfit.basis, examined, rates, lag, errors):
                self._retime(better)
                return None
            diffusion = self._fit_diffusion(refiner, examined, residuals, lag)
        except ScaleError as error:
            self._retime(self.timing.outlasting(float(np.quantile(rates, 0.75)), str(error)))
            return None
        if replaces(self.estimator, "drift"):
            drift = estimators_drift(self.estimator, self._healed(self.fine or bursts), drift.basis)
        # With no noise, the residuals are misfit that the jackknife would average away.
        healed = self._healed(residuals)
        unfitted = np.std(healed.paths[:, -1] - healed.paths[:, 0], axis=0) / healed.duration
        leftover = np.hypot(leftover, lag.silent * np.hypot(unfitted, SILENT_SHARE * self.aim))
        drift = self._with_biases(drift, misfit, region.sites, leftover)
        # The two fits have independent errors, so their deviations take different rows.
        rows = len(drift.deviations) + len(diffusion.deviations)
        diffusion = diffusion.padded(rows)
        return CoarseField(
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

    def _heal(self, residuals: Bursts, width: FloatArray) -> tuple[int, FloatArray]:
        least = self.timing.least_healing
        healing, leftover = needed_healing(residuals, self.domain.box, HEALING_BIAS * width, least)
        # Few bursts overstate what is left, and till there are more the band holds it.
        share = HEALING_BIAS if len(residuals) >= HEALING_BURSTS else EARLY_HEALING_BIAS
        # A misfit can pass for a transient, so the next batch must confirm one.
        was_unhealed, self.is_unhealed = self.is_unhealed, bool((leftover > share * width).any())
        if was_unhealed and self.is_unhealed:
            raise ScaleError(
                f"The lift had not healed half way through bursts of {residuals.duration:.3g}."
            )
        return healing, leftover

    def _with_biases(
        self, drift: Expansion, misfit: Expansion, sites: FloatArray, leftover: FloatArray
    ) -> Expansion:
        """Add the errors of the basis, of healing and of the time steps."""
        stepped, recorded = step_errors(drift, sites, self.timing.clock)
        # Either drift is the model's, so their gap widens the band only as far as the aim has room.
        size = np.abs(stepped).max(axis=0) + np.finfo(float).tiny
        stepped *= np.where(self.aim > 0, np.minimum(STEP_ROOM * self.aim, size) / size, 1.0)
        terms = np.linalg.pinv(misfit.basis(sites), rcond=1e-6)
        # The misfit has zeros, where the terms after it are all of the error.
        further = FURTHER_MISFIT * np.sqrt(
            np.mean((misfit(sites) * _is_plain(misfit, sites)) ** 2, axis=0)
        )
        constant = np.eye(len(misfit.basis), 1) * np.hypot(leftover, further)
        biases = np.array([constant, STEP_SHARE * terms @ stepped, terms @ recorded])
        return drift.with_misfit(misfit).widened(misfit.basis, biases)

    def _retime(self, timing: Timing) -> None:
        self.timing, self.bursts, self.fine, self._shares = timing, None, None, 0.0
        self.is_unhealed = False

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

    def _fitter(self, bursts: Bursts, responses: FloatArray, power: int) -> BurstFitter:
        """Any function of a start is an instrument; the best is where the burst should go."""
        places = self._midway(bursts.starts)
        return BurstFitter(
            self._healed(bursts), places, responses, self._loudness(places) ** -power
        )

    def _fit_drift(
        self, refiner: Refiner, bursts: Bursts, examined: Bursts
    ) -> tuple[Expansion, Expansion, Bursts]:
        """Return the drift, its misfit, and the ``examined`` bursts less the two together."""
        fitter = self._fitter(bursts, bursts.paths[:, -1] - bursts.paths[:, self.timing.healing], 1)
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
        is_plain = _is_plain(misfit, refiner.sites)
        whole = drift.on(misfit.basis)
        self._flow = attrs.evolve(whole, values=whole.values + misfit.values * is_plain).active()
        return drift, misfit, self._residuals(examined)

    def _residuals(self, bursts: Bursts) -> Bursts:
        assert self._flow is not None
        return compensate(bursts, self._flow.basis, self._flow.values)

    def _fit_diffusion(
        self, refiner: Refiner, bursts: Bursts, residuals: Bursts, lag: Lag
    ) -> Expansion:
        """Regress each burst's slope on the basis, averaged along its path."""
        residuals, dimension = self._healed(residuals), bursts.dimension
        rows, columns = np.triu_indices(dimension)
        slopes = slope_of_each(residuals.paths, lag.rows, residuals.step)[:, rows, columns]
        fitter = self._fitter(bursts, slopes * residuals.duration, 2)
        # A silent variable's residuals are the drift's misfit, whose shape is not worth a basis.
        floor = np.where(lag.silent, np.inf, 0.0)
        refiner = attrs.evolve(refiner, foresight=3, negligible=floor[rows] + floor[columns])
        self.diffusion_levels, fit, misfit = fit_banded(
            refiner, fitter, 0, self.diffusion_levels, np.zeros(1)
        )
        sites = refiner.sites[:: len(refiner.sites) // STEP_SITES + 1]
        matrices = (fit(sites) @ symmetric_from_upper(dimension)).reshape(-1, dimension, dimension)
        assert self._flow is not None
        stepped = diffusion_step_error(self._flow.jacobian(sites), matrices, self.timing.clock)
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
            np.eye(len(fit.basis), 1) * STEP_SHARE * stepped[rows, columns],
        ]
        whole = whole.widened(fit.basis, np.array(biases))
        return whole.mapped(np.diag(np.sqrt(factor[rows] * factor[columns])))

    def _even_noise(self, bursts: Bursts) -> Bursts:
        """Take out the drift, and scale each step's noise to the mean size over the box."""
        assert self.loudness is not None
        steps = np.diff(self._residuals(bursts).paths, axis=1)
        steps /= np.sqrt(
            self.loudness.by_variable((bursts.paths[:, 1:] + bursts.paths[:, :-1]) / 2)
        )
        return bursts.with_paths(np.pad(np.cumsum(steps, axis=1), ((0, 0), (1, 0), (0, 0))))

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
        recorded = np.abs(step_errors(drift, bursts.starts[:STEP_SITES], timing.clock)[1]).max(
            axis=0
        )
        self.blur = max(
            np.quantile(rates, 0.95) * bursts.duration / LONGEST_RELAXATION,
            (np.maximum(strays, travel) / cells).max() / WIDEST_STRAY,
            np.sqrt(recorded / np.where(self.aim > 0, STEP_ROOM * self.aim, np.inf)).max(),
        )
        if not self.may_retime:
            return None
        if self.blur > 1:
            return timing.shortened(memory)
        # The bursts so far are lost, so this pays only while most are still to come.
        is_early = (errors.max(axis=0) > 2 * self.aim).any()
        return timing.lengthened() if is_early and self.blur < TIMID else None


def _is_plain(misfit: Expansion, sites: FloatArray) -> BoolArray:
    """Say in which outputs a misfit stands out from its own noise."""
    change, error = misfit.with_error(sites)
    return np.mean(change**2, axis=0) > np.mean(error**2, axis=0)
