"""Where WordPiece tokens lie in their text, found afterwards by walking the text and the ids in step.

So the engine and its cache need to know nothing of offsets. A text that the walk cannot be sure of is left to
`tokenizers`: one with a combining mark that normalizing may move, or with an added token that could pass for a word.
"""

# mypy: disable-error-code="no-any-return"

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gristmill.native.jit import helper, inlined, kernel
from gristmill.native.strings import ENCODING, LENGTH, REPLACEMENT, UTF8, Spans, code_unit
from gristmill.native.threads import parallel_map
from gristmill.tokenizer.arrays import Bytes, Ids, Integers, Positions, uint64
from gristmill.tokenizer.definition import Definition
from gristmill.tokenizer.models.bert_text import DELETED, LETTERS, PUNCTUATION, SPACE, kind_of, rank_of
from gristmill.tokenizer.models.wordpiece import WordPiece
from gristmill.tokenizer.probing import points_of
from gristmill.tokenizer.ragged import RaggedIds
from gristmill.tokenizer.utf8 import POINT_COUNT, POINT_MASK

UNSURE = 0
WHOLE_WORD = 1 << 40
TOKENS_PER_TASK = 1 << 16


class Spelling(NamedTuple):
    items: Integers  # See bert_text.
    sizes: Integers  # By id, the characters of the token, or UNSURE.
    prefix: int  # The characters that mark a token as continuing a word.
    unknown: int
    unknown_points: Integers


class Alignment(NamedTuple):
    offsets: Positions  # The first character of each token, and the one after its last.
    words: Positions  # For byte-level tokens, only once `number_words` has run.
    unsure: Bytes  # By text.


def learn_spelling(definition: Definition, wordpiece: WordPiece, size: int) -> Spelling:
    tokenizer, items = definition.library_tokenizer(), wordpiece.items
    sizes = np.full(size, UNSURE, np.int32)
    vocabulary = tokenizer.get_vocab()
    for token, token_id in vocabulary.items():
        # A byte-level post-processor trims these from a token's offsets.
        if token == token.strip().strip("Ġ"):
            sizes[token_id] = len(token)
    for token_id, added in tokenizer.get_added_tokens_decoder().items():
        has_options = added.normalized or added.lstrip or added.rstrip or added.single_word
        if has_options or kind_of(items[ord(added.content[0])]) != PUNCTUATION:
            sizes[token_id] = UNSURE
    model = tokenizer.model
    unknown = vocabulary[model.unk_token]
    is_added = unknown in tokenizer.get_added_tokens_decoder()
    if model.unk_token.isalnum():
        sizes[unknown] = UNSURE
    spelt = points_of(model.unk_token if is_added else "").copy()
    return Spelling(items, sizes, len(model.continuing_subword_prefix), unknown, spelt)


def trimming_steps(spec: dict[str, Any]) -> list[dict[str, Any]]:
    """The post-processors in a tokenizer.json that take spaces off offsets."""
    processor = spec["post_processor"] or {}
    return [step for step in processor.get("processors", [processor]) if step.get("trim_offsets")]


def align(walk: Callable[..., None], spelling: Any, spans: Spans, ids: RaggedIds) -> Alignment:
    """`ids` has the first tokens of each text, or all of them, and no special tokens."""
    tokens = len(ids.values)
    found = Alignment(np.empty(2 * tokens, np.uint32), np.empty(tokens, np.uint32), np.empty(len(spans), np.bool_))
    if tokens <= TOKENS_PER_TASK:
        walk(spelling, spans, 0, len(spans), ids.values, ids.offsets, found)
        return found
    firsts = [0, *np.searchsorted(ids.offsets, range(TOKENS_PER_TASK, tokens, TOKENS_PER_TASK)).tolist(), len(spans)]
    parallel_map(
        lambda task: walk(spelling, spans, *firsts[task : task + 2], ids.values, ids.offsets, found), len(firsts) - 1
    )
    return found


def make_walk(align_row: Callable[..., bool]) -> Callable[..., None]:
    """`align_row(spelling, spans, row, ids, first, last, found)` places `ids[first:last]`, and says if it is sure."""

    @kernel
    def walk(spelling: Any, spans: Spans, first: int, last: int, ids: Ids, bounds: Integers, found: Alignment) -> None:
        for row in range(first, last):
            found.unsure[row] = not align_row(spelling, spans, row, ids, bounds[row], bounds[row + 1], found)

    return walk


@inlined
def _align_row(spelling: Spelling, spans: Spans, row: int, ids: Ids, first: int, last: int, found: Alignment) -> bool:
    items, length = spelling.items, spans[row, LENGTH]
    position = character = 0  # In code units, and in characters.
    spare = 0  # Letters that the last character became and no token has taken.
    word, in_word = -1, False
    for token in range(first, last):
        token_id = ids[uint64(token)]
        size = spelling.sizes[uint64(token_id)]
        if size == UNSURE:
            return False
        kind = LETTERS
        while not spare and position < length:
            point, after = point_at(spans, row, position)
            kind = kind_of(items[uint64(point)])
            if not DELETED <= kind <= SPACE:
                break
            position, character, in_word = after, character + 1, in_word and kind != SPACE
        start = character - (spare > 0)
        word += kind >= PUNCTUATION or not in_word
        if kind >= PUNCTUATION:  # One character, or an added token.
            if token_id == spelling.unknown and not _spells(spans, row, position, spelling.unknown_points):
                size = 1
            for _ in range(size):
                position = point_at(spans, row, position)[1] if position < length else position
            character += size
            end, in_word = character, False
        else:
            spare -= WHOLE_WORD if token_id == spelling.unknown else size - spelling.prefix * in_word
            end, in_word = character, True
            while spare < 0 and position < length:
                point, after = point_at(spans, row, position)
                item = items[uint64(point)]
                if item > POINT_MASK:  # Not a plain letter.
                    if kind_of(item) >= SPACE:
                        break
                    if _may_move(items, item):
                        return False
                    if kind_of(item) == LETTERS:
                        spare, end = spare + rank_of(item), character + 1
                else:
                    spare, end = spare + 1, character + 1
                position, character = after, character + 1
            spare = max(spare, 0)
        found.offsets[uint64(2 * token)], found.offsets[uint64(2 * token + 1)] = start, end
        found.words[uint64(token)] = word
    return True


@helper
def _may_move(items: Integers, item: int) -> bool:
    if kind_of(item) != LETTERS:
        return rank_of(item) > 0
    ranks = 0
    for index in range(rank_of(item)):
        ranks += rank_of(items[(item & POINT_MASK) + index])
    return ranks > 0


@helper
def _spells(spans: Spans, row: int, position: int, points: Integers) -> bool:
    for index in range(len(points)):
        if position == spans[row, LENGTH]:
            return False
        point, position = point_at(spans, row, position)
        if point != points[index]:
            return False
    return len(points) > 0


@inlined
def point_at(spans: Spans, row: int, position: int) -> tuple[int, int]:
    """The code point that the engine saw there, and where the next begins."""
    point = code_unit(spans, row, position)
    if point < 0x80:
        return point, position + 1
    if spans[row, ENCODING] != UTF8:
        return REPLACEMENT if point >> 11 == 0xD800 >> 11 else point, position + 1
    size = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
    after = min(position + size, spans[row, LENGTH])
    point &= 0x7F >> size
    for index in range(position + 1, after):
        point = point << 6 | code_unit(spans, row, index) & 0x3F
    return min(point, POINT_COUNT - 1), after


align_words = make_walk(_align_row)
