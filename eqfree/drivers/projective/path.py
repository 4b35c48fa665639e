"""The path that a sweep's readings give, and all its errors."""

from collections.abc import Sequence

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import standard_error
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate
from eqfree.core.uncertainty import Uncertain
from eqfree.drivers.projective.quadrature import integration_weights
from eqfree.drivers.projective.reading import Reading
from eqfree.drivers.projective.sweep import NOISE_CUT
from eqfree.drivers.survey.campaign import STOPPING_WIDENING

# Errors are carried along the path as random combinations, which keeps the work linear in the
# steps. This many fix a standard error to 3%, and a bound to 7%.
COMBINATIONS = 512
# The gap between two orders is the error of the lower only for short steps.
STEP_SAFETY = 2.0
QUANTILE = NORMAL_QUANTILE * STOPPING_WIDENING
# In variances of the gap. Every time of the path is tested.
STRICTNESS = 6.0
NONE = np.zeros(1)


@attrs.frozen(eq=False)
class Path:
    """The state at the asked times, with each source's half-width; all are (m, d).

    Attributes
    ----------
    unit_noise, unit_unseen
        What the two parts of ``noise`` would be at one unit of micro time per unit of coarse time.
        The allowance for rare events falls as that density, and the rest as its root.
    """

    value: FloatArray
    steps: FloatArray
    healing: FloatArray
    basis: FloatArray = NONE
    window: FloatArray = NONE
    noise: FloatArray = NONE
    unit_noise: FloatArray = NONE
    unit_unseen: FloatArray = NONE

    @property
    def bias(self) -> FloatArray:
        return self.basis + self.healing + self.window

    @property
    def half_width(self) -> FloatArray:
        return np.hypot(self.noise, self.steps + self.bias)

    def estimate(self) -> Estimate:
        return Estimate.symmetric(self.value, self.half_width / QUANTILE, QUANTILE)


