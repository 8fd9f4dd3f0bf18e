"""The hash table of distinct words, as kernels see it. Unlike the cache of pieces, it is exact and forgets nothing.

Words are numbered from 1 as they first appear, so the entries of the common ones lie together. A slot holds a number
in the bits that can index the slots, and in the others a *tag* from the word's hash. So a search reads one bucket of
slots and, nearly always, only the right entry.
"""

# mypy: disable-error-code="no-any-return"

from typing import NamedTuple

import numpy as np

from gristmill.native.bytes import append_bytes
from gristmill.native.jit import helper, inlined, kernel
from gristmill.native.searching import BUCKET, matching_slots
from gristmill.native.vectors import (
    BLOCK,
    append_positions,
    first_bits,
    keep_apart,
    load_word,
    lowest_bit,
    prefetch,
    store_pair,
    store_word,
    without_lowest_bit,
)
from gristmill.tokenizer.arrays import MIX, STIR, Bytes, Ids, Integers, Positions, Words, int64, uint64
from gristmill.tokenizer.cache import SHORT_BYTES, TOP_BYTE, Key, key_of, short_key
from gristmill.tokenizer.scanning import equal_to

ABSENT = 0  # The number of a word that is not there. Its entry matches no key.
ENTRY_WORDS = 4
KEY_LOW, KEY_HIGH, COUNT, END = range(ENTRY_WORDS)  # END is where the word's text ends, and the next one's begins.
LONG = uint64(SHORT_BYTES + 1) << TOP_BYTE
BATCH = 512
AHEAD = 16
RECENT_BITS = 15
HALF = uint64(32)


class Entries(NamedTuple):
    slots: Ids  # A power of two of them, at least twice the entries.
    recent: Words  # Half a hash and a number. Small enough to stay in a core's cache, which the slots are not.
    fields: Words
    text: Bytes
    size: Integers  # The last number so far.


class Scratch(NamedTuple):
    """For a batch of words."""

    keys: Words
    hashes: Words
    flags: Bytes
    listed: Positions


def new_scratch() -> Scratch:
    keys, hashes = np.empty(2 * BATCH, np.uint64), np.empty(BATCH, np.uint64)
    return Scratch(keys, hashes, np.zeros(BATCH, np.uint8), np.empty(BATCH + BLOCK, np.uint32))


@kernel
def number_words(
    table: Entries,
    learns: bool,
    text: Bytes,
    starts: Positions,
    ends: Positions,
    weights: Integers,
    scratch: Scratch,
    numbers: Ids,
) -> None:
    """Give each word its number. A table that `learns` must have room for it, and counts it once or by its weight.

    Each pass over a batch fetches the memory that the next needs. Passes set flags, since appending to a list makes
    each word's loads wait for the word before, on hosts that do not let a load pass a store of unknown address.
    """
    for first in range(0, len(numbers), BATCH):
        lefts, rights, found = starts[first:], ends[first:], numbers[first : first + BATCH]
        _try_recent(table.recent, text, lefts, rights, scratch, found)
        for number in found:
            prefetch(table.fields, ENTRY_WORDS * int64(number))
        _guess(table, learns, scratch, _list_flagged(scratch, len(found)), found)
        _confirm(table.fields, scratch, found)
        misses = scratch.listed[: _list_flagged(scratch, len(found))]
        for i in misses:
            prefetch(table.text, max(_field(table, int64(found[i]), END) - SHORT_BYTES, 0))
        for i in misses:
            found[i] = _find(table, learns, key_of(scratch.keys, int64(i)), text, int64(lefts[i]), int64(rights[i]))
        if len(weights):
            for i in range(len(found)):
                _count(table, int64(found[i]), weights[first + i])
        elif learns:
            _count_each(table, found)


@inlined
def _list_flagged(scratch: Scratch, size: int) -> int:
    count = 0
    for at in range(0, size, BLOCK):
        count = append_positions(scratch.listed, count, equal_to(scratch.flags, at, 1) & first_bits(size - at), at)
    return count


@inlined
def _count(table: Entries, number: int, amount: int) -> None:
    store_word(table.fields, ENTRY_WORDS * number + COUNT, _field(table, number, COUNT) + amount)


@inlined
def _count_each(table: Entries, found: Ids) -> None:
    for i in range(3, len(found), 4):
        for number in found[uint64(i - 3)], found[uint64(i - 2)], found[uint64(i - 1)], found[uint64(i)]:
            _count(table, int64(number), 1)
    for i in range(len(found) & -4, len(found)):
        _count(table, int64(found[i]), 1)


@helper
def _try_recent(recent: Words, text: Bytes, starts: Positions, ends: Positions, scratch: Scratch, found: Ids) -> None:
    """Note each word's key and hash. Guess the recent ones, and flag the others."""
    keep_apart()
    for i in range(len(found)):
        start = int64(starts[i])
        low, high = _key(text, start, int64(ends[i]) - start)
        store_pair(scratch.keys, 2 * i, low, high)
    for i in range(len(found)):  # Apart, this loop is vectorised.
        low, high = key_of(scratch.keys, i)
        scratch.hashes[i] = _hash(low, high)
    for i in range(len(found)):
        digest = scratch.hashes[i]
        seen = load_word(recent, digest >> uint64(64 - RECENT_BITS))
        is_recent = (seen ^ digest << HALF) >> HALF == 0
        found[i], scratch.flags[i] = seen * uint64(is_recent), not is_recent


