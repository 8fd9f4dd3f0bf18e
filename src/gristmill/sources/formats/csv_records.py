"""Finding the records of delimited text: where each lies, its line, and how many cells it has.

Arrow parses the cells. It cannot tell a record's line, and it takes an unclosed quote to run to the end of the file.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from gristmill.native.bytes import CR, LF, SPACE, TAB, Bytes, find_any, line_end, past_line_end
from gristmill.native.jit import helper, inlined, kernel
from gristmill.sources import lines
from gristmill.sources.names import read_only

NONE = -1
# In place of a number of cells.
BLANK, STRAY_QUOTE, OPEN_QUOTE = 0, -1, -2


class Dialect(NamedTuple):
    delimiter: int
    quote: int = ord('"')
    escape: int = NONE
    padded: bool = False  # Spaces follow each delimiter.


class Records(NamedTuple):
    starts: NDArray[np.int64]  # With one more at the end.
    lines: NDArray[np.int64]  # Likewise. From 1.
    widths: NDArray[np.int64]


def scan(data: Bytes, dialect: Dialect) -> Records:
    most = lines.count_lines(data) + 2
    records = Records(*np.empty((3, most), np.int64))
    count = _scan(read_only(data), dialect, records)
    return Records(records.starts[: count + 1], records.lines[: count + 1], records.widths[:count])


def next_record(data: Bytes, start: int, dialect: Dialect) -> int | None:
    """`data` must begin with a record, and is not the end of its file."""
    return _next_record(read_only(data), start, dialect) or None


def only(data: Bytes, records: Records, kept: NDArray[np.bool_]) -> Bytes:
    if kept.all():
        return data[: records.starts[len(kept)]]
    edges = records.starts[np.flatnonzero(np.diff(kept, prepend=False, append=False))]
    return np.concatenate([data[:0], *(data[start:stop] for start, stop in edges.reshape(-1, 2))])


def parse_cells(data: Bytes, dialect: Dialect, width: int, wanted: list[int] | None = None) -> list[pa.Array]:
    """Columns of large_binary, from sound records of this width."""
    names = [str(index) for index in (range(width) if wanted is None else wanted)]
    if not len(data):
        return [pa.array([], pa.large_binary()) for _ in names]
    if dialect.padded:
        padding = rb'((?:^|(?<=[%b ]))"(?:[^"]|"")*+")|(%b) +' % (2 * (re.escape(bytes([dialect.delimiter])),))
        data = np.frombuffer(re.sub(padding, rb"\1\2", data.tobytes(), flags=re.MULTILINE), np.uint8)
    if data[-1] not in (LF, CR):
        data = np.append(data, np.uint8(LF))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(data)),
        # As one block, which no record can be too long for or straddle.
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=[*map(str, range(width))]),
        pyarrow.csv.ParseOptions(
            delimiter=chr(dialect.delimiter),
            quote_char=dialect.quote != NONE and chr(dialect.quote),
            escape_char=dialect.escape != NONE and chr(dialect.escape),
            newlines_in_values=True,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_binary()), include_columns=names),
    )
    return [column.combine_chunks() if column.num_chunks != 1 else column.chunk(0) for column in table.columns]


@kernel
def _scan(data: Bytes, dialect: Dialect, records: Records) -> int:
    count, at, line = 0, 0, 1
    while True:
        records.starts[count], records.lines[count] = at, line
        if at == len(data):
            return count
        at, records.widths[count], spanned = _record(data, at, dialect)
        count, line = count + 1, line + spanned


@kernel
def _next_record(data: Bytes, start: int, dialect: Dialect) -> int:
    at = 0
    while at <= start:
        at, width, _ = _record(data, at, dialect)
        if width == OPEN_QUOTE or at == len(data):  # More data may change where it ends.
            return 0
    return at


@helper
def _record(data: Bytes, start: int, dialect: Dialect) -> tuple[int, int, int]:
    """Where the next record starts, this one's width and its lines. A wrong quote costs only the record's first line."""
    size, at, width, spanned, blank = len(data), start, 0, 1, True
    while True:
        width += 1
        cell = at
        while dialect.padded and width > 1 and at < size and data[at] == SPACE:
            at += 1
        if at < size and data[at] == dialect.quote:
            at, breaks = _closing_quote(data, at + 1, dialect)
            problem = OPEN_QUOTE if at >= size else STRAY_QUOTE
            at = _past_spaces(data, at + 1, size, dialect)
            if problem == OPEN_QUOTE or (
                at < size and data[at] != dialect.delimiter and data[at] != LF and data[at] != CR
            ):
                return past_line_end(data, line_end(data, start, size), size), problem, 1
            spanned, blank = spanned + breaks, False
        else:
            at = _cell_end(data, at, dialect)
            blank = blank and _past_spaces(data, cell, at, dialect) == at
        if at == size or data[at] != dialect.delimiter:
            return past_line_end(data, at, size), BLANK if blank else width, spanned
        at += 1


@inlined
def _past_spaces(data: Bytes, at: int, stop: int, dialect: Dialect) -> int:
    while at < stop and (data[at] == SPACE or data[at] == TAB) and data[at] != dialect.delimiter:
        at += 1
    return at


@inlined
def _cell_end(data: Bytes, at: int, dialect: Dialect) -> int:
    if dialect.escape == NONE:
        return find_any(data, at, len(data), dialect.delimiter, LF, CR)
    while at < len(data) and data[at] != dialect.delimiter and data[at] != LF and data[at] != CR:
        at += 1 + (data[at] == dialect.escape)
    return min(at, len(data))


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
        elif data[found] == dialect.escape or (found + 1 < size and data[found + 1] == dialect.quote):
            at = min(found + 2, size)
        else:
            return found, breaks
