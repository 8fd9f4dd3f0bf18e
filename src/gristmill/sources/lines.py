"""Cutting UTF-8 into lines, paragraphs or whole files. A line ends at LF, CRLF or CR, and at nothing else."""

import contextlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gristmill.flow.rows import WHOLE_FILE, Failure, Origins, Rows
from gristmill.native.arrow_buffers import from_buffers, read_only
from gristmill.native.bytes import CR, LF, append_bytes, line_end, past_line_end, skip_blanks
from gristmill.native.indexing import Bytes
from gristmill.native.jit import inlined, kernel
from gristmill.native.vectors import BLOCK, bits_set, in_range
from gristmill.sources.files import new_bytes, read_failure

UNITS = ("line", "paragraph", "file")
LINE, PARAGRAPH, FILE = range(3)


class Cuts(NamedTuple):
    text: Bytes
    ends: NDArray[np.int64]  # Row i is `text[ends[i] : ends[i + 1]]`.
    files: NDArray[np.int32]
    lines: NDArray[np.int64]


def next_line(data: Bytes, start: int, *, after_blank: bool = False) -> int | None:
    """The start of a line past `start`. `data` is not the end of its file, so a last CR may yet be followed by LF."""
    return _next_line(read_only(data), start, after_blank) or None


def count_lines(data: Bytes) -> int:
    """Those that have ended."""
    return _count_lines(read_only(data))


def not_utf8(byte: int) -> str:
    return f'This is not UTF-8 text (byte 0x{byte:02x}). Give the file\'s encoding=, such as "cp1252" or "utf-16".'


def text_rows(data: Bytes, unit: str, names: pa.Array, offsets: NDArray[np.int64] | None = None) -> Rows:
    """A column `text`. With `offsets`, `data` holds several whole files."""
    whole_files = offsets is not None
    offsets = np.array([0, len(data)]) if offsets is None else offsets
    # A file's last line may lack its end, and its first LF may have been counted with the CR before it.
    most = len(names) if unit == "file" else count_lines(data[: offsets[-1]]) + 2 * len(names)
    cuts = Cuts(new_bytes(len(data)), np.zeros(most + 1, np.int64), np.empty(most, np.int32), np.empty(most, np.int64))
    count, span = _cut(read_only(data), read_only(offsets), UNITS.index(unit), whole_files, cuts)
    ends = cuts.ends[: count + 1]
    text = from_buffers(pa.large_string(), ends, cuts.text[: ends[-1]])
    rows = Rows(pa.table({"text": text}), Origins(names, cuts.files[:count], cuts.lines[:count]), span=span)
    return without_invalid(rows, data, offsets)


def whole_lines(data: Bytes, name: str) -> Rows:
    """Lines with their ends, neither copied nor checked."""
    ends = np.full(count_lines(data) + 2, len(data))
    count = _find_lines(read_only(data), ends)
    table = pa.table({"text": from_buffers(pa.large_string(), ends[: count + 1], data)})
    return Rows(table, Origins.in_file(name, np.arange(1, count + 1)), span=count)


def without_invalid(rows: Rows, source: Bytes, offsets: NDArray[np.int64] | None = None) -> Rows:
    """Rows of text that is not UTF-8 become failures. They were cut from `source`, which is quicker to check."""
    with contextlib.suppress(pa.ArrowInvalid):
        from_buffers(pa.large_string(), np.array([0, len(source)]) if offsets is None else offsets, source).validate(
            full=True
        )
        return rows
    invalid: dict[int, Failure] = {}
    for column in rows.table.columns:
        try:
            column.validate(full=True)
        except pa.ArrowInvalid:
            for row, content in enumerate(column.combine_chunks().view(pa.large_binary()).to_pylist()):
                try:
                    content.decode()
                except UnicodeDecodeError as error:
                    name, first = rows.origins[row]
                    line = (first or 1) + content.count(b"\n", 0, error.start)
                    invalid.setdefault(row, read_failure(name or "", not_utf8(content[error.start]), line))
    if not invalid:
        return rows
    failures = rows.failures + [invalid[row] for row in sorted(invalid)]
    return replace(rows.take(np.delete(np.arange(len(rows)), list(invalid))), failures=failures)


@kernel
def _count_lines(data: Bytes) -> int:
    count = at = 0
    while at + BLOCK < len(data):
        count += bits_set(in_range(data, at, LF, LF) | in_range(data, at, CR, CR) & ~in_range(data, at + 1, LF, LF))
        at += BLOCK
    at = line_end(data, at, len(data))
    while at < len(data):
        count, at = count + 1, line_end(data, past_line_end(data, at, len(data)), len(data))
    return count


@kernel
def _find_lines(data: Bytes, starts: NDArray[np.int64]) -> int:
    count = at = starts[0] = 0
    while at < len(data):
        count, at = count + 1, past_line_end(data, line_end(data, at, len(data)), len(data))
        starts[count] = at
    return count


@kernel
def _next_line(data: Bytes, at: int, after_blank: bool) -> int:
    size, whole = len(data), False
    while True:
        end = line_end(data, at, size)
        if end == size or (end == size - 1 and data[end] == CR):
            return 0
        blank = whole and skip_blanks(data, at, end) == end
        at, whole = past_line_end(data, end, size), True
        if blank or not after_blank:
            return at


@kernel
def _cut(data: Bytes, offsets: NDArray[np.int64], unit: int, whole_files: bool, cuts: Cuts) -> tuple[int, int]:
    """Returns the number of rows, and of lines in the last file."""
    count = filled = line = 0
    for file in range(len(offsets) - 1):
        at, stop = offsets[file], offsets[file + 1]
        if whole_files and stop - at >= 3 and (data[at], data[at + 1], data[at + 2]) == (0xEF, 0xBB, 0xBF):
            at += 3
        line, in_paragraph = 0, False
        if unit == FILE:
            count = _begin_row(cuts, count, filled, file, WHOLE_FILE)
        while at < stop:
            end = line_end(data, at, stop)
            line += 1
            blank = unit == PARAGRAPH and skip_blanks(data, at, end) == end
            if not blank:
                if in_paragraph:
                    cuts.text[filled] = LF
                    filled += 1
                elif unit != FILE:
                    count = _begin_row(cuts, count, filled, file, line)
                filled = append_bytes(cuts.text, filled, data, at, end)
            if unit == FILE and end < stop:
                cuts.text[filled] = LF
                filled += 1
            in_paragraph = unit == PARAGRAPH and not blank
            at = past_line_end(data, end, stop)
    cuts.ends[count] = filled
    return count, line


@inlined
def _begin_row(cuts: Cuts, count: int, filled: int, file: int, line: int) -> int:
    cuts.ends[count], cuts.files[count], cuts.lines[count] = filled, file, line
    return count + 1
