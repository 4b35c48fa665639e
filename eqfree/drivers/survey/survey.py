"""A local experiment: bursts around a centre, and the polynomial drift that they give."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import Coefficients
from eqfree.core.bursts import Bursts
from eqfree.core.results.scales import Scales
from eqfree.core.seeds import burst_generator, stream_key
from eqfree.core.variables import box
from eqfree.drivers.common.cancelling import Cancelling
from eqfree.drivers.common.clock import Clock
from eqfree.drivers.common.domain import edge_starts, pulled_inside, widest_radius
from eqfree.drivers.survey.misfit import Misfit
from eqfree.drivers.survey.pool import Batch, Pool, merged, rounding_of
from eqfree.estimators.drift.groups import dense_labels
from eqfree.estimators.drift.monomials import Monomials
from eqfree.estimators.drift.path_regression import unshared_noise
from eqfree.estimators.drift.regression import Undetermined
from eqfree.estimators.drift.surface import Surface, basis_ladder
from eqfree.estimators.drift.transient import Velocities
from eqfree.estimators.protocol import Estimator
from eqfree.micro.compiled import CompiledModel
from eqfree.sampling.sampler import Sampler

# Past this many recorded values, the pool is reduced to its fits, so that memory stays bounded.
POOL_VALUES = 4_000_000
FINE_BURSTS = 128
# Where groups part, most singles start this share of the radius off centre. That costs the value
# of the drift almost nothing, and gives its slope as well as the groups do.
SCATTER = (0.0, 0.14)
CENTRAL_SINGLES = 128
# Enough for a misfit to 15%, and for a variance to 5%.
MEASURED_GROUPS, MEASURED_SINGLES = 64, 1024
# In radii.
FINE_LIFT = 0.08
# A scatter about the fit that is over this share of the radius is not negligible.
MISFIT = 0.015
# Groups beyond what a basis needs: few if their differences are free of noise, and else more.
SPARE_GROUPS = (14, 70)


@attrs.frozen(eq=False)
class Fits:
    """The fitted drift, and two more careful fits whose gaps from it measure its bias."""

    main: Surface
    richer: Surface
    later: Surface


@attrs.define(eq=False, slots=False)
class Survey:
    """Runs batches around a centre and fits them. Its scales are set from outside.

    Attributes
    ----------
    healing
        Recorded rows that are left out of the fit.
    level
        The place of the basis on ``basis_ladder``.
    parting
        How far the bursts of a group part, from 0 (not at all) to 1 (as if independent).
    cancelling
        How the bursts' noise is cancelled; not at all, until ``try_cancelling`` finds a gain.
    edge_noise, misfits
        The noise of the bursts from the edges, and whether they stray from the fit by far more.
    misfit
        What the fit leaves undescribed of the drift across the design.
    fine
        Bursts that were recorded as finely as the estimator asks, if it does.
    banked, banked_bursts
        The fits to bursts that are no longer kept. While there are any, no scale may change.
    """

    sampler: Sampler
    estimator: Estimator
    clock: Clock
    centre: FloatArray
    radius: FloatArray
    healing: int = 1
    level: int = 0
    parting: float = 0.0
    edge_noise: FloatArray | float = 0.0
    misfits: bool = False
    misfit: Misfit = Misfit()
    extra_groups: int = 0
    cancelling: Cancelling = Cancelling()
    pool: Pool = Pool()
    fine: Bursts | None = None
    banked: Fits | None = None
    banked_bursts: int = 0
    _measured: Surface | None = attrs.field(default=None, alias="_measured")

    @property
    def dimension(self) -> int:
        return self.centre.size

    @property
    def scales(self) -> Scales:
        return Scales(self.clock.length, self.healing * self.clock.step, self.radius)

    @property
    def count(self) -> int:
        """The number of bursts behind the fit."""
        return len(self.pool) + self.banked_bursts

    @property
    def copies(self) -> int:
        """The bursts that are run from each start."""
        return self.cancelling.copies

    @property
    def capacity(self) -> int:
        return POOL_VALUES // ((self.clock.rows + 1) * self.dimension)

    def rounding(self, central: Bursts) -> FloatArray:
        """Return how far the lift moves a start, from the latest batch or else from ``central``."""
        return self.pool.batches[-1].rounding if self.pool.batches else rounding_of(central)

    def lifts_finely(self, batch: Batch) -> bool:
        """Say whether the lift resolves the design. What it rounds away counts as fast."""
        return bool((batch.rounding < FINE_LIFT * self.radius).all())

    def groups_for(self, powers: IntArray) -> int:
        """Return how many groups a basis needs. Each gives one odd equation and one even."""
        odd = int((powers.sum(axis=1) % 2).sum())
        return int(
            self.by_parting(SPARE_GROUPS) + self.extra_groups + 1.6 * max(odd, len(powers) - odd)
        )

    def missing_groups(self, extra_levels: int = 0) -> int:
        powers = basis_ladder(self.dimension)[self.level + extra_levels]
        return max(self.groups_for(powers) - self.pool.groups, 0)

    def set_clock(self, clock: Clock) -> None:
        """Change the length of the bursts. Those run so far are let go."""
        rows = np.ceil(self.healing * self.clock.step / clock.step)
        self.clock, self.healing = clock, int(min(rows, clock.rows // 2))
        self.start_afresh()

    def start_afresh(self) -> None:
        self.pool, self.fine, self.misfit = Pool(), None, Misfit()
        self.forget_bank()

    def move(self, centre: FloatArray, radius: FloatArray | None = None) -> None:
        if self.banked:
            return
        wanted = self.radius if radius is None else radius
        self.centre = centre
        self.radius = np.minimum(wanted, widest_radius(self.sampler, self.dimension))
        self.pool = self.pool.near(self.centre, self.radius)
        self.fine = self.fine if self.pool.batches else None

    def run(self, singles: int, groups: int) -> Batch:
        """Run one batch and add it to the pool."""
        asks = getattr(self.estimator, "recording_step", None)
        if asks and (self.fine is None or len(self.fine) < FINE_BURSTS <= singles):
            count = FINE_BURSTS if singles >= FINE_BURSTS else FINE_BURSTS // 4
            parts = self.clock.refinement(asks(self.clock.dt or self.clock.step / 128))
            self.fine = self.sampler.sample(self.centre, self.clock.times(parts), count)
            coarse = self.fine.with_paths(self.fine.paths[:, ::parts], self.clock.times())
            if not self.cancelling.method:  # plain bursts would swamp the others with their noise
                self.pool = self.pool.plus(Batch(self.centre, self.radius, 0, coarse))
                singles = max(singles - count, 0)
        batch = self.sample(singles, groups)
        self.pool = self.pool.plus(batch)
        if self.cancelling.method and batch is self.pool.largest:
            central = batch.central_copies(MEASURED_SINGLES)
            self.cancelling = self.cancelling.remeasured(
                [part.window(self.healing) for part in central]
            )
        return batch

    def sample(self, singles: int, groups: int) -> Batch:
        stream = self.sampler.fresh_stream()
        rng = burst_generator(stream_key(self.sampler.entropy, "design"), stream.number)
        edges = edge_starts(self.sampler, self.centre, self.radius, groups, rng)
        starts = np.concatenate([np.tile(self.centre, (singles + groups, 1)), edges])
        reach = self.by_parting(SCATTER) * self.radius
        scattered = max(singles - max(singles // 5, CENTRAL_SINGLES), 0) if reach.any() else 0
        offsets = reach * rng.choice([-1.0, 1.0], (scattered, self.dimension))
        rows = slice(singles + groups - scattered, singles + groups)
        starts[rows] = pulled_inside(self.sampler, self.centre, self.centre + offsets)
        labels = np.r_[: singles + groups, :groups, :groups]
        times = self.clock.times()
        bursts, twins = self.cancelling.sample(self.sampler, starts, times, stream, labels)
        return Batch(self.centre, self.radius, groups, bursts, scattered, twins)

    def try_cancelling(self) -> None:
        """Cancel the noise of all later bursts, if a trial shows a gain. Plain ones are let go."""
        # The noise may die out on a bound, so the trial keeps half a radius from any.
        low, high = box(self.sampler.variables(self.dimension))
        inner = np.clip(self.centre, low + self.radius / 2, high - self.radius / 2)
        point = pulled_inside(self.sampler, self.centre, inner[None])[0]
        self.cancelling = Cancelling.tried(self.sampler, point, self.clock, self.healing)
        if self.cancelling.method:
            self.pool = Pool()

    def unseen_noise(self, gain: FloatArray) -> FloatArray:
        """Return the error in ``gain @ drift`` to allow for events too rare to have been seen."""
        if not self.cancelling.method:
            return np.zeros(len(gain))
        healed = self.pool.largest.central(MEASURED_SINGLES).window(self.healing)
        velocities = (healed.paths[:, -1] - healed.paths[:, 0]) @ gain.T / healed.duration
        return self.cancelling.unseen(velocities.std(axis=0), self.count)

    def velocities(self, surface: Surface, first: int = 0) -> Velocities:
        """Return what the fit leaves of the pool's mean velocity, along the bursts from a row."""
        bursts = self.pool.bursts.window(first)
        paths = bursts.less_martingale(surface.residuals(bursts).paths)
        return Velocities.of(bursts.with_paths(paths))

    def fit_with(self, powers: IntArray, healing: int) -> Surface:
        basis = Monomials(self.centre, self.radius, powers)
        degrees = powers.sum(axis=1)
        coarse = self.pool.batches and not self.lifts_finely(self.pool.batches[-1])
        try:
            if degrees.max() <= 1 or not coarse or (powers < self.pool.distinct).all():
                healed = self.pool.bursts.window(healing)
                return self._stepwise(Surface.fit(self.estimator, healed, basis))
        except Undetermined:
            if degrees.max() <= 1:
                raise
        # On a few points of a lattice, a lower degree is already exact.
        lower = Survey.fit_with(self, powers[degrees < degrees.max()], healing).coefficients
        padding = (0, len(powers) - len(lower.values))
        values = np.pad(lower.values, [padding, (0, 0)])
        deviations = np.pad(lower.deviations, [(0, 0), padding, (0, 0)])
        return Surface(basis, Coefficients(values, deviations, lower.freedom))

    def noise_rate(self, surface: Surface) -> FloatArray:
        """Return the rate at which noise changes the mean drift: half of D times its curvature."""
        kicks = self.pool.kicks * np.sqrt(self.clock.step)
        around = surface.value(self.centre + np.stack([kicks, -kicks, 0 * kicks])).sum(axis=1)
        return (around[0] + around[1] - 2 * around[2]) / (2 * self.clock.step)

    def _stepwise(self, surface: Surface) -> Surface:
        """Move a fixed-step model's zero to where one step has no mean displacement.

        A step feels the drift where it begins. An integral along the path also feels the curvature
        across the step's own noise, which adds -dt/4 times the diffusion times that curvature. Sums
        along the paths of an Euler scheme have no such error.
        """
        if not isinstance(self.sampler.model, CompiledModel) or self.sampler.model.euler_dt():
            return surface
        values = surface.coefficients.values.copy()
        values[0] += self.clock.dt / 2 * self.noise_rate(surface)
        return Surface(surface.basis, attrs.evolve(surface.coefficients, values=values))

    def fit(self) -> Surface:
        surface = self.fit_with(basis_ladder(self.dimension)[self.level], self.healing)
        return self._with_bank(surface, "main")

    def later_healing(self) -> int:
        return min(self.healing + max(self.healing // 2, 1), self.clock.rows - 1)

    def careful_fits(self, main: Surface) -> Fits:
        powers = basis_ladder(self.dimension)[self.level : self.level + 2]
        richer = self.fit_with(powers[1], self.healing)
        later = self.fit_with(powers[0], self.later_healing())
        return Fits(
            main,
            self._with_bank(richer, "richer"),
            self._with_bank(later, "later"),
        )

    def _with_bank(self, surface: Surface, name: str) -> Surface:
        if self.banked is None:
            return surface
        banked: Surface = getattr(self.banked, name)
        share = len(self.pool) / self.count
        return Surface(surface.basis, merged(banked.coefficients, surface.coefficients, share))

    def bank(self, fits: Fits) -> None:
        """Keep the fits in place of the bursts, once the pool is half full."""
        if len(self.pool) >= self.capacity // 2:
            self.banked, self.banked_bursts, self.pool = fits, self.count, Pool()

    def forget_bank(self) -> None:
        self.banked, self.banked_bursts = None, 0

    def unexplained(self, surface: Surface, bursts: Bursts) -> FloatArray:
        """Return each burst's displacement less the fitted one, as (n, d)."""
        paths = surface.residuals(bursts).paths
        return paths[:, -1] - paths[:, self.healing]

    def measure_parting(self, surface: Surface, healing: int | None = None) -> None:
        """Set ``parting`` and the misfits. ``healing`` is the fit's, if not the survey's own."""
        if surface is self._measured:
            return
        self._measured = surface
        batch = max(self.pool.batches, key=lambda batch: batch.groups)
        self.misfit = self.measure_misfit(surface, batch, healing or self.healing)
        grouped = batch.grouped()
        residuals = self.unexplained(surface, grouped)
        central, edges = (
            residuals[: batch.groups].std(axis=0),
            residuals[batch.groups :].std(axis=0),
        )
        # Third differences of a random walk have six times the variance of its steps.
        bends = np.diff(grouped.paths[batch.groups :, self.healing :], 3, axis=1)
        rough = np.sqrt(np.square(bends).sum(axis=1).mean(axis=0) / 6)
        wide = edges > MISFIT * self.radius
        # With no noise, what is left is misfit, which says nothing of how noise is shared.
        noisy = (central > 1e-6 * edges) | (wide & (rough > edges / 2))
        self.edge_noise = edges * (rough > edges / 2)
        self.misfits = bool((wide & (edges > 3 * np.maximum(central, rough))).any())
        labels = dense_labels(grouped.groups)
        unshared = unshared_noise(residuals[:, noisy], labels) if noisy.any() else 0.0
        if self.cancelling.is_strong or self.misfit.share:
            unshared *= self.misfit.noise_share
        self.parting = unshared**0.5

    def measure_misfit(self, surface: Surface, batch: Batch, healing: int) -> Misfit:
        copies = [bursts.window(healing) for bursts in batch.grouped_copies(MEASURED_GROUPS)]
        misfit = Misfit.of(surface, copies)
        return misfit if self.lifts_finely(batch) else Misfit(noise_share=misfit.noise_share)

    def starts_are_forgotten(self) -> bool:
        """Say whether the latest bursts' ends clearly no longer depend on their starts."""
        bursts = max(reversed(self.pool.batches), key=lambda batch: batch.groups).grouped()
        starts, ends = (
            (x - x.mean(axis=0)) / self.radius for x in (bursts.starts, bursts.paths[:, -1])
        )
        slopes = np.linalg.lstsq(starts, ends)[0]
        errors = (ends - starts @ slopes).std(axis=0) / np.linalg.norm(starts, axis=0)[:, None]
        return bool((np.abs(slopes) + 2 * errors < 0.1).all())

    def by_parting(self, values: tuple[float, float]) -> float:
        """Blend a setting for bursts that follow their group with one for bursts that do not."""
        return float(np.interp(self.parting, [0.05, 0.3], values))

    def group_share(self) -> float:
        """Return the share of bursts to run in groups: little if they do not part."""
        share = float(np.clip(0.33 * self.parting, 0.03, 0.2))
        # Cancelling cuts the noise of the value more than that of the shape, which then needs more.
        if self.cancelling.is_strong and self.level:
            return 0.5
        return 2.5 * share if self.cancelling.method else share
