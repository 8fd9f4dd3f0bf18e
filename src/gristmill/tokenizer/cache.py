"""The ids of pieces seen before, in one bounded table that all threads share without locks.

A slot is written once and never changes, so readers need only see its key last. The engine moves on to a new table
when this one is too small, or has long been full.

A slot is four words. Two are the key: a piece of up to 15 bytes with its length, or a hash of a longer piece.
Two are the value: up to five ids of 3 bytes with their count, or the place and count of a record in the spill area.
A record holds the words of a long piece, so that no hash is trusted, and then the ids.
"""

# mypy: disable-error-code="no-any-return"

import math
from typing import NamedTuple

import numpy as np

from gristmill.native.aligning import aligned
from gristmill.native.atomics import compare_and_swap, fetch_add, load_acquire, store_release
from gristmill.native.jit import helper, inlined, kernel
from gristmill.native.vectors import (
    keep_apart,
    load_masked_pair,
    load_word,
    lowest_bit,
    prefetch,
    store_pair,
    store_word,
    widen_triples,
)
from gristmill.tokenizer.arrays import MIX, STIR, Bytes, Ids, Positions, Words, int64, uint64

Key = tuple[int, int]

FEWEST_SLOTS, MOST_SLOTS = 1 << 15, 1 << 21
SLOT_WORDS = 4
KEY_LOW, KEY_HIGH, VALUE_LOW, VALUE_HIGH = range(SLOT_WORDS)
SPILL_ITEMS = 1 << 23
PROBES = 8

SHORT_BYTES = 15
LONGEST_BYTES = 128
INLINE_IDS = 5
TOP_BYTE = uint64(56)
# Set in the key of a slot whose value is a record, so that `copy_hits` passes it by.
SPILLED = uint64(1 << 63)
FREE, BEING_WRITTEN = uint64(0), uint64(0x7F << 56)
# For each length of a short piece, 16 bytes that keep its own and 16 that add its length.
KEY_MASKS = np.frombuffer(
    b"".join((b"\xff" * size).ljust(31, b"\0") + bytes([size]) for size in range(SHORT_BYTES + 1)), np.uint64
).copy()
# Pieces are keyed this many at a time, and their slots are fetched this far ahead.
BATCH = 1024
AHEAD = 160
MISSING = -1


class Cache(NamedTuple):
    slots: Words
    spill: Ids
    spill_used: Words


def new_cache(slots: int) -> Cache:
    return Cache(_new_slots(slots), np.empty(SPILL_ITEMS, np.uint32), np.zeros(1, np.uint64))


def slot_count(cache: Cache) -> int:
    return len(cache.slots) // SLOT_WORDS


def grown(cache: Cache, slots: float) -> Cache:
    """A bigger cache, with most of what this one holds. Other threads may go on using this one."""
    bigger = cache._replace(slots=_new_slots(min(1 << math.ceil(math.log2(slots)), MOST_SLOTS)))
    _copy_slots(cache.slots, bigger.slots)
    return bigger


def _new_slots(count: int) -> Words:
    return aligned(np.zeros, count * SLOT_WORDS, np.uint64)


@kernel
def _copy_slots(old: Words, new: Words) -> None:
    """Only those at home: they came first, so they are the common words, and they cannot collide."""
    for slot in range(0, len(old), SLOT_WORDS):
        high = load_acquire(old, slot + KEY_HIGH)
        key = old[slot + KEY_LOW], high & ~SPILLED
        if high != FREE and high != BEING_WRITTEN and _home(old, key) == slot:
            home = _home(new, key)
            for word in range(SLOT_WORDS):
                new[home + word] = old[slot + word]


@inlined
def short_key(text: Bytes, start: int, size: int) -> Key:
    """Two words that identify a piece of 1 to 15 bytes. Reads 16 bytes. The second word is never 0."""
    return load_masked_pair(text, start, KEY_MASKS, 4 * size)


@inlined
def long_key(text: Bytes, start: int, size: int) -> Key:
    """Two words for a longer piece, unlike any short key. They hold its size and a hash of its two ends."""
    head = load_word(text, start) * MIX + load_word(text, start + 8)
    tail = load_word(text, start + size - 16) * MIX + load_word(text, start + size - 8)
    return (head ^ head >> uint64(32)) * STIR + tail, uint64(size) | uint64(SHORT_BYTES + 1) << TOP_BYTE


@inlined
def home_slot(low: int, high: int, bits: int) -> int:
    return int64((low + high * STIR) * MIX >> uint64(64 - bits))


@inlined
def _home(slots: Words, key: Key) -> int:
    return home_slot(key[0], key[1], lowest_bit(len(slots))) & -SLOT_WORDS


