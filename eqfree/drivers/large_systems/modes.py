"""The leading eigenvalues of the healed time-stepper."""

import contextlib
import inspect
from collections.abc import Callable

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ScaleError
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate
from eqfree.core.uncertainty import student_quantile
from eqfree.drivers.large_systems.calibration import probe
from eqfree.drivers.large_systems.equations import ANCHOR
from eqfree.drivers.large_systems.linearisation import Linearisation
from eqfree.drivers.large_systems.timestepper import HEALING, ROWS

ComplexArray = NDArray[np.complex128]

# More than LEADING modes are sought while all that are found grow.
LEADING, MOST_MODES = 4, 32
MOST_EXPANSIONS = 10
REPLICAS = 8
# A mode that keeps less than this through the window is lost among the errors of the differences.
FAINTEST = 0.01


@attrs.frozen(eq=False)
class Modes:
    """Eigenvalues, largest real part first.

    Attributes
    ----------
    values : (k,) complex array
    rate_errors, frequency_errors : (k,) arrays
        Standard errors.
    starts, healed, left : (k, d) complex arrays
        The change of the lifted point that excites each mode, the mode, and its left eigenvector.
    settling
        The share of the lift's transient that is left after each row; 0 if none shows.
    """

    values: ComplexArray
    rate_errors: FloatArray
    frequency_errors: FloatArray
    starts: ComplexArray
    healed: ComplexArray
    left: ComplexArray
    dt: float
    settling: float
    quantile: float = NORMAL_QUANTILE

    @property
    def blur(self) -> ComplexArray:
        """The gap between the logarithm of a multiplier and its change per step of the model.

        Either may be meant by a rate, so the reported intervals hold both.
        """
        return self.values**2 * self.dt / 2

    @property
    def rates(self) -> Estimate:
        errors = np.hypot(self.rate_errors, self.blur.real)
        rates = Estimate.symmetric(self.values.real, errors, self.quantile)
        # However vague a rate is itself, it is not above those that lead it.
        return attrs.evolve(rates, high=np.maximum(np.minimum.accumulate(rates.high), rates.value))

    @property
    def frequencies(self) -> Estimate:
        # A real mode's imaginary part is rounding.
        turning = np.abs(self.values.imag) > 1e-9 * np.abs(self.values)
        errors = np.hypot(self.frequency_errors, self.blur.imag)
        return Estimate.symmetric(self.values.imag * turning, errors, self.quantile)

    def vagueness(self) -> float:
        """Return the relative error of the eigenvalue nearest zero."""
        nearest = np.abs(self.values).argmin()
        return float(self.rate_errors[nearest] / max(abs(self.values[nearest]), 1e-300))


