"""The fitted coarse equation dX = drift dt + sigma dW."""

import functools
from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.coarse import landscape
from eqfree.coarse.equation import equations
from eqfree.coarse.expansion import Expansion, symmetric_from_upper
from eqfree.coarse.region import Region
from eqfree.coarse.simulation import simulate_paths
from eqfree.coarse.zeros import find_zeros, zero_deviations
from eqfree.core.arrays import FloatArray, RngLike
from eqfree.core.basis import standard_error
from eqfree.core.bursts import Bursts
from eqfree.core.cost import Cost
from eqfree.core.errors import InputError
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate
from eqfree.core.inputs import as_count, as_floats, as_point, as_times
from eqfree.core.provenance import Provenance
from eqfree.core.results.root import Root
from eqfree.core.results.scales import Scales
from eqfree.core.spectrum import is_stable, rates_and_frequencies
from eqfree.core.text import table
from eqfree.core.variables import Variable, box

if TYPE_CHECKING:
    import pandas as pd

# The least eigenvalue of a diffusion matrix, once each variable is scaled by its own noise.
LEAST_EIGENVALUE = 1e-6
PRINTED_POINTS = 7
# A passage time's interval is stretched once its upper end would move by over this factor.
LOPSIDED = 1.1


@attrs.frozen(eq=False)
class Profile:
    """A field at (n, d) points that are spread over its region."""

    x: FloatArray
    drift: Estimate
    diffusion: Estimate


