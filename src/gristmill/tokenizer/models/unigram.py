"""Unigram with SentencePiece's normalizer and word marks, as in T5 and XLM-R."""

# mypy: disable-error-code="no-any-return"

from typing import Any, NamedTuple

import numpy as np
import tokenizers

from gristmill.native.bytes import append_bytes
from gristmill.native.jit import helper, inlined
from gristmill.native.vectors import BLOCK, first_bits, lowest_bit
from gristmill.tokenizer.arrays import Bytes, Ids, Integers, Positions, uint64
from gristmill.tokenizer.loop import make_loop
from gristmill.tokenizer.model import CUT_POINTS, Model, NotCovered, cut_table, steps_of
from gristmill.tokenizer.models.charsmap import CharacterMap, apply_map, prepare_map
from gristmill.tokenizer.models.viterbi import SCRATCH, Vocabulary, build_vocabulary, encode_word
from gristmill.tokenizer.rewriting import FLAGGED
from gristmill.tokenizer.scanning import append_pieces, equal_to
from gristmill.tokenizer.utf8 import is_whitespace, point_before, read_point

SPACE, WORD_MARK = map(ord, " ▁")
STRIP_RIGHT = {"type": "Strip", "strip_left": False, "strip_right": True}
SQUEEZE = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
SQUEEZE_TO_MARK = SQUEEZE | {"content": chr(WORD_MARK)}


class Unigram(NamedTuple):
    vocabulary: Vocabulary
    characters: CharacterMap
    strips_right: bool
    squeezes_spaces: bool
    drops_whitespace: bool  # Or else each space becomes a word mark, and other whitespace is part of a word.
    adds_mark: bool  # To a word that has none.


def prepare(spec: dict[str, Any], tokenizer: tokenizers.Tokenizer) -> Model:
    model, splitters, normalizers = spec["model"], steps_of(spec["pre_tokenizer"]), steps_of(spec["normalizer"])
    if model["unk_id"] is None or model["byte_fallback"]:
        raise NotCovered("a Unigram model that has no unknown token, or falls back to bytes")
    drops_whitespace = _take(splitters, {"type": "WhitespaceSplit"})
    match splitters:
        case [{"type": "Metaspace", "replacement": "▁", "split": True, "prepend_scheme": "always" | "never" as scheme}]:
            adds_mark = scheme == "always"
        case _:
            raise NotCovered("a pre-tokenizer other than SentencePiece's")
    has_map = bool(normalizers) and normalizers[0]["type"] == "Precompiled"
    characters, growth = prepare_map(normalizers.pop(0)["precompiled_charsmap"] if has_map else None)
    strips_right, squeezes_spaces = _take(normalizers, STRIP_RIGHT), _take(normalizers, SQUEEZE)
    normalized_tokens = [token for token in spec["added_tokens"] if token["normalized"]]
    # In the end a space becomes a word mark too, so they are the same if nothing looks at them before.
    if not squeezes_spaces and not drops_whitespace and not any(_minds_spaces(tokenizer, t) for t in normalized_tokens):
        squeezes_spaces = _take(normalizers, SQUEEZE_TO_MARK)
    if normalizers:
        raise NotCovered("a normalizer other than SentencePiece's")
    vocabulary = build_vocabulary(model["vocab"], model["unk_id"])
    tables = Unigram(vocabulary, characters, strips_right, squeezes_spaces, drops_whitespace, adds_mark)

    may_end = (characters.flags[:CUT_POINTS] & FLAGGED == 0) & ~np.vectorize(is_whitespace)(np.arange(CUT_POINTS))
    may_begin = np.arange(CUT_POINTS) == SPACE
    if has_map and not normalized_tokens:
        may_begin[[*b"\t\n\r"]] = [tokenizer.normalizer.normalize_str(f"1{gap}1") == "1 1" for gap in "\t\n\r"]
    return Model(tables, cut_table((may_end, may_begin)), growth + adds_mark, SCRATCH, variety=2)


def _take(steps: list[dict[str, Any]], step: dict[str, Any]) -> bool:
    """Remove the first of the steps, if it is this one."""
    return steps[:1] == [step] and bool(steps.pop(0))


def _minds_spaces(tokenizer: tokenizers.Tokenizer, token: dict[str, Any]) -> bool:
    content = tokenizer.normalizer.normalize_str(token["content"]) if tokenizer.normalizer else token["content"]
    return token["lstrip"] or token["rstrip"] or not set(content).isdisjoint(" ▁")


@inlined
def normalize(model: Unigram, text: Bytes, start: int, end: int, spare: int, work: Integers) -> tuple[int, int]:
    start, end = apply_map(model.characters, text, start, end, spare, work)
    while model.strips_right and start < end and is_whitespace(point_before(text, start, end)[0]):
        end = point_before(text, start, end)[1]
    return start, _squeeze_spaces(text, start, end) if model.squeezes_spaces else end


@helper
def _squeeze_spaces(text: Bytes, start: int, end: int) -> int:
    """In place, leave one space of each run. Returns the new end."""
    at = start
    while start < end:
        doubled = equal_to(text, start, SPACE) & equal_to(text, start + 1, SPACE) & first_bits(end - start - 1)
        stop = min(start + lowest_bit(doubled), end)
        at = stop if at == start else append_bytes(text, at, text, start, stop)
        start = stop
        while doubled and start + 1 < end and text[start + 1] == SPACE:
            start += 1
    return at


@inlined
def scan(model: Unigram, text: Bytes, start: int, end: int, _: bool, starts: Positions, ends: Positions) -> int:
    """Split at ASCII spaces. One that a word mark stands for anyway is left out, so that keys are shorter."""
    counts, inside = (0, 0), first_bits(0)
    any_space, before_word = first_bits(BLOCK * model.drops_whitespace), first_bits(BLOCK * model.adds_mark)
    for at in range(start, end + 1, BLOCK):
        inside_before, spaces = inside, equal_to(text, at, SPACE)
        # A word mark itself begins with 0xE2.
        is_word_next = ~(equal_to(text, at + 1, SPACE) | equal_to(text, at + 1, 0xE2)) & first_bits(end - at - 1)
        inside = first_bits(end - at) & ~(spaces & (any_space | before_word & is_word_next))
        counts = append_pieces(starts, ends, counts, at, inside, inside_before, spaces)
    return counts[0]


@helper
def encode_piece(model: Unigram, text: Bytes, start: int, end: int, word: Integers, ids: Ids, at: int) -> int:
    """Append the ids of any normalized text without added tokens."""
    while start < end:
        size, word[0] = 0, WORD_MARK
        while start < end:
            point, after = read_point(text, start, end)
            if model.drops_whitespace and is_whitespace(point):
                start = after
                break
            if point in (SPACE, WORD_MARK):
                if size:
                    break
            else:
                size = max(size, model.adds_mark)
                word[uint64(size)] = point
            size, start = size + 1, after
        at = encode_word(model.vocabulary, word, size, ids, at)
    return at


loop = make_loop(normalize, scan, encode_piece)
