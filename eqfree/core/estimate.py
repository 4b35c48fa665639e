"""An uncertain number, or an array of them."""

import math
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import BoolArray, FloatArray

NORMAL_QUANTILE = 1.959963984540054


def _frozen_floats(values: ArrayLike) -> FloatArray:
    array = np.array(values, dtype=np.float64)
    array.flags.writeable = False
    return array[()]


def _array_field() -> Any:
    return attrs.field(converter=_frozen_floats, eq=attrs.cmp_using(np.array_equal))


@attrs.frozen
class Estimate:
    """A value with its standard error and 95% interval, all of one shape.

    Indexing gives the Estimate of the chosen entries.

    Attributes
    ----------
    value, stderr
        The standard error includes any bias that was measured.
    low, high
        The ends of the interval, which may be lopsided.
    """

    value: FloatArray = _array_field()
    stderr: FloatArray = _array_field()
    low: FloatArray = _array_field()
    high: FloatArray = _array_field()

    @classmethod
    def symmetric(
        cls, value: ArrayLike, stderr: ArrayLike, quantile: ArrayLike = NORMAL_QUANTILE
    ) -> Self:
        """Build the interval ``value`` plus or minus ``quantile`` standard errors."""
        centre, error = np.broadcast_arrays(value, stderr)
        reach = np.multiply(quantile, error)
        return cls(centre, error, centre - reach, centre + reach)

    @classmethod
    def unknown(cls, shape: tuple[int, ...]) -> Self:
        """Build the Estimate of something not measured: NaN, in an interval without limits."""
        endless = np.full(shape, np.inf)
        return cls(np.full(shape, np.nan), endless, -endless, endless)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of each of the four arrays."""
        return self.value.shape

    @property
    def half_width(self) -> FloatArray:
        """Half the length of the interval, which is what a driver's ``tol`` bounds."""
        return (self.high - self.low) / 2

    def covers(self, truth: ArrayLike) -> BoolArray:
        """Say, entry by entry, whether the interval holds ``truth``."""
        return np.less_equal(self.low, truth) & np.less_equal(truth, self.high)

    def clipped(self, low: ArrayLike, high: ArrayLike) -> Self:
        """Return the value and the interval, brought within these bounds."""
        value, lower, upper = np.clip([self.value, self.low, self.high], low, high)
        return type(self)(value, self.stderr, lower, upper)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.value[index], self.stderr[index], self.low[index], self.high[index])

    def __str__(self) -> str:
        if self.shape:
            entries = [str(self[index]) for index in range(self.shape[0])]
            return entries[0] if len(entries) == 1 else f"({', '.join(entries)})"
        numbers = [float(part) for part in (self.value, self.low, self.high)]
        value, low, high = _to_common_place(numbers, float(self.half_width))
        return f"{value} [{low}, {high}]"


def _to_common_place(numbers: list[float], width: float) -> list[str]:
    """Print numbers down to the second significant digit of ``width``."""
    if not 0 < width < math.inf:
        return [f"{number:.6g}" for number in numbers]
    decimals = 1 - math.floor(math.log10(width))
    exponent = math.floor(math.log10(max(map(abs, numbers))))
    if -4 <= exponent < 7:
        return [f"{number:.{min(max(decimals, 0), 16)}f}" for number in numbers]
    return [f"{number:.{min(max(exponent + decimals, 1), 16)}e}" for number in numbers]
