"""BPE's merges: again and again, join the pair of neighbours with the lowest rank, the leftmost on a tie."""

# mypy: disable-error-code="no-any-return"

from typing import NamedTuple

import numpy as np

from gristmill.native.jit import helper, inlined
from gristmill.native.lanes import LANES, fill_lanes, least_lane
from gristmill.native.vectors import first_bits, highest_bit, lowest_bit
from gristmill.tokenizer.arrays import Bytes, Ids, Integers, uint64
from gristmill.tokenizer.model import NotCovered
from gristmill.tokenizer.pairs import ABSENT, MOST_VALUE, build_pairs, value_of_pair

NEVER = ABSENT  # The rank of a pair that is no merge.
APART = -1  # No merge ever joins a token that ends in the first byte to one that begins with the second.
DROPPED = -1  # The id of a byte that the vocabulary lacks.
BYTES = 256
EDGE = MOST_VALUE  # The symbol beyond either end of a word.
# Up to this many symbols and the two edges have a bit each in one mask. A key is a rank, then a place.
PLACE_BITS = 6
PLACES = 1 << PLACE_BITS
NO_KEY = NEVER << PLACE_BITS
# In scratch space the keys come first, and the symbols from here on.
SYMBOLS = PLACES + LANES
SCRATCH = 7


class Merges(NamedTuple):
    """A symbol is a byte, or BYTES plus the rank of a merge. So the next pair can be sought without another load."""

    byte_ranks: Integers  # By the first byte times 256 plus the second: a rank, NEVER or APART.
    ranks: Integers  # By pair of symbols.
    # By rank, the symbol of the last merge that gives the same token. Empty if no two merges give the same.
    aliases: Integers
    ids: Integers  # By symbol.


def build_merges(vocabulary: dict[str, int], merges: list[list[str]], alphabet: str) -> Merges:
    """`alphabet` has the character that stands for each byte."""
    if BYTES + len(merges) >= EDGE:
        raise NotCovered("the size of its vocabulary")
    if len(set(vocabulary.values())) < len(vocabulary) or "" in vocabulary:
        raise NotCovered("an empty token, or tokens that share an id")
    tokens = [*alphabet, *map("".join, merges)]
    symbol_of = {token: symbol for symbol, token in enumerate(tokens)}
    ids = np.array([vocabulary.get(token, DROPPED) for token in tokens], np.int32)
    byte_ranks = np.full((BYTES, BYTES), APART, np.int32)
    byte_ranks[ids[:BYTES] == DROPPED] = byte_ranks[:, ids[:BYTES] == DROPPED] = NEVER
    pairs = []
    for rank, (left, right) in enumerate(merges):
        if left in symbol_of and right in symbol_of and left[-1] in alphabet and right[0] in alphabet:
            pairs.append((symbol_of[left], symbol_of[right], rank))
            joint = symbol_of[left[-1]], symbol_of[right[0]]
            if len(left + right) == 2 or byte_ranks[joint] == APART:
                byte_ranks[joint] = rank if len(left + right) == 2 else NEVER
    aliases = np.array([symbol_of[token] for token in tokens[BYTES:] if len(symbol_of) < len(tokens)], np.int32)
    return Merges(byte_ranks.ravel(), build_pairs(*np.array(pairs, np.int64).reshape(-1, 3).T), aliases, ids)


@inlined
def _symbol_of(merges: Merges, rank: int) -> int:
    return merges.aliases[uint64(rank)] if len(merges.aliases) else BYTES + rank


@inlined
def byte_rank(merges: Merges, first: int, second: int) -> int:
    return merges.byte_ranks[uint64(first) << uint64(8) | uint64(second)]


@inlined
def merge_word(merges: Merges, text: Bytes, start: int, end: int, work: Integers, ids: Ids, at: int) -> int:
    """Append a word's ids. Runs of bytes that no merge can join are merged apart, which keeps them short."""
    while start < end:
        size, previous = 0, 0
        while start < end:
            byte = text[uint64(start)]
            if merges.ids[byte] != DROPPED:
                rank = byte_rank(merges, previous, byte) if size else NEVER
                if rank == APART:
                    break
                work[uint64(size & PLACES - 1)] = rank << PLACE_BITS | size
                size, previous = size + 1, byte
                work[uint64(SYMBOLS + size)] = byte
            start += 1
        at = _merge_few(merges, size, work, ids, at) if size < PLACES - 1 else _merge_many(merges, size, work, ids, at)
    return at