def leading_modes(linear: Linearisation, count: int = LEADING) -> Modes:
    """Find the slowest modes of one linearisation. Their errors leave out its noise.

    ARPACK gives the slow subspace of the map from the lifted point to the burst's end. With a poor
    lift, the rates belong to the pencil of that map and the one to the end of healing. Its Ritz
    vectors are taken in that subspace, which their residuals extend, as in Davidson's method.
    """
    stepper, size = linear.stepper, linear.stepper.dimension
    padding = (0, linear.point.size - size)
    linear.make_room()

    def respond(vector: FloatArray) -> FloatArray:
        return linear(np.pad(vector, padding))[:, :size]

    if np.linalg.norm(respond(probe(size))[ROWS]) <= stepper.error * (not stepper.noisy):
        raise ScaleError(
            f"Bursts of {stepper.clock.length:.3g} time units keep no trace of their start, so no "
            "rate can be measured. Give a shorter burst=, or check that the lift uses x."
        )
    accuracy = max(stepper.error / 3, 1e-5)
    basis = _slow_subspace(respond, size, count, max(accuracy, 1e-3))
    responses = np.array([respond(vector) for vector in basis])
    for expansion in range(MOST_EXPANSIONS + 1):
        weights, left = _ritz_vectors(basis, responses, ANCHOR[stepper.noisy], count)
        paths = np.tensordot(weights, responses, axes=1)
        amplitudes = np.einsum("ki,kri->kr", left, paths)
        multipliers = amplitudes[:, ROWS] / amplitudes[:, HEALING]
        residuals = paths[:, ROWS] - multipliers[:, None] * paths[:, HEALING]
        misfits = np.linalg.norm(residuals, axis=1) * np.linalg.norm(left, axis=1)
        misfits /= np.abs(amplitudes[:, ROWS])
        open_ = residuals[misfits > accuracy]
        if expansion == MOST_EXPANSIONS or not len(extra := _beyond(basis, open_)):
            break
        basis = np.vstack([basis, extra])
        responses = np.concatenate([responses, [respond(vector) for vector in extra]])
    if count < MOST_MODES and len(multipliers) == count and (np.abs(multipliers) > 1).all():
        return leading_modes(linear, 2 * count)
    step, starts = stepper.clock.step, weights @ basis
    values, later = (_exponents(amplitudes, row) / step for row in (HEALING, 2 * HEALING))
    gain = (
        np.linalg.norm(starts, axis=1) * np.linalg.norm(left, axis=1) / np.abs(amplitudes[:, ROWS])
    )
    errors = (misfits + (not stepper.noisy) * stepper.error * gain) / ((ROWS - HEALING) * step)
    errors += 1.5 * np.abs(values - later) * (not stepper.noisy)
    # Past a mode that has not converged, others may lie unseen as far up as the first.
    doubt = np.maximum.accumulate(misfits > max(3 * accuracy, 1e-3))
    rate_errors = np.maximum(errors, doubt * (values.real.max() - values.real) / 2)
    healed, settling = paths[:, HEALING], _settling(amplitudes)
    modes = Modes(values, rate_errors, errors, starts, healed, left, stepper.clock.dt, settling)
    return _sorted(modes)


def _settling(amplitudes: ComplexArray) -> float:
    """Return how fast the modes' growth from row to row levels off, if clearly it does."""
    growth = amplitudes[:, 1:] / amplitudes[:, :-1]
    changes = np.linalg.norm(np.diff(growth, axis=1), axis=0)
    floor = changes[-3:].max()
    return float(changes[1] / changes[0]) if changes[0] > changes[1] > 2 * floor else 0.0


def _slow_subspace(
    respond: Callable[[FloatArray], FloatArray], size: int, count: int, accuracy: float
) -> FloatArray:
    """Return orthonormal rows that span all the vectors that ARPACK visits."""
    visited = []

    def product(vector: FloatArray) -> FloatArray:
        visited.append(vector / np.linalg.norm(vector))
        return respond(vector)[ROWS]

    operator = LinearOperator((size, size), product, dtype=np.float64)
    wanted = min(count, size - 3)
    # One Krylov space holds one copy of a double eigenvalue, such as a symmetry gives.
    for number in range(2):
        # From scipy 1.17, ARPACK draws fresh entropy on a breakdown unless it is given a seed.
        seed = {"rng": number} if "rng" in inspect.signature(eigs).parameters else {}
        with contextlib.suppress(ArpackNoConvergence):
            eigs(
                operator,
                wanted,
                v0=probe(size, number),
                ncv=min(2 * wanted + 6, size),
                tol=accuracy,
                maxiter=2,
                return_eigenvectors=False,
                **seed,
            )
    return orth(np.transpose(visited), rcond=1e-6).T


def _ritz_vectors(
    basis: FloatArray, responses: FloatArray, anchor: float, count: int
) -> tuple[ComplexArray, ComplexArray]:
    """Return the leading modes' weights on the basis, and their left eigenvectors, as rows."""
    inverse = np.linalg.pinv((responses[:, HEALING] + anchor * basis).T)
    ends = responses[:, ROWS] + anchor * responses[:, ROWS - HEALING]
    multipliers, vectors = np.linalg.eig(inverse @ ends.T)
    order = np.lexsort((-multipliers.imag, -np.abs(multipliers)))
    bright = np.count_nonzero(np.abs(multipliers) > max(FAINTEST, 3 * anchor))
    chosen = order[: np.clip(bright, 1, count)]
    return vectors.T[chosen].astype(complex), (np.linalg.pinv(vectors) @ inverse)[chosen]