@inlined
def _key(text: Bytes, start: int, size: int) -> Key:
    """The word itself if it is short, or else a hash of all its bytes, and its size."""
    if size <= SHORT_BYTES:
        return short_key(text, start, size)
    digest = load_word(text, start + size - 8)
    for at in range(start, start + size - 8, 8):
        digest = (digest ^ digest >> uint64(29)) * MIX + load_word(text, at)
    return digest ^ digest >> uint64(29), uint64(size) | LONG


@inlined
def _hash(low: int, high: int) -> int:
    mixed = low * STIR + high
    return (mixed ^ mixed >> uint64(32)) * MIX


@inlined
def _home(slots: Ids, digest: int) -> int:
    """From the top of the hash. The tag is from its lower half."""
    return int64(digest >> uint64(64 - lowest_bit(len(slots)))) & -BUCKET


@helper
def _guess(table: Entries, learns: bool, scratch: Scratch, count: int, found: Ids) -> None:
    """For each listed word, the first number in its bucket that has its tag."""
    keep_apart()
    slots, listed = table.slots, scratch.listed[:count]
    for i in listed:
        prefetch(slots, _home(slots, scratch.hashes[i]))
    for i in listed:
        digest = scratch.hashes[i]
        home = _home(slots, digest)
        matches = matching_slots(slots, home, -len(slots), digest)
        number = int64(slots[uint64(home + (lowest_bit(matches) & BUCKET - 1))]) & (len(slots) - 1) & -(matches != 0)
        found[i] = number
        prefetch(table.fields, ENTRY_WORDS * number)
        if learns:
            table.recent[digest >> uint64(64 - RECENT_BITS)] = (digest << HALF | uint64(number)) * uint64(number != 0)


@helper
def _confirm(fields: Words, scratch: Scratch, found: Ids) -> None:
    """Flag the words that are long, or were guessed wrong."""
    keep_apart()
    for i in range(len(found)):
        entry, (low, high) = ENTRY_WORDS * int64(found[i]), key_of(scratch.keys, i)
        difference = (load_word(fields, entry + KEY_LOW) ^ low) | (load_word(fields, entry + KEY_HIGH) ^ high)
        scratch.flags[i] = difference | high & LONG != 0


@inlined
def _find(table: Entries, learns: bool, key: Key, text: Bytes, start: int, end: int) -> int:
    slots, fields, digest, size = table.slots, table.fields, _hash(key[0], key[1]), end - start
    bucket, last = _home(slots, digest), len(slots) - 1
    while True:
        free = matching_slots(slots, bucket, last, ABSENT)
        matches = matching_slots(slots, bucket, ~last, digest) & ~free
        while matches:
            number, matches = int64(slots[uint64(bucket + lowest_bit(matches))]) & last, without_lowest_bit(matches)
            same_key = _field(table, number, KEY_LOW) == int64(key[0]) and _field(table, number, KEY_HIGH) == int64(
                key[1]
            )
            if same_key and (size <= SHORT_BYTES or _same(table.text, _field(table, number, END), text, end, size)):
                return number
        if free:
            break
        bucket = (bucket + BUCKET) & last
    if not learns:
        return ABSENT
    number = table.size[0] + 1
    at = _field(table, number - 1, END)
    if size <= SHORT_BYTES:
        store_pair(table.text, at, key[0], key[1])
    else:
        append_bytes(table.text, at, text, start, end)
    store_pair(fields, ENTRY_WORDS * number + KEY_LOW, key[0], key[1])
    store_pair(fields, ENTRY_WORDS * number + COUNT, 0, at + size)
    table.size[0], slots[uint64(bucket + lowest_bit(free))] = number, int64(digest) & ~last | number
    return number


@inlined
def _field(table: Entries, number: int, field: int) -> int:
    return int64(load_word(table.fields, ENTRY_WORDS * number + field))


@inlined
def _same(one: Bytes, end: int, other: Bytes, other_end: int, size: int) -> bool:
    difference = load_word(one, end - size) ^ load_word(other, other_end - size)
    for back in range(8, size, 8):
        difference |= load_word(one, end - back) ^ load_word(other, other_end - back)
    return difference == 0


@inlined
def has_room(table: Entries, words: int, size: int) -> bool:
    used = table.size[0]
    return ENTRY_WORDS * (used + words) < len(table.fields) and _field(table, used, END) + size + 16 <= len(table.text)


@kernel
def fill_slots(slots: Ids, fields: Words, size: int) -> None:
    last = len(slots) - 1
    for number in range(1, size + 1):
        later = ENTRY_WORDS * min(number + AHEAD, size)
        prefetch(slots, _home(slots, _hash(fields[later + KEY_LOW], fields[later + KEY_HIGH])))
        digest = _hash(fields[ENTRY_WORDS * number + KEY_LOW], fields[ENTRY_WORDS * number + KEY_HIGH])
        slot = _home(slots, digest)
        while not matching_slots(slots, slot, last, ABSENT):
            slot = (slot + BUCKET) & last
        slots[slot + lowest_bit(matching_slots(slots, slot, last, ABSENT))] = int64(digest) & ~last | number
