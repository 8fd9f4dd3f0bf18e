"""The ids of pieces seen before, in one bounded table that all threads share without locks.

A slot is written once and never changes, so readers need only see its key last. When the table has been full for a
while, the engine starts a new one.

A slot is four words. Two are the key: a piece of up to 15 bytes with its length, or a hash of a longer piece.
Two are the value: up to five ids of 3 bytes with their count, or the place of a record in the spill area.
A record holds the words of a long piece, so that no hash is trusted, and then the ids.
"""

# mypy: disable-error-code="no-any-return"

from typing import NamedTuple

import numpy as np

from gristmill.native.atomics import compare_and_swap, fetch_add, load_acquire, store_release
from gristmill.native.jit import helper, inlined
from gristmill.native.vectors import BLOCK, load_word, prefetch, store_word, widen_triples
from gristmill.tokenizer.arrays import Bytes, Ids, Positions, Words, int64, uint64

SLOT_BITS = 19
SLOT_COUNT = 1 << SLOT_BITS
SLOT_WORDS = 4
KEY_LOW, KEY_HIGH, VALUE_LOW, VALUE_HIGH = range(SLOT_WORDS)
SPILL_ITEMS = 1 << 22
PROBES = 8

SHORT_BYTES = 15
LONGEST_BYTES = 128
INLINE_IDS = 5
TOP_BYTE = uint64(56)
SPILLED = uint64(0xFF << 56)
FREE, BEING_WRITTEN = uint64(0), uint64(2**64 - 1)
MIX, STIR = uint64(0x9E3779B97F4A7C15), uint64(0xD6E8FEB86659FD93)
# By a piece's length, the bytes of its two words that belong to it.
LOW_MASKS = np.array([(1 << 8 * min(size, 8)) - 1 for size in range(SHORT_BYTES + 1)], uint64)
HIGH_MASKS = np.array([(1 << 8 * max(size - 8, 0)) - 1 for size in range(SHORT_BYTES + 1)], uint64)
# Pieces are looked up this many at a time: enough to hide the prefetches, few enough for the nearest cache.
BATCH = 256
KEY_WORDS = 3
MISSING = -1


class Cache(NamedTuple):
    slots: Words
    spill: Ids
    spill_used: Words


