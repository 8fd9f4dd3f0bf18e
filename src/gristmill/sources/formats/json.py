"""A .json file: an array of records, one record, or records one after another, laid out in any way."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gristmill.flow.rows import Origins, Rows
from gristmill.native.bytes import LF, SPACE, Bytes, append_bytes, find_any
from gristmill.native.jit import helper, kernel
from gristmill.sources import lines
from gristmill.sources.files import new_bytes, read_failure
from gristmill.sources.formats.json_lines import TEXT, JsonLines, JsonLinesParser
from gristmill.sources.names import from_buffers, read_only
from gristmill.sources.records import Parser

QUOTE, BACKSLASH, COMMA, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT = b'"\\,[]{}'


class Json(JsonLines):
    enterable = False

    def parser_for(self, head: Bytes, name: str, line: int) -> tuple[Parser, int]:
        start = head[:4096].tobytes()
        in_array = start.lstrip().startswith(b"[")
        return _JsonParser(self, in_array), start.index(b"[") + 1 if in_array else 0


class _Flattened(NamedTuple):
    text: Bytes  # The records, each followed by LF.
    ends: NDArray[np.int64]
    lines: NDArray[np.int64]


class _JsonParser(JsonLinesParser):
    def __init__(self, format: JsonLines, in_array: bool) -> None:
        super().__init__(format)
        self._in_array = in_array
        self.key = str(in_array)

    def next_cut(self, data: Bytes, start: int) -> int | None:
        return _next_value(read_only(data), start) or None

    def parse(self, data: Bytes, name: str) -> Rows:
        data = read_only(data)
        most = _count_values(data) + 1
        flat = _Flattened(new_bytes(len(data) + most), np.zeros(most, np.int64), np.empty(most - 1, np.int64))
        _flatten(data, flat)
        text = flat.text[: flat.ends[-1]]
        rows = Rows(pa.table({"text": from_buffers(TEXT, flat.ends, text)}), Origins.in_file(name, flat.lines))
        rows = replace(lines.without_invalid(rows), span=lines.count_lines(data))
        if self._in_array and data[-4096:].tobytes().rstrip()[-1:] not in (b"]", b",", b""):
            rows.failures.append(read_failure(name, "The array is not closed: the file is cut short.", rows.span + 1))
        return self.parse_records(rows, text)


@helper
def _value(data: Bytes, at: int) -> tuple[int, int]:
    """Where the next value starts and stops. The commas and the bracket of the outermost array are passed over."""
    size, depth = len(data), 0
    while at < size and (data[at] <= SPACE or data[at] == COMMA or data[at] == CLOSE_ARRAY):
        at += 1
    start = at
    while at < size:
        byte = data[at]
        if not depth and at > start and (byte <= SPACE or byte == COMMA or byte == CLOSE_ARRAY):
            break
        at += 1
        if byte == QUOTE:
            at = find_any(data, at, size, QUOTE, BACKSLASH, BACKSLASH)
            while at < size and data[at] == BACKSLASH:
                at = find_any(data, at + 2, size, QUOTE, BACKSLASH, BACKSLASH)
            at = min(at + 1, size)
        elif byte == OPEN_ARRAY or byte == OPEN_OBJECT:  # noqa: SIM109
            depth += 1
        elif depth and (byte == CLOSE_ARRAY or byte == CLOSE_OBJECT):  # noqa: SIM109
            depth -= 1
            if not depth:
                break
    return start, at


@kernel
def _next_value(data: Bytes, after: int) -> int:
    start = stop = 0
    while start <= after and stop < len(data):
        start, stop = _value(data, stop)
    return start if after < start < len(data) else 0


@kernel
def _count_values(data: Bytes) -> int:
    count, (start, stop) = 0, _value(data, 0)
    while start < stop:
        count, (start, stop) = count + 1, _value(data, stop)
    return count


@kernel
def _flatten(data: Bytes, flat: _Flattened) -> None:
    stop, line, counted = 0, 1, 0
    for record in range(len(flat.lines)):
        start, stop = _value(data, stop)
        counted = find_any(data, counted, start, LF, LF, LF)
        while counted < start:
            line, counted = line + 1, find_any(data, counted + 1, start, LF, LF, LF)
        flat.lines[record] = line
        end = append_bytes(flat.text, flat.ends[record], data, start, stop)
        flat.text[end], flat.ends[record + 1] = LF, end + 1
