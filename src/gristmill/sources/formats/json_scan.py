"""Kernels that look at the outline of JSON text without parsing it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gristmill.native.bytes import CR, LF, SPACE, append_bytes, find_any, line_end, past_line_end
from gristmill.native.indexing import Bytes
from gristmill.native.jit import helper, inlined, kernel

QUOTE, BACKSLASH, COMMA, COLON, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT = b'"\\,:[]{}'
KEY_SLOTS = 1 << 16


class Flattened(NamedTuple):
    text: Bytes  # The values, each followed by LF.
    ends: NDArray[np.int64]
    lines: NDArray[np.int64]


@inlined
def _past_string(data: Bytes, at: int) -> int:
    size = len(data)
    at = find_any(data, at, size, QUOTE, BACKSLASH, BACKSLASH)
    while at < size and data[at] == BACKSLASH:
        at = find_any(data, at + 2, size, QUOTE, BACKSLASH, BACKSLASH)
    return min(at + 1, size)


@inlined
def _nesting(byte: int) -> int:
    """Square brackets and braces differ in one bit."""
    return int(byte | 32 == OPEN_OBJECT) - int(byte | 32 == CLOSE_OBJECT)


@helper
def _value(data: Bytes, at: int) -> tuple[int, int]:
    """Where the next value starts and stops. Commas between values are passed over."""
    size, depth = len(data), 0
    while at < size and (data[at] <= SPACE or data[at] == COMMA):
        at += 1
    start = at
    while at < size:
        byte = data[at]
        if not depth and at > start and (byte <= SPACE or byte == COMMA):
            break
        at = _past_string(data, at + 1) if byte == QUOTE else at + 1
        depth += _nesting(byte)
        if depth <= 0 and _nesting(byte):
            break
    return start, at


@kernel
def next_value(data: Bytes, after: int) -> int:
    """Where the first one past `after` starts, or 0."""
    start = stop = 0
    while start <= after and stop < len(data):
        start, stop = _value(data, stop)
    return start if after < start < len(data) else 0


@kernel
def count_values(data: Bytes) -> int:
    count, (start, stop) = 0, _value(data, 0)
    while start < stop:
        count, (start, stop) = count + 1, _value(data, stop)
    return count


@kernel
def flatten(data: Bytes, flat: Flattened) -> None:
    stop, line, counted = 0, 1, line_end(data, 0, len(data))
    for record in range(len(flat.lines)):
        start, stop = _value(data, stop)
        while counted < start:
            line, counted = line + 1, find_any(data, past_line_end(data, counted, len(data)), len(data), LF, CR, CR)
        flat.lines[record] = line
        end = append_bytes(flat.text, flat.ends[record], data, start, stop)
        flat.text[end], flat.ends[record + 1] = LF, end + 1


@kernel
def keys_and_depth(data: Bytes, seen: NDArray[np.bool_]) -> tuple[int, int, int]:
    """About how many different keys there are, how many in all, and how deep values are nested.

    `seen` is KEY_SLOTS times False.
    """
    at = start = stop = keys = values = depth = deepest = 0
    while at < len(data):
        byte, at = data[np.uint64(at)], at + 1
        if byte == QUOTE:
            start, at = at, _past_string(data, at)
            stop = at
        elif byte == COLON:
            digest, values = 0, values + 1
            for place in range(start, stop):
                digest = (31 * digest + int(np.int64(data[np.uint64(place)]))) & (KEY_SLOTS - 1)
            keys, seen[digest], start = keys + (not seen[digest]), True, stop
        else:
            depth += _nesting(byte)
            deepest = max(deepest, depth)
    return keys, values, deepest
