"""Cut texts without changing their tokens: into windows for a core's cache, and into tasks for all cores."""

from gristmill.native.jit import helper, kernel
from gristmill.native.strings import ENCODING, LENGTH, UTF8, Spans, code_unit
from gristmill.tokenizer.arrays import Bytes
from gristmill.tokenizer.model import CUT_POINTS, MOST_RULES

NO_LIMIT = 1 << 56
# For guessing how much text makes a number of tokens, and what a row costs besides its text.
UNITS_PER_TOKEN = 5
UNITS_PER_ROW = 16


@helper
def next_cut(spans: Spans, row: int, position: int, stop: int, cuts: Bytes) -> int:
    """The first place after `position` where `cuts` lets the row be cut, or else `stop`."""
    flags_before = 0
    while position < stop:
        point, size = code_unit(spans, row, position), 1
        if point >= 0x80 and spans[row, ENCODING] == UTF8:
            size = 2 if 0xC0 <= point < 0xE0 else 3 if 0xE0 <= point < 0xF0 else 1
            point = point & 0x1F if size > 1 else CUT_POINTS
            for index in range(position + 1, min(position + size, stop)):
                point = point << 6 | code_unit(spans, row, index) & 0x3F
        flags = cuts[point] if point < CUT_POINTS else 0
        if flags_before & flags >> MOST_RULES:
            return position
        flags_before = flags
        position += size
    return stop


@kernel
def end_of_task(spans: Spans, row: int, position: int, budget: int, limit: int, cuts: Bytes) -> tuple[int, int, int]:
    """The row and position that lie about `budget` code units on, and how many it really is.

    Rows that end after `limit` tokens count for less, and are not cut.
    """
    taken = 0
    while row < len(spans) and taken < budget:
        length = spans[row, LENGTH]
        if limit == NO_LIMIT:
            cut = next_cut(spans, row, position + budget, length, cuts)
            if cut < length:
                return row, cut, taken + cut - position
        taken += min(length - position, limit * UNITS_PER_TOKEN) + UNITS_PER_ROW
        row, position = row + 1, 0
    return row, position, taken
