"""WordPiece, with BERT's normalizer and pre-tokenizer. `encode_piece` is the exact model, for the CPU and for CUDA."""

# mypy: disable-error-code="no-any-return"

from typing import Any, NamedTuple

import numpy as np
import tokenizers

from gristmill.native.jit import helper, inlined
from gristmill.native.vectors import BLOCK, first_bits, in_range, moved_up
from gristmill.tokenizer.arrays import Bytes, Ids, Integers, Positions, uint64
from gristmill.tokenizer.loop import make_loop
from gristmill.tokenizer.model import CUT_POINTS, Model, NotCovered, cut_table
from gristmill.tokenizer.models.bert_text import (
    DELETED,
    IDEOGRAPH,
    LETTER,
    LETTERS,
    PUNCTUATION,
    SPACE,
    kind_of,
    next_word,
    probe_items,
    rank_of,
)
from gristmill.tokenizer.probing import points_of, remembered
from gristmill.tokenizer.scanning import append_pieces, ascii_punctuation, equal_to
from gristmill.tokenizer.trie import NONE, ROOT, build_trie, child, value_at
from gristmill.tokenizer.utf8 import POINT_MASK, write_point

# The root of the entries that continue a word, without their prefix.
CONTINUATION = ROOT + 1
NO_NORMALIZER = dict.fromkeys(("clean_text", "handle_chinese_chars", "strip_accents", "lowercase"), False)


class WordPiece(NamedTuple):
    items: Integers  # See bert_text.
    trie: Integers
    unknown: int
    longest_word: int
    pads_ideographs: bool
    # Added tokens that are matched in normalized text need whole stretches normalized first, which is slower.
    normalizes_first: bool


def prepare(spec: dict[str, Any], tokenizer: tokenizers.Tokenizer) -> Model:
    model, normalizer = spec["model"], spec["normalizer"] or {"type": "BertNormalizer", **NO_NORMALIZER}
    if normalizer["type"] != "BertNormalizer" or spec["pre_tokenizer"] != {"type": "BertPreTokenizer"}:
        raise NotCovered("a normalizer or pre-tokenizer other than BERT's")
    vocabulary, prefix = model["vocab"], model["continuing_subword_prefix"]
    if model["unk_token"] not in vocabulary:
        raise NotCovered("an unknown token that is not in its vocabulary")
    if normalizer["strip_accents"] is None:
        normalizer["strip_accents"] = normalizer["lowercase"]
    items = remembered(probe_items, *(normalizer[option] for option in NO_NORMALIZER))
    normalized = points_of("".join(token["content"] for token in spec["added_tokens"] if token["normalized"]))
    normalizes_first = bool(len(normalized) and spec["normalizer"])
    if ((kind_of(items[normalized]) == LETTER) & (rank_of(items[normalized]) > 0)).any():  # type: ignore[arg-type, attr-defined]
        raise NotCovered("a combining mark in an added token")

    continuing = {token[len(prefix) :]: index for token, index in vocabulary.items() if token.startswith(prefix)}
    roots = [ROOT] * len(vocabulary) + [CONTINUATION] * len(continuing)
    trie = build_trie([*vocabulary, *continuing], [*vocabulary.values(), *continuing.values()], roots)
    unknown, longest_word = vocabulary[model["unk_token"]], min(model["max_input_chars_per_word"], 1 << 31)
    tables = WordPiece(items, trie, unknown, longest_word, normalizer["handle_chinese_chars"], normalizes_first)
    # A Hangul syllable of three bytes decomposes into three letters of three bytes.
    return Model(tables, _cuts(items[:CUT_POINTS], normalizes_first), growth=3 if normalizes_first else 1)


def _cuts(items: Any, normalizes_first: bool) -> Bytes:
    kinds: Any = kind_of(items)
    cuts = cut_table((np.isin(kinds, (LETTER, LETTERS, PUNCTUATION, IDEOGRAPH)), kinds >= SPACE))
    if normalizes_first:  # Cuts are kept from added tokens by code point, so none may turn into another.
        cuts[(items & POINT_MASK != np.arange(CUT_POINTS)) | np.isin(kinds, (LETTERS, DELETED, IDEOGRAPH))] = 0
    return cuts


@helper
def encode_piece(model: WordPiece, text: Bytes, start: int, end: int, word: Integers, ids: Ids, at: int) -> int:
    """Append the ids of any text without added tokens. `word` needs `longest_word` items, or one for each byte."""
    reach = 0 if model.normalizes_first else model.longest_word
    while start < end:
        size, start = next_word(model.items, text, start, end, reach, word)
        if size and kind_of(word[0]) != SPACE:
            at = encode_word(model, word, size, ids, at)
    return at


@inlined
def encode_word(model: WordPiece, word: Integers, size: int, ids: Ids, at: int) -> int:
    """Take the longest entry that fits, again and again. If none does, the whole word is unknown."""
    first, done = at, 0
    while done < size <= model.longest_word:
        node, best = CONTINUATION if done else ROOT, NONE
        for index in range(done, size):
            node = child(model.trie, node, word[uint64(index)] & POINT_MASK)
            if node == NONE:
                break
            token_id = value_at(model.trie, node)
            if token_id != NONE:
                best, done = token_id, index + 1
        if best == NONE:
            break
        ids[uint64(at)] = best
        at += 1
    if done == size:
        return at
    ids[first] = model.unknown
    return first + 1


@inlined
def normalize(model: WordPiece, text: Bytes, start: int, end: int, spare: int, word: Integers) -> tuple[int, int]:
    if model.normalizes_first:
        return spare, _write_normalized(model, text, start, end, spare, word)
    return start, end


@helper
def _write_normalized(model: WordPiece, text: Bytes, start: int, end: int, at: int, word: Integers) -> int:
    while start < end:
        size, start = next_word(model.items, text, start, end, model.longest_word, word)
        if size and kind_of(word[0]) == IDEOGRAPH:
            size, word[0], word[1], word[2] = 3, ord(" "), word[0], ord(" ")
        for index in range(size):
            at = write_point(text, at, word[index] & POINT_MASK)
    return at


@inlined
def scan(model: WordPiece, text: Bytes, start: int, end: int, _: bool, starts: Positions, ends: Positions) -> int:
    """Split at ASCII spaces, ASCII punctuation and the common ideographs. `encode_piece` finds the other splits."""
    counts = 0, 0
    inside = punctuation = ideographs = first_bits(0)
    where_padded = first_bits(BLOCK * model.pads_ideographs)
    for at in range(start, end + 1, BLOCK):
        inside_before, punctuation_before, ideographs_before = inside, punctuation, ideographs
        spaces = equal_to(text, at, 0x20) | in_range(text, at, 0x09, 0x0A) | equal_to(text, at, 0x0D)
        inside = first_bits(end - at) & ~spaces
        punctuation = ascii_punctuation(text, at)
        # The first bytes of U+4E00 to U+9FFF.
        ideographs = in_range(text, at, 0xE5, 0xE9) | equal_to(text, at, 0xE4) & in_range(text, at + 1, 0xB8, 0xBF)
        ideographs &= where_padded
        breaks = punctuation | moved_up(punctuation, punctuation_before, 1)
        breaks |= ideographs | moved_up(ideographs, ideographs_before, 3)
        counts = append_pieces(starts, ends, counts, at, inside, inside_before, breaks)
    return counts[0]


loop = make_loop(normalize, scan, encode_piece)
