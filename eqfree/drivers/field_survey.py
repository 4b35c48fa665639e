"""Bursts over a box, batch by batch, and the field that they give so far."""

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.field import CoarseField
from eqfree.coarse.hierarchy import Hierarchy, Level
from eqfree.coarse.refinement import Refiner
from eqfree.core.arrays import FloatArray
from eqfree.core.bursts import Bursts
from eqfree.core.cost import Cost
from eqfree.core.errors import ScaleError
from eqfree.core.results.scales import Scales
from eqfree.core.seeds import burst_generator, stream_key
from eqfree.drivers.field_box import Domain
from eqfree.drivers.field_design import Targets, best_shares
from eqfree.drivers.field_fit import (
    BurstFitter,
    NoiseLevel,
    estimators_drift,
    fit_banded,
    measure_noise,
    replaces,
)
from eqfree.drivers.field_timing import Timing, needed_healing
from eqfree.estimators.displacement import slope_of_each
from eqfree.estimators.path_regression import compensate
from eqfree.estimators.protocol import Estimator
from eqfree.estimators.series.weights import Loudness

# Student's t for 64 blocks, and a little for stopping when the band happens to be narrow.
QUANTILE = 2.05
# Halvings of the splines that are always tried, by dimension.
FORESIGHT = {1: 5, 2: 4, 3: 3}
# As shares of the wanted half-width: splines that are left to the band, and bias that healing may leave.
NEGLIGIBLE, HEALING_BIAS = 0.25, 0.1
HEALING_BURSTS = 10_000
ROUNDING = 1e-9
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
    """All bursts of the present length. ``aim`` (d,) is the wanted half-width of the drift."""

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
    _shares: FloatArray | float = 0.0
    _flow: Expansion | None = None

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
        bursts, timing = self.bursts, self.timing
        assert bursts is not None
        region = self.domain.region(bursts.starts)
        examined = bursts.select(slice(None, None, len(bursts) // MOST_EXAMINED + 1))
        frame = Hierarchy.constant(region.low, region.high, region.rings)
        speed = np.abs(examined.paths[:, -1] - examined.paths[:, 0]).mean(axis=0) / bursts.duration
        negligible = np.maximum(NEGLIGIBLE * self.aim, ROUNDING * speed)
        refiner = Refiner(frame, region.sites, FORESIGHT[bursts.dimension], negligible)

        drift, misfit, residuals = self._fit_drift(refiner, bursts, examined)
        errors = drift.with_misfit(misfit).with_error(region.sites)[1]
        width = np.maximum(self.aim, QUANTILE * np.median(errors, axis=0)) + ROUNDING * speed
        healing, leftover = needed_healing(
            residuals, region, HEALING_BIAS * width, timing.least_healing
        )
        rates = np.abs(np.linalg.eigvals(drift.jacobian(self.domain.points))).max(axis=1)
        rate = float(np.median(rates))
        # Few bursts overstate what is left, and till there are more the band holds it.
        if (leftover > (HEALING_BIAS if len(bursts) >= HEALING_BURSTS else 0.4) * width).any():
            cause = (
                f"The lift had not healed half way through bursts of length {bursts.duration:.3g}."
            )
            self._retime(timing.outlasting(rate, cause))
            return None
        if healing != timing.healing:
            self.timing = attrs.evolve(timing, healing=healing)
            drift, misfit, residuals = self._fit_drift(refiner, bursts, examined)
        try:
            level = self._measure_noise(residuals, width)
        except ScaleError as error:
            self._retime(self.timing.outlasting(rate, str(error)))
            return None
        # The pilot's few bursts can take a bend of the drift for memory.
        memory = level.memory * bursts.step
        self.timing = attrs.evolve(self.timing, memory=min(timing.memory, max(memory, bursts.step)))
        if better := self._better_timing(rates, misfit.basis, examined, memory, errors):
            self._retime(better)
            return None
        diffusion = self._fit_diffusion(refiner, examined, residuals, level, width)
        self.loudness = Loudness.of(diffusion, self.domain.points)
        if replaces(self.estimator, "drift"):
            drift = estimators_drift(self.estimator, self._healed(self.fine or bursts), drift.basis)
        constant = np.eye(len(drift.basis), 1)
        drift = drift.with_misfit(misfit).widened(drift.basis, (constant * leftover)[None])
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

    def _retime(self, timing: Timing) -> None:
        self.timing, self.bursts, self.fine, self._shares = timing, None, None, 0.0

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
        """Any function of a start is an instrument; the best is where the burst is expected to be."""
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
        # Where the next terms are plain, leaving them in would pass for noise or for a transient.
        change, error = misfit.with_error(refiner.sites)
        is_plain = np.mean(change**2, axis=0) > np.mean(error**2, axis=0)
        whole = drift.on(misfit.basis)
        self._flow = attrs.evolve(whole, values=whole.values + misfit.values * is_plain).active()
        return drift, misfit, self._residuals(examined)

    def _residuals(self, bursts: Bursts) -> Bursts:
        assert self._flow is not None
        return compensate(bursts, self._flow.basis, self._flow.values)

    def _measure_noise(self, residuals: Bursts, width: FloatArray) -> NoiseLevel:
        residuals = self._healed(residuals)
        even = recorded = same = self._evened(residuals)
        if self.fine and replaces(self.estimator, "diffusion"):
            recorded = self._evened(self._residuals(self._healed(self.fine)))
            same = recorded.window(0, stride=(self.fine.times.size - 1) // self.timing.clock.rows)
        velocities = (residuals.paths[:, -1] - residuals.paths[:, 0]) / residuals.duration
        silent = np.sqrt(np.mean(velocities**2, axis=0)) <= width
        return measure_noise(self.estimator, even, recorded, same, silent)

    def _fit_diffusion(
        self,
        refiner: Refiner,
        bursts: Bursts,
        residuals: Bursts,
        level: NoiseLevel,
        width: FloatArray,
    ) -> Expansion:
        """Regress each burst's slope on the basis, averaged along its path."""
        residuals = self._healed(residuals)
        rows, columns = np.triu_indices(bursts.dimension)
        slopes = slope_of_each(residuals.paths, level.lag, residuals.step)[:, rows, columns]
        fitter = self._fitter(bursts, slopes * residuals.duration, 2)
        # A silent variable's residuals are the drift's misfit, whose shape is not worth a basis.
        floor = np.where(level.is_bound, 10 * width * np.sqrt(residuals.duration), 0.0)
        refiner = attrs.evolve(refiner, foresight=3, negligible=floor[rows] * floor[columns])
        self.diffusion_levels, fit, misfit = fit_banded(
            refiner, fitter, 0, self.diffusion_levels, np.zeros(1)
        )
        bias = fit.values * (level.error[rows] + level.error[columns]) / 2
        fit = fit.with_misfit(misfit).widened(fit.basis, bias[None])
        return fit.mapped(np.diag(np.sqrt(level.factor[rows] * level.factor[columns])))

    def _evened(self, residuals: Bursts) -> Bursts:
        """Scale each burst's noise to the mean size over the box."""
        paths = residuals.paths - residuals.paths[:, :1]
        if self.loudness:
            paths /= np.sqrt(self.loudness.by_variable(residuals.paths[:, 0]))[:, None]
        return residuals.with_paths(paths)

    def _better_timing(
        self, rates: FloatArray, basis: Hierarchy, bursts: Bursts, memory: float, errors: FloatArray
    ) -> Timing | None:
        """Shorten bursts that blur the basis's finest cells, and lengthen timid ones."""
        if not self.may_retime:
            return None
        timing, box, points = self.timing, self.domain.box, self.domain.points
        middles = bursts.paths[:, (timing.clock.rows + timing.healing) // 2]
        strays = np.sqrt(np.mean((middles - self._midway(bursts.starts)) ** 2, axis=0))
        # A ring has no edge, next to which travel would leave a strip with no data.
        travel = np.abs(self._midway(points) - points).max(axis=0) * ~box.rings
        last = basis.terms.max(axis=0)
        cells = box.width / np.maximum(
            np.where(basis.rings, last, last - 2), FEWEST_CELLS[last.size]
        )
        excess = max(
            np.quantile(rates, 0.95) * bursts.duration / LONGEST_RELAXATION,
            (np.maximum(strays, travel) / cells).max() / WIDEST_STRAY,
        )
        if excess > 1:
            return timing.shortened(memory)
        # The bursts so far are lost, so this pays only while most are still to come.
        is_early = (errors.max(axis=0) > 2 * self.aim).any()
        return timing.lengthened() if is_early and excess < TIMID else None
