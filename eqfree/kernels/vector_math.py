"""Elementary functions without branches or library calls, so that loops over them vectorise.

Each reduces its argument to a short range and sums a Taylor series there. Results are within a
few units in the last place of libm's, and follow IEEE 754 for NaN, infinities and zeros.
"""

import math

import numpy as np
from numpy import uint64

from eqfree.core.arrays import FloatArray
from eqfree.kernels.intrinsics import bits_float, float_bits, fma, horner, nearest_whole, select
from eqfree.kernels.jit import inline

LN2 = math.log(2)
LN2_REST = 2.3190468138462996e-17  # ln 2 less its nearest float
MANTISSA_BITS = uint64(52)
SIGN_BIT = uint64(1 << 63)
SMALLEST_NORMAL = 2.0**-1022
# Adding this to a small whole float puts its value, as an integer, in the low bits.
INTEGER_SHIFT = 1.5 * 2.0**52
INTEGER_SHIFT_BITS = np.float64(INTEGER_SHIFT).view(uint64)
SQRT_HALF_BITS = np.float64(math.sqrt(0.5)).view(uint64)
ONE_BITS = np.float64(1.0).view(uint64)

EXPM1_SERIES = tuple(1 / math.factorial(k) for k in range(2, 14))
ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(1, 11))
SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(1, 8))
COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(9))


