"""The order of a vocabulary: by falling count, and then by code point.

Arrow's and NumPy's sorts take longer than the counting, so this is a radix sort from the top. The words are first
copied into *bins*, by count and first letter, so that all later steps stay in a core's cache. A *group* is a run of
words that agree in all their keys so far. A word's first key holds its count, and each later one seven more bytes.
"""

# mypy: disable-error-code="no-any-return"

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gristmill.native.bytes import append_bytes
from gristmill.native.jit import inlined, kernel
from gristmill.native.searching import load_big_endian
from gristmill.native.threads import parallel_map
from gristmill.native.vectors import load_word, store_pair
from gristmill.tokenizer.arrays import Bytes, Integers, Positions, Words, int64, uint64
from gristmill.tokenizer.words.packed import SLACK, Packed

COMMON = 15  # A lower count takes only the top of the first key, which leaves room for the word's start.
COUNT_SHIFT = uint64(60)
KEY_BYTES = 7
GOES_ON = 0xFF
FIRST_KEY = -1  # As a group's depth.
SMALL_GROUP = 16
BIN_BITS, DIGITS = 16, 1 << 10
WORDS_PER_TASK = 1 << 14


class Sorting(NamedTuple):
    keys: Words
    order: Positions


def ranked(words: Packed, counts: Integers, min_count: int) -> tuple[pa.Array, Integers]:
    """Those that occur `min_count` times, in order."""
    places = np.zeros((1 << BIN_BITS, 2), np.int64)
    _size_bins(words, counts, min_count, places)
    edges = np.concatenate([[[0, 0]], places.cumsum(axis=0)])
    size, length = edges[-1].tolist()
    binned, binned_counts = Packed(np.empty(length + SLACK, np.uint8), np.zeros(size + 1, np.int64)), np.empty(size, np.int64)
    _fill_bins(words, counts, min_count, edges.copy(), binned, binned_counts)
    cuts = np.unique(edges[edges[:, 0].searchsorted([*range(0, size, WORDS_PER_TASK), size]), 0]).tolist()

    def sort(task: int) -> None:
        first, stop = cuts[task : task + 2]
        offsets, own_counts = binned.offsets[first : stop + 1], binned_counts[first:stop]
        part = Packed(binned.text[offsets[0] : offsets[-1] + SLACK].copy(), offsets - offsets[0])
        sorting, spare = (Sorting(np.empty(n, np.uint64), np.empty(n, np.uint32)) for n in (stop - first, stop - first + SMALL_GROUP))
        stack = np.empty((stop - first, 3), np.int64)
        _sort(part, own_counts, sorting, spare, stack, np.empty(DIGITS, np.uint32))
        _write_back(part, own_counts.copy(), sorting.order, Packed(binned.text, offsets), own_counts)

    parallel_map(sort, len(cuts) - 1)
    return binned.to_arrow(), binned_counts


@inlined
def _key(words: Packed, word: int, depth: int, width: int) -> int:
    """`width` bytes from `depth` on, and then how many are left, or GOES_ON."""
    start = words.offsets[uint64(word)] + depth
    left = words.offsets[uint64(word + 1)] - start
    missing = uint64(8 * max(width - left, 0))
    key = load_big_endian(words.text, start) >> uint64(64 - 8 * width)
    return key >> missing << missing << uint64(8) | uint64(GOES_ON if left > width else left)


@inlined
def _first_key(words: Packed, word: int, count: int) -> int:
    rare = uint64(COMMON - count) << COUNT_SHIFT | _key(words, word, 0, KEY_BYTES - 1) << uint64(4)
    return rare if count < COMMON else (uint64(1) << COUNT_SHIFT) - uint64(count)


@inlined
def _bin(words: Packed, word: int, count: int) -> int:
    return _first_key(words, word, count) >> uint64(64 - BIN_BITS)


@kernel
def _size_bins(words: Packed, counts: Integers, min_count: int, sizes: Integers) -> None:
    """In words and in bytes."""
    for word in range(len(counts)):
        if counts[word] >= min_count:
            its = sizes[_bin(words, word, counts[word])]
            its[0], its[1] = its[0] + 1, its[1] + words.offsets[word + 1] - words.offsets[word]


