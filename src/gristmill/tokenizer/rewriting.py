"""For normalizers that leave most text alone: find the few characters that they might change, and copy the rest."""

# mypy: disable-error-code="no-any-return"

from collections.abc import Callable
from typing import Any

from gristmill.native.bytes import append_bytes
from gristmill.native.jit import helper, inlined
from gristmill.native.vectors import BLOCK, first_bits, in_range, lowest_bit, without_lowest_bit
from gristmill.tokenizer.arrays import Bytes, Integers, uint64
from gristmill.tokenizer.utf8 import point_before, read_point

FLAGGED = 0x80


def make_rewriter(rewrite_cluster: Callable[..., Any]) -> Callable[..., Any]:
    """A `normalize` for `make_loop`, over tables that have `flags` and `plain`.

    `flags`, by code point, has FLAGGED where a character might change, or change the one before it.
    `plain` is a range of bytes with which no such character begins.
    `rewrite_cluster(tables, text, start, end, at, scratch) -> (start, at)` takes one or more characters and writes
    what they become to `text[at:]`.
    """

    @helper
    def rewrite(tables: Any, text: Bytes, start: int, end: int, spare: int, scratch: Integers) -> tuple[int, int]:
        flagged, at = _next_flagged(tables, text, start, end), spare
        if flagged == end:
            return start, end
        while flagged < end:
            first = point_before(text, start, flagged)[1] if flagged > start else start
            at, start = append_bytes(text, at, text, start, first), first
            while start <= flagged:
                start, at = rewrite_cluster(tables, text, start, end, at, scratch)
            flagged = _next_flagged(tables, text, start, end)
        return spare, append_bytes(text, at, text, start, end)

    return rewrite


@inlined
def _next_flagged(tables: Any, text: Bytes, start: int, end: int) -> int:
    low, high = tables.plain
    for at in range(start, end, BLOCK):
        firsts = first_bits(end - at) & ~(in_range(text, at, low, high) | in_range(text, at, 0x80, 0xBF))
        while firsts:
            first, firsts = at + lowest_bit(firsts), without_lowest_bit(firsts)
            if tables.flags[uint64(read_point(text, first, end)[0])] & FLAGGED:
                return first
    return end
