"""The order of a vocabulary: by falling count, and then by code point. Arrow's sort takes longer than the counting."""

# mypy: disable-error-code="no-any-return"

import numpy as np
import pyarrow as pa

from gristmill.native.jit import inlined, kernel
from gristmill.tokenizer.arrays import Bytes, Integers, Words, uint64

COMMON = 255  # Counts below this fit in a key's first byte, which leaves seven for the word.


def ranking(words: pa.Array, counts: Integers) -> Integers:
    """The indices that put distinct large_string words in order."""
    if not len(words):
        return np.empty(0, np.int64)
    _, offset_buffer, text_buffer = words.buffers()
    offsets = np.frombuffer(memoryview(offset_buffer).toreadonly(), np.int64)[words.offset :]
    text = np.frombuffer(memoryview(text_buffer).toreadonly(), np.uint8)
    counts, keys = np.array(counts, np.int64), np.empty(len(words), np.uint64)
    _fill_keys(text, offsets, counts, keys)
    order = keys.argsort()
    _sort_ties(text, offsets, counts, keys[order], order, np.empty_like(order))
    return order


@kernel
def _fill_keys(text: Bytes, offsets: Integers, counts: Integers, keys: Words) -> None:
    for word in range(len(keys)):
        start, key = offsets[word], uint64(max(COMMON - counts[word], 0))
        size = offsets[word + 1] - start if counts[word] < COMMON else 0
        for place in range(7):
            byte = text[uint64(min(start + place, len(text) - 1))] if len(text) else 0
            key = key << uint64(8) | uint64(byte * (place < size))
        keys[word] = key


@kernel
def _sort_ties(text: Bytes, offsets: Integers, counts: Integers, keys: Words, order: Integers, spare: Integers) -> None:
    """Merge-sort each run of equal keys."""
    first = 0
    while first < len(keys):
        end, width = first + 1, 1
        while end < len(keys) and keys[end] == keys[first]:
            end += 1
        while width < end - first:
            for low in range(first, end - width, 2 * width):
                _merge(text, offsets, counts, order[low : min(low + 2 * width, end)], width, spare)
            width *= 2
        first = end


@inlined
def _merge(text: Bytes, offsets: Integers, counts: Integers, run: Integers, middle: int, spare: Integers) -> None:
    for i in range(middle):
        spare[i] = run[i]
    left, right = 0, middle
    while left < middle:
        if right < len(run) and _precedes(text, offsets, counts, run[right], spare[left]):
            run[left + right - middle] = run[right]
            right += 1
        else:
            run[left + right - middle] = spare[left]
            left += 1


@inlined
def _precedes(text: Bytes, offsets: Integers, counts: Integers, one: int, other: int) -> bool:
    if counts[one] != counts[other]:
        return counts[one] > counts[other]
    at, end, other_at, other_end = offsets[one], offsets[one + 1], offsets[other], offsets[other + 1]
    while at < end and other_at < other_end:
        if text[uint64(at)] != text[uint64(other_at)]:
            return text[uint64(at)] < text[uint64(other_at)]
        at, other_at = at + 1, other_at + 1
    return other_at < other_end
