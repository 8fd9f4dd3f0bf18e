"""Cutting delimited text into records and cells.

Arrow's reader cannot tell a record's line, and takes an unclosed quote to run to the end of the file.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gristmill.native.arrow_buffers import from_buffers, read_only
from gristmill.native.bytes import CR, LF, SPACE, TAB, append_bytes, count_any, find_any, line_end, past_line_end
from gristmill.native.indexing import Bytes, Ints
from gristmill.native.jit import helper, inlined, kernel
from gristmill.native.vectors import BLOCK, append_positions, first_bits, in_range, load_word, lowest_bit, store_pair
from gristmill.sources.files import new_bytes

WORD = 8
NONE = -1
# In place of a number of cells.
BLANK, STRAY_QUOTE, OPEN_QUOTE = 0, -1, -2


class Dialect(NamedTuple):
    delimiter: int
    quote: int = ord('"')
    escape: int = NONE  # It counts only inside quotes, and before a quote or itself.
    padded: bool = False  # Spaces follow each delimiter.


class Records(NamedTuple):
    starts: Ints  # With one more at the end.
    lines: Ints  # Likewise. From 1.
    widths: Ints
    firsts: Ints  # Where each one's cells begin in `bounds`.
    bounds: NDArray[np.uint32]  # A cell lies between two neighbours, with one byte more for what ends it.


def scan(data: Bytes, dialect: Dialect) -> Records:
    data = read_only(data)
    most, delimiters = (count + 2 for count in _count_ends(data, dialect.delimiter))
    starts, lines, widths, firsts = new_bytes(32 * most).view(np.int64).reshape(4, most)
    records = Records(starts, lines, widths, firsts, new_bytes(4 * (delimiters + 2 * most + BLOCK)).view(np.uint32))
    count = _scan(data, dialect, records)
    return Records(starts[: count + 1], lines[: count + 1], widths[:count], firsts[:count], records.bounds)


def next_record(data: Bytes, start: int, dialect: Dialect) -> int | None:
    """`data` must begin with a record, and is not the end of its file."""
    return _next_record(read_only(data), start, dialect, np.empty(0, np.uint32)) or None


def cells_of(data: Bytes, dialect: Dialect, records: Records, chosen: Ints, places: Sequence[int]) -> pa.Array:
    """Column after column, as large_binary. The chosen records must be sound, and wide enough."""
    text, ends = new_bytes(len(data)), new_bytes(8 * len(chosen) * len(places) + 8).view(np.int64)
    _copy_cells(
        read_only(data), dialect, records.bounds, records.firsts[chosen], np.array(places, np.int64), text, ends
    )
    return from_buffers(pa.large_binary(), ends, text[: ends[-1]])


def in_columns(cells: pa.Array, count: int) -> list[pa.Array]:
    rows = len(cells) // max(1, count)
    return [cells.slice(column * rows, rows) for column in range(count)]


@kernel
def _count_ends(data: Bytes, delimiter: int) -> tuple[int, int]:
    return count_any(data, LF, CR), count_any(data, delimiter, delimiter)


@kernel
def _scan(data: Bytes, dialect: Dialect, records: Records) -> int:
    count, at, line, first = 0, 0, 1, 0
    while True:
        records.starts[count], records.lines[count], records.firsts[count] = at, line, first
        if at == len(data):
            return count
        (end, width), spanned = _plain_record(data, at, dialect, records.bounds, first), 1
        if not width:
            end, width, spanned = _record(data, at, dialect, records.bounds, first)
        at = end
        records.widths[count] = width
        count, line, first = count + 1, line + spanned, first + max(0, width) + 1


@inlined
def _plain_record(data: Bytes, start: int, dialect: Dialect, bounds: NDArray[np.uint32], first: int) -> tuple[int, int]:
    """Like `_record`, a block at a time. The width is 0 if it has a quote, may be blank, or ends in the last block."""
    if dialect.padded or data[np.uint64(start)] <= SPACE or data[np.uint64(start)] == dialect.delimiter:
        return start, 0
    bounds[np.uint64(first)], count = start, first + 1
    for at in range(start, len(data) - BLOCK, BLOCK):
        end = lowest_bit(in_range(data, at, LF, LF) | in_range(data, at, CR, CR))
        if dialect.quote != NONE and in_range(data, at, dialect.quote, dialect.quote) & first_bits(end):
            break
        delimiters = in_range(data, at, dialect.delimiter, dialect.delimiter) & first_bits(end)
        count = append_positions(bounds, count, delimiters, at + 1)
        if end < BLOCK:
            bounds[np.uint64(count)] = at + end + 1
            return past_line_end(data, at + end, len(data)), count - first
    return start, 0


@kernel
def _next_record(data: Bytes, start: int, dialect: Dialect, no_bounds: NDArray[np.uint32]) -> int:
    at = 0
    while at <= start:
        # Up to the next quote each line is a record, so only that quote's line needs a closer look.
        line = (
            start if dialect.quote == NONE else find_any(data, at, start, dialect.quote, dialect.quote, dialect.quote)
        )
        while line > at and data[line - 1] != LF and data[line - 1] != CR:
            line -= 1
        at, width, _ = _record(data, line, dialect, no_bounds, 0)
        if width == OPEN_QUOTE or at == len(data):  # More data may change where it ends.
            return 0
    return at


@helper
def _record(data: Bytes, start: int, dialect: Dialect, bounds: NDArray[np.uint32], first: int) -> tuple[int, int, int]:
    """Where the next record starts, this one's width and its lines. A wrong quote costs only the first of them."""
    size, at, width, spanned, blank = len(data), start, 0, 1, True
    while True:
        while dialect.padded and width > 0 and at < size and data[at] == SPACE:
            at += 1
        cell = at
        if at < size and data[np.uint64(at)] == dialect.quote:
            closing, breaks = _closing_quote(data, at + 1, dialect)
            at = _past_spaces(data, closing + 1, size, dialect)
            if closing == size or (at < size and data[at] != dialect.delimiter and data[at] != LF and data[at] != CR):
                problem = OPEN_QUOTE if closing == size else STRAY_QUOTE
                return past_line_end(data, line_end(data, start, size), size), problem, 1
            spanned, blank = spanned + breaks, blank and closing == cell + 1
        else:
            at = find_any(data, at, size, dialect.delimiter, LF, CR)
            blank = blank and _past_spaces(data, cell, at, dialect) == at
        width += 1
        if len(bounds):
            bounds[np.uint64(first)], bounds[np.uint64(first + width)] = start, at + 1
        if at == size or data[np.uint64(at)] != dialect.delimiter:
            # In a table of one column, "" is how programs write an empty value.
            blank = blank and (width > 1 or cell == size or data[cell] != dialect.quote)
            return past_line_end(data, at, size), BLANK if blank else width, spanned
        at += 1


