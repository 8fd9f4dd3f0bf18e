"""The order of a vocabulary: by falling count, and then by code point.

Arrow's and NumPy's sorts take longer than the counting, so this is a radix sort from the top. The words are first
copied into *bins*, by count and first letter, so that all later steps stay in a core's cache. A *group* is a run of
words that agree in all their keys so far. A word's first key holds its count, and each later one seven more bytes.
"""

# mypy: disable-error-code="no-any-return"

import itertools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gristmill.native.bytes import append_bytes
from gristmill.native.jit import inlined, kernel
from gristmill.native.searching import load_big_endian
from gristmill.native.threads import parallel_map, thread_count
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
MOST_BINNING_THREADS = 4


class Sorting(NamedTuple):
    keys: Words
    order: Positions


def ranked(words: Packed, counts: Integers, min_count: int) -> tuple[pa.Array, Integers]:
    """Those that occur `min_count` times, in order."""
    words, counts, firsts = _binned(words, counts, min_count)
    cuts = np.unique(firsts[firsts.searchsorted([*range(0, len(counts), WORDS_PER_TASK), len(counts)])]).tolist()

    def sort(task: int) -> None:
        first, stop = cuts[task : task + 2]
        offsets, size = words.offsets[first : stop + 1], stop - first
        part = Packed(words.text[offsets[0] : offsets[-1] + SLACK].copy(), offsets - offsets[0])
        sorting, spare = (Sorting(np.empty(n, np.uint64), np.empty(n, np.uint32)) for n in (size, size + SMALL_GROUP))
        _sort(part, counts[first:stop], sorting, spare, np.empty((size, 3), np.int64), np.empty(DIGITS, np.uint32))
        _write_back(part, counts[first:stop].copy(), sorting.order, Packed(words.text, offsets), counts[first:stop])

    parallel_map(sort, len(cuts) - 1)
    return words.to_arrow(), counts


def _binned(words: Packed, counts: Integers, min_count: int) -> tuple[Packed, Integers, Integers]:
    """The words and counts, bin by bin, and where each bin begins. Each thread fills a part of every bin."""
    threads = min(thread_count(), MOST_BINNING_THREADS, len(counts) // (8 * WORDS_PER_TASK) + 1)
    edges = [len(counts) * thread // threads for thread in range(threads + 1)]
    shares = [
        (Packed(words.text, words.offsets[a : b + 1]), counts[a:b], min_count, np.empty(b - a, np.uint16))
        for a, b in itertools.pairwise(edges)
    ]
    sizes = np.zeros((threads, 1 << BIN_BITS, 2), np.int64)
    parallel_map(lambda thread: _size_bins(*shares[thread], sizes[thread]), threads)
    starts = np.empty_like(sizes)
    size, length = _place_bins(sizes, starts)
    firsts = np.append(starts[0, :, 0], size)
    out, out_counts = Packed(np.empty(length + SLACK, np.uint8), np.zeros(size + 1, np.int64)), np.empty(size, np.int64)
    parallel_map(lambda thread: _fill_bins(*shares[thread], starts[thread], sizes[thread], out, out_counts), threads)
    return out, out_counts, firsts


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


@kernel
def _size_bins(words: Packed, counts: Integers, min_count: int, bins: Integers, sizes: Integers) -> None:
    """In words and in bytes."""
    for word in range(len(counts)):
        bins[word] = _first_key(words, word, counts[word]) >> uint64(64 - BIN_BITS)
    for word in range(len(counts)):
        if counts[word] >= min_count:
            its = sizes[bins[word]]
            its[0], its[1] = its[0] + 1, its[1] + words.offsets[word + 1] - words.offsets[word]


@kernel
def _place_bins(sizes: Integers, starts: Integers) -> tuple[int, int]:
    """The sizes become the ends."""
    size = length = 0
    for index in range(sizes.shape[1]):
        for thread in range(len(sizes)):
            its, start = sizes[thread, index], starts[thread, index]
            start[0], start[1] = size, length
            its[0], its[1] = size, length = size + its[0], length + its[1]
    return size, length


@kernel
def _fill_bins(
    words: Packed,
    counts: Integers,
    min_count: int,
    bins: Integers,
    places: Integers,
    ends: Integers,
    out: Packed,
    out_counts: Integers,
) -> None:
    for word in range(len(counts)):
        if counts[word] >= min_count:
            place, start, end = places[bins[word]], words.offsets[word], words.offsets[word + 1]
            index, at, stop = place[0], place[1], ends[bins[word], 1]
            place[0], place[1] = index + 1, at + end - start
            out_counts[uint64(index)], out.offsets[uint64(index + 1)] = counts[word], at + end - start
            _copy_word(out.text, at, stop, words.text, start, end)


@inlined
def _copy_word(target: Bytes, at: int, stop: int, source: Bytes, start: int, end: int) -> None:
    """May scribble as far as `stop`."""
    if end - start <= SLACK <= stop - at:
        store_pair(target, at, load_word(source, start), load_word(source, start + 8))
    else:
        append_bytes(target, at, source, start, end)


@kernel
def _write_back(words: Packed, counts: Integers, order: Positions, out: Packed, out_counts: Integers) -> None:
    """Leaves the first and last offsets alone, and all bytes outside them, which are other threads'."""
    at, stop = out.offsets[0], out.offsets[len(order)]
    for i in range(len(order)):
        start, end = words.offsets[order[i]], words.offsets[uint64(order[i] + 1)]
        _copy_word(out.text, at, stop, words.text, start, end)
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
