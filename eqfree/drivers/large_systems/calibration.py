"""Measuring the burst length, the scale of the variables and the step of the differences."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ScaleError, SimulationError
from eqfree.core.inputs import as_positive
from eqfree.drivers.common.cancelling import Cancelling
from eqfree.drivers.common.clock import Clock
from eqfree.drivers.large_systems.equations import solve
from eqfree.drivers.large_systems.linearisation import Linearisation
from eqfree.drivers.large_systems.timestepper import HEALING, ROWS, Timestepper
from eqfree.drivers.survey.pilot import FIRST_BURSTS, MOST_DOUBLINGS, SLOW_SCALE
from eqfree.sampling.sampler import Sampler

# The widest difference that is tried, as a share of the state's size and in spreads of the noise.
WIDEST_SHARE, WIDEST_SPREADS = 0.03, 4.0
# Noise under this share of the state's size is rounding.
ROUNDING = 1e-12
NARROWEST_START = 1e-6
# The error of a noisy product that is good enough to search with.
ROUGH_ERROR = 0.04
FEWEST_PAIRS, MOST_PAIRS = 4, 20_000
# Bursts are long enough once GMRES needs no more products than this. That depends on how many
# modes outlive a burst, and not on the mesh.
EASY_ITERATIONS = 10
# The most that a mode may grow or turn in a burst before the scan ends, in e-folds or radians.
MOST_GROWTH = 0.5
# Bursts that are still this parallel after this many doublings feel a constant drift.
FLAT, FLAT_DOUBLINGS = 1e-8, 6


def probe(size: int, number: int = 0) -> FloatArray:
    """Return a unit vector with a part in every mode. It is fixed, as a quadrature's nodes are."""
    vector = np.random.default_rng(number).standard_normal(size)
    return vector / np.linalg.norm(vector)


def stretched(clock: Clock, factor: float) -> Clock:
    """Return a clock about ``factor`` times as long, in whole steps of the model."""
    step = factor * clock.step
    return attrs.evolve(clock, step=max(round(step / clock.dt), 1) * clock.dt if clock.dt else step)


def calibrated(
    sampler: Sampler, clock: Clock, x: FloatArray, tolerance: FloatArray | None
) -> Timestepper:
    """Measure the noise of bursts from ``x``, and set the scale and the differences by it."""
    paths = sampler.sample(x, clock.times(), 3).paths
    size = np.maximum(np.abs(x), np.abs(paths - x).max(axis=(0, 1)))
    noisy = bool((np.ptp(paths, axis=0) > ROUNDING * size).any())
    scale = size = _evened(size if tolerance is None else np.maximum(size, tolerance), tolerance)
    if noisy:
        paths = sampler.sample(x, clock.times(), FIRST_BURSTS).paths
        scale = _evened(
            np.sqrt(paths[:, HEALING:].var(axis=0, ddof=1).mean(axis=0)), tolerance, 1.0
        )
    widest = max(WIDEST_SHARE * float((size / scale).min()), WIDEST_SPREADS * noisy)
    cancelling = Cancelling.tried(sampler, x, clock, HEALING) if noisy else Cancelling()
    stepper = Timestepper(sampler, clock, scale, noisy, widest, cancelling)
    return _with_best_step(stepper, x / scale)


def _evened(sizes: FloatArray, tolerance: FloatArray | None, least: float = 0.01) -> FloatArray:
    """Raise small sizes to the usual one, since a node or a tail says nothing of the scale.

    The usual size is the median, but at least ``least`` of the root mean square.
    """
    if not sizes.any():
        return np.ones(sizes.size) if tolerance is None else tolerance
    if tolerance is None:
        return np.maximum(sizes, np.median(sizes[sizes > ROUNDING * sizes.max()]))
    ratios = sizes / tolerance
    return np.maximum(
        sizes, tolerance * max(np.median(ratios), least * np.sqrt(np.mean(ratios**2)))
    )


