"""BERT's normalizer and pre-tokenizer, as one table by code point. `next_word` runs on the CPU and on CUDA."""

# mypy: disable-error-code="no-any-return"

import numpy as np
import tokenizers

from gristmill.native.jit import helper, inlined
from gristmill.tokenizer.arrays import Bytes, Integers, uint64
from gristmill.tokenizer.probing import (
    combining_ranks,
    every_point,
    normalize_each,
    points_of,
    remembered,
    split_each,
)
from gristmill.tokenizer.utf8 import POINT_BITS, POINT_COUNT, POINT_MASK, read_point

# An item is an int32: a kind, a rank, and the code point that results.
RANK_BITS = 7
KIND_SHIFT = POINT_BITS + RANK_BITS
(
    LETTER,  # Part of a word. The few combining marks that outlive accent stripping have a rank, and sort by it.
    LETTERS,  # Becomes several: the rank is their number, and the code point is the index of their items.
    DELETED,
    BARRIER,  # Deleted, but marks do not sort across it.
    SPACE,
    PUNCTUATION,
    IDEOGRAPH,  # The normalizer puts spaces around it.
) = range(7)


@inlined
def kind_of(item: int) -> int:
    return item >> KIND_SHIFT


@inlined
def rank_of(item: int) -> int:
    return item >> POINT_BITS & ((1 << RANK_BITS) - 1)


@helper
def next_word(items: Integers, text: Bytes, start: int, end: int, reach: int, word: Integers) -> tuple[int, int]:
    """Normalize the next run of letters, or the one space, punctuation mark or ideograph, into the items `word`.

    Returns their number and the position after them. Letters that do not fit in `word` are counted but not kept.
    A mark moves back by `reach` places at most.
    """
    size = floor = 0
    while start < end:
        point, after = read_point(text, start, end)
        item = items[uint64(point)]
        if rank_of(item) == 0 and kind_of(item) == LETTER:
            if size < len(word):
                word[uint64(size)] = item
            size += 1
        elif kind_of(item) >= SPACE:
            if size:
                break
            word[0] = item
            return 1, after
        elif kind_of(item) == BARRIER:
            floor = size
        elif kind_of(item) != DELETED:
            first, count = (point, 1) if kind_of(item) == LETTER else (item & POINT_MASK, rank_of(item))
            for index in range(first, first + count):
                if size < len(word):
                    _insert_by_rank(word, size, max(floor, size - reach), items[index])
                size += 1
        start = after
    return size, start


@inlined
def _insert_by_rank(word: Integers, at: int, floor: int, item: int) -> None:
    while at > floor and 0 < rank_of(item) < rank_of(word[at - 1]):
        word[at] = word[at - 1]
        at -= 1
    word[at] = item


def probe_items(clean_text: bool, handle_chinese_chars: bool, strip_accents: bool, lowercase: bool) -> Integers:
    """An item for each code point, and after those the items that LETTERS refer to."""
    normalizer = tokenizers.normalizers.BertNormalizer(clean_text, handle_chinese_chars, strip_accents, lowercase)
    points = every_point()
    results = normalize_each(normalizer, points)
    sizes = np.array([len(result) for result in results])
    output, firsts = points_of("".join(results)), np.cumsum(sizes) - sizes
    ranks = remembered(combining_ranks) if strip_accents else np.zeros(POINT_COUNT, np.int32)
    output_items = (remembered(_probe_kinds) << KIND_SHIFT | ranks << POINT_BITS)[output] | output

    items = np.full(POINT_COUNT, DELETED << KIND_SHIFT, np.int32)
    items[points[sizes == 1]] = output_items[firsts[sizes == 1]]
    several = np.flatnonzero(sizes > 1)
    is_padded = output[firsts[several]] == ord(" ")
    padded, expanded = several[is_padded], several[~is_padded]
    items[points[padded]] = IDEOGRAPH << KIND_SHIFT | output[firsts[padded] + 1]
    places = POINT_COUNT + np.cumsum(sizes[expanded]) - sizes[expanded]
    items[points[expanded]] = LETTERS << KIND_SHIFT | sizes[expanded] << POINT_BITS | places
    if strip_accents:
        deleted, late, early = points[sizes == 0], "\U0001d16d", "\U0001d165"
        keeps_order = np.array(normalize_each(normalizer, deleted, late, early)) == late + early
        items[deleted[keeps_order]] = BARRIER << KIND_SHIFT
    return np.concatenate([items, output_items[np.repeat(np.isin(np.arange(len(points)), expanded), sizes)]])


def _probe_kinds() -> Integers:
    joins, kept = split_each(tokenizers.pre_tokenizers.BertPreTokenizer(), every_point(), "a")
    kinds = np.zeros(POINT_COUNT, np.int32)
    kinds[every_point()] = np.select([joins, kept], [LETTER, PUNCTUATION], SPACE)
    return kinds
