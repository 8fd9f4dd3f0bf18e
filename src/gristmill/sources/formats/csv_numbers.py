"""Which types a column of text can take without losing anything, and converting it."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gristmill.native import decimals
from gristmill.native.arrow_buffers import buffers_of
from gristmill.native.bytes import SPACE, TAB, append_bytes, skip_blanks
from gristmill.native.indexing import Array, Bytes, Ints
from gristmill.native.jit import helper, inlined, kernel
from gristmill.sources.files import new_bytes

# A column's *fit* has a bit for each reading that suits every one of its values.
EMPTY, BOOLEAN = 1, 2
WORDS = 4  # Nothing but nan and inf, which are numbers only among other numbers.
INTEGER, POINT = 8, 16  # 1234.5
GROUPED_INTEGER, GROUPED = 32, 64  # 1,234.5
COMMA_INTEGER, COMMA = 128, 256  # 1.234,5
BARE = 512  # Arrow can cast it as it stands.
INTEGERS, REALS = INTEGER | GROUPED_INTEGER | COMMA_INTEGER, POINT | GROUPED | COMMA
NUMERIC = INTEGERS | REALS
READINGS = EMPTY | BOOLEAN | WORDS | NUMERIC
EVERYTHING = READINGS | BARE

# What `_number` finds: an int64 holds it, a float64 holds it, and it has characters that Arrow does not take.
WHOLE, REAL, DRESSED = 1, 2, 4
LARGEST_EXPONENT = 308
PLUS, MINUS, DOT, COMMA_BYTE, ZERO = b"+-.,0"
NO_SEPARATOR = -1
TRUE, FALSE, NAN, INF, INFINITY = (
    int.from_bytes(word.encode()) for word in ("true", "false", "nan", "inf", "infinity")
)
NO_BREAK_SPACE, NARROW_SPACE, MINUS_SIGN = (int.from_bytes(mark.encode()) for mark in "\u00a0\u202f\u2212")


def fit_of(column: pa.Array, fit: int = EVERYTHING) -> int:
    return _fit(*buffers_of(column), fit)


def type_for(reading: int) -> pa.DataType:
    if reading & NUMERIC:
        return pa.int64() if reading & INTEGERS else pa.float64()
    return pa.bool_() if reading == BOOLEAN else pa.large_string()


def plain(column: pa.Array, reading: int) -> pa.Array:
    """Trimmed, null where empty, and with its numbers as Arrow's casts want them."""
    data, offsets = buffers_of(column)
    marks = DOT, COMMA_BYTE if reading & (GROUPED | GROUPED_INTEGER) else NO_SEPARATOR
    marks = (COMMA_BYTE, DOT) if reading & (COMMA | COMMA_INTEGER) else marks
    text, ends = new_bytes(int(offsets[-1] - offsets[0])), np.zeros(len(offsets), np.int64)
    _write_plain(data, offsets, *marks, text, ends)
    buffers = np.packbits(ends[1:] > ends[:-1], bitorder="little"), ends, text
    return pa.Array.from_buffers(pa.large_string(), len(column), [pa.py_buffer(buffer) for buffer in buffers])


def converted(column: pa.Array, reading: int) -> pa.Array | None:
    """None unless every value has this reading."""
    if reading not in (INTEGER, POINT):
        return _converted_with_care(column, reading)
    values, rows = new_bytes(8 * len(column)).view(np.int64), new_bytes(8 * len(column)).view(np.int64)
    valid = np.ones(len(column), np.bool_)
    unusual = rows[: _read_usual(*buffers_of(column), reading == INTEGER, values, values.view(np.float64), valid, rows)]
    if (rest := _converted_with_care(column.take(unusual), reading)) is None:
        return None
    valid[unusual] = rest.is_valid().to_numpy(zero_copy_only=False)
    values[unusual] = rest.view(pa.int64()).fill_null(0).to_numpy()
    bitmap = None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(type_for(reading), len(column), [bitmap, pa.py_buffer(values)])


