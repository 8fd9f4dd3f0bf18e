"""Words end to end, as in an Arrow array, but with room after the last for a wide load."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gristmill.tokenizer.arrays import Bytes, Integers

SLACK = 16


class Packed(NamedTuple):
    text: Bytes
    offsets: Integers  # Word i is `text[offsets[i] : offsets[i + 1]]`.

    def to_arrow(self) -> pa.Array:
        buffers = pa.py_buffer(self.offsets), pa.py_buffer(self.text[: self.offsets[-1]])
        return pa.LargeStringArray.from_buffers(len(self.offsets) - 1, *buffers)


def pack(words: pa.Array | pa.ChunkedArray) -> Packed:
    """A copy of large_string words."""
    words = words.combine_chunks() if isinstance(words, pa.ChunkedArray) else words
    if not len(words):
        return Packed(np.zeros(SLACK, np.uint8), np.zeros(1, np.int64))
    _, offset_buffer, text_buffer = words.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(words) + 1, 8 * words.offset)
    text = np.frombuffer(text_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    return Packed(np.concatenate([text, np.zeros(SLACK, np.uint8)]), offsets - offsets[0])
