"""What one GPU thread does in each launch. Threads never wait for each other, and no two write to one place.

A chunk holds pieces, each of another text. A piece is divided into tiles of equal size, and a tile's thread encodes
from the first safe cut in its tile to the first in a later one, so long texts and short ones keep all threads busy.
Ids are first written where their text begins, then counted up, then moved to their rows.
"""

# mypy: disable-error-code="no-any-return"

from typing import Any, NamedTuple

from gristmill.native.jit import helper, inlined
from gristmill.tokenizer.added import NORMALIZED, RAW, match_added
from gristmill.tokenizer.arrays import Bytes, Ids, Integers
from gristmill.tokenizer.loop import Tables
from gristmill.tokenizer.model import CUT_POINTS, MOST_RULES
from gristmill.tokenizer.models.wordpiece import encode_piece, normalize
from gristmill.tokenizer.rows import fill_row
from gristmill.tokenizer.trie import NONE
from gristmill.tokenizer.utf8 import point_before, read_point

TILE_BYTES = 64
GROUP_BITS = 7  # A thread adds up this many bits' worth of counts.
# The columns of `Chunk.pieces`, which has one more row for where the last piece ends.
START, FIRST_TILE, ROW = range(3)


class Model(NamedTuple):
    tables: Tables
    openers: Bytes  # By byte, a bit for each set of added tokens in which one begins with it.


class Chunk(NamedTuple):
    text: Bytes  # The pieces, and after them room for their normalized form if the model needs that.
    pieces: Integers
    piece_count: int


class Work(NamedTuple):
    ids: Ids  # By byte. No text has more ids than bytes.
    letters: Integers  # By normalized byte.
    starts: Integers  # By tile, where its ids are.
    owners: Integers  # By tile, its piece.
    # By tile, by group of tiles and by group of groups: the ids in it, and then the ids before it in its group.
    counts: Integers
    group_counts: Integers
    top_counts: Integers


class Store(NamedTuple):
    """The ids of all texts. Row i has room from `starts[i]` to `starts[i + 1]`, and counts the ids past that too."""

    ids: Any
    starts: Integers
    counts: Integers


@helper
def encode_tile(tile: int, model: Model, chunk: Chunk, work: Work) -> None:
    """For each tile, and for one past the last, which gets no ids."""
    pieces, text, cuts = chunk.pieces, chunk.text, model.tables.cuts
    piece = _piece_of(pieces, chunk.piece_count, tile)
    start = at = 0
    if piece < chunk.piece_count:
        origin, end = pieces[piece, START], pieces[piece + 1, START]
        start = origin + (tile - pieces[piece, FIRST_TILE]) * TILE_BYTES
        stop = min(start + TILE_BYTES, end)
        if start > origin:
            start = _next_cut(cuts, text, origin, start, stop, end)
        at = start
        if start < stop:
            spare = pieces[chunk.piece_count, START]
            at = _encode(model, text, start, _next_cut(cuts, text, origin, stop, end, end), spare, work)
    work.starts[tile], work.owners[tile], work.counts[tile] = start, piece, at - start


@inlined
def _piece_of(pieces: Integers, count: int, tile: int) -> int:
    low, high = 0, count
    while low < high:
        middle = (low + high + 1) >> 1
        if pieces[middle, FIRST_TILE] <= tile:
            low = middle
        else:
            high = middle - 1
    return low


@helper
def _next_cut(cuts: Bytes, text: Bytes, origin: int, at: int, stop: int, end: int) -> int:
    """The first cut in `text[origin:end]` from `at` on, or else `stop`. Each thread finds the same ones."""
    while at < stop:
        if text[at] & 0xC0 != 0x80:
            point = read_point(text, at, end)[0]
            if point < CUT_POINTS and cuts[point] >> MOST_RULES:
                before = point_before(text, origin, at)[0]
                if before < CUT_POINTS and cuts[before] & cuts[point] >> MOST_RULES:
                    break
        at += 1
    return at


@inlined
def _encode(model: Model, text: Bytes, origin: int, end: int, spare: int, work: Work) -> int:
    """Write the ids of `text[origin:end]` to `work.ids[origin:]`, and return where they end."""
    wordpiece, growth, ids = model.tables.model, model.tables.growth, work.ids
    letters = work.letters[origin * growth : end * growth]
    start = at = origin
    while start < end:
        raw_end, raw_next, raw_id = _next_added(model, RAW, text, origin, start, end)
        normal_origin, last = normalize(wordpiece, text, start, raw_end, spare + origin * growth, letters)
        first = normal_origin
        while first < last:
            plain_end, plain_next, token_id = _next_added(model, NORMALIZED, text, normal_origin, first, last)
            at = _append(ids, encode_piece(wordpiece, text, first, plain_end, letters, ids, at), token_id)
            first = plain_next
        start, at = raw_next, _append(ids, at, raw_id)
    return at


@inlined
def _append(ids: Ids, at: int, token_id: int) -> int:
    if token_id == NONE:
        return at
    ids[at] = token_id
    return at + 1


@helper
def _next_added(model: Model, kind: int, text: Bytes, origin: int, start: int, end: int) -> tuple[int, int, int]:
    """`find_added`, a byte at a time."""
    added = model.tables.added
    at = start if added.sets >> kind & 1 else end
    while at < end:
        if model.openers[text[at]] >> kind & 1:
            first, at, token_id = match_added(added, kind, text, origin, start, at, end)
            if token_id != NONE:
                return first, at, token_id
        else:
            at += 1
    return end, end, NONE


@helper
def add_up(group: int, counts: Integers, size: int, group_size: int, totals: Integers) -> None:
    """Replace each count in a group by the sum of those before it there, and note the group's total."""
    total = 0
    for index in range(group * group_size, min((group + 1) * group_size, size)):
        count = counts[index]
        counts[index] = total
        total += count
    totals[group] = total


@inlined
def _ids_before(work: Work, tile: int) -> int:
    return work.counts[tile] + work.group_counts[tile >> GROUP_BITS] + work.top_counts[tile >> 2 * GROUP_BITS]


@helper
def count_piece(piece: int, chunk: Chunk, work: Work, store: Store) -> None:
    first, last = chunk.pieces[piece, FIRST_TILE], chunk.pieces[piece + 1, FIRST_TILE]
    store.counts[chunk.pieces[piece, ROW]] += _ids_before(work, last) - _ids_before(work, first)


@helper
def scatter_tile(tile: int, chunk: Chunk, work: Work, store: Store) -> None:
    """After `count_piece`."""
    piece, before = work.owners[tile], _ids_before(work, tile)
    row, source = chunk.pieces[piece, ROW], work.starts[tile]
    to_piece_end = _ids_before(work, chunk.pieces[piece + 1, FIRST_TILE]) - before
    target = store.starts[row] + store.counts[row] - to_piece_end
    for index in range(min(_ids_before(work, tile + 1) - before, store.starts[row + 1] - target)):
        store.ids[target + index] = work.ids[source + index]


@helper
def fill_lane(
    thread: int,
    lanes: int,
    windows: Integers,
    bounds: Integers,
    slots: Integers,
    pad: int,
    pads_left: bool,
    first: Any,
    second: Any,
    output: Any,
) -> None:
    """`lanes` neighbouring threads share a row, and write neighbouring cells."""
    row = thread // lanes
    fill_row(
        windows[row],
        bounds[row],
        bounds[row + 1],
        slots,
        pad,
        pads_left,
        first,
        second,
        output,
        1,
        thread % lanes,
        lanes,
    )
