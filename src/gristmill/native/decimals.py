"""The usual spellings of a number, such as -12.5 or 1.25e-07, read eight digits at a time and rounded exactly."""

# mypy: disable-error-code="no-any-return"
from typing import Any

import numpy as np

from gristmill.native.indexing import Bytes
from gristmill.native.jit import inlined
from gristmill.native.tens import MOST_POWER, TEN_HIGHS, TEN_TWOS, TENS
from gristmill.native.vectors import BLOCK, high_product, highest_bit, in_range, load_word, lowest_bit

uint64: Any = np.uint64

UNUSUAL, WHOLE, FRACTIONAL = range(3)
PLUS, MINUS, DOT, ZERO, NINE, LETTER_E = b"+-.09e"
MOST_WHOLE_DIGITS = 15  # A float64 holds them all.
MOST_DIGITS = 19  # A uint64 holds them all.
LONGEST = 40
FLOAT_DIGITS = 17  # Programs print a float64 with up to this many; with an exponent, a few more.
FEW_PLACES = 12
MANTISSA_BITS, EXPONENT_BIAS = 52, 1023


@inlined
def read_decimal(data: Bytes, start: int, stop: int) -> tuple[int, bool, Any, int]:
    """Its kind, whether it is negative, its digits as one number, and their power of ten.

    UNUSUAL is whatever needs a closer look, such as 007, more digits than a float keeps, or the last few in `data`.
    """
    if stop - start > LONGEST or start + BLOCK >= len(data):
        return UNUSUAL, False, uint64(0), 0
    negative = data[uint64(start)] == MINUS
    start += negative
    others, size = ~in_range(data, start, ZERO, NINE), stop - start
    whole = min(lowest_bit(others), size)
    usual = (whole <= MOST_WHOLE_DIGITS) & ((whole < 2) | (data[uint64(start)] != ZERO))
    value = _with_digits(uint64(0), data, start, min(whole, MOST_WHOLE_DIGITS))
    if whole == size:
        return WHOLE * (usual & (whole > 0)), negative, value, 0
    places = min(lowest_bit(others >> uint64(whole + 1)), size - whole - 1)
    if not (usual and data[uint64(start + whole)] == DOT and places):
        return UNUSUAL, False, uint64(0), 0
    first, end = start + whole + 1, start + whole + 1 + places
    if whole + places > MOST_DIGITS:
        while not value and first < end and data[uint64(first)] == ZERO:
            first += 1
        if value or end - first > MOST_DIGITS:
            return UNUSUAL, False, uint64(0), 0
    value = _with_digits(value, data, first, end - first)
    if end == stop:
        return FRACTIONAL * (value < TENS[FLOAT_DIGITS]), negative, value, -places
    sign, tens, ones = data[uint64(end + 1)], data[uint64(end + 2)], data[uint64(end + 3)]
    usual = stop - end == 4 and data[uint64(end)] | 32 == LETTER_E and (sign == PLUS or sign == MINUS)  # noqa: SIM109
    usual = usual and ZERO <= tens <= NINE and ZERO <= ones <= NINE
    power = 10 * int(np.int64(tens)) + int(np.int64(ones)) - 11 * ZERO
    return FRACTIONAL * usual, negative, value, (-power if sign == MINUS else power) - places


@inlined
def _with_digits(value: Any, data: Bytes, at: int, count: int) -> Any:
    """Of up to 24. The choice is the same for nearly all numbers in a column, where a loop's length would not be."""
    if count > 8:
        second = min(count - 8, 8)
        value = _with_few(_with_few(value, data, at, 8), data, at + 8, second)
        at, count = at + 8 + second, count - 8 - second
    return _with_few(value, data, at, count)


@inlined
def _with_few(value: Any, data: Bytes, at: int, count: int) -> Any:
    half = uint64(32 - 4 * count)  # In two steps, since a shift by 64 is undefined.
    return value * TENS[uint64(count)] + _eight_digits(load_word(data, at) << half << half)


@inlined
def _eight_digits(word: Any) -> Any:
    """Neighbours are joined into numbers of two digits, then of four, then of eight."""
    word = (word & uint64(0x0F0F0F0F0F0F0F0F)) * uint64(10 << 8 | 1) >> uint64(8)
    word = (word & uint64(0x00FF00FF00FF00FF)) * uint64(100 << 16 | 1) >> uint64(16)
    return (word & uint64(0x0000FFFF0000FFFF)) * uint64(10_000 << 32 | 1) >> uint64(32)


@inlined
def nearest_float(digits: Any, power: int) -> float:
    """To `digits * 10 ** power`; or NaN in the one case in 700 that lies too near the middle between two floats."""
    if -FEW_PLACES <= power <= 0 and digits <= uint64(2 << MANTISSA_BITS):
        return np.int64(digits) / np.int64(TENS[uint64(-power)])  # Both are exact as floats, so it rounds once.
    if not digits:
        return 0.0
    shift, ten = 63 - highest_bit(digits), uint64(power + MOST_POWER)
    product = high_product(digits << uint64(shift), TEN_HIGHS[ten])  # Short of the truth by less than 2.
    dropped = highest_bit(product) - MANTISSA_BITS
    half = uint64(1) << uint64(dropped - 1)
    rest = product & (half + half - uint64(1))
    if half - rest <= uint64(1):
        return np.nan
    exponent = TEN_TWOS[ten] + 1 - shift + dropped + MANTISSA_BITS + EXPONENT_BIAS
    # The mantissa's leading bit adds one to the exponent, and so does a carry out of it.
    bits = (uint64(exponent - 1) << uint64(MANTISSA_BITS)) + (product >> uint64(dropped)) + uint64(rest > half)
    return uint64(bits).view(np.float64)