def new_cache() -> Cache:
    words = np.zeros(SLOT_COUNT * SLOT_WORDS + BLOCK, uint64)
    aligned = words[-words.ctypes.data % BLOCK // words.itemsize :][: SLOT_COUNT * SLOT_WORDS]
    return Cache(aligned, np.empty(SPILL_ITEMS, np.uint32), np.zeros(1, uint64))


@inlined
def short_key(text: Bytes, start: int, size: int) -> tuple[int, int]:
    """Two words that identify a piece of 1 to 15 bytes. Reads 16 bytes. The second word is never 0."""
    high = load_word(text, start + 8) & HIGH_MASKS[uint64(size)] | uint64(size) << TOP_BYTE
    return load_word(text, start) & LOW_MASKS[uint64(size)], high


@inlined
def long_key(text: Bytes, start: int, size: int) -> tuple[int, int]:
    """Two words for a longer piece, unlike any short key. They hold its size and a hash of its two ends."""
    head = load_word(text, start) * MIX + load_word(text, start + 8)
    tail = load_word(text, start + size - 16) * MIX + load_word(text, start + size - 8)
    return (head ^ head >> uint64(32)) * STIR + tail, uint64(size) | uint64(SHORT_BYTES + 1) << TOP_BYTE


@inlined
def home_slot(low: int, high: int, bits: int) -> int:
    return int64((low + high * STIR) * MIX >> uint64(64 - bits))


@inlined
def prepare_keys(
    cache: Cache, text: Bytes, starts: Positions, ends: Positions, first: int, last: int, keys: Words
) -> None:
    """For each piece from `first` to `last`, note its key and home, and start fetching that slot."""
    key = 0
    for piece in range(first, last):
        start = int64(starts[uint64(piece)])
        size = int64(ends[uint64(piece)]) - start
        low, high = short_key(text, start, size) if size <= SHORT_BYTES else long_key(text, start, size)
        home = home_slot(low, high, SLOT_BITS) * SLOT_WORDS
        store_word(keys, key, low)
        store_word(keys, key + 1, high)
        store_word(keys, key + 2, home)
        prefetch(cache.slots, home)
        key += KEY_WORDS


@inlined
def copy_hits(cache: Cache, keys: Words, key: int, stop: int, ids: Ids, at: int) -> tuple[int, int]:
    """Append the ids of pieces that lie whole in their home slot, up to the first that does not."""
    slots = cache.slots
    while key < stop:
        slot = int64(load_word(keys, key + 2))
        if load_acquire(slots, slot + KEY_HIGH) != load_word(keys, key + 1):
            break
        count = int64(load_word(slots, slot + VALUE_HIGH) >> TOP_BYTE)
        if load_word(slots, slot + KEY_LOW) != load_word(keys, key) or count > INLINE_IDS:
            break
        widen_triples(ids, at, slots, slot + VALUE_LOW)
        at += count
        key += KEY_WORDS
    return key, at


@inlined
def look_up(
    cache: Cache, keys: Words, key: int, text: Bytes, start: int, end: int, ids: Ids, at: int
) -> tuple[int, int]:
    """Append a piece's ids, wherever they lie. Returns their end or MISSING, and a free slot for it or MISSING."""
    slots, spill = cache.slots, cache.spill
    for probe in range(PROBES):
        slot = int64(load_word(keys, key + 2)) ^ probe * SLOT_WORDS
        high = load_acquire(slots, slot + KEY_HIGH)
        if high == FREE:
            return MISSING, slot
        if high == load_word(keys, key + 1) and load_word(slots, slot + KEY_LOW) == load_word(keys, key):
            value = load_word(slots, slot + VALUE_HIGH)
            if value < SPILLED:
                widen_triples(ids, at, slots, slot + VALUE_LOW)
                return at + int64(value >> TOP_BYTE), MISSING
            record, difference = int64(load_word(slots, slot + VALUE_LOW)), FREE
            for word in range(_record_words(end - start)):
                difference |= load_word(spill, record) ^ load_word(text, min(start + 8 * word, end - 8))
                record += 2
            if difference == FREE:
                count = int64(value - SPILLED)
                for pair in range(0, count, 2):
                    store_word(ids, at + pair, load_word(spill, record + pair))
                return at + count, MISSING
    return MISSING, MISSING


@inlined
def _record_words(size: int) -> int:
    return (size + 7) >> 3 if size > SHORT_BYTES else 0


@helper
def remember(
    cache: Cache, slot: int, low: int, high: int, text: Bytes, start: int, end: int, ids: Ids, at: int, count: int
) -> bool:
    """Keep `ids[at : at + count]` in the free `slot`, unless another thread takes it. False if there is no room."""
    slots, spill = cache.slots, cache.spill
    if end - start <= SHORT_BYTES and count <= INLINE_IDS:
        # What lies after the last id is of no account, but must not spill into its neighbours.
        first, second, third, fourth, fifth = (
            _id(ids, at),
            _id(ids, at + 1),
            _id(ids, at + 2),
            _id(ids, at + 3),
            _id(ids, at + 4),
        )
        value_low = first | second << uint64(24) | third << uint64(48)
        value_high = third >> uint64(16) | fourth << uint64(8) | fifth << uint64(32) | uint64(count) << TOP_BYTE
    else:
        words = _record_words(end - start)
        record = fetch_add(cache.spill_used, 0, 2 * words + count + 1)
        if record + 2 * words + count + 1 > len(spill):
            return False
        value_low, value_high = uint64(record), SPILLED | uint64(count)
        for word in range(words):
            store_word(spill, record, load_word(text, min(start + 8 * word, end - 8)))
            record += 2
        for pair in range(0, count, 2):
            store_word(spill, record + pair, load_word(ids, at + pair))
    if compare_and_swap(slots, slot + KEY_HIGH, FREE, BEING_WRITTEN):
        store_word(slots, slot + KEY_LOW, low)
        store_word(slots, slot + VALUE_LOW, value_low)
        store_word(slots, slot + VALUE_HIGH, value_high)
        store_release(slots, slot + KEY_HIGH, high)
    return True


@inlined
def _id(ids: Ids, at: int) -> int:
    return uint64(ids[uint64(at)] & 0xFFFFFF)
