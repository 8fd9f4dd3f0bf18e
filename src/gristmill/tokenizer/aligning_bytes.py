"""Where byte-level tokens lie in their text: each takes as many bytes as it has characters.

Left to `tokenizers` are texts that normalizing may change, that hold a byte without a token, or an added token that
takes spaces with it.
"""

import json
from typing import Any, NamedTuple

import numpy as np

from gristmill.native.jit import inlined, kernel
from gristmill.native.strings import LENGTH, Spans
from gristmill.tokenizer.added import NORMALIZED, RAW, AddedTokens, find_added
from gristmill.tokenizer.aligning import UNSURE, Alignment, make_walk, point_at, trimming_steps
from gristmill.tokenizer.arrays import Bytes, Ids, Integers, uint64
from gristmill.tokenizer.definition import Definition
from gristmill.tokenizer.loop import MARGIN, Tables
from gristmill.tokenizer.model import CUT_POINTS
from gristmill.tokenizer.models import nfc
from gristmill.tokenizer.models.bpe import ALPHABET, BytePairs
from gristmill.tokenizer.models.bpe_patterns import Pattern, end_of_word
from gristmill.tokenizer.ragged import RaggedIds
from gristmill.tokenizer.texts import Texts, to_utf8
from gristmill.tokenizer.trie import NONE
from gristmill.tokenizer.utf8 import POINT_COUNT

SPACE = ALPHABET[ord(" ")]
# The columns of `ByteSpelling.tokens`: the bytes, or UNSURE, and the spaces at each end that offsets leave out.
SIZE, LEADING, TRAILING = range(3)


class ByteSpelling(NamedTuple):
    tokens: Integers
    is_doubtful: Bytes  # By code point.


def learn_byte_spelling(definition: Definition, model: BytePairs, size: int) -> ByteSpelling | None:
    """None if offsets depend on where a text or a window begins."""
    spec = json.loads(definition.library_tokenizer().to_str())
    trimmers = trimming_steps(spec)
    if model.adds_space or len(trimmers) > 1 or any(step["add_prefix_space"] for step in trimmers):
        return None
    vocabulary, tokens = spec["model"]["vocab"], np.zeros((size, 3), np.int32)
    ends = [(len(it), len(it) - len(it.lstrip(SPACE)), len(it) - len(it.rstrip(SPACE))) for it in vocabulary]
    tokens[[*vocabulary.values()]] = np.array(ends) * [1, len(trimmers), len(trimmers)]
    for added in spec["added_tokens"]:
        content = added["content"]
        is_plain = content.isascii() and content == content.strip() and not (added["lstrip"] or added["rstrip"])
        tokens[added["id"]] = len(content) if is_plain else UNSURE, 0, 0
    return ByteSpelling(tokens, _doubtful_points(vocabulary, model.composition if spec["normalizer"] else None))


def _doubtful_points(vocabulary: dict[str, int], composition: Any) -> Bytes:
    lacks = np.array([character not in vocabulary for character in ALPHABET])
    is_doubtful = np.full(POINT_COUNT, lacks[0x80:0xC0].any() or lacks[0xC2:0xF0].any())
    is_doubtful[:0x80] = lacks[:0x80]
    is_doubtful[CUT_POINTS:] |= lacks[0xF0:0xF5].any() or composition is not None
    if composition is not None:
        cuts = np.full(CUT_POINTS, 0xFF, np.uint8)
        nfc.forbid_cuts(cuts, composition)
        is_doubtful[:CUT_POINTS] |= cuts == 0  # The others change only if one of these follows.
    return is_doubtful


@inlined
def _align_row(
    spelling: ByteSpelling, spans: Spans, row: int, ids: Ids, first: int, last: int, found: Alignment
) -> bool:
    length, offsets = spans[row, LENGTH], found.offsets
    position = character = 0  # In code units, and in characters.
    spare = 0  # Bytes of the last character that no token has taken.
    for token in range(first, last):
        facts = spelling.tokens[uint64(ids[uint64(token)])]
        if facts[SIZE] == UNSURE:
            return False
        start = character - (spare > 0)
        spare -= facts[SIZE]
        while spare < 0 and position < length:
            point, position = point_at(spans, row, position)
            if spelling.is_doubtful[uint64(point)]:
                return False
            spare += 1 + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
            character += 1
        start = min(start + facts[LEADING], character)
        offsets[uint64(2 * token)], offsets[uint64(2 * token + 1)] = start, max(character - facts[TRAILING], start)
    # Where truncation has stopped us, the next character could still have joined the last.
    return position == length or not spelling.is_doubtful[uint64(point_at(spans, row, position)[0])]


align_bytes = make_walk(_align_row)


def with_words(tables: Tables, spelling: ByteSpelling, texts: Texts, ids: RaggedIds, found: Alignment) -> Alignment:
    """Splits the texts into words once more. Those with an added token become unsure."""
    numbered, model = found._replace(unsure=found.unsure.copy()), tables.model
    text, edges = to_utf8(texts.spans, MARGIN)
    _number_words(
        model.pattern, model.classes, tables.added, spelling.tokens, text, edges, ids.values, ids.offsets, numbered
    )
    return numbered


@kernel
def _number_words(
    pattern: Pattern,
    classes: Bytes,
    added: AddedTokens,
    tokens: Integers,
    text: Bytes,
    edges: Integers,
    ids: Ids,
    bounds: Integers,
    found: Alignment,
) -> None:
    for row in range(len(edges) - 1):
        at = word_end = edges[row]
        end, word = edges[row + 1], -1
        for kind in RAW, NORMALIZED:
            found.unsure[row] |= find_added(added, kind, text, at, at, end)[2] != NONE
        for token in range(bounds[row], bounds[row] if found.unsure[row] else bounds[row + 1]):
            if at >= word_end:
                word, word_end = word + 1, end_of_word(pattern, classes, text, at, end)
            found.words[uint64(token)] = word
            at += tokens[uint64(ids[uint64(token)]), SIZE]
