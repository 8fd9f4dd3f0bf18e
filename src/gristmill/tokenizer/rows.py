"""From ragged ids to what a model takes: rows of one width, with their masks."""

from typing import Any

import numpy as np

from gristmill.native.jit import kernel
from gristmill.native.threads import parallel_map
from gristmill.tokenizer.arrays import Ids, Integers, uint64
from gristmill.tokenizer.ragged import RaggedIds

CELLS_PER_TASK = 1 << 18


def longest_row(rows: RaggedIds) -> int:
    return _longest(rows.offsets)


def pad_rows(rows: RaggedIds, width: int, pad_id: int) -> tuple[Integers, Integers]:
    """The ids and the attention mask, as int64. No row may be longer than `width`."""
    count = len(rows)
    ids, mask = np.empty((count, width), np.int64), np.empty((count, width), np.int64)
    step = CELLS_PER_TASK // (width + 1) + 1

    def fill(task: int) -> None:
        _fill(rows.values, rows.offsets, task * step, min((task + 1) * step, count), pad_id, ids, mask)

    parallel_map(fill, -(-count // step))
    return ids, mask


@kernel
def _longest(offsets: Integers) -> int:
    longest = 0
    for row in range(len(offsets) - 1):
        longest = max(longest, offsets[row + 1] - offsets[row])
    return longest


@kernel
def _fill(values: Ids, offsets: Integers, first: int, last: int, pad_id: int, ids: Any, mask: Any) -> None:
    for row in range(uint64(first), uint64(last)):
        tokens, row_ids, row_mask = values[offsets[row] : offsets[row + uint64(1)]], ids[row], mask[row]
        row_ids[:] = pad_id
        for column in range(len(tokens)):
            row_ids[column] = tokens[column]
        for column in range(len(row_mask)):
            row_mask[column] = column < len(tokens)