def _with_best_step(stepper: Timestepper, point: FloatArray) -> Timestepper:
    """Narrow the difference while the curvature that it sheds outweighs the noise that it gains."""
    direction, stream = probe(point.size), stepper.sampler.fresh_stream()
    streams = [stream] + [stepper.sampler.fresh_stream() for _ in range(3 * stepper.noisy)]
    factor = 3.0 if stepper.noisy else 20.0

    def responses(step: float) -> FloatArray:
        trial = attrs.evolve(stepper, step=step)
        centres = trial.with_room(point[None])
        base = None if stepper.noisy else trial.mean_path(centres, stream)
        return np.array([trial.response(centres, direction, s, base)[HEALING:] for s in streams])

    def norm(variances: FloatArray) -> float:
        return float(np.sqrt(max(variances.sum(axis=-1).mean(), 0.0)))

    best, step = None, stepper.step
    while True:
        try:
            wide = responses(step)
            break
        except SimulationError:
            # Variables far smaller than the usual one may not bear the widest difference.
            step /= factor
            if step < NARROWEST_START * stepper.step:
                raise
    while best is None or step > ROUNDING:
        narrow = responses(step / factor)
        gaps = wide - narrow
        squares, noise = np.square(gaps.mean(axis=0)), 0.0
        if stepper.noisy:
            squares -= 2 * gaps.var(axis=0, ddof=1) / len(gaps)
            noise = norm(wide.var(axis=0, ddof=1))
        pairs = np.clip(np.ceil((noise / ROUGH_ERROR) ** 2), FEWEST_PAIRS, MOST_PAIRS)
        error = float(np.hypot(norm(squares), noise / np.sqrt(pairs)))
        pairs = pairs if stepper.noisy else 1
        if best and (error > 0.7 * best.error or pairs > 2 * best.pairs):
            break
        best = attrs.evolve(stepper, step=step, pairs=int(pairs), error=error)
        step, wide = step / factor, narrow
    return best


def scan(
    sampler: Sampler, x: FloatArray, tolerance: FloatArray | None, burst: float | None
) -> Timestepper:
    """Double the bursts until they feel the slow dynamics and few modes outlive them."""
    clock = attrs.evolve(Clock.first(sampler.model, x, 0.0, None), rows=ROWS)
    if burst is not None:
        clock = stretched(clock, as_positive(burst, "burst") / clock.length)
    stepper = calibrated(sampler, clock, x, tolerance)
    for doublings in range(MOST_DOUBLINGS):
        if burst is not None or _long_enough(stepper, x / stepper.scale, doublings):
            return stepper
        try:
            stepper = calibrated(sampler, stretched(stepper.clock, 2), x, tolerance)
        except SimulationError:
            # A start that blows up in finite time may still lead to a root on shorter bursts.
            return calibrated(sampler, stretched(stepper.clock, 0.25), x, tolerance)
    raise ScaleError(
        f"No slow time scale showed in bursts of up to {stepper.clock.length:.3g} time units. If "
        "the coarse dynamics are slower still, give burst=."
    )


def _long_enough(stepper: Timestepper, point: FloatArray, doublings: int) -> bool:
    linear, visited = Linearisation(stepper, point), []
    response = linear(probe(point.size))
    change = np.linalg.norm(response[ROWS] - response[HEALING]) - 2 * stepper.error
    survivors = np.linalg.norm(response[HEALING])
    if survivors <= 3 * stepper.error and change <= 0:
        return True
    if doublings >= FLAT_DOUBLINGS and change + 2 * stepper.error < FLAT:
        return True
    # Not even a single mode, with its small part in the probe, can have changed much.
    if change < SLOW_SCALE * survivors / np.sqrt(point.size):
        return False

    def product(vector: FloatArray) -> FloatArray:
        visited.append(vector.copy())
        return vector - linear(vector, ROWS)

    slack = (0.1 if stepper.noisy else 0.01) * float(np.linalg.norm(response[ROWS]))
    _, easy = solve(product, response[ROWS], slack, EASY_ITERATIONS)
    basis = np.linalg.qr(np.transpose(visited[:-1] or [response[ROWS]]))[0].T
    multipliers = np.linalg.eigvals([basis @ linear(vector, ROWS) for vector in basis])
    exponents = np.log(multipliers[np.abs(multipliers) > 0.6].astype(complex))
    if (np.maximum(exponents.real, np.abs(exponents.imag)) > MOST_GROWTH + stepper.error).any():
        return True
    # A conserved quantity keeps GMRES from converging on bursts of any length.
    easy = easy or int(np.count_nonzero(np.abs(multipliers) > 0.5)) <= 2
    return easy and change > SLOW_SCALE * survivors and not _is_lifting_error(stepper, point)


def _is_lifting_error(stepper: Timestepper, point: FloatArray) -> bool:
    """Tell a decay that is only the healing of a poor lift from one of the coarse dynamics.

    On much longer bursts it levels off, and yet what is left decays anew when it is lifted again.
    """
    try:
        linear = Linearisation(attrs.evolve(stepper, clock=stretched(stepper.clock, 8)), point)
        response = linear(probe(point.size))
        left = np.linalg.norm(response[ROWS])
        level = np.linalg.norm(response[ROWS] - response[ROWS - HEALING])
        if left < 0.02 or level > 0.15 * left + 3 * stepper.error:
            return False
        anew = np.linalg.norm(linear(response[ROWS], HEALING) - response[ROWS])
    except SimulationError:
        return False
    return bool(left > 6 * stepper.error and anew > 0.2 * left)