@kernel
def _fill_bins(words: Packed, counts: Integers, min_count: int, edges: Integers, out: Packed, out_counts: Integers) -> None:
    for word in range(len(counts)):
        if counts[word] >= min_count:
            place = edges[_bin(words, word, counts[word])]
            index, end = place[0], append_bytes(out.text, place[1], words.text, words.offsets[word], words.offsets[word + 1])
            out_counts[uint64(index)], out.offsets[uint64(index + 1)] = counts[word], end
            place[0], place[1] = index + 1, end


@kernel
def _write_back(words: Packed, counts: Integers, order: Positions, out: Packed, out_counts: Integers) -> None:
    """Leaves the first and last offsets alone, and all bytes outside them, which are other threads'."""
    at, stop = out.offsets[0], out.offsets[len(order)]
    for i in range(len(order)):
        start, end = words.offsets[order[i]], words.offsets[uint64(order[i] + 1)]
        if end - start <= SLACK <= stop - at:
            store_pair(out.text, at, load_word(words.text, start), load_word(words.text, start + 8))
        else:
            append_bytes(out.text, at, words.text, start, end)
        out.offsets[i], out_counts[i] = at, counts[order[i]]
        at += end - start


@kernel
def _sort(words: Packed, counts: Integers, sorting: Sorting, spare: Sorting, stack: Integers, ends: Positions) -> None:
    for word in range(len(counts)):
        sorting.keys[word], sorting.order[word] = _first_key(words, word, counts[word]), word
    top = _push(stack, 0, 0, len(counts), FIRST_KEY)
    while top:
        top -= 1
        first, stop, depth = stack[top, 0], stack[top, 1], stack[top, 2]
        keys, order, differing = sorting.keys[first:stop], sorting.order[first:stop], uint64(0)
        for i in range(len(keys)):
            differing |= keys[i] ^ keys[0]
        if not differing:
            depth = 0 if depth == FIRST_KEY and counts[order[0]] >= COMMON else depth + KEY_BYTES
            if words.offsets[order[0]] + depth > words.offsets[order[0] + 1]:  # One word, several times.
                continue
            for i in range(len(keys)):
                keys[i] = _key(words, int64(order[i]), depth, KEY_BYTES)
            top = _push(stack, top, first, stop, depth)
        elif len(keys) <= SMALL_GROUP:
            _sort_small(keys, order, spare)
            start = 0
            for i in range(1, len(keys) + 1):
                if i == len(keys) or keys[uint64(i)] != keys[uint64(start)]:
                    top, start = _push(stack, top, first + start, first + i, depth), i
        else:
            start = 0
            for digit in range(_distribute(keys, order, spare, differing, ends)):
                top, start = _push(stack, top, first + start, first + ends[digit], depth), int64(ends[digit])


@inlined
def _push(stack: Integers, top: int, first: int, stop: int, depth: int) -> int:
    """A group of one word is sorted."""
    stack[uint64(top), 0], stack[uint64(top), 1], stack[uint64(top), 2] = first, stop, depth
    return top + (stop - first > 1)


@inlined
def _sort_small(keys: Words, order: Positions, spare: Sorting) -> None:
    """Each goes where the number of those before it says, which takes no branch that depends on the keys."""
    for i in range(len(keys)):
        spare.keys[i], spare.order[i] = keys[i], order[i]
    for i in range(len(keys)):
        key, place = spare.keys[i], 0
        for other in range(SMALL_GROUP):
            place += (other < len(keys)) & (spare.keys[other] < key + uint64(other < i))
        keys[uint64(place)], order[uint64(place)] = key, spare.order[i]


@inlined
def _distribute(keys: Words, order: Positions, spare: Sorting, differing: int, ends: Positions) -> int:
    """Order by the highest bits that differ. Returns the number of digits, each of whose words end at `ends`."""
    digits, shift = len(ends), uint64(0)
    while digits > max(2 * len(keys), 64):
        digits >>= 1
    while differing >> shift >= uint64(digits):
        shift += uint64(1)
    mask, total = uint64(digits - 1), 0
    ends[:digits] = 0
    for i in range(len(keys)):
        spare.keys[i], spare.order[i] = keys[i], order[i]
        ends[keys[i] >> shift & mask] += 1
    for digit in range(digits):
        ends[digit], total = total, total + ends[digit]
    for i in range(len(keys)):
        place = ends[spare.keys[i] >> shift & mask]
        ends[spare.keys[i] >> shift & mask] = place + 1
        keys[place], order[place] = spare.keys[i], spare.order[i]
    return digits
