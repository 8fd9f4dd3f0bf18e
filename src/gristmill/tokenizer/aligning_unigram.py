"""Where Unigram tokens lie in their text: each takes as many characters as it has, but for a word mark that was added.

Left to `tokenizers` are texts with an added token, or with a character that normalizing may delete,
join to its neighbour or turn into several.
"""

import base64
import json
from typing import Any, NamedTuple

import numpy as np
import tokenizers

from gristmill.native.jit import inlined
from gristmill.native.strings import LENGTH, Spans
from gristmill.tokenizer.aligning import UNSURE, Alignment, make_walk, point_at, trimming_steps
from gristmill.tokenizer.arrays import Bytes, Ids, Integers, uint64
from gristmill.tokenizer.definition import Definition
from gristmill.tokenizer.model import steps_of
from gristmill.tokenizer.models.graphemes import CR, KIND, PREPEND
from gristmill.tokenizer.models.unigram import SPACE, WORD_MARK, Unigram
from gristmill.tokenizer.probing import points_of, text_of
from gristmill.tokenizer.rewriting import FLAGGED
from gristmill.tokenizer.utf8 import POINT_COUNT, is_whitespace

# What a character is once it is normalized. One that only longer tokens hold is doubtful.
LETTER, UNKNOWN, GAP, DOUBTFUL = range(4)
LAST_WHITESPACE = 0x3000


class UnigramSpelling(NamedTuple):
    sizes: Integers  # By id, the characters of the token, or UNSURE. Negative if it begins with the word mark.
    kinds: Bytes  # By code point.
    unknown: int
    drops_gaps: bool
    squeezes_gaps: bool


def learn_unigram_spelling(definition: Definition, model: Unigram, size: int) -> UnigramSpelling | None:
    """None if words need not begin with a mark, or offsets are trimmed."""
    spec = json.loads(definition.library_tokenizer().to_str())
    tokens = [token for token, _ in spec["model"]["vocab"]]
    if not model.adds_mark or chr(WORD_MARK) not in tokens or trimming_steps(spec):
        return None
    sizes = np.full(size, UNSURE, np.int32)
    sizes[: len(tokens)] = [-len(token) if token.startswith(chr(WORD_MARK)) else len(token) for token in tokens]
    sizes[[added["id"] for added in spec["added_tokens"]]] = UNSURE
    return UnigramSpelling(
        sizes, _kinds(spec, model), model.vocabulary.unknown, model.drops_whitespace, model.squeezes_spaces
    )


def _kinds(spec: dict[str, Any], model: Unigram) -> Bytes:
    tokens = [token for token, _ in spec["model"]["vocab"]]
    kinds, flags = np.full(POINT_COUNT, UNKNOWN, np.uint8), model.characters.flags
    kinds[points_of("".join([*tokens, *(added["content"] for added in spec["added_tokens"])]))] = DOUBTFUL
    kinds[points_of("".join(token for token in tokens if len(token) == 1))] = LETTER
    if model.drops_whitespace or model.strips_right:
        kinds[[*filter(is_whitespace, range(LAST_WHITESPACE + 1))]] = GAP if model.drops_whitespace else DOUBTFUL
    kinds[SPACE], kinds[WORD_MARK] = GAP, DOUBTFUL
    if len(flagged := np.flatnonzero(flags & FLAGGED)):
        encoded = steps_of(spec["normalizer"])[0]["precompiled_charsmap"]
        normalize = tokenizers.normalizers.Precompiled(base64.b64decode(encoded)).normalize_str
        results = map(normalize, text_of(flagged))
        kinds[flagged] = [kinds[ord(result)] if len(result) == 1 else DOUBTFUL for result in results]
        kinds[flags & KIND >= PREPEND] = kinds[CR] = DOUBTFUL
    return kinds


@inlined
def _align_row(
    spelling: UnigramSpelling, spans: Spans, row: int, ids: Ids, first: int, last: int, found: Alignment
) -> bool:
    position = character = 0  # In code units, and in characters.
    word = -1
    for token in range(first, last):
        size, start = spelling.sizes[uint64(ids[uint64(token)])], character
        if ids[uint64(token)] == spelling.unknown:  # It takes all the unknown characters in a row.
            kind, after = _kind_at(spelling, spans, row, position)
            while kind == UNKNOWN:
                position, character = after, character + 1
                kind, after = _kind_at(spelling, spans, row, position)
            if character == start:
                return False
            size = 0
        elif size == UNSURE:
            return False
        if size < 0:
            word, size, gaps = word + 1, -size - 1, 0
            kind, after = _kind_at(spelling, spans, row, position)
            while kind == GAP and (not gaps or spelling.drops_gaps or spelling.squeezes_gaps):
                position, character, gaps = after, character + 1, gaps + 1
                kind, after = _kind_at(spelling, spans, row, position)
            # The mark stands for the last of them, or else was added and counts as the word's first character.
            start = character - (gaps > 0 and not spelling.drops_gaps)
        for _ in range(size):
            kind, position = _kind_at(spelling, spans, row, position)
            if kind != LETTER:
                return False
        character += size
        found.offsets[uint64(2 * token)], found.offsets[uint64(2 * token + 1)] = start, max(character, start + 1)
        found.words[uint64(token)] = word
    # Where truncation has stopped us, what comes next could still have changed the last token's place.
    for _ in range(2):
        kind, position = _kind_at(spelling, spans, row, position)
        if kind == DOUBTFUL:
            return False
    return True


@inlined
def _kind_at(spelling: UnigramSpelling, spans: Spans, row: int, position: int) -> tuple[int, int]:
    if position == spans[row, LENGTH]:
        return LETTER, position
    point, after = point_at(spans, row, position)
    return int(np.int64(spelling.kinds[uint64(point)])), after


align_unigram = make_walk(_align_row)
