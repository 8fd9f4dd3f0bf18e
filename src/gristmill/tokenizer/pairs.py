"""A table from pairs of numbers to a number. A pair has two possible slots, so a look-up takes no branch."""

# mypy: disable-error-code="no-any-return"

from typing import Any

import numpy as np

from gristmill.native.jit import inlined
from gristmill.tokenizer.arrays import MIX, STIR, Integers, int64, uint64

# An entry is an int64: the first number, the second, and the value.
BITS = 21
ABSENT = (1 << BITS) - 1
MOST_VALUE = ABSENT - 1
FREE = -1
ROUNDS = 500


@inlined
def value_of_pair(table: Integers, first: int, second: int) -> int:
    """Or ABSENT."""
    label, last = int64(first) << BITS | second, len(table) - 1
    one = uint64(table[uint64(_scatter(label, MIX) & last)] ^ label << BITS)
    other = uint64(table[uint64(_scatter(label, STIR) & last)] ^ label << BITS)
    return int64(min(min(one, other), uint64(ABSENT)))


@inlined
def _scatter(label: Any, factor: Any) -> Any:
    return int64(uint64(label) * factor >> uint64(38))


def build_pairs(firsts: Integers, seconds: Integers, values: Integers) -> Integers:
    """Cuckoo hashing, in rounds: an entry takes a slot, and whichever was there tries its other one."""
    entries = (firsts.astype(np.int64) << BITS | seconds.astype(np.int64)) << BITS | values
    size = 2 << len(entries).bit_length()
    while True:
        table, waiting = np.full(size, FREE, np.int64), entries
        slots = _scatter(waiting >> BITS, MIX) % size
        for _ in range(ROUNDS):
            before = table[slots]
            table[slots] = waiting
            homeless = np.where(table[slots] == waiting, before, waiting)
            waiting, slots = homeless[homeless != FREE], slots[homeless != FREE]
            if not len(waiting):
                return table
            slots ^= (_scatter(waiting >> BITS, MIX) ^ _scatter(waiting >> BITS, STIR)) % size
        size *= 2
