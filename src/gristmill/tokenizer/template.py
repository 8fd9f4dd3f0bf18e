"""How the texts of a sample and the special tokens make a row, learnt by running the post-processor on marked texts."""

from typing import NamedTuple

import numpy as np
import tokenizers

from gristmill.errors import GristmillError
from gristmill.tokenizer.arrays import Ids, Integers
from gristmill.tokenizer.windows import COPIED, NO_SIDE, VALUE

IDS, TYPE_IDS, MASK, SPECIAL_MASK = "input_ids", "token_type_ids", "attention_mask", "special_tokens_mask"
OFFSETS, WORDS, SIDES = "offset_mapping", "word_ids", "sequence_ids"
MARK = 2**32 - 1
NOBODY = -1  # The word, and the side, of special tokens and of padding.
PADDING = {TYPE_IDS: 0, MASK: 0, SPECIAL_MASK: 1, OFFSETS: 0, WORDS: NOBODY, SIDES: NOBODY}


class Template(NamedTuple):
    special: int  # How many special tokens a row has.
    # By output, a slot for each special token and each text: its side, its value, and its value in later windows.
    slots: dict[str, Integers]
    all_zero: frozenset[str]

    def frame(self) -> tuple[Ids, Ids]:
        """The special tokens before the first text, and all that follows it."""
        ids = self.slots[IDS][:, VALUE]
        text = ids.tolist().index(COPIED)
        return ids[:text].astype(np.uint32), ids[text + 1 :].astype(np.uint32)


# By the number of texts in a sample, and whether special tokens are added. None if a text would repeat.
Templates = dict[tuple[int, bool], Template | None]


def learn_templates(tokenizer: tokenizers.Tokenizer) -> Templates:
    return {(sides, framed): _learn(tokenizer, sides, framed) for sides in (1, 2) for framed in (False, True)}


def usable(template: Template | None, name: str) -> Template:
    if template is None:
        raise GristmillError(f"The post-processor of {name} repeats or drops a text. Use transformers for it.")
    return template


def _learn(tokenizer: tokenizers.Tokenizer, sides: int, framed: bool) -> Template | None:
    row = tokenizer.post_process(_two_windows(0), _two_windows(1) if sides == 2 else None, framed)
    side = np.array([MARK - token if token > MARK - sides else NO_SIDE for token in row.ids], np.int64)
    is_special = side == NO_SIDE
    if sorted(side[~is_special]) != [*range(sides)]:
        return None
    # Some post-processors set the type ids of a text's first window only.
    later_type_ids = row.overflowing[sides - 1].type_ids
    values = {
        IDS: np.where(is_special, row.ids, COPIED),
        TYPE_IDS: row.type_ids,
        MASK: np.ones_like(side),
        SPECIAL_MASK: is_special,
        OFFSETS: np.where(is_special, 0, COPIED),
        WORDS: np.where(is_special, NOBODY, COPIED),
        SIDES: np.where(is_special, NOBODY, side),
    }
    slots = {
        name: np.column_stack([side, value, later_type_ids if name == TYPE_IDS else value]).astype(np.int64)
        for name, value in values.items()
    }
    all_zero = [] if any(row.type_ids + later_type_ids) else [TYPE_IDS]
    return Template(int(is_special.sum()), slots, frozenset(all_zero))


def _two_windows(side: int) -> tokenizers.Encoding:
    text = tokenizers.Encoding()
    text.pad(2, pad_id=MARK - side, pad_type_id=side)
    text.truncate(1)
    return text
