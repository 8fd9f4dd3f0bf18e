"""Columns of text, put together without a Python object for each value."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gristmill.native.arrow_buffers import buffers_of, from_buffers, read_only
from gristmill.native.indexing import Array, Bytes, Ints, edges_of
from gristmill.native.jit import kernel
from gristmill.native.vectors import load_word, store_word

TEXT = pa.large_string()
WORD = 8  # Bytes that are copied at once.
LOOKED_UP_BITS = 18  # Integers up to this size are looked up in a table, which is faster than spelling them.


def joined(*parts: pa.Array | str) -> pa.Array:
    """Row by row. Null where any part is."""
    return pc.binary_join_element_wise(*(pa.scalar(p, TEXT) if isinstance(p, str) else p for p in (*parts, "")))


def bytes_of(texts: pa.Array) -> Any:
    data, offsets = buffers_of(texts)
    return data[offsets[0] : offsets[-1]].data


def offsets_of(lists: pa.Array) -> Ints:
    """Among `lists.flatten()`."""
    return edges_of(lists.value_lengths().fill_null(0).to_numpy())


def joined_lists(texts: pa.Array, offsets: Ints, separator: str) -> pa.Array:
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, texts), pa.scalar(separator, TEXT))


def joined_integers(values: pa.Array, offsets: Ints, separator: str) -> pa.Array:
    """None of them may be null."""
    numbers = values.to_numpy()
    bits = int(numbers.max(initial=0)).bit_length()
    if numbers.min(initial=0) < 0 or bits > LOOKED_UP_BITS:
        return joined_lists(values.cast(TEXT), offsets, separator)
    return _numerals(bits, separator).join(numbers, offsets)


@functools.lru_cache(32)
def _numerals(bits: int, separator: str) -> "Spellings":
    return Spellings(pa.array(np.arange(1 << bits)).cast(TEXT), separator)


class Spellings:
    """A text for each id. Those that are null are left out."""

    def __init__(self, texts: pa.Array, separator: str) -> None:
        data, self._starts = buffers_of(joined(texts, separator).fill_null(""))
        self._data = np.concatenate([data, np.zeros(WORD, np.uint8)])
        self._separator, self._longest = len(separator.encode()), int(np.diff(self._starts).max(initial=0))

    def join(self, ids: Array, offsets: Ints) -> pa.Array:
        """The ids must all have a text."""
        ids = read_only(ids.astype(np.uint32, copy=False))
        size = len(ids) * self._longest if self._longest <= WORD else _spelt_size(ids, self._starts)
        out, ends = np.empty(size + WORD, np.uint8), np.zeros_like(offsets)
        _spell(ids, offsets, self._data, self._starts, self._separator, out, ends)
        return from_buffers(TEXT, ends, out)


@kernel
def _spelt_size(ids: Array, starts: Ints) -> int:
    size = 0
    for i in range(len(ids)):
        size += starts[ids[i] + np.uint32(1)] - starts[ids[i]]
    return size


@kernel
def _spell(ids: Array, offsets: Ints, data: Bytes, starts: Ints, separator: int, out: Bytes, ends: Ints) -> None:
    at = 0
    for row in range(len(offsets) - 1):
        for i in range(offsets[row], offsets[row + 1]):
            id = ids[np.uint64(i)]
            start, size = starts[id], starts[id + np.uint32(1)] - starts[id]
            store_word(out, at, load_word(data, start))
            done = WORD
            while done < size:
                store_word(out, at + done, load_word(data, start + done))
                done += WORD
            at += size
        at -= separator * (at > ends[row])
        ends[row + 1] = at