def _beyond(basis: FloatArray, vectors: ComplexArray) -> FloatArray:
    """Return orthonormal rows that extend the basis to hold the vectors."""
    if not len(vectors):
        return basis[:0]
    vectors = vectors / np.linalg.norm(vectors, axis=1)[:, None]
    parts = np.vstack([vectors.real, vectors.imag])
    _, sizes, rows = np.linalg.svd(parts - (parts @ basis.T) @ basis, full_matrices=False)
    return rows[sizes > 1e-6]


def _exponents(amplitudes: ComplexArray, first: int) -> ComplexArray:
    """Return the mean growth and turn per row. Adding up the rows' turns keeps it from aliasing."""
    return np.log(amplitudes[..., first + 1 :] / amplitudes[..., first:-1] + 0j).mean(axis=-1)


def _sorted(modes: Modes) -> Modes:
    # A conjugate pair's real parts may differ in the last bits.
    order = np.argsort(-modes.values.real - 1e-9 * modes.values.imag, kind="stable")
    fields = attrs.asdict(modes, recurse=False, filter=lambda _, value: np.ndim(value) > 0)
    return attrs.evolve(modes, **{name: value[order] for name, value in fields.items()})


def remeasured(
    modes: Modes,
    linear: Linearisation,
    deviations: FloatArray,
    fluctuations: FloatArray,
) -> Modes:
    """Measure noisy modes again on fresh seeds, and add what noise and place leave uncertain.

    Noise pushes the leading eigenvalues of one linearisation up. Its vectors, on fresh noise, read
    low if anything. The truth lies between the two.

    Parameters
    ----------
    deviations
        A square root of the covariance of the root, which the linearised point heals to.
    fluctuations
        Departures of bursts from their mean, over which the Jacobian is averaged.
    """
    stepper = attrs.evolve(linear.stepper, pairs=max(linear.stepper.pairs // 4, 4))
    point = linear.point
    padding = (0, point.size - stepper.dimension)
    parts = np.vstack([modes.starts.real, modes.starts.imag])
    basis = orth(parts.T, rcond=1e-8).T
    weights = modes.starts @ basis.T
    shifts = np.random.default_rng(0).standard_normal((REPLICAS, len(deviations))) @ deviations
    shifts[:, stepper.dimension :] = 0.0
    # The differences keep off the bounds. Going as far again shows what that changes.
    roomy = stepper.with_room(point[None])[0]
    shifts += 2 * (roomy - point)
    sides = np.resize([1.0, -1.0], (stepper.pairs, 1))
    samples = []
    for replica, shift in enumerate(shifts):
        picks = (replica * stepper.pairs + np.arange(stepper.pairs)) // 2 % len(fluctuations)
        stream = stepper.sampler.fresh_stream()
        for offsets in (0 * shift, shift, sides * fluctuations[picks]):
            centres = stepper.with_room(stepper.inside(point, stepper.centres(point) + offsets))
            responses = stepper.response(centres, np.pad(basis, [(0, 0), padding]), stream)
            paths = np.tensordot(weights, responses, axes=1)[..., : stepper.dimension]
            samples.append(np.einsum("ki,kri->kr", modes.left, paths))
    amplitudes = np.reshape(samples, (REPLICAS, 3, len(weights), ROWS + 1))
    here, moved, spread = np.moveaxis(_exponents(amplitudes, HEALING), 1, 0) / stepper.clock.step
    later = _exponents(amplitudes[:, 0], 2 * HEALING) / stepper.clock.step
    fresh = here.mean(axis=0)

    def error(part: Callable[[ComplexArray], FloatArray]) -> FloatArray:
        noise = part(here).var(axis=0, ddof=1) / REPLICAS
        place = np.square(part(moved - here)).mean(axis=0)
        biases = [part(gaps).mean(axis=0) for gaps in (2 * (spread - here), later - here)]
        return np.sqrt(noise + place + np.square([*biases, part(fresh - modes.values)]).sum(axis=0))

    return _sorted(
        attrs.evolve(
            modes,
            values=fresh,
            rate_errors=np.hypot(modes.rate_errors, error(np.real)),
            frequency_errors=np.hypot(modes.frequency_errors, error(np.imag)),
            quantile=float(student_quantile(REPLICAS - 1)),
        )
    )
