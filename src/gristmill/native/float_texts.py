"""Floats as the fewest digits that give them back, by Raffaello Giulietti's Schubfach method.

Arrow's cast does the same, but takes three times as long, and cannot join the numbers of a row.
"""

# mypy: disable-error-code="no-any-return"
from typing import Any

import numpy as np
import pyarrow as pa

from gristmill.native.arrow_buffers import from_buffers, read_only
from gristmill.native.bytes import append_bytes
from gristmill.native.indexing import Array, Bytes, Ints
from gristmill.native.jit import inlined, kernel
from gristmill.native.tens import MOST_POWER, TEN_HIGHS, TEN_LOWS, TEN_TWOS, TENS
from gristmill.native.vectors import high_product, highest_bit, load_word, store_word

uint64: Any = np.uint64

MINUS, PLUS, DOT, ZERO, LETTER_E = b"-+.0e"
DIGITS = 24  # Three words of them.
LONGEST = 25  # With its separator.
LEAST_PLAIN_POWER, MOST_PLAIN_POWER = -4, 15  # As Python has them.
NAN, INFINITY = (np.frombuffer(word, np.uint8) for word in (b"NaN", b"Infinity"))  # As Python's `json` has them.
# Fixed-point logarithms to the base ten, of 2 and of 4/3.
LOG_BITS, LOG_OF_TWO, LOG_OF_FOUR_THIRDS = 22, 1262611, 524031
ONE, TEN = uint64(1), uint64(10)


def joined_floats(values: Array, offsets: Ints, separator: str, *, keep_point: bool = False) -> pa.Array:
    """A text for each `values[offsets[i] : offsets[i + 1]]`. With `keep_point`, 1.0 is not written as 1."""
    values = np.ascontiguousarray(values, np.promote_types(values.dtype, np.float32))
    out, ends = np.frombuffer(pa.allocate_buffer(LONGEST * len(values) + 2 * DIGITS), np.uint8), np.zeros_like(offsets)
    bits, scratch = read_only(values.view(f"u{values.itemsize}")), np.empty(2 * DIGITS, np.uint8)
    _write_rows(bits, np.finfo(values.dtype).nmant, offsets, ord(separator), keep_point, scratch, out, ends)
    return from_buffers(pa.large_string(), ends, out[: ends[-1]])


@kernel
def _write_rows(
    bits: Array,
    fraction_bits: int,
    offsets: Ints,
    separator: int,
    keep_point: bool,
    scratch: Bytes,
    out: Bytes,
    ends: Ints,
) -> None:
    sign_bit = 8 * bits.itemsize - 1
    at, not_finite = 0, (1 << sign_bit - fraction_bits) - 1
    for row in range(len(offsets) - 1):
        for index in range(offsets[row], offsets[row + 1]):
            word: Any = np.int64(bits[uint64(index)])
            exponent, fraction = word >> fraction_bits & not_finite, word & (1 << fraction_bits) - 1
            is_nan = exponent == not_finite and fraction != 0
            out[uint64(at)] = MINUS
            at += word >> sign_bit & (not is_nan)
            if is_nan:
                at = append_bytes(out, at, NAN, 0, len(NAN))
            elif exponent == not_finite:
                at = append_bytes(out, at, INFINITY, 0, len(INFINITY))
            else:
                whole = uint64(fraction | (exponent > 0) << fraction_bits)
                two = max(exponent, 1) - not_finite // 2 - fraction_bits
                digits, power = _shortest(whole, two, fraction == 0 and exponent > 1) if whole else (whole, 0)
                at = _write(digits, power, keep_point, scratch, out, at)
            out[uint64(at)] = separator
            at += 1
        at -= at > ends[row]
        ends[row + 1] = at