@inlined
def _past_spaces(data: Bytes, at: int, stop: int, dialect: Dialect) -> int:
    while at < stop and (data[at] == SPACE or data[at] == TAB) and data[at] != dialect.delimiter:
        at += 1
    return at


@inlined
def _closing_quote(data: Bytes, at: int, dialect: Dialect) -> tuple[int, int]:
    """Also returns the number of line breaks on the way."""
    size, breaks = len(data), 0
    while True:
        found = find_any(data, at, size, dialect.quote, LF, CR)
        if dialect.escape != NONE:
            found = find_any(data, at, found, dialect.escape, dialect.escape, dialect.escape)
        if found == size:
            return size, breaks
        if data[found] == LF or data[found] == CR:
            at, breaks = past_line_end(data, found, size), breaks + 1
        elif _escapes(data, found, dialect):
            at = found + 2
        elif data[found] == dialect.quote:
            return found, breaks
        else:
            at = found + 1


@inlined
def _escapes(data: Bytes, at: int, dialect: Dialect) -> bool:
    """Whether the quote or escape character at `at` makes the next byte plain text."""
    return at + 1 < len(data) and bool(data[at + 1] == dialect.quote or data[at + 1] == data[at])


@kernel
def _copy_cells(
    data: Bytes,
    dialect: Dialect,
    bounds: NDArray[np.uint32],
    firsts: Ints,
    places: Ints,
    text: Bytes,
    ends: Ints,
) -> None:
    count = filled = ends[0] = 0
    for place in places:
        for first in firsts:
            cell = np.uint64(first + place)
            at, stop = int(np.int64(bounds[cell])), int(np.int64(bounds[cell + np.uint64(1)])) - 1
            while dialect.padded and place > 0 and at < stop and data[at] == SPACE:
                at += 1
            if at < stop and data[np.uint64(at)] == dialect.quote:
                filled = _copy_quoted(data, at + 1, stop, dialect, text, filled)
            elif stop - at <= 2 * WORD and max(at, filled) + 2 * WORD <= len(data):
                store_pair(text, filled, load_word(data, at), load_word(data, at + WORD))
                filled += stop - at
            else:
                filled = append_bytes(text, filled, data, at, stop)
            count += 1
            ends[np.uint64(count)] = filled


@inlined
def _copy_quoted(data: Bytes, at: int, stop: int, dialect: Dialect, text: Bytes, filled: int) -> int:
    escape = dialect.quote if dialect.escape == NONE else dialect.escape
    while True:
        found = find_any(data, at, stop, dialect.quote, escape, escape)
        filled = int(append_bytes(text, filled, data, at, found))
        skipped = _escapes(data, found, dialect)
        if not skipped and data[found] == dialect.quote:
            return filled
        text[filled] = data[found + skipped]
        filled, at = filled + 1, found + skipped + 1
