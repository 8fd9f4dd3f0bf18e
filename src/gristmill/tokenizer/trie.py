"""A trie in one hash table. A node is the slot of the edge that leads to it.

So the next slot is computed, not loaded, and the processor overlaps the cache misses of a whole word.
"""

# mypy: disable-error-code="no-any-return"

from collections.abc import Sequence
from typing import Any

import numpy as np

from gristmill.native.jit import inlined
from gristmill.tokenizer.arrays import MIX, Integers, int64, uint64
from gristmill.tokenizer.model import NotCovered
from gristmill.tokenizer.probing import points_of
from gristmill.tokenizer.utf8 import POINT_BITS

# An edge is an int64: the parent node, the symbol, and one more than the value of the key that ends here.
VALUE_BITS = 20
MOST_SLOTS = 1 << 21
ROOT = MOST_SLOTS  # Further roots are ROOT + 1, and so on.
NONE = -1


@inlined
def child(trie: Integers, node: int, symbol: int) -> int:
    """The node that `symbol` leads to, or NONE."""
    label = node << POINT_BITS | symbol
    slot = likely_child(trie, node, symbol)
    while trie[uint64(slot)] >> VALUE_BITS != label:
        if trie[uint64(slot)] == NONE:
            return NONE
        slot = (slot + 1) & (len(trie) - 1)
    return slot


@inlined
def likely_child(trie: Integers, node: int, symbol: int) -> int:
    """Where the search for a child begins. This reads no memory."""
    return _scatter(node << POINT_BITS | symbol) & (len(trie) - 1)


@inlined
def value_at(trie: Integers, node: int) -> int:
    """The value of the key that ends at `node`, or NONE."""
    return int(trie[uint64(node)] & ((1 << VALUE_BITS) - 1)) - 1


@inlined
def _scatter(label: Any) -> Any:
    return int64((uint64(label) * MIX) >> uint64(43))


def build_trie(keys: Sequence[str], values: Sequence[int], roots: Sequence[int] | int = ROOT) -> Integers:
    """Each character of a key is a symbol. Of equal keys, the last counts."""
    lengths = np.array([len(key) for key in keys], np.int64)
    nodes = np.broadcast_to(roots, len(keys)).astype(np.int64)
    symbols, firsts = points_of("".join(keys)), np.cumsum(lengths) - lengths
    if max(values, default=0) + 1 >= 1 << VALUE_BITS:
        raise NotCovered("the size of its vocabulary")
    # Keys share prefixes, so that this many slots leave most of them free.
    trie = np.full(min(1 << (len(symbols) + 8).bit_length(), MOST_SLOTS), NONE, np.int64)
    going = np.arange(len(keys))
    free = len(trie)
    for depth in range(lengths.max(initial=0)):
        going = going[lengths[going] > depth]
        labels, which = np.unique(nodes[going] << POINT_BITS | symbols[firsts[going] + depth], return_inverse=True)
        free -= len(labels)
        if len(trie) == MOST_SLOTS and free < MOST_SLOTS // 8:
            raise NotCovered("the size of its vocabulary")
        nodes[going] = _insert(trie, labels)[which]
    trie[nodes[lengths > 0]] |= np.array(values, np.int64)[lengths > 0] + 1
    return trie


def all_values(trie: Integers) -> Integers:
    """`value_at` for every slot."""
    return np.where(trie == NONE, NONE, (trie & (1 << VALUE_BITS) - 1) - 1)


def _insert(trie: Integers, labels: Integers) -> Integers:
    """Give each label a slot, in rounds: of those that want one free slot, one gets it and the rest move on."""
    slots = _scatter(labels) % len(trie)
    waiting = np.arange(len(labels))
    while len(waiting):
        fits = waiting[trie[slots[waiting]] == NONE]
        trie[slots[fits]] = labels[fits] << VALUE_BITS
        waiting = waiting[trie[slots[waiting]] >> VALUE_BITS != labels[waiting]]
        slots[waiting] = (slots[waiting] + 1) % len(trie)
    return slots
