"""Unigram's search for the tokens with the highest total score."""

# mypy: disable-error-code="no-any-return"

from typing import Any, NamedTuple

import numpy as np

from gristmill.native.jit import helper, inlined
from gristmill.native.lanes import either
from gristmill.native.vectors import load_word, prefetch, store_word
from gristmill.tokenizer.arrays import Ids, Integers, int64, uint64
from gristmill.tokenizer.model import NotCovered
from gristmill.tokenizer.trie import NONE, ROOT, build_trie, child, likely_child, value_at

UNKNOWN_PENALTY = 10.0
# For each place in a word, the best way to reach it: its score, then its last token's id and length. Two int32 each.
SCORE, STEP, ROW = 0, 2, 4
SCRATCH = ROW + 1
# The nodes this deep in the trie are fetched this many places ahead.
DEPTH, AHEAD = 5, 16


class Vocabulary(NamedTuple):
    trie: Integers
    scores: Any  # By id plus one, after a first one that never wins.
    unknown: int
    unknown_score: float


def build_vocabulary(entries: list[tuple[str, float]], unknown: int) -> Vocabulary:
    scores = np.array([-np.inf, *(score for _, score in entries)])
    if np.abs(scores[1:]).max() > 1e100:  # Their sums could overflow.
        raise NotCovered("the size of its scores")
    trie = build_trie([token for token, _ in entries], range(len(entries)))
    return Vocabulary(trie, scores, unknown, float(scores[1:].min()) - UNKNOWN_PENALTY)


@helper
def encode_word(vocabulary: Vocabulary, word: Integers, size: int, ids: Ids, at: int) -> int:
    """Append the ids of the code points `word[:size]`. The rest of `word` is scratch space."""
    trie, scores, rows = vocabulary.trie, vocabulary.scores, word[size:]
    store_word(rows, SCORE, _bits_of(0.0))
    for place in range(1, size + 1):
        store_word(rows, ROW * place + SCORE, _bits_of(-np.inf))
    for start in range(min(size, AHEAD)):
        _fetch_paths(trie, word, start, size, DEPTH if start else 2 * DEPTH)
    for start in range(size):
        if start + AHEAD < size:
            _fetch_paths(trie, word, start + AHEAD, size, DEPTH)
        so_far = _as_float(load_word(rows, ROW * start + SCORE))
        node, place = child(trie, ROOT, word[uint64(start)]), start + 1
        if node == NONE or value_at(trie, node) == NONE:
            _offer(rows, place, vocabulary.unknown_score + so_far, vocabulary.unknown, 1)
        while node != NONE:
            token_id = value_at(trie, node)
            _offer(rows, place, scores[uint64(token_id + 1)] + so_far, token_id, place - start)
            node, place = child(trie, node, word[uint64(place)]) if place < size else NONE, place + 1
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
def _fetch_paths(trie: Integers, word: Integers, start: int, size: int, depth: int) -> None:
    node = ROOT
    for step in range(depth):
        node = likely_child(trie, node, word[uint64(min(start + step, size - 1))])
        prefetch(trie, node * (start + step < size))


@inlined
def _offer(rows: Integers, place: int, score: float, token_id: int, length: int) -> None:
    """On a tie the earlier offer stays."""
    best, step = load_word(rows, ROW * place + SCORE), load_word(rows, ROW * place + STEP)
    is_better = score > _as_float(best)
    store_word(rows, ROW * place + SCORE, either(is_better, _bits_of(score), best))
    store_word(rows, ROW * place + STEP, either(is_better, token_id << 32 | length, step))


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
    node = ROOT
    for place in range(start, end):
        node = child(vocabulary.trie, node, word[place])
        if node == NONE:
            return vocabulary.unknown, start
    token_id = value_at(vocabulary.trie, node)
    return vocabulary.unknown if token_id == NONE else token_id, start


@inlined
def _as_float(bits: int) -> float:
    return uint64(bits).view(np.float64)


@inlined
def _bits_of(score: float) -> Any:
    return np.float64(score).view(np.uint64)