def _converted_with_care(column: pa.Array, reading: int) -> pa.Array | None:
    fit = fit_of(column, reading | BARE)
    if not fit & reading:
        return None
    if reading in (EMPTY, WORDS):
        return column
    return (column if fit & BARE and reading <= POINT else plain(column, reading)).cast(type_for(reading))


@kernel
def _read_usual(
    data: Bytes, offsets: Ints, only_whole: bool, integers: Ints, floats: Array, valid: Array, unusual: Ints
) -> int:
    """Lists the rows that it leaves, and returns their number."""
    count = 0
    for row in range(np.uint64(len(offsets) - 1)):
        start, stop = offsets[row], offsets[row + np.uint64(1)]
        kind, negative, digits, power = decimals.read_decimal(data, start, stop)
        sign = 1 - 2 * negative
        if start == stop:
            integers[row], valid[row] = 0, False
        elif only_whole and kind == decimals.WHOLE:
            integers[row] = sign * np.int64(digits)
        else:
            floats[row] = value = sign * decimals.nearest_float(digits, power) if kind and not only_whole else np.nan
            if value != value:
                unusual[count], count = row, count + 1
    return count


@kernel
def _fit(data: Bytes, offsets: Ints, fit: int) -> int:
    for row in range(len(offsets) - 1):
        kind = decimals.read_decimal(data, offsets[row], offsets[row + 1])[0]
        if kind == decimals.WHOLE or (kind and not fit & (COMMA | COMMA_INTEGER)):
            fit &= BARE | POINT | GROUPED | (INTEGERS | COMMA) * (kind == decimals.WHOLE)
            if not fit & READINGS:
                return 0
            continue
        start, stop = _trimmed(data, offsets[row], offsets[row + 1])
        if start == stop or stop - start < offsets[row + 1] - offsets[row]:
            fit &= ~BARE
        if start < stop:
            fit &= _fit_value(data, start, stop, fit)
        if not fit & READINGS:
            return 0
    return fit


@kernel
def _write_plain(
    data: Bytes, offsets: NDArray[np.int64], mark: int, separator: int, text: Bytes, ends: NDArray[np.int64]
) -> None:
    filled = 0
    for row in range(len(offsets) - 1):
        start, stop = _trimmed(data, offsets[row], offsets[row + 1])
        if start < stop and _number(data, start, stop, mark, separator):
            if _three_bytes(data, start, stop) == MINUS_SIGN:
                text[filled], filled = MINUS, filled + 1
            for at in range(start + (data[start] == PLUS), stop):
                text[filled] = DOT if data[at] == mark else data[at]
                filled += data[at] != separator and data[at] < 128
        else:
            filled = append_bytes(text, filled, data, start + (stop - start > 1 and data[start] == PLUS), stop)
        ends[row + 1] = filled


@inlined
def _trimmed(data: Bytes, start: int, stop: int) -> tuple[int, int]:
    start = skip_blanks(data, start, stop)
    while stop > start and (data[np.uint64(stop - 1)] == SPACE or data[np.uint64(stop - 1)] == TAB):
        stop -= 1
    return start, stop


@inlined
def _fit_value(data: Bytes, start: int, stop: int, wanted: int) -> int:
    found = _number(data, start, stop, DOT, NO_SEPARATOR)
    fit = _readings(found, INTEGERS, POINT | GROUPED | COMMA * (found & WHOLE))
    if not found and wanted & (GROUPED | GROUPED_INTEGER):
        fit |= _readings(_number(data, start, stop, DOT, COMMA_BYTE), GROUPED_INTEGER, GROUPED)
    if not found & WHOLE and wanted & (COMMA | COMMA_INTEGER):
        fit |= _readings(_number(data, start, stop, COMMA_BYTE, DOT), COMMA_INTEGER, COMMA)
    return (fit or _fit_word(data, start, stop)) | BARE * (not found & DRESSED and data[np.uint64(start)] != PLUS)