@inlined
def prepare_keys(
    cache: Cache, text: Bytes, starts: Positions, ends: Positions, count: int, keys: Words, homes: Positions
) -> None:
    """Note the key and home of each piece, and start fetching the first slots."""
    for piece in range(count):
        start = int64(starts[uint64(piece)])
        size = int64(ends[uint64(piece)]) - start
        if size <= SHORT_BYTES:
            _store_key(keys, piece, short_key(text, start, size))
        else:
            _store_key(keys, piece, long_key(text, start, size))
    for piece in range(count):  # Apart, this loop is vectorised.
        homes[uint64(piece)] = _home(cache.slots, key_of(keys, piece))
    homes[count : count + AHEAD] = 0
    for piece in range(min(count, AHEAD)):
        prefetch(cache.slots, homes[uint64(piece)])


@inlined
def _store_key(keys: Words, piece: int, key: Key) -> None:
    store_pair(keys, 2 * piece, key[0], key[1])


@inlined
def key_of(keys: Words, piece: int) -> Key:
    return keys[uint64(2 * piece)], keys[uint64(2 * piece + 1)]


@helper
def copy_hits(
    slots: Words, keys: Words, homes: Positions, piece: int, count: int, ids: Ids, at: int
) -> tuple[int, int]:
    """Append the ids of pieces that lie whole in their home slot, up to the first that does not."""
    keep_apart()
    while piece < count:
        prefetch(slots, homes[uint64(piece + AHEAD)])
        slot, (low, high) = int64(homes[uint64(piece)]), key_of(keys, piece)
        if load_acquire(slots, slot + KEY_HIGH) != high or load_word(slots, slot + KEY_LOW) != low:
            break
        piece, at = piece + 1, _copy_inline_ids(slots, slot, ids, at)
    return piece, at


@inlined
def _copy_inline_ids(slots: Words, slot: int, ids: Ids, at: int) -> int:
    widen_triples(ids, at, slots, slot + VALUE_LOW)
    return at + int64(load_word(slots, slot + VALUE_HIGH) >> TOP_BYTE)


@inlined
def look_up(cache: Cache, key: Key, home: int, text: Bytes, start: int, end: int, ids: Ids, at: int) -> tuple[int, int]:
    """Append a piece's ids, wherever they lie. Returns their end or MISSING, and a free slot for it or MISSING."""
    slots, spill = cache.slots, cache.spill
    probe = 0
    while probe < PROBES * SLOT_WORDS:
        slot = home ^ probe
        high = load_acquire(slots, slot + KEY_HIGH)
        if high == FREE:
            return MISSING, slot
        if high & ~SPILLED == key[1] and load_word(slots, slot + KEY_LOW) == key[0]:
            if high == key[1]:
                return _copy_inline_ids(slots, slot, ids, at), MISSING
            record, count = int64(load_word(slots, slot + VALUE_LOW)), int64(load_word(slots, slot + VALUE_HIGH))
            difference = FREE
            for word in range(_record_words(end - start)):
                difference |= load_word(spill, record) ^ load_word(text, min(start + 8 * word, end - 8))
                record += 2
            if difference == FREE:
                _copy_ids(ids, at, spill, record, count)
                return at + count, MISSING
        probe += SLOT_WORDS
    return MISSING, MISSING


@inlined
def _record_words(size: int) -> int:
    return (size + 7) >> 3 if size > SHORT_BYTES else 0


@inlined
def _copy_ids(target: Ids, at: int, source: Ids, first: int, count: int) -> None:
    """Two at a time, so perhaps one too many."""
    for pair in range(0, count, 2):
        store_word(target, at + pair, load_word(source, first + pair))


@helper
def remember(
    cache: Cache, key: Key, slot: int, text: Bytes, start: int, end: int, ids: Ids, at: int, count: int
) -> bool:
    """Keep `ids[at : at + count]` in the free `slot`, unless another thread takes it. False if there is no room."""
    slots, spill = cache.slots, cache.spill
    low, high = key
    if slot == MISSING:
        return False
    if end - start <= SHORT_BYTES and count <= INLINE_IDS:
        value_low = _id(ids, at) | _id(ids, at + 1) << uint64(24) | _id(ids, at + 2) << uint64(48)
        value_high = _id(ids, at + 2) >> uint64(16) | _id(ids, at + 3) << uint64(8) | _id(ids, at + 4) << uint64(32)
        value_high |= uint64(count) << TOP_BYTE
    else:
        words = _record_words(end - start)
        record = fetch_add(cache.spill_used, 0, 2 * words + count + 1)
        if record + 2 * words + count + 1 > len(spill):
            return False
        high, value_low, value_high = high | SPILLED, uint64(record), uint64(count)
        for word in range(words):
            store_word(spill, record + 2 * word, load_word(text, min(start + 8 * word, end - 8)))
        _copy_ids(spill, record + 2 * words, ids, at, count)
    if compare_and_swap(slots, slot + KEY_HIGH, FREE, BEING_WRITTEN):
        store_word(slots, slot + KEY_LOW, low)
        store_word(slots, slot + VALUE_LOW, value_low)
        store_word(slots, slot + VALUE_HIGH, value_high)
        store_release(slots, slot + KEY_HIGH, high)
    return True


@inlined
def _id(ids: Ids, at: int) -> int:
    """Masked, since what lies after a piece's last id could be anything."""
    return uint64(ids[uint64(at)] & 0xFFFFFF)
