"""The kernel that reads CNTK's text format into flat arrays: `[id] |name values |name index:value |# comment`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gristmill.native.bytes import SPACE, find_any, line_end, past_line_end, skip_blanks
from gristmill.native.indexing import Bytes, Ints
from gristmill.native.jit import helper, inlined, kernel

BAR, HASH, COLON, PLUS, MINUS, DOT, ZERO = b"|#:+-.0"
NO_ID = -1
MOST_STREAMS = 4096
EXACT_DIGITS = 10**17
POWERS_OF_TEN = 10.0 ** np.arange(-100, 101)

# What a line is.
DATA, BLANK, NO_BAR, NO_NAME, BAD_NUMBER, MIXED, REPEATED, TOO_MANY = range(8)
# What a sample is.
EMPTY, DENSE, SPARSE = range(3)


class Scanned(NamedTuple):
    line_ids: Ints
    line_kinds: NDArray[np.int8]
    # A *sample* is one stream's values on one line.
    sample_lines: Ints
    sample_streams: NDArray[np.int16]
    sample_kinds: NDArray[np.int8]
    sample_ends: Ints  # Sample i has `values[sample_ends[i] : sample_ends[i + 1]]`.
    values: NDArray[np.float32]
    indices: NDArray[np.int32]  # Beside the values of sparse samples.
    streams: Ints  # For each: where its name starts and stops, and the last line that had it.


@kernel
def count_bars(data: Bytes) -> int:
    count, at = 0, find_any(data, 0, len(data), BAR, BAR, BAR)
    while at < len(data):
        count, at = count + 1, find_any(data, at + 1, len(data), BAR, BAR, BAR)
    return count


@kernel
def scan(data: Bytes, out: Scanned) -> tuple[int, int, int]:
    """Returns the numbers of lines, samples and streams. A bad line leaves no samples."""
    line = samples = streams = at = 0
    while at < len(data):
        stop = line_end(data, at, len(data))
        at = skip_blanks(data, at, stop)
        number, after = _integer(data, at, stop)
        out.line_ids[line] = number if after > at else NO_ID
        kind, ending, streams = _samples(data, skip_blanks(data, after, stop), stop, line, samples, streams, out)
        out.line_kinds[line] = BLANK if kind == DATA and ending == samples else kind
        samples = ending if kind == DATA else samples
        line, at = line + 1, past_line_end(data, stop, len(data))
    return line, samples, streams


@helper
def _samples(
    data: Bytes, at: int, stop: int, line: int, count: int, streams: int, out: Scanned
) -> tuple[int, int, int]:
    if at < stop and data[at] != BAR:
        return NO_BAR, count, streams
    stream = -1
    while at < stop:
        name = at = at + 1
        if at < stop and data[at] == HASH:
            at = find_any(data, at, stop, BAR, BAR, BAR)
            continue
        while at < stop and data[at] > SPACE and data[at] != BAR:
            at += 1
        if at == name:
            return NO_NAME, count, streams
        stream = _stream_named(data, name, at, out.streams, streams, stream + 1)
        if stream == MOST_STREAMS:
            return TOO_MANY, count, streams
        if stream == streams:
            out.streams[stream, 0], out.streams[stream, 1], out.streams[stream, 2] = name, at, -1
            streams += 1
        if out.streams[stream, 2] == line:
            return REPEATED, count, streams
        out.streams[stream, 2], out.sample_lines[count], out.sample_streams[count] = line, line, stream
        problem, at = _values(data, at, stop, count, out)
        if problem:
            return problem, count, streams
        count += 1
    return DATA, count, streams


@inlined
def _stream_named(data: Bytes, start: int, stop: int, known: Ints, count: int, likely: int) -> int:
    for tried in range(count):
        stream, same = likely + tried - count * (likely + tried >= count), 0
        if known[stream, 1] - known[stream, 0] == stop - start:
            while same < stop - start and data[known[stream, 0] + same] == data[start + same]:
                same += 1
        if same == stop - start:
            return stream
    return count


@inlined
def _values(data: Bytes, at: int, stop: int, sample: int, out: Scanned) -> tuple[int, int]:
    first = filled = out.sample_ends[sample]
    sparse = 0
    at = skip_blanks(data, at, stop)
    while at < stop and data[at] != BAR:
        index, after = _integer(data, at, stop)
        if at < after < stop and data[after] == COLON and index < 1 << 31:
            out.indices[filled], at, sparse = index, after + 1, sparse + 1
        value, after = _real(data, at, stop)
        if after == at or (after < stop and data[after] > SPACE and data[after] != BAR):
            return BAD_NUMBER, at
        out.values[filled] = value
        filled, at = filled + 1, skip_blanks(data, after, stop)
    out.sample_ends[sample + 1] = filled
    out.sample_kinds[sample] = SPARSE if sparse else DENSE if filled > first else EMPTY
    return MIXED if 0 < sparse < filled - first else DATA, at


@inlined
def _digit(data: Bytes, at: int, stop: int) -> int:
    """Above 9 if there is none."""
    return (int(np.int64(data[np.uint64(at)])) - ZERO) & 0xFF if at < stop else 0xFF


@inlined
def _integer(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    value, digit = 0, _digit(data, at, stop)
    while digit <= 9 and value < EXACT_DIGITS:
        value, at = 10 * value + digit, at + 1
        digit = _digit(data, at, stop)
    return value, at


@inlined
def _real(data: Bytes, start: int, stop: int) -> tuple[float, int]:
    """The value and where it ends, which is `start` if it is no number or too large for a float32."""
    negative = start < stop and data[start] == MINUS
    first = at = start + (negative or (start < stop and data[start] == PLUS))
    mantissa, at = _integer(data, at, stop)
    exponent, has_point = 0, False
    while _digit(data, at, stop) <= 9:
        exponent, at = exponent + 1, at + 1
    if at < stop and data[at] == DOT:
        at, has_point = at + 1, True
        digit = _digit(data, at, stop)
        while digit <= 9:
            if mantissa < EXACT_DIGITS:
                mantissa, exponent = 10 * mantissa + digit, exponent - 1
            at += 1
            digit = _digit(data, at, stop)
    if at - first == has_point:
        return 0.0, start
    if at + 1 < stop and data[at] | 32 == ord("e"):
        digits = at + 1 + (data[at + 1] == MINUS or data[at + 1] == PLUS)
        power, after = _integer(data, digits, stop)
        exponent += -power if data[at + 1] == MINUS else power
        at = after if after > digits else start
    value = mantissa * POWERS_OF_TEN[np.uint64(100 + max(-100, min(100, exponent)))]
    return -value if negative else value, at if np.isfinite(np.float32(value)) else start


@kernel
def gather(source: NDArray[np.int32], starts: Ints, lengths: Ints, places: Ints, target: NDArray[np.int32]) -> None:
    for i in range(len(starts)):
        for offset in range(lengths[i]):
            target[np.uint64(places[i] + offset)] = source[np.uint64(starts[i] + offset)]
