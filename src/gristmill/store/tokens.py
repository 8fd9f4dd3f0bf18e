"""What a tokenized dataset says about its ids."""

import json
from typing import NamedTuple

from gristmill.store.view import View

IDS = "input_ids"
LABELS = ("labels", "label")  # The names that a column of labels goes by.


class Tokens(NamedTuple):
    pad_id: int
    separator_id: int | None
    pads_left: bool
    unknown_id: int | None
    vocab_size: int | None


def token_count(view: View) -> int:
    if view.selection is None or IDS not in view.schema.names:
        return sum(entry.values.get(IDS, 0) for entry in view.manifest.shards)
    return sum(len(chunk.flatten()) for table in view.tables([IDS]) for chunk in table[0].chunks)


def tokens_of(view: View) -> Tokens:
    facts = json.loads(view.attachment("tokens") or "{}")
    pad, separator, left = facts.get("pad_id"), facts.get("separator_id"), facts.get("padding_side") == "left"
    pad = (separator or 0) if pad is None else pad
    return Tokens(pad, separator, left, facts.get("unknown_id"), facts.get("vocab_size"))
