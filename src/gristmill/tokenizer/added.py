"""Added tokens, such as [MASK], which are taken out of a text before the model sees it."""

# mypy: disable-error-code="no-any-return"

import itertools
from typing import Any, NamedTuple

import numpy as np
import tokenizers

from gristmill.native.jit import helper, inlined
from gristmill.native.vectors import BLOCK, first_bits, in_range, lowest_bit, without_lowest_bit
from gristmill.tokenizer.arrays import Bytes, Integers
from gristmill.tokenizer.model import CUT_POINTS, MAY_BEGIN, MAY_END, MOST_RULES, NotCovered
from gristmill.tokenizer.probing import every_point, remembered, split_each
from gristmill.tokenizer.trie import NONE, ROOT, build_trie, child, value_at
from gristmill.tokenizer.utf8 import POINT_COUNT, is_whitespace, point_before, read_point

# One set of tokens is matched in the text as it is, and the other after normalizing.
RAW, NORMALIZED = 0, 1
# The columns of `AddedTokens.tokens`.
ID, LSTRIP, RSTRIP, SINGLE_WORD = range(4)
# The columns of `AddedTokens.openings`: a first byte, and the range of the second bytes that follow it.
SET, FIRST, SECOND_LOW, SECOND_HIGH = range(4)


class AddedTokens(NamedTuple):
    trie: Integers  # From the bytes of a token to its row, under the root ROOT + its set.
    tokens: Integers
    sets: int  # A bit for each set that is not empty.
    openings: Integers
    is_word: Bytes  # By code point. Empty unless a token must stand as a single word.


def prepare_added_tokens(tokenizer: tokenizers.Tokenizer, cuts: Bytes) -> AddedTokens:
    """Also takes from `cuts` every cut that could disturb a token."""
    patterns: dict[tuple[int, str], tuple[int, bool, bool, bool]] = {}
    for token_id, token in tokenizer.get_added_tokens_decoder().items():
        normalizer = tokenizer.normalizer if token.normalized else None
        pattern = normalizer.normalize_str(token.content) if normalizer else token.content
        if not pattern or (token.normalized, pattern) in patterns:
            raise NotCovered(f"its added token {token.content!r}, which normalizes to nothing or to another one")
        patterns[int(token.normalized), pattern] = token_id, token.lstrip, token.rstrip, token.single_word
        _forbid_cuts(cuts, pattern, token)
    stripping = {kind for (kind, _), row in patterns.items() if row[RSTRIP]}
    if any(kind in stripping and is_whitespace(ord(pattern[0])) for kind, pattern in patterns):
        raise NotCovered("added tokens that strip the spaces with which others begin")
    keys = [pattern.encode().decode("latin-1") for _, pattern in patterns]
    sets = [kind for kind, _ in patterns]
    tokens = np.array([*patterns.values()], np.int64).reshape(-1, 4)
    return AddedTokens(
        build_trie(keys, range(len(keys)), [ROOT + kind for kind in sets]),
        tokens,
        sum({1 << kind for kind in sets}),
        _openings(sets, keys),
        remembered(_word_points) if tokens[:, SINGLE_WORD].any() else np.zeros(0, np.uint8),
    )


def _forbid_cuts(cuts: Bytes, pattern: str, token: Any) -> None:
    points = [min(ord(character), CUT_POINTS - 1) for character in pattern]
    for left, right in itertools.pairwise(points):
        if cuts[left] & cuts[right] >> MOST_RULES:
            # Cuts before a space are the ones that most texts depend on.
            cuts[left if right == ord(" ") else right] &= MAY_BEGIN if right == ord(" ") else MAY_END
    # A model that adds a space at the start of a stretch must see that a token came just before.
    cuts[points[-1]] &= MAY_BEGIN
    if token.single_word:
        cuts[points[0]] &= MAY_END


def _openings(sets: list[int], keys: list[str]) -> Integers:
    seconds: dict[tuple[int, int], list[int]] = {}
    for kind, key in zip(sets, keys, strict=True):
        seconds.setdefault((kind, ord(key[0])), []).extend([ord(key[1])] if len(key) > 1 else [0, 0xFF])
    return np.array([(*first, min(second), max(second)) for first, second in seconds.items()], np.int64).reshape(-1, 4)


def _word_points() -> Bytes:
    is_word = np.zeros(POINT_COUNT, np.uint8)
    is_word[every_point()] = split_each(tokenizers.pre_tokenizers.Whitespace(), every_point(), "a")[0]
    return is_word


@inlined
def find_added(added: AddedTokens, kind: int, text: Bytes, origin: int, start: int, end: int) -> tuple[int, int, int]:
    """The start, end and id of the first token of a set in `text[start:end]`, or `end, end, NONE`.

    The string in which tokens are being sought began at `origin`. Reads up to 65 bytes past `end`.
    """
    openings = added.openings
    if not added.sets >> kind & 1:
        return end, end, NONE
    resume = start
    for at in range(start, end, BLOCK):
        candidates = first_bits(0)
        for row in range(len(openings)):
            if openings[row, SET] == kind:
                firsts = in_range(text, at, openings[row, FIRST], openings[row, FIRST])
                candidates |= firsts & in_range(text, at + 1, openings[row, SECOND_LOW], openings[row, SECOND_HIGH])
        while candidates:
            first = at + lowest_bit(candidates)
            candidates = without_lowest_bit(candidates)
            if resume <= first < end:
                first, resume, token_id = match_added(added, kind, text, origin, start, first, end)
                if token_id != NONE:
                    return first, resume, token_id
    return end, end, NONE


@helper
def match_added(
    added: AddedTokens, kind: int, text: Bytes, origin: int, start: int, first: int, end: int
) -> tuple[int, int, int]:
    """Try the longest token that begins at `first`, with the whitespace that it strips, back to `start` at most.

    Returns its start, its end and its id. If the id is NONE, the end is where the search goes on.
    """
    node, row, last = ROOT + kind, NONE, first + 1
    for at in range(first, end):
        node = child(added.trie, node, text[at])
        if node == NONE:
            break
        if value_at(added.trie, node) != NONE:
            row, last = value_at(added.trie, node), at + 1
    if row == NONE:
        return first, last, NONE
    if added.tokens[row, SINGLE_WORD]:
        follows_word = first > origin and added.is_word[point_before(text, origin, first)[0]] != 0
        if follows_word or (last < end and added.is_word[read_point(text, last, end)[0]] != 0):
            return first, last, NONE
    while added.tokens[row, LSTRIP] and first > start:
        point, before = point_before(text, start, first)
        if not is_whitespace(point):
            break
        first = before
    while added.tokens[row, RSTRIP] and last < end:
        point, after = read_point(text, last, end)
        if not is_whitespace(point):
            break
        last = after
    return first, last, added.tokens[row, ID]