class Collocation:
    """Solves x' = drift at the readings' times, with the drift a local polynomial in time.

    Each step's polynomial passes through ``points`` readings: four lie evenly about it, and three
    end with it. Near a reading the drift is linear in the state, so this is one banded system.
    """

    def __init__(self, readings: Sequence[Reading], first: float, points: int) -> None:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        self.times = np.array([reading.time for reading in readings])
        self.edges = np.r_[first, self.times]
        self.jacobians = np.array([reading.jacobian for reading in readings])
        count, dimension = self.jacobians.shape[:2]
        steps = np.arange(count)
        self.stencils: IntArray = np.clip(steps - 2, 0, count - points)[:, None] + np.arange(points)
        weights = integration_weights(self.times[self.stencils], self.edges[:-1], self.times)
        self.weights = sparse.csr_array(
            (weights.ravel(), self.stencils.ravel(), points * np.arange(count + 1))
        )
        identity = sparse.eye_array(dimension)
        differences = sparse.kron(sparse.eye_array(count) - sparse.eye_array(count, k=-1), identity)
        slopes = sparse.bsr_array((self.jacobians, steps, np.arange(count + 1)))
        system = differences - sparse.kron(self.weights, identity) @ slopes
        self._factors = splu(sparse.csc_array(system), permc_spec="NATURAL")

    def integrate(self, velocities: FloatArray) -> FloatArray:
        """Return what (n, d, ...) velocities add over each step."""
        return (self.weights @ velocities.reshape(len(velocities), -1)).reshape(velocities.shape)

    def carry(self, kicks: FloatArray) -> FloatArray:
        """Return how the path moves if each step gains (n, d, ...) ``kicks``."""
        return self._factors.solve(kicks.reshape(self._factors.shape[0], -1)).reshape(kicks.shape)

    def respond(self, velocities: FloatArray) -> FloatArray:
        """Return how the path moves if the readings change by (n, d, ...) ``velocities``."""
        return self.carry(self.integrate(velocities))

    def solve(
        self, x0: FloatArray, places: FloatArray, velocities: FloatArray, times: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the state at ``times``, and the state and velocity at each reading."""
        misses = self.carry(self.integrate(velocities) - np.diff(places, axis=0, prepend=x0[None]))
        states, slopes = (
            places + misses,
            velocities + np.einsum("nij,nj->ni", self.jacobians, misses),
        )
        steps = self.step_of(times)
        stencils = self.stencils[steps]
        weights = integration_weights(self.times[stencils], self.edges[steps], times)
        gains = np.einsum("mk,mkd->md", weights, slopes[stencils])
        return np.vstack([x0, states])[steps] + gains, states, slopes

    def step_of(self, times: FloatArray) -> IntArray:
        return np.minimum(np.searchsorted(self.times, times), self.times.size - 1)

    def spread(self, errors: FloatArray, times: FloatArray) -> FloatArray:
        """Interpolate the (n, d) sizes of an error, which is zero at the start, to ``times``."""
        padded = np.vstack([np.zeros_like(errors[0]), errors])
        squares = [np.interp(times, self.edges, column**2) for column in padded.T]
        return np.sqrt(squares).T


def assemble(readings: Sequence[Reading], x0: FloatArray, times: FloatArray) -> Path:
    """Join four or more readings into the path from ``x0`` at ``times[0]``."""
    fine, rough = (Collocation(readings, times[0], points) for points in (4, 3))
    places = np.array([reading.x for reading in readings])
    velocities = np.array([reading.velocity.value for reading in readings])
    value, states, slopes = fine.solve(x0, places, velocities, times)
    rng = np.random.default_rng(0)

    def bound(moves: FloatArray) -> FloatArray:
        # With Cauchy weights, a sum's median size is the sum of its terms' sizes.
        return fine.spread(np.median(np.abs(moves), axis=-1), times)

    def worst_response(sizes: FloatArray) -> FloatArray:
        signs = rng.standard_cauchy((*sizes.shape, COMBINATIONS))
        return bound(fine.respond(sizes[..., None] * signs))

    kicks = sum(
        error[..., None] * rng.standard_cauchy((len(error), 1, COMBINATIONS))
        for error in _step_errors(fine, rough, slopes, readings)
    )
    steps = np.maximum(
        bound(fine.carry(np.asarray(kicks))),
        np.abs(value - rough.solve(x0, places, velocities, times)[0]),
    )
    steps += worst_response(_curvature_errors(fine.jacobians, places, states - places))
    steps += 4 * len(readings) * np.spacing(np.abs(value)) * (times > times[0])[:, None]
    healing = worst_response(np.array([reading.velocity.bias for reading in readings]))
    if not readings[0].checks:
        return Path(value, steps, healing)
    misfit = worst_response(np.array([reading.misfit for reading in readings]))
    path = Path(value, steps, healing, misfit)
    return _with_noise(path, readings, fine, slopes, times, rng)


def _step_errors(
    fine: Collocation, rough: Collocation, slopes: FloatArray, readings: Sequence[Reading]
) -> tuple[FloatArray, FloatArray]:
    """Return each step's error where the drift is smooth, and where it jumps; both are (n, d)."""
    noises = np.array([reading.velocity.noise for reading in readings])
    change, steps = fine.weights - rough.weights, np.diff(fine.times)[:, None]
    smooth = _beyond_noise(change @ slopes, np.sqrt(change**2 @ noises**2))
    # A jump is a change of velocity that stands out from those before and after. It may lie
    # anywhere in its step.
    rates = np.diff(slopes, axis=0) / steps
    around = np.pad(rates, ((1, 1), (0, 0)), mode="edge")
    usual = np.median([around[:-2], rates, around[2:]], axis=0)
    jumps = _beyond_noise((rates - usual) * steps, noises[1:] + noises[:-1])
    return STEP_SAFETY * smooth, np.pad(jumps * steps / 2, ((1, 0), (0, 0)))


def _beyond_noise(values: FloatArray, noise: FloatArray) -> FloatArray:
    return values - np.clip(values, -NOISE_CUT * noise, NOISE_CUT * noise)


def _curvature_errors(jacobians: FloatArray, places: FloatArray, misses: FloatArray) -> FloatArray:
    """Bound what the drift's curvature adds between each reading and the path, as (n, d)."""
    others = np.r_[1, : len(places) - 1]
    apart = np.abs(places - places[others]) + np.abs(misses)
    shares = np.divide(np.abs(misses), apart, out=np.zeros_like(apart), where=apart > 0)
    return np.einsum("nij,nj->ni", np.abs(jacobians - jacobians[others]), np.abs(misses) * shares)


def _path_bias(own: Uncertain, careful: Uncertain) -> FloatArray:
    """Return the gap between two paths, as far as it is clear of the noise at any time.

    A bias that has added up to a clear gap was there before it showed.
    """
    gaps, clear = np.abs(own.value - careful.value), own.bias_against(careful, STRICTNESS)
    shares = np.divide(clear, gaps, out=np.zeros_like(gaps), where=gaps > 0)
    return gaps * np.maximum.accumulate(shares[::-1])[::-1]


def _with_noise(
    path: Path,
    readings: Sequence[Reading],
    scheme: Collocation,
    slopes: FloatArray,
    times: FloatArray,
    rng: np.random.Generator,
) -> Path:
    """Add the accumulated noise, and the biases that are lost in the noise of single readings."""
    fits = [(reading.velocity, *reading.checks) for reading in readings]
    draws = np.empty((len(fits[0]), *slopes.shape, COMBINATIONS))
    for index, versions in enumerate(fits):
        mixing = rng.normal(size=(max(len(fit.deviations) for fit in versions), COMBINATIONS))
        draws[:, index] = [fit.deviations.T @ mixing[: len(fit.deviations)] for fit in versions]
    draws /= np.sqrt(COMBINATIONS)
    values = np.array([[fit.value for fit in versions] for versions in fits]).swapaxes(0, 1)
    own, richer, later = (
        Uncertain(scheme.respond(value - values[0]), np.moveaxis(scheme.respond(draw), -1, 0))
        for value, draw in zip(values, draws, strict=True)
    )
    densities = np.array([reading.micro_time for reading in readings]) / np.gradient(scheme.times)
    densities = densities[:, None, None]
    unseen = np.array([reading.unseen for reading in readings])[..., None]
    unseen = unseen * rng.normal(size=draws.shape[1:]) / np.sqrt(COMBINATIONS)
    bends = np.gradient(np.gradient(slopes, scheme.times, axis=0), scheme.times, axis=0)
    windows = np.array([reading.window for reading in readings])[:, None]

    def half_width(error: FloatArray) -> FloatArray:
        return QUANTILE * scheme.spread(error, times)

    def carried(velocities: FloatArray) -> FloatArray:
        return half_width(standard_error(np.moveaxis(scheme.respond(velocities), -1, 0)))

    return attrs.evolve(
        path,
        noise=np.hypot(half_width(own.noise), carried(unseen)),
        unit_noise=carried(draws[0] * np.sqrt(densities)),
        unit_unseen=carried(unseen * densities),
        basis=np.maximum(path.basis, half_width(_path_bias(own, richer))),
        healing=np.maximum(path.healing, half_width(_path_bias(own, later))),
        window=half_width(scheme.respond(bends * windows**2 / 24)),
    )