@inlined
def _readings(found: int, whole: int, real: int) -> int:
    return (whole if found & WHOLE else 0) | (real if found & REAL else 0)


@helper
def _fit_word(data: Bytes, start: int, stop: int) -> int:
    first, word = start + (data[start] == MINUS or data[start] == PLUS), 0
    for at in range(first, stop if stop - first <= 8 else first):
        word = word << 8 | int(np.int64(data[at])) | 32
    if word == NAN or word == INF or word == INFINITY:  # noqa: SIM109
        return WORDS | REALS
    return BOOLEAN * (first == start and (word == TRUE or word == FALSE))  # noqa: SIM109


@helper
def _number(data: Bytes, start: int, stop: int, mark: int, separator: int) -> int:
    """Zero for 02134 and +4930123456 too, which are names. No-break spaces may always part the thousands."""
    lead = _byte(data, start, stop)
    found = DRESSED * (lead > 127 and _three_bytes(data, start, stop) == MINUS_SIGN)
    first = at = start + (3 if found else lead == MINUS or lead == PLUS)  # noqa: SIM109
    value, digits, group_from = np.uint64(0), 0, 0
    while True:
        while _is_digit(_byte(data, at, stop)):
            value, digits, at = value * np.uint64(10) + np.uint64(_byte(data, at, stop) - ZERO), digits + 1, at + 1
        gap = _separator_length(data, at, stop, separator)
        if (digits - group_from != 3) if group_from else (gap and not 0 < digits <= 3):
            return 0
        if not gap:
            break
        found, group_from, at = DRESSED, digits, at + gap
    if (digits > 1 and data[first] == ZERO) or digits > 19:
        return 0
    exact = bool(value <= np.uint64(1 << 53))
    if at == stop:
        sound = digits > 0 and (lead != PLUS or digits <= 3) and value < np.uint64(1 << 63)
        return found | WHOLE | REAL * exact if sound else 0
    significant = counted = digits if value else 0
    if _byte(data, at, stop) == mark:
        at += 1
        while _is_digit(_byte(data, at, stop)):
            nonzero = _byte(data, at, stop) != ZERO
            digits, counted, at = digits + 1, counted + (counted > 0 or nonzero), at + 1
            significant = counted if nonzero else significant
    if not digits or not exact or significant > decimals.FLOAT_DIGITS + 4 * (at < stop):
        return 0
    return found | REAL if at == stop or _is_exponent(data, at, stop) else 0


@inlined
def _separator_length(data: Bytes, at: int, stop: int, separator: int) -> int:
    byte = _byte(data, at, stop)
    if byte < 128:
        return int(byte == separator)
    following = _three_bytes(data, at, stop)
    return 3 if following == NARROW_SPACE else 2 * (following >> 8 == NO_BREAK_SPACE)


@inlined
def _is_exponent(data: Bytes, at: int, stop: int) -> bool:
    first = at + 1 + (at + 1 < stop and (data[at + 1] == MINUS or data[at + 1] == PLUS))
    value = 0
    for place in range(first, min(stop, first + 4)):
        value = 10 * value + int(np.int64(data[place])) - ZERO if _is_digit(data[place]) else LARGEST_EXPONENT
    return bool(data[at] | 32 == ord("e")) and first < stop <= first + 4 and value < LARGEST_EXPONENT


@inlined
def _three_bytes(data: Bytes, at: int, stop: int) -> int:
    return _byte(data, at, stop) << 16 | _byte(data, at + 1, stop) << 8 | _byte(data, at + 2, stop)


@inlined
def _byte(data: Bytes, at: int, stop: int) -> int:
    return int(np.int64(data[np.uint64(at)])) if at < stop else 0


@inlined
def _is_digit(byte: int) -> bool:
    return ZERO <= byte <= ZERO + 9
