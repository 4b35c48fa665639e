"""Closing in on the place between two stations at which a test changes sign."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ConvergenceError
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate
from eqfree.drivers.branch.brackets import sure_sign
from eqfree.drivers.branch.station import Miss, Station
from eqfree.drivers.large_systems.corrector import KrylovCorrector

MOST_SECANTS = 8
# Each attempt at an event whose interval is too wide halves the tolerance of its points.
MOST_ATTEMPTS = 4
# A secant's slope may be this far from the slope at the zero.
SLOPE_DOUBT = 1.5
# The secants end once interpolation errs by this share of the tolerances, without noise and with.
CLOSE = {False: 0.05, True: 0.25}
# As a share of the chord.
FIRST_SIDESTEP = 0.005

# A station's value, and its standard error.
Test = Callable[[Station], tuple[float, float]]


@attrs.frozen(eq=False)
class Sample:
    """A test at a station that lies at ``share`` of the chord."""

    share: float
    station: Station
    value: float
    error: float


@attrs.frozen(eq=False)
class Zero:
    """Where the parabola through three samples vanishes. The middle one is the latest.

    Attributes
    ----------
    share, doubt
        Its place along the chord, and the standard error that the samples' errors give that.
    line : (3,) array
        The samples' weights at the zero of a secant, whose gap from the parabola bounds its error.
    """

    samples: tuple[Sample, Sample, Sample]
    share: float
    doubt: float
    line: FloatArray

    @classmethod
    def of(cls, low: Sample, middle: Sample, high: Sample) -> "Zero":
        samples = low, middle, high
        shares, values, errors = np.transpose([(s.share, s.value, s.error) for s in samples])
        other = 0 if middle.value * high.value > 0 else 2
        slope = (values[other] - values[1]) / (shares[other] - shares[1])
        line = np.zeros(3)
        line[other] = values[1] / (values[1] - values[other])
        line[1] = 1 - line[other]
        weights = _parabola(shares, line @ shares)
        share = np.clip(line @ shares - weights @ values / slope, *sorted(shares[[1, other]]))
        doubt = SLOPE_DOUBT * np.linalg.norm(weights * errors) / abs(slope)
        return cls(samples, float(share), float(doubt), line)

    @property
    def station(self) -> Station:
        return self.samples[1].station

    def read(self, quantity: Callable[[Station], tuple[FloatArray, FloatArray]]) -> Estimate:
        """Interpolate a quantity, given with its standard error, to the zero."""
        shares = np.array([sample.share for sample in self.samples])
        values, errors = np.swapaxes([quantity(sample.station) for sample in self.samples], 0, 1)
        reach = NORMAL_QUANTILE * self.doubt
        here, *aside = (_parabola(shares, self.share + shift) for shift in (0, -reach, reach))
        along = np.abs((np.array(aside) - here) @ values).max(axis=0) / NORMAL_QUANTILE
        variance = here**2 @ errors**2 + along**2 + np.square((here - self.line) @ values)
        return Estimate.symmetric(here @ values, np.sqrt(variance))

    @property
    def point(self) -> Estimate:
        return self.read(lambda station: (station.point, station.across / NORMAL_QUANTILE))

    @property
    def roughness(self) -> FloatArray:
        """How far the parabola's point lies from the secant's, which closer samples would cut."""
        points = np.array([sample.station.point for sample in self.samples])
        return np.abs(self.point.value - self.line @ points)


def _parabola(nodes: FloatArray, at: float) -> FloatArray:
    """Return Lagrange's weights of three nodes."""
    one, other = np.roll(nodes, 1), np.roll(nodes, 2)
    return (at - one) * (at - other) / ((nodes - one) * (nodes - other))


def narrow_zero(
    corrector: KrylovCorrector, before: Station, after: Station, test: Test, singular: bool
) -> Zero:
    """Locate a test's zero to the parameter's tolerance; ``singular`` at a branch point."""
    wanted, stepper = corrector.tolerance[-1], before.local.stepper
    place = f"between {before.point[-1]:.6g} and {after.point[-1]:.6g}"
    for attempt in range(MOST_ATTEMPTS if stepper.noisy else 1):
        finer = attrs.evolve(
            corrector, tolerance=corrector.tolerance * 0.7 / 2**attempt, effort=4**attempt
        )
        if zero := _zero(finer, before, after, test, singular):
            if zero.point.half_width[-1] <= wanted:
                return zero
            place = f"= {zero.point[-1]}"
    raise ConvergenceError(
        f"An event lies at {stepper.parameter} {place}, but its interval does not narrow to "
        f"parameter_tol = {wanted:.2g}. Ask for a wider parameter_tol."
    )


def _zero(
    corrector: KrylovCorrector, before: Station, after: Station, test: Test, singular: bool
) -> Zero | None:
    """Sample ever nearer to the zero, between points of sure and opposite signs."""
    noisy = before.local.stepper.noisy
    low, high = Sample(0.0, before, *test(before)), Sample(1.0, after, *test(after))
    zero, aim = None, low.value / (low.value - high.value)
    # Noise is magnified without limit near a branch point, so the samples keep well to its sides.
    aside = float(singular and noisy)
    for _ in range(MOST_SECANTS):
        middle, width = (low.share + high.share) / 2, high.share - low.share
        share = aim if low.share < aim < high.share else middle
        share += math.copysign(min(aside, width / 3), middle - share)
        try:
            found = corrector.between(before, after, share)
        except ConvergenceError:
            found = Miss.VAGUE
        if isinstance(found, Miss):
            if aside >= width / 3:
                break
            aside = max(4 * aside, FIRST_SIDESTEP)
            continue
        sample = Sample(share, found, *test(found))
        zero = Zero.of(low, sample, high)
        close = (zero.roughness < CLOSE[noisy] * corrector.tolerance).all()
        if close or not sure_sign(sample.value, sample.error):
            break
        low, high = (low, sample) if sample.value * high.value > 0 else (sample, high)
        aim = zero.share
    return zero
