"""The hash table of distinct words, as kernels see it. Unlike the cache of pieces, it is exact and forgets nothing.

Words are numbered from 1 as they first appear, so the common ones lie together. A slot holds only a number.
"""

# mypy: disable-error-code="no-any-return"

from typing import NamedTuple

from gristmill.native.bytes import append_bytes
from gristmill.native.jit import helper, inlined, kernel
from gristmill.native.vectors import keep_apart, load_word, lowest_bit, prefetch, store_pair, store_word
from gristmill.tokenizer.arrays import Bytes, Ids, Integers, Positions, Words, int64, uint64
from gristmill.tokenizer.cache import MIX, SHORT_BYTES, TOP_BYTE, Key, home_slot, short_key

ABSENT = 0  # The number of a word that is not there. Its entry matches no key.
ENTRY_WORDS = 4
KEY_LOW, KEY_HIGH, COUNT, END = range(ENTRY_WORDS)  # END is where the word's text ends, and the next one's begins.
LONG = uint64(SHORT_BYTES + 1) << TOP_BYTE
BATCH = 256


class Entries(NamedTuple):
    slots: Ids  # A power of two of them.
    fields: Words
    text: Bytes
    size: Integers  # The last number so far.


@inlined
def number_words(
    table: Entries, learns: bool, text: Bytes, starts: Positions, ends: Positions, keys: Words, numbers: Ids
) -> None:
    """Give each word its number. A table that `learns` counts it, and must have room for it.

    Each pass over a batch fetches the memory that the next needs.
    """
    slots, fields, bits = table.slots, table.fields, lowest_bit(len(table.slots))
    for first in range(0, len(numbers), BATCH):
        count = uint64(min(BATCH, len(numbers) - first))
        lefts, rights, found = starts[first:], ends[first:], numbers[first:]
        for i in range(count):
            low, high = _key(text, int64(lefts[i]), int64(rights[i]) - int64(lefts[i]))
            store_pair(keys, i + i, low, high)
        for i in range(count):
            found[i] = home_slot(keys[i + i], keys[i + i + uint64(1)], bits)
        for i in range(count):
            found[i] = slots[found[i]]
        for i in range(count):
            prefetch(fields, ENTRY_WORDS * int64(found[i]))
        i = _pass_hits(fields, keys, found, 0, int64(count))
        while i < int64(count):
            key = load_word(keys, 2 * i), load_word(keys, 2 * i + 1)
            found[i] = _find(table, learns, key, text, int64(lefts[i]), int64(rights[i]))
            i = _pass_hits(fields, keys, found, i + 1, int64(count))
        if learns:
            for i in range(count):
                fields[uint64(ENTRY_WORDS * int64(found[i]) + COUNT)] += uint64(1)


@inlined
def _key(text: Bytes, start: int, size: int) -> Key:
    """The word itself if it is short, or else a hash of all its bytes, and its size."""
    if size <= SHORT_BYTES:
        return short_key(text, start, size)
    digest = load_word(text, start + size - 8)
    for at in range(start, start + size - 8, 8):
        digest = (digest ^ digest >> uint64(29)) * MIX + load_word(text, at)
    return digest, uint64(size) | LONG


@helper
def _pass_hits(fields: Words, keys: Words, found: Ids, i: int, count: int) -> int:
    """The next word that is long, or is not the one in its home slot."""
    keep_apart()
    while i < count:
        entry, high = ENTRY_WORDS * int64(found[uint64(i)]), load_word(keys, 2 * i + 1)
        difference = (
            load_word(fields, entry + KEY_LOW) ^ load_word(keys, 2 * i) | load_word(fields, entry + KEY_HIGH) ^ high
        )
        if difference | high & LONG:
            break
        i += 1
    return i


@inlined
def _find(table: Entries, learns: bool, key: Key, text: Bytes, start: int, end: int) -> int:
    slots, fields = table.slots, table.fields
    slot = home_slot(key[0], key[1], lowest_bit(len(slots)))
    while slots[uint64(slot)] != ABSENT:
        number = int64(slots[uint64(slot)])
        entry = ENTRY_WORDS * number
        if load_word(fields, entry + KEY_LOW) == key[0] and load_word(fields, entry + KEY_HIGH) == key[1]:
            if end - start <= SHORT_BYTES or _same(table.text, _text_end(table, number - 1), text, start, end - start):
                return number
        slot = (slot + 1) & (len(slots) - 1)
    if not learns:
        return ABSENT
    number = table.size[0] + 1
    at = _text_end(table, number - 1)
    if end - start <= SHORT_BYTES:
        store_pair(table.text, at, key[0], key[1])
    else:
        append_bytes(table.text, at, text, start, end)
    store_pair(fields, ENTRY_WORDS * number + KEY_LOW, key[0], key[1])
    store_word(fields, ENTRY_WORDS * number + COUNT, 0)
    store_word(fields, ENTRY_WORDS * number + END, at + end - start)
    table.size[0] = slots[uint64(slot)] = number
    return number


@inlined
def _text_end(table: Entries, number: int) -> int:
    return int64(load_word(table.fields, ENTRY_WORDS * number + END))


@inlined
def _same(one: Bytes, at: int, other: Bytes, start: int, size: int) -> bool:
    difference = load_word(one, at + size - 8) ^ load_word(other, start + size - 8)
    for offset in range(0, size - 8, 8):
        difference |= load_word(one, at + offset) ^ load_word(other, start + offset)
    return difference == 0


@inlined
def has_room(table: Entries, words: int, size: int) -> bool:
    used = table.size[0]
    return ENTRY_WORDS * (used + words) < len(table.fields) and _text_end(table, used) + size + 16 <= len(table.text)


@kernel
def fill_slots(table: Entries) -> None:
    slots, fields = table.slots, table.fields
    for number in range(1, table.size[0] + 1):
        entry = ENTRY_WORDS * number
        slot = home_slot(fields[entry + KEY_LOW], fields[entry + KEY_HIGH], lowest_bit(len(slots)))
        while slots[slot] != ABSENT:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = number
