"""Unigram's search for the tokens with the highest total score."""

# mypy: disable-error-code="no-any-return"

from typing import Any, NamedTuple

import numpy as np

from gristmill.native.jit import inlined
from gristmill.native.lanes import either
from gristmill.native.vectors import load_word, prefetch, store_word
from gristmill.tokenizer.arrays import Ids, Integers, int64, uint64
from gristmill.tokenizer.model import NotCovered
from gristmill.tokenizer.trie import NONE, ROOT, all_values, build_trie, child, likely_child, value_at

UNKNOWN_PENALTY = 10.0
# For each place in a word, the best way to reach it: its score, then its last token's id and length. Two int32 each.
SCORE, STEP, ROW = 0, 2, 4
SCRATCH = ROW + 1
# The nodes this deep in the trie are fetched this many places ahead.
DEPTH, AHEAD = 5, 16


class Vocabulary(NamedTuple):
    # A trie, with the bits of a score after each slot, so that one fetch brings both. Without a token it is -inf.
    nodes: Integers
    unknown: int
    unknown_score: float


def build_vocabulary(entries: list[tuple[str, float]], unknown: int) -> Vocabulary:
    scores = np.array([score for _, score in entries])
    if np.abs(scores).max() > 1e100:  # Their sums could overflow.
        raise NotCovered("the size of its scores")
    trie = build_trie([token for token, _ in entries], range(len(entries)))
    node_scores = np.append(scores, -np.inf)[all_values(trie)]
    nodes = np.column_stack([trie, node_scores.view(np.int64)]).ravel()
    return Vocabulary(nodes, unknown, float(scores.min()) - UNKNOWN_PENALTY)


@inlined
def encode_word(vocabulary: Vocabulary, word: Integers, size: int, ids: Ids, at: int) -> int:
    """Append the ids of the code points `word[:size]`. The rest of `word` is scratch space."""
    rows = word[size:]
    _find_best_ways(vocabulary, word, size, rows)
    first, place = at, size
    while place:
        token_id, start = _last_step(rows, place)
        if token_id == vocabulary.unknown:
            token_id, start = _join_unknown(vocabulary, word, rows, start, place)
        ids[uint64(at)] = token_id
        at, place = at + 1, start
    for index in range((at - first) >> 1):
        left, right = uint64(first + index), uint64(at - 1 - index)
        ids[left], ids[right] = ids[right], ids[left]
    return at


@inlined
def _find_best_ways(vocabulary: Vocabulary, word: Integers, size: int, rows: Integers) -> None:
    nodes, trie = vocabulary.nodes, vocabulary.nodes[::2]
    store_word(rows, SCORE, _bits_of(0.0))
    for end in range(1, size + 1):
        store_word(rows, ROW * end + SCORE, _bits_of(-np.inf))
    fetched = 0
    for start in range(size):
        while fetched < min(start + AHEAD, size):
            node = ROOT
            for place in range(fetched, fetched + (DEPTH if fetched else 2 * DEPTH)):
                node = likely_child(trie, node, word[uint64(min(place, size - 1))])
                prefetch(nodes, either(place < size, 2 * node, 0))
            fetched += 1
        so_far = _as_float(load_word(rows, ROW * start + SCORE))
        node, end = child(trie, ROOT, word[uint64(start)]), start + 1
        if node == NONE or value_at(trie, node) == NONE:
            _offer(rows, end, vocabulary.unknown_score + so_far, vocabulary.unknown, 1)
        while node != NONE:
            _offer(rows, end, _as_float(load_word(nodes, 2 * node + 1)) + so_far, value_at(trie, node), end - start)
            node, end = child(trie, node, word[uint64(end)]) if end < size else NONE, end + 1


@inlined
def _offer(rows: Integers, end: int, score: float, token_id: int, length: int) -> None:
    """On a tie the earlier offer stays."""
    best, step = load_word(rows, ROW * end + SCORE), load_word(rows, ROW * end + STEP)
    is_better = score > _as_float(best)
    store_word(rows, ROW * end + SCORE, either(is_better, _bits_of(score), best))
    store_word(rows, ROW * end + STEP, either(is_better, token_id << 32 | length, step))


@inlined
def _last_step(rows: Integers, place: int) -> tuple[int, int]:
    """The id of the last token on the best way to `place`, and where it starts."""
    step = int64(load_word(rows, ROW * place + STEP))
    return step >> 32, place - (step & 0xFFFFFFFF)


@inlined
def _join_unknown(vocabulary: Vocabulary, word: Integers, rows: Integers, start: int, end: int) -> tuple[int, int]:
    """Unknown tokens in a row become one, which is looked up once more. Returns its id and its start."""
    while start and _last_step(rows, start)[0] == vocabulary.unknown:
        start = _last_step(rows, start)[1]
    node, trie = ROOT, vocabulary.nodes[::2]
    for place in range(start, end):
        node = child(trie, node, word[place])
        if node == NONE:
            return vocabulary.unknown, start
    token_id = value_at(trie, node)
    return vocabulary.unknown if token_id == NONE else token_id, start


@inlined
def _as_float(bits: int) -> float:
    return uint64(bits).view(np.float64)


@inlined
def _bits_of(score: float) -> Any:
    return np.float64(score).view(np.uint64)
