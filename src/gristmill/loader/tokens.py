"""What a tokenized dataset says about its ids."""

import json
from typing import NamedTuple

import numpy as np

from gristmill.store.view import View

IDS = "input_ids"
WIDE = np.dtype(np.int64)  # What ids are in a batch.


class Tokens(NamedTuple):
    pad_id: int = 0
    separator_id: int | None = None
    pads_left: bool = False


def tokens_of(view: View) -> Tokens:
    facts = json.loads(view.attachment("tokens") or "{}")
    pad, separator = facts.get("pad_id"), facts.get("separator_id")
    return Tokens((separator or 0) if pad is None else pad, separator, facts.get("padding_side") == "left")
