"""The one loop that every model runs: stage a window of text, take out added tokens, scan, look up, and run the
model only on a miss.
"""

# mypy: disable-error-code="no-any-return"

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gristmill.native.jit import inlined, kernel
from gristmill.native.strings import LENGTH, Spans, copy_utf8, most_utf8_bytes, prefetch_text
from gristmill.native.vectors import BLOCK
from gristmill.tokenizer.added import NORMALIZED, RAW, AddedTokens, find_added
from gristmill.tokenizer.arrays import Bytes, Ids, Integers, Positions, Words, int64, uint64
from gristmill.tokenizer.cache import (
    AHEAD,
    BATCH,
    LONGEST_BYTES,
    MISSING,
    Cache,
    copy_hits,
    key_of,
    look_up,
    prepare_keys,
    remember,
)
from gristmill.tokenizer.cutting import UNITS_PER_TOKEN, next_cut
from gristmill.tokenizer.trie import NONE

WINDOW_UNITS = 4096
# Vector loads and stores overshoot. Every buffer has this much room after its contents, and the text before them too.
MARGIN = 3 * BLOCK


class Tables(NamedTuple):
    """All that the loop knows of a tokenizer."""

    model: Any
    added: AddedTokens
    cuts: Bytes
    growth: int
    scratch: int
    variety: int


class Workspace(NamedTuple):
    """One thread's buffers."""

    window: int  # The most bytes that can be staged.
    text: Bytes  # The staged window, and after it its normalized form.
    starts: Positions
    ends: Positions
    keys: Words
    homes: Positions
    scratch: Integers
    ids: Ids  # A whole task's.


def new_workspace(window: int, ids: int, tables: Tables) -> Workspace:
    grown = window * tables.growth + MARGIN
    return Workspace(
        window,
        np.zeros(2 * MARGIN + window + grown, np.uint8),
        np.empty(grown, np.uint32),
        np.empty(grown, np.uint32),
        np.empty(2 * BATCH, np.uint64),
        np.zeros(BATCH + AHEAD, np.uint32),
        np.empty(grown * tables.scratch, np.int32),
        np.empty(ids + grown, np.uint32),
    )


def make_loop(normalize: Callable[..., Any], scan: Callable[..., Any], encode_piece: Callable[..., Any]) -> Any:
    """The kernel for a model with these three functions.

    `normalize(model, text, start, end, spare, scratch) -> (start, end)` does whatever cannot wait until the text is
    in pieces. It may write from `text[spare]` on.
    `scan(model, text, start, end, is_continued, starts, ends) -> count` finds pieces that can be encoded apart.
    `is_continued` says that the stretch began in an earlier window.
    `encode_piece(model, text, start, end, scratch, ids, at) -> at` appends a piece's ids, going by its bytes alone.
    """

    @inlined
    def encode_pieces(model: Any, cache: Cache, work: Workspace, count: int, at: int, enough: int) -> tuple[int, int]:
        """Returns the end of the ids, and the number of pieces for which the cache had no room."""
        text, keys, homes, ids = work.text, work.keys, work.homes, work.ids
        first = refused = 0
        while first < count and at < enough:
            size = min(count - first, BATCH, enough - at)
            starts, ends = work.starts[first:], work.ends[first:]
            prepare_keys(cache, text, starts, ends, size, keys, homes)
            piece, at = copy_hits(cache.slots, keys, homes, 0, size, ids, at)
            while piece < size:
                start, end = int64(starts[uint64(piece)]), int64(ends[uint64(piece)])
                key = key_of(keys, piece)
                after, slot = look_up(cache, key, int64(homes[uint64(piece)]), text, start, end, ids, at)
                if after == MISSING:
                    after = encode_piece(model, text, start, end, work.scratch, ids, at)
                    if end - start <= LONGEST_BYTES:
                        refused += not remember(cache, key, slot, text, start, end, ids, at, after - at)
                piece, at = copy_hits(cache.slots, keys, homes, piece + 1, size, ids, after)
            first += size
        return at, refused

    @inlined
    def encode_window(
        tables: Tables, cache: Cache, work: Workspace, end: int, is_continued: bool, at: int, enough: int
    ) -> tuple[int, int]:
        model, text, ids = tables.model, work.text, work.ids
        start, refused = MARGIN, 0
        while start < end:
            raw_end, raw_next, raw_id = find_added(tables.added, RAW, text, MARGIN, start, end)
            origin, last = normalize(model, text, start, raw_end, end + MARGIN, work.scratch)
            first = origin
            while first < last:
                plain_end, plain_next, token_id = find_added(tables.added, NORMALIZED, text, origin, first, last)
                count = scan(model, text, first, plain_end, is_continued, work.starts, work.ends)
                at, more = encode_pieces(model, cache, work, count, at, enough)
                ids[at] = token_id
                first, at, refused, is_continued = plain_next, at + (token_id != NONE), refused + more, False
            ids[at] = raw_id
            start, at, is_continued = raw_next, at + (raw_id != NONE), False
        return at, refused

    @kernel
    def encode_task(
        tables: Tables,
        cache: Cache,
        work: Workspace,
        spans: Spans,
        task: tuple[int, int, int, int],
        limit: int,
        frame: tuple[Ids, Ids],
        offsets: Integers,
        truncated: Bytes,
    ) -> tuple[int, int, int]:
        """Encode from one row and position to another into `work.ids`, and note where each row ends.

        Returns the number of ids, the pieces that the cache refused, and 0; or, if the workspace is too small,
        the size of the window that did not fit in last place.
        """
        row, position, last_row, last_position = task
        ids, at, refused = work.ids, 0, 0
        room = len(ids) - MARGIN - len(frame[0]) - len(frame[1])
        while row < last_row or position < last_position:
            stop = spans[row, LENGTH] if row < last_row else last_position
            if at > room:
                return 0, 0, 1
            if position == 0:
                at = _append(ids, at, frame[0])
            enough = at + limit + 1  # One more tells whether the row is truncated.
            while position < stop and at < enough:
                wanted = min(WINDOW_UNITS, (enough - at) * UNITS_PER_TOKEN)
                cut = next_cut(spans, row, position + wanted, stop, tables.cuts)
                size = most_utf8_bytes(spans, row, cut - position)
                if size > work.window or at + size * tables.growth > room:
                    return 0, 0, size
                end = copy_utf8(spans, row, position, cut, work.text, MARGIN)
                if cut < stop and wanted == WINDOW_UNITS:
                    prefetch_text(spans, row, cut, cut + wanted)
                elif row + 1 < last_row:
                    prefetch_text(spans, row + 1, 0, min(WINDOW_UNITS, limit * UNITS_PER_TOKEN))
                at, more = encode_window(tables, cache, work, end, position > 0, at, enough)
                position, refused = cut, refused + more
            if row == last_row:
                break
            truncated[row] = at >= enough
            at = _append(ids, min(at, enough - 1), frame[1])
            row, position = row + 1, 0
            offsets[row] = at
        return at, refused, 0

    return encode_task


@inlined
def _append(ids: Ids, at: int, more: Ids) -> int:
    for index in range(len(more)):
        ids[at + index] = more[index]
    return at + len(more)