@attrs.frozen(kw_only=True, eq=False, repr=False)
class CoarseField:
    """Drift and diffusion (sigma sigma^T, Ito) as functions of the state, with 95% bands.

    ``map_field`` and ``fit_series`` return one. Its methods refuse points far outside its data.

    Attributes
    ----------
    region
        The box, and where the data lie in it.
    drift_fit, diffusion_fit
        The expansions; the diffusion's outputs are its upper triangle. Row k of the deviations is
        the same event in both, which carries their correlation into densities and passage times.
    quantile
        The standard errors in the half-width of an interval.
    lag, observation_noise
        Of a series: the lag that was chosen, as a time, and the (d, d) covariance of the noise that
        was found on top of the coarse state, if any.
    scales
        Of ``map_field``: the burst length, healing time and radius that it chose.
    jumps
        In one dimension, the noise's skewness over a time t times sqrt(t), and its excess kurtosis
        times t. The intervals of densities and passage times allow for their effect.
    converged
        False for the partial result of a driver that has not ended.
    profile
        The field on a grid, for tables and JSON.
    """

    variables: tuple[Variable, ...]
    region: Region
    drift_fit: Expansion
    diffusion_fit: Expansion
    quantile: float = NORMAL_QUANTILE
    lag: float | None = None
    observation_noise: FloatArray | None = None
    jumps: tuple[float, float] = (0.0, 0.0)
    converged: bool = True
    scales: Scales | None = None
    cost: Cost = Cost()
    provenance: Provenance | None = None
    profile: Profile = attrs.field()

    @profile.default
    def _profile(self) -> Profile:
        x = self.region.grid()
        return Profile(x, self._drift(x), self._diffusion(x))

    @property
    def dimension(self) -> int:
        """The number of coarse variables."""
        return len(self.variables)

    def drift(self, x: ArrayLike) -> Estimate:
        """Evaluate at one state, as (d,), or at (..., d) states, as (..., d).

        In one dimension, a list of n numbers is n states.
        """
        return self._drift(self._states(x))

    def diffusion(self, x: ArrayLike) -> Estimate:
        """Evaluate sigma sigma^T, which is positive definite, as (d, d) or (..., d, d)."""
        return self._diffusion(self._states(x))

    def roots(self) -> list[Root]:
        """List the zeros of the drift in the region, sorted by first coordinate."""
        return [self.root_at(x) for x in find_zeros(self.drift_fit, self.region)]

    def potential(self, x: ArrayLike, *, reference: float | None = None) -> Estimate:
        """Return minus the integral of the drift, from ``reference``, in one dimension.

        By default the reference is the lowest point in the box. On a tilted ring the potential is
        not periodic, so ``x`` is taken as it stands, unwrapped.
        """
        points, shape = self._on_line(x, "x", wrap=not self.region.rings.all())
        low, high = self._box
        if reference is None:
            line = self._between(low, high)
            origin = float(line.x[line.integral(line.drift[:1]).argmax()])
        else:
            origin = self._one(reference, "reference", wrap=not self.region.rings.all())
        ends = np.append(points, [low, high, origin])
        line = attrs.evolve(self, jumps=(0.0, 0.0))._between(ends.min(), ends.max())
        value, error = landscape.potential(line, points, origin)
        return Estimate.symmetric(value.reshape(shape), error.reshape(shape), self.quantile)

    def free_energy(self, x: ArrayLike) -> Estimate:
        """Return minus the logarithm of the stationary density, in one dimension."""
        value, error = self._log_density(x)
        return Estimate.symmetric(-value, error, self.quantile)

    def density(self, x: ArrayLike) -> Estimate:
        """Return the stationary density, in one dimension. It integrates to one over the box."""
        return self._exponential(*self._log_density(x))

    def passage_time(self, start: ArrayLike, target: ArrayLike) -> Estimate:
        """Return the mean time from ``start`` until ``target`` is first met, in one dimension.

        The interval is symmetric on a log scale, or longer above where a barrier may be unseen.
        On a ring the target is met either way round.
        """
        first, last = self._one(start, "start"), self._one(target, "target")
        low, high = self._box
        if first == last or (self.region.rings[0] and abs(first - last) == high - low):
            return Estimate.symmetric(0.0, 0.0)
        if self.region.rings[0]:
            logs = landscape.ring_log_passage_time(self._between, high - low, first, last)
            return self._exponential(*logs)
        side = int(last < first)
        edge, is_open = self._box[side], self._open_ends[side]
        logs = landscape.log_passage_time(self._between, edge, is_open, first, last)
        reach, time = float(self.quantile * logs[1]), self._exponential(*logs)
        longest = landscape.longest_log_passage_time(self._between, edge, first, last, reach)
        if longest - logs[0] <= LOPSIDED * reach:
            return time
        with np.errstate(over="ignore"):
            return attrs.evolve(time, high=np.exp(longest))

    def simulate(
        self, x0: ArrayLike, times: ArrayLike, n: int = 1, *, rng: RngLike = None
    ) -> Bursts:
        """Run ``n`` paths of the fitted equation from ``x0`` at ``times[0]``, on all cores.

        The step is chosen from the field. Paths are reflected at the variables' bounds.
        """
        start, times, count = as_point(x0, "x0", self.dimension), as_times(times), as_count(n, "n")
        self._states(start)
        fits = self.drift_fit, self.diffusion_fit
        walls = np.array(box(self.variables))
        paths = simulate_paths(*fits, self.region, walls, start, times, count, rng)
        starts = np.tile(start, (count, 1))
        return Bursts.from_checked(times, paths, starts, np.arange(count), self.variables, None)

    def to_frame(self, x: ArrayLike | None = None) -> "pd.DataFrame":
        """Tabulate drift and diffusion with their intervals, at ``x`` or over the region."""
        import pandas as pd

        points = self.profile.x if x is None else self._states(x, wrap=False)
        points = points.reshape(-1, self.dimension)
        drift, diffusion = self.drift(points), self.diffusion(points)
        names = [variable.name for variable in self.variables]
        estimates = [(f"drift_{name}", drift[:, axis]) for axis, name in enumerate(names)]
        for row, column in zip(*np.triu_indices(self.dimension), strict=True):
            estimates.append(
                (f"diffusion_{self._pair(row, column, '_')}", diffusion[:, row, column])
            )
        columns = list(zip(names, points.T, strict=True))
        for name, part in estimates:
            columns += [(name, part.value), (f"{name}_low", part.low), (f"{name}_high", part.high)]
        labels, values = zip(*columns, strict=True)
        return pd.DataFrame(np.column_stack(values), columns=list(labels))

    def __str__(self) -> str:
        names = [variable.name for variable in self.variables]
        rows: list[tuple[str, object]] = [
            (variable.label, f"from {low:.6g} to {high:.6g}")
            for variable, low, high in zip(
                self.variables, self.region.low, self.region.high, strict=True
            )
        ]
        drifts, diffusions = equations(self.drift_fit, names), equations(self.diffusion_fit, names)
        rows += [(f"drift {name}", text) for name, text in zip(names, drifts, strict=True)]
        for row, column, text in zip(*np.triu_indices(self.dimension), diffusions, strict=True):
            rows.append((f"diffusion {self._pair(row, column, ', ')}", text))
        rows += self._notes()
        title = "Coarse field" if self.converged else "Unfinished coarse field"
        text = table(f"{title}: dX = drift dt + sigma dW (Ito), diffusion = sigma sigma^T", rows)
        picked = np.unique(np.linspace(0, len(self.profile.x) - 1, PRINTED_POINTS + 2).astype(int))
        samples: list[tuple[object, ...]] = [(", ".join(names), "drift", "diffusion")]
        for index in picked[1:-1]:
            place = ", ".join(f"{value:.6g}" for value in self.profile.x[index])
            diagonal = self.profile.diffusion[index][np.diag_indices(self.dimension)]
            samples.append((place, self.profile.drift[index], diagonal))
        return f"{text}\n{table('Values (95% intervals)', samples)}"

    def __repr__(self) -> str:
        return f"<CoarseField of ({', '.join(variable.name for variable in self.variables)})>"

    def _notes(self) -> list[tuple[str, object]]:
        notes: list[tuple[str, object]] = []
        if self.lag is not None:
            notes.append(("lag", f"{self.lag:.4g}" if self.lag else "none needed"))
        if self.observation_noise is not None:
            sizes = ", ".join(f"{size:.2g}" for size in np.sqrt(np.diag(self.observation_noise)))
            notes.append(("observation noise", f"standard deviation {sizes}"))
        if self.scales:
            notes.append(
                ("scales", f"burst {self.scales.burst:.3g}, healing {self.scales.healing:.3g}")
            )
        if self.cost.bursts:
            notes.append(("cost", self.cost))
        return notes

    def _pair(self, row: np.integer, column: np.integer, joint: str) -> str:
        return joint.join(self.variables[axis].name for axis in sorted({row, column}))

    def _states(self, x: ArrayLike, name: str = "x", wrap: bool = True) -> FloatArray:
        """Return (..., d) states that the data speak for."""
        states = as_floats(x, name)
        if self.dimension == 1 and states.shape[-1:] != (1,):
            states = states[..., None]
        if states.shape[-1:] != (self.dimension,):
            raise InputError(
                f"{name} must have {self.dimension} values a state, but has shape {states.shape}."
            )
        flat = states.reshape(-1, self.dimension)
        low, high = box(self.variables)
        known = self.region.holds(flat) & ((flat >= low) & (flat <= high)).all(axis=1)
        if not known.all():
            place = ", ".join(f"{value:.6g}" for value in flat[~known][0])
            spans = zip(self.variables, self.region.low, self.region.high, strict=True)
            extent = ", ".join(f"{item.name} from {a:.6g} to {b:.6g}" for item, a, b in spans)
            raise InputError(
                f"The field has no data near ({place}), so it is not known there. Its data lie "
                f"within {extent}."
            )
        return self.region.wrapped(states) if wrap else states

    def _drift(self, states: FloatArray) -> Estimate:
        value, error = self.drift_fit.with_error(states.reshape(-1, self.dimension))
        shape = states.shape
        return Estimate.symmetric(value.reshape(shape), error.reshape(shape), self.quantile)

    def _diffusion(self, states: FloatArray, shifts: FloatArray | None = None) -> Estimate:
        """Evaluate; ``shifts`` (k, d) are the deviations of one state that is itself uncertain."""
        upper, upper_error = self.diffusion_fit.with_error(states.reshape(-1, self.dimension))
        if shifts is not None:
            moved = shifts @ self.diffusion_fit.jacobian(states).T
            upper_error = standard_error(
                self.diffusion_fit.deviations_at(states[None]) + moved[:, None]
            )
        shape = (*states.shape, self.dimension)
        spread = symmetric_from_upper(self.dimension)
        fitted, error = (upper @ spread).reshape(shape), (upper_error @ spread).reshape(shape)
        value = _positive_definite(fitted, error)
        # A fit that had to be moved is wrong by at least that much.
        error = np.hypot(error, value - fitted)
        low, high = value - self.quantile * error, value + self.quantile * error
        return Estimate(
            value, error, np.where(np.eye(self.dimension), np.maximum(low, 0), low), high
        )

    def root_at(self, x: FloatArray) -> Root:
        """Describe a (d,) zero of the fitted drift."""
        shifts, turns = zero_deviations(self.drift_fit, x)
        jacobian = self.drift_fit.jacobian(x)
        rates, frequencies = rates_and_frequencies(jacobian, turns, self.quantile)
        return Root(
            x=Estimate.symmetric(x, standard_error(shifts), self.quantile),
            jacobian=Estimate.symmetric(jacobian, standard_error(turns), self.quantile),
            diffusion=self._diffusion(x, shifts),
            rates=rates,
            frequencies=frequencies,
            stable=is_stable(rates),
            variables=self.variables,
            converged=self.converged,
            cost=self.cost,
            scales=self.scales,
            provenance=self.provenance,
        )

    @property
    def _box(self) -> tuple[float, float]:
        return float(self.region.low[0]), float(self.region.high[0])

    @property
    def _open_ends(self) -> tuple[bool, bool]:
        low, high = box(self.variables)
        return bool(low[0] < self._box[0]), bool(high[0] > self._box[1])

    @property
    def _between(self) -> landscape.LineMaker:
        fits = self.drift_fit, self.diffusion_fit
        return functools.partial(landscape.Line.between, *fits, self.jumps)

    def _on_line(
        self, x: ArrayLike, name: str, wrap: bool = True
    ) -> tuple[FloatArray, tuple[int, ...]]:
        """Return the (n,) points of a one-dimensional field, and the shape of the answer."""
        if self.dimension != 1:
            raise InputError(
                f"Potential, density, free energy and passage time need a field of one variable, "
                f"and this has {self.dimension}. Use simulate() to estimate them."
            )
        states = self._states(x, name, wrap)
        return states.ravel(), np.shape(x) if np.ndim(x) < 2 else states.shape[:-1]

    def _one(self, x: ArrayLike, name: str, wrap: bool = True) -> float:
        points, _ = self._on_line(x, name, wrap)
        return float(as_point(points, name, 1)[0])

    def _log_density(self, x: ArrayLike) -> tuple[FloatArray, FloatArray]:
        points, shape = self._on_line(x, "x")
        if self.region.rings[0]:
            value, error = landscape.ring_log_density(self._between(*self._box), points)
        else:
            value, error = landscape.log_density(self._between, points, self._box, self._open_ends)
        return value.reshape(shape), error.reshape(shape)

    def _exponential(self, logs: FloatArray, errors: FloatArray) -> Estimate:
        reach = self.quantile * errors
        with np.errstate(over="ignore"):
            return Estimate(
                np.exp(logs), np.exp(logs) * errors, np.exp(logs - reach), np.exp(logs + reach)
            )


def _positive_definite(matrices: FloatArray, errors: FloatArray) -> FloatArray:
    """Raise the eigenvalues that noise has left at or below zero. Other matrices are untouched."""
    diagonal = np.einsum("...ii->...i", np.maximum(np.abs(matrices), errors))
    sizes = np.sqrt(diagonal)[..., None] * np.sqrt(diagonal)[..., None, :]
    eigenvalues, axes = np.linalg.eigh(matrices / np.where(sizes > 0, sizes, 1))
    lift = np.maximum(LEAST_EIGENVALUE - eigenvalues, 0)
    return matrices + sizes * ((axes * lift[..., None, :]) @ axes.swapaxes(-1, -2))