@inlined
def _shortest(whole: Any, two: int, is_power_of_two: bool) -> tuple[Any, int]:
    """Digits and their power of ten, among all that round to `whole * 2 ** two`. It works in quarters."""
    power = (two * LOG_OF_TWO - is_power_of_two * LOG_OF_FOUR_THIRDS) >> LOG_BITS
    ten, quarters, is_odd = uint64(MOST_POWER - power), whole << uint64(2), whole & ONE
    shift = uint64(two + TEN_TWOS[ten] + 1)
    least = _scaled(ten, quarters - uint64(2 - is_power_of_two) << shift) + is_odd
    most = _scaled(ten, quarters + uint64(2) << shift) - is_odd
    middle = _scaled(ten, quarters << shift)
    digits, fewer = middle >> uint64(2), middle // uint64(40)
    down, up = least <= uint64(40) * fewer, uint64(40) * (fewer + ONE) <= most
    can_drop = (down != up) & (digits >= TEN)
    fewer += uint64(up)
    down, up = least <= digits << uint64(2), (digits + ONE) << uint64(2) <= most
    is_nearer_up = (middle & uint64(3)) + (digits & ONE) > uint64(2)
    digits += uint64(up & ~down | (up == down) & is_nearer_up)
    digits, power = digits + (fewer - digits) * uint64(can_drop), power + can_drop
    if digits % TEN == 0:
        for zeros in 8, 8, 4, 2, 1:
            if digits % TENS[zeros] == 0:
                digits, power = digits // TENS[zeros], power + zeros
    return digits, power


@inlined
def _scaled(ten: Any, value: Any) -> Any:
    """The top word of its product with a power of ten, made odd if anything was cut off."""
    carried = high_product(TEN_LOWS[ten] + ONE, value)
    rest = TEN_HIGHS[ten] * value + carried
    return high_product(TEN_HIGHS[ten], value) + uint64(rest < carried) | uint64(rest > ONE)


@inlined
def _write(digits: Any, power: int, keep_point: bool, scratch: Bytes, out: Bytes, at: int) -> int:
    count = (highest_bit(digits | ONE) + 1) * LOG_OF_TWO >> LOG_BITS
    count += digits >= TENS[uint64(count)]
    leading = count + power - 1
    is_plain = LEAST_PLAIN_POWER <= leading <= MOST_PLAIN_POWER
    places = -power if is_plain else count - 1
    if is_plain and power >= 0:
        places = int(keep_point)
        digits, count = digits * TENS[uint64(power + places)], count + power + places
    for word in range(3):
        store_word(scratch, 8 * word, _eight_digits(digits // TENS[16 - 8 * word] % TENS[8]))
    before = max(count - places, 1)
    _copy_digits(out, at, scratch, DIGITS - places - before)
    out[uint64(at + before)] = DOT
    _copy_digits(out, at + before + 1, scratch, DIGITS - places)
    at += before + places + (places > 0)
    if is_plain:
        return at
    out[uint64(at)], out[uint64(at + 1)], size = LETTER_E, MINUS if leading < 0 else PLUS, 2 + (abs(leading) > 99)
    store_word(out, at + 2, _eight_digits(uint64(abs(leading))) >> uint64(64 - 8 * size))
    return at + 2 + size


@inlined
def _copy_digits(out: Bytes, at: int, scratch: Bytes, start: int) -> None:
    """All that there can be. What follows is written over the spare ones."""
    for word in range(0, DIGITS, 8):
        store_word(out, at + word, load_word(scratch, start + word))


@inlined
def _eight_digits(number: Any) -> Any:
    """It is halved into two numbers of four digits, four of two, and eight of one, with products for divisions."""
    fours = number // uint64(10_000) | number % uint64(10_000) << uint64(32)
    upper = fours * uint64(10486) >> uint64(20) & uint64(0x0000007F0000007F)
    twos = upper | (fours - uint64(100) * upper) << uint64(16)
    upper = twos * uint64(103) >> uint64(10) & uint64(0x000F000F000F000F)
    return upper | (twos - TEN * upper) << uint64(8) | uint64(0x0101010101010101 * ZERO)