@inlined
def _merge_few(merges: Merges, size: int, work: Integers, ids: Ids, at: int) -> int:
    """The key at each place is that of the pair which begins there. Places count from 1."""
    work[SYMBOLS] = work[uint64(SYMBOLS + size + 1)] = EDGE
    fill_lanes(work, size, NO_KEY)
    alive, best = first_bits(size + 2), _least_key(work, size)
    while best < NO_KEY:
        place, symbol = best & PLACES - 1, _symbol_of(merges, best >> PLACE_BITS)
        left, gone = highest_bit(alive & first_bits(place)), lowest_bit(alive & ~first_bits(place + 1))
        alive ^= uint64(1) << uint64(gone)
        right = lowest_bit(alive & ~first_bits(place + 1))
        work[uint64(SYMBOLS + place)] = symbol
        work[uint64(left)] = work[uint64(place)] = work[uint64(gone)] = NO_KEY
        # The other keys are searched while the two new ones are on their way from memory.
        others = _least_key(work, size)
        before = value_of_pair(merges.ranks, work[uint64(SYMBOLS + left)], symbol) << PLACE_BITS | left
        after = value_of_pair(merges.ranks, symbol, work[uint64(SYMBOLS + right)]) << PLACE_BITS | place
        work[uint64(left)], work[uint64(place)] = before, after
        best = min(others, min(before, after))
    alive &= first_bits(size + 1) - uint64(1)
    while alive:
        ids[uint64(at)] = merges.ids[uint64(work[uint64(SYMBOLS + lowest_bit(alive))])]
        at, alive = at + 1, alive & alive - uint64(1)
    return at


@inlined
def _least_key(work: Integers, size: int) -> int:
    least, first = least_lane(work, 0), LANES
    while first < size:
        least, first = min(least, least_lane(work, first)), first + LANES
    return least


@helper
def _merge_many(merges: Merges, size: int, work: Integers, ids: Ids, at: int) -> int:
    """With a linked list of symbols, and a binary tree in which each node holds the least rank below it."""
    count, leaves = size + 2, 2 << highest_bit(size + 1)
    symbols = work[SYMBOLS:]
    lefts, rights, tree = symbols[count:], symbols[2 * count :], symbols[3 * count :]
    symbols[0] = symbols[size + 1] = EDGE
    for place in range(leaves):
        tree[leaves + place] = NEVER
        if place <= size:
            tree[leaves + place] = value_of_pair(merges.ranks, symbols[place], symbols[place + 1])
            rights[place], lefts[place + 1] = place + 1, place
    for node in range(leaves - 1, 0, -1):
        tree[node] = min(tree[2 * node], tree[2 * node + 1])
    while tree[1] != NEVER:
        node, rank = 1, tree[1]
        while node < leaves:
            node = 2 * node + (tree[uint64(2 * node)] != rank)
        place, symbol = node - leaves, _symbol_of(merges, rank)
        left, gone = lefts[place], rights[place]
        right = rights[gone]
        symbols[place], rights[place], lefts[right] = symbol, right, place
        _set_rank(tree, leaves + gone, NEVER)
        _set_rank(tree, leaves + left, value_of_pair(merges.ranks, symbols[left], symbol))
        _set_rank(tree, node, value_of_pair(merges.ranks, symbol, symbols[right]))
    place = 1
    while place <= size:
        ids[at] = merges.ids[symbols[place]]
        at, place = at + 1, rights[place]
    return at


@inlined
def _set_rank(tree: Integers, node: int, rank: int) -> None:
    while node and tree[uint64(node)] != rank:
        tree[uint64(node)] = rank
        node, rank = node >> 1, min(rank, tree[uint64(node ^ 1)])
