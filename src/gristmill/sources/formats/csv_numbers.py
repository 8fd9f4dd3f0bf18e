"""Which types a column of text can take without losing anything, and converting it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gristmill.native.bytes import SPACE, Bytes, skip_blanks
from gristmill.native.jit import helper, inlined, kernel
from gristmill.sources.names import buffers_of

# A column's *fit* has a bit for each reading that suits every one of its values.
EMPTY, BOOLEAN, INTEGER = 1, 2, 4
POINT = 8  # 1234.5
GROUPED, GROUPED_INTEGER = 16, 32  # 1,234.5
COMMA, COMMA_INTEGER = 64, 128  # 1.234,5
BARE = 256  # Arrow can cast it as it stands.
NUMERIC = INTEGER | POINT | GROUPED | GROUPED_INTEGER | COMMA | COMMA_INTEGER
READINGS = EMPTY | BOOLEAN | NUMERIC
EVERYTHING = READINGS | BARE

MISSING_WORDS = ["", "NA", "N/A", "#N/A", "n/a", "null", "NULL", "None", "NaN", "nan", "?", "-"]
FLOAT_DIGITS = 17  # Programs print a float64 with up to this many; with an exponent, a few more.
LARGEST_EXPONENT = 308
PLUS, MINUS, DOT, COMMA_BYTE, ZERO = b"+-.,0"
TRUE, FALSE = (int.from_bytes(word, "big") for word in (b"true", b"false"))


def fit_of(column: pa.ChunkedArray, fit: int = EVERYTHING) -> int:
    for chunk in column.chunks:
        fit = _fit(*buffers_of(chunk), fit)
    return fit


def type_for(reading: int) -> pa.DataType:
    if reading & NUMERIC:
        return pa.int64() if reading & (INTEGER | GROUPED_INTEGER | COMMA_INTEGER) else pa.float64()
    return pa.bool_() if reading == BOOLEAN else pa.large_string()


def plain(column: pa.ChunkedArray, reading: int, missing: list[str]) -> pa.ChunkedArray:
    """The same values as Arrow's casts want them."""
    column = pc.utf8_ltrim(pc.utf8_trim(column, " \t"), "+")
    column = pc.if_else(pc.is_in(column, pa.array(missing, column.type)), pa.scalar(None, column.type), column)
    if reading & (GROUPED | GROUPED_INTEGER):
        return pc.replace_substring(column, ",", "")
    if reading & (COMMA | COMMA_INTEGER):
        return pc.replace_substring(pc.replace_substring(column, ".", ""), ",", ".")
    return column


@kernel
def _fit(data: Bytes, offsets: NDArray[np.int64], fit: int) -> int:
    for row in range(len(offsets) - 1):
        start, stop = skip_blanks(data, offsets[row], offsets[row + 1]), offsets[row + 1]
        while stop > start and data[stop - 1] == SPACE:
            stop -= 1
        if start == stop or stop - start < offsets[row + 1] - offsets[row] or data[start] == PLUS:
            fit &= ~BARE
        if start < stop:
            fit &= _fit_value(data, start, stop, fit) | BARE
        if not fit & READINGS:
            return 0
    return fit


@inlined
def _fit_value(data: Bytes, start: int, stop: int, wanted: int) -> int:
    integer, real = _number(data, start, stop, DOT, -1)
    fit = integer * (INTEGER | GROUPED_INTEGER | COMMA_INTEGER) | real * (POINT | GROUPED) | (integer and real) * COMMA
    if not integer and not real and wanted & GROUPED:
        whole, real = _number(data, start, stop, DOT, COMMA_BYTE)
        fit |= whole * GROUPED_INTEGER | real * GROUPED
    if not integer and wanted & COMMA:
        whole, real = _number(data, start, stop, COMMA_BYTE, DOT)
        fit |= whole * COMMA_INTEGER | real * COMMA
    if not fit and stop - start <= 5:
        word = 0
        for at in range(start, stop):
            word = word << 8 | int(np.int64(data[at])) | 32
        fit = BOOLEAN * (word == TRUE or word == FALSE)  # noqa: SIM109
    return fit


@helper
def _number(data: Bytes, start: int, stop: int, mark: int, separator: int) -> tuple[bool, bool]:
    """Whether an int64 holds it, and whether a float64 does. Not so for 02134 or +4930123456, which are names."""
    first = at = start + (data[start] == MINUS or data[start] == PLUS)
    value, digits, in_group, grouped = np.uint64(0), 0, 0, False
    while at < stop and (_is_digit(data[at]) or data[at] == separator):
        if data[at] != separator:
            value, digits, in_group = value * np.uint64(10) + np.uint64(data[at] - ZERO), digits + 1, in_group + 1
        elif in_group == 3 or (not grouped and 0 < in_group < 3):
            in_group, grouped = 0, True
        else:
            return False, False
        at += 1
    if (grouped and in_group != 3) or (digits > 1 and data[first] == ZERO) or digits > 19:
        return False, False
    if at == stop:
        sound = digits > 0 and (data[start] != PLUS or digits <= 3)
        return sound and value < np.uint64(1 << 63), sound and value <= np.uint64(1 << 53)
    significant = counted = digits if value else 0
    if data[at] == mark:
        at += 1
        while at < stop and _is_digit(data[at]):
            digits, counted = digits + 1, counted + (counted > 0 or data[at] != ZERO)
            significant = counted if data[at] != ZERO else significant
            at += 1
    if at == stop:
        return False, digits > 0 and significant <= FLOAT_DIGITS
    return False, digits > 0 and significant <= FLOAT_DIGITS + 4 and _is_exponent(data, at, stop)


@inlined
def _is_exponent(data: Bytes, at: int, stop: int) -> bool:
    first = at + 1 + (at + 1 < stop and (data[at + 1] == MINUS or data[at + 1] == PLUS))
    value = 0
    for place in range(first, min(stop, first + 4)):
        value = 10 * value + int(np.int64(data[place])) - ZERO if _is_digit(data[place]) else LARGEST_EXPONENT
    return bool(data[at] | 32 == ord("e")) and first < stop <= first + 4 and value < LARGEST_EXPONENT


@inlined
def _is_digit(byte: int) -> bool:
    return ZERO <= byte <= ZERO + 9