def _quarter_turn_table() -> FloatArray:
    """For each float exponent e, give 2^e (2/pi) modulo 2^54 as a sum of two floats.

    Times a mantissa in [1, 2), the dropped multiples of 2^54 are whole turns (Payne and Hanek).
    """
    bits = 1200
    pi = 0
    for weight, base in ((16, 5), (-4, 239)):  # Machin's formula
        term, order = (1 << bits) // base, 1
        while term:
            pi += weight * (-1) ** (order // 2) * (term // order)
            term, order = term // base**2, order + 2
    two_over_pi = (2 << 2 * bits) // pi
    fraction = 120
    rows = []
    for exponent in range(1025):
        fixed = (two_over_pi >> (bits - exponent - fraction)) % (1 << (54 + fraction))
        rows.append((float(fixed), float(fixed - int(float(fixed)))))
    return np.ldexp(np.array(rows), -fraction).ravel()


QUARTER_TURNS = _quarter_turn_table()


@inline
def _power_of_two(whole: float) -> float:
    return bits_float(float_bits(whole + (INTEGER_SHIFT + 1023)) << MANTISSA_BITS)


@inline
def _split_exponential(x: float, rest: float) -> tuple[float, float]:
    """Write exp(x + rest) as 2^k (1 + m), and return k and m."""
    doublings = nearest_whole(x * (1 / LN2))
    small = fma(doublings, -LN2, x) + fma(doublings, -LN2_REST, rest)
    return doublings, fma(small * small, horner(small, EXPM1_SERIES), small)


@inline
def _exp_of_sum(x: float, rest: float) -> float:
    saturated = abs(x) > 800.0
    doublings, excess = _split_exponential(
        select(saturated, math.copysign(800.0, x), x), select(saturated, 0.0, rest)
    )
    # Two factors, since one power of two could overflow, or miss the subnormal range.
    half = nearest_whole(0.5 * doublings)
    return (1.0 + excess) * _power_of_two(half) * _power_of_two(doublings - half)


@inline
def exp(x: float) -> float:
    return _exp_of_sum(x, 0.0)


@inline
def tanh(x: float) -> float:
    doublings, excess = _split_exponential(2.0 * select(abs(x) > 20.0, 20.0, abs(x)), 0.0)
    scale = _power_of_two(doublings)
    grown = fma(scale, excess, scale - 1.0)
    return math.copysign(grown / (grown + 2.0), x)


@inline
def _split_logarithm(x: float) -> tuple[float, float]:
    """Write a positive normal x as 2^k m, with m near 1, and return k and log m."""
    biased = (float_bits(x) + (ONE_BITS - SQRT_HALF_BITS)) >> MANTISSA_BITS
    mantissa = bits_float(float_bits(x) - (biased << MANTISSA_BITS) + ONE_BITS)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    doublings = bits_float(biased | INTEGER_SHIFT_BITS) - (INTEGER_SHIFT + 1023)
    return doublings, ratio * fma(square, horner(square, ATANH_SERIES), 2.0)


@inline
def log_of_normal(x: float) -> float:
    """Take the logarithm of a float that is known to be positive, finite and not subnormal."""
    doublings, fraction = _split_logarithm(x)
    return fma(doublings, LN2, fraction)


@inline
def _log_as_sum(x: float) -> tuple[float, float]:
    """Return log x and what rounding it lost."""
    subnormal = x < SMALLEST_NORMAL
    doublings, fraction = _split_logarithm(select(subnormal, x * 2.0**54, x))
    doublings -= select(subnormal, 54.0, 0.0)
    total = fma(doublings, LN2, fraction)
    rest = fma(doublings, LN2_REST, fma(doublings, LN2, -total) + fraction)
    special = select(x == 0.0, -math.inf, select(x < 0.0, math.nan, x))
    ordinary = (x > 0.0) & (x < math.inf)
    return select(ordinary, total, special), select(ordinary, rest, 0.0)


@inline
def log(x: float) -> float:
    total, rest = _log_as_sum(x)
    return total + rest


@inline
def power(x: float, y: float) -> float:
    logarithm, rest = _log_as_sum(abs(x))
    product = y * logarithm
    size = _exp_of_sum(product, fma(y, rest, fma(y, logarithm, -product)))
    whole = nearest_whole(y) == y
    odd = whole & (nearest_whole(0.5 * y) != 0.5 * y)
    signed = select(odd, math.copysign(size, x), size)
    complex_root = (x < 0.0) & (x > -math.inf) & (not whole)
    one = (y == 0.0) | (x == 1.0) | ((x == -1.0) & (abs(y) == math.inf))
    return select(one, 1.0, select(complex_root, math.nan, signed))


@inline
def sine_and_cosine(angle: float) -> tuple[float, float]:
    """Return both for an angle within pi/4 of zero."""
    square = angle * angle
    return fma(angle * square, horner(square, SINE_SERIES), angle), horner(square, COSINE_SERIES)


@inline
def _turned_sine(size: float, extra_quarters: float) -> float:
    """Return the sine of a non-negative angle plus a whole number of quarter turns."""
    exponent = max(float_bits(size) >> MANTISSA_BITS, uint64(1023)) - uint64(1023)
    mantissa = bits_float(float_bits(size) - (exponent << MANTISSA_BITS))
    leading = QUARTER_TURNS[exponent + exponent]
    trailing = QUARTER_TURNS[exponent + exponent + uint64(1)]
    product = mantissa * leading
    rest = fma(mantissa, trailing, fma(mantissa, leading, -product))
    within_turn = fma(nearest_whole(0.25 * product), -4.0, product)
    quarters = nearest_whole(within_turn + rest)
    sine, cosine = sine_and_cosine(((within_turn - quarters) + rest) * (math.pi / 2))
    quadrant = float_bits(quarters + (extra_quarters + INTEGER_SHIFT))
    value = select(quadrant & uint64(1) != 0, cosine, sine)
    signed = bits_float(float_bits(value) ^ ((quadrant << uint64(62)) & SIGN_BIT))
    return select(size < math.inf, signed, math.nan)


@inline
def sin(x: float) -> float:
    return bits_float(float_bits(_turned_sine(abs(x), 0.0)) ^ (float_bits(x) & SIGN_BIT))


@inline
def cos(x: float) -> float:
    return _turned_sine(abs(x), 1.0)


@inline
def tan(x: float) -> float:
    return sin(x) / cos(x)
