"""Byte-level BPE, as in GPT-2, RoBERTa, Llama 3, Qwen and o200k."""

# mypy: disable-error-code="no-any-return"

from typing import Any, NamedTuple

import numpy as np
import tokenizers

from gristmill.native.jit import helper, inlined
from gristmill.tokenizer.arrays import Bytes, Ids, Integers, uint64
from gristmill.tokenizer.loop import make_loop
from gristmill.tokenizer.model import CUT_POINTS, Model, NotCovered, cut_table, steps_of
from gristmill.tokenizer.models import nfc
from gristmill.tokenizer.models.bpe_patterns import (
    APOSTROPHE,
    LETTER,
    NEWLINE,
    NUMBER,
    O200K,
    OTHER,
    WHITESPACE,
    Pattern,
    classes_of,
    end_of_word,
    recognize,
)
from gristmill.tokenizer.models.bpe_scan import scan
from gristmill.tokenizer.models.merging import SCRATCH, Merges, build_merges, merge_word
from gristmill.tokenizer.probing import remembered
from gristmill.tokenizer.trie import NONE, ROOT, build_trie, child, value_at

# A vocabulary spells each byte as a character: a visible one as itself, the others in order from U+0100 on.
INVISIBLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
ALPHABET = "".join(chr(0x100 + INVISIBLE.index(byte) if byte in INVISIBLE else byte) for byte in range(256))


class BytePairs(NamedTuple):
    pattern: Pattern
    classes: Bytes  # By code point.
    merges: Merges
    # With `ignore_merges` a word in the vocabulary is one token. This trie has those that merging would not give.
    whole_words: Integers
    has_whole_words: bool
    adds_space: bool
    splits_words: bool  # Whether a run of letters may be encoded in parts, where no merge can join them.
    composition: nfc.Composition


def prepare(spec: dict[str, Any], tokenizer: tokenizers.Tokenizer) -> Model:
    model, vocabulary = spec["model"], spec["model"]["vocab"]
    pattern, adds_space = recognize(steps_of(spec["pre_tokenizer"]))
    normalizers = steps_of(spec["normalizer"])
    if normalizers not in ([], [{"type": "NFC"}]):
        raise NotCovered("a normalizer other than NFC")
    if model["dropout"] or model["continuing_subword_prefix"] or model["end_of_word_suffix"]:
        raise NotCovered("dropout, a prefix or a suffix in its BPE model")
    in_utf8 = ALPHABET[:0xC0] + ALPHABET[0xC2:0xF5]
    if (model["unk_token"] is not None or model["byte_fallback"]) and not vocabulary.keys() >= set(in_utf8):
        raise NotCovered("bytes that are unknown to its vocabulary")
    classes, merges = classes_of(pattern), build_merges(vocabulary, model["merges"], ALPHABET)
    whole_words = _unmergeable(vocabulary, model["merges"]) if model["ignore_merges"] else {}
    trie = build_trie([*whole_words], [*whole_words.values()])
    splits_words = pattern.family != O200K and not whole_words
    composition = remembered(nfc.probe_composition) if normalizers else nfc.no_composition()
    tables = BytePairs(pattern, classes, merges, trie, bool(whole_words), adds_space, splits_words, composition)
    cuts = _cuts(classes[:CUT_POINTS])
    if normalizers:
        nfc.forbid_cuts(cuts, composition)
    return Model(tables, cuts, nfc.GROWTH if normalizers else 1 + adds_space, SCRATCH)


def _unmergeable(vocabulary: dict[str, int], merges: list[list[str]]) -> dict[str, int]:
    """With a character for each byte."""
    merging = tokenizers.models.BPE(vocabulary, [(left, right) for left, right in merges])
    to_bytes, alphabet = str.maketrans(ALPHABET, bytes(range(256)).decode("latin-1")), set(ALPHABET)
    return {
        token.translate(to_bytes): token_id
        for token, token_id in vocabulary.items()
        if alphabet.issuperset(token) and [part.id for part in merging.tokenize(token)] != [token_id]
    }


def _cuts(classes: Any) -> Bytes:
    points = np.arange(CUT_POINTS)
    is_letter, is_number = classes & LETTER != 0, classes & NUMBER != 0
    # An apostrophe or a mark could continue a word.
    is_punctuation = (classes == OTHER) & (points != APOSTROPHE) | (classes & NEWLINE != 0)
    return cut_table(
        (classes & WHITESPACE == 0, points == ord(" ")),
        (is_letter, is_punctuation | is_number),
        (is_number & (points < 0x80), is_punctuation | is_letter),
    )


@helper
def encode_piece(model: BytePairs, text: Bytes, start: int, end: int, work: Integers, ids: Ids, at: int) -> int:
    """Append the ids of any normalized text without added tokens."""
    while start < end:
        stop = end_of_word(model.pattern, model.classes, text, start, end)
        token_id = _whole_word(model.whole_words, text, start, stop) if model.has_whole_words else NONE
        if token_id == NONE:
            at = merge_word(model.merges, text, start, stop, work, ids, at)
        else:
            ids[uint64(at)] = token_id
            at += 1
        start = stop
    return at


@inlined
def _whole_word(trie: Integers, text: Bytes, start: int, end: int) -> int:
    node = ROOT
    for at in range(start, end):
        node = child(trie, node, text[uint64(at)])
        if node == NONE:
            return NONE
    return value_at(trie, node)


@inlined
def normalize(model: BytePairs, text: Bytes, start: int, end: int, spare: int, work: Integers) -> tuple[int, int]:
    if len(model.composition.flags):
        return nfc.compose(model.composition, text, start, end, spare, work)
    return start, end


loop = make_loop(normalize, scan, encode_piece)
