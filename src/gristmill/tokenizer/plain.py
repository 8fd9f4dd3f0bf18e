"""A short cut for the commonest call, a few texts to padded tensors. It takes microseconds, so each step counts."""

from typing import Any

import numpy as np

from gristmill.native.jit import kernel
from gristmill.tokenizer.arrays import Ids, Integers
from gristmill.tokenizer.call import torch
from gristmill.tokenizer.encoder import Encoder, Plan
from gristmill.tokenizer.inputs import Inputs
from gristmill.tokenizer.template import IDS, MASK, TYPE_IDS
from gristmill.tokenizer.texts import Texts
from gristmill.tokenizer.windows import padded_width

MOST_TEXTS = 256  # More are worth the threads of the general way.


def plain_inputs(encoder: Encoder, texts: Texts, plan: Plan) -> Inputs:
    """For a plan that `is_plain`."""
    options = plan.options
    rows = encoder.engine.encode(texts, plan.limit, plan.frame)
    shape = len(rows.truncated), _width(rows.offsets, options.pad_to, options.multiple)
    ids, mask = np.empty(shape, np.int64), np.empty(shape, np.int64)
    _pad(rows.values, rows.offsets, encoder.settings.pad_token_id or 0, options.pads_left, ids, mask)
    wrap = torch().from_numpy if options.tensors == "pt" else np.asarray
    inputs = Inputs()
    inputs[IDS] = wrap(ids)
    if TYPE_IDS in options.outputs:
        inputs[TYPE_IDS] = wrap(np.zeros(shape, np.int64))
    inputs[MASK] = wrap(mask)
    return inputs


@kernel
def _width(offsets: Integers, pad_to: int, multiple: int) -> int:
    longest = 0
    for row in range(len(offsets) - 1):
        longest = max(longest, offsets[row + 1] - offsets[row])
    return padded_width(longest, pad_to, multiple)


@kernel
def _pad(values: Ids, offsets: Integers, pad_id: int, pads_left: bool, ids: Any, mask: Any) -> None:
    for row in range(len(ids)):
        tokens, row_ids, row_mask = values[offsets[row] : offsets[row + 1]], ids[row], mask[row]
        first = len(row_ids) - len(tokens) if pads_left else 0
        for column in range(len(row_ids)):
            row_ids[column], row_mask[column] = pad_id, first <= column < first + len(tokens)
        filled = row_ids[first:]
        for column in range(len(tokens)):
            filled[column] = tokens[column]
