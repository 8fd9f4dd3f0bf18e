"""The random choices of training: which words are kept, how far each window reaches, and the negatives.

Each is a hash of a key and a position, so a word meets the same fate whichever task looks at it.
"""

# mypy: disable-error-code="no-any-return"

from typing import Any, NamedTuple

import numpy as np

from gristmill.native.jit import inlined, kernel
from gristmill.tokenizer.arrays import MIX, STIR, Ids, Integers, Words, int64, uint64

HALF, LOW_HALF = uint64(32), uint64(0xFFFFFFFF)
CERTAIN = 1 << 32


class Sampler(NamedTuple):
    words: Words  # By id: its row in the low 31 bits, and above them its chance to be kept, out of CERTAIN.
    aliases: Words  # By row, for Walker's method: the chance to stay, and above it the row to take instead.


ROW_BITS = uint64(31)
ROW_MASK = uint64((1 << 31) - 1)


def new_sampler(id_count: int, ids: Integers, counts: Integers, sample: float, ns_exponent: float) -> Sampler:
    """`ids` and `counts` are those of the words to be trained, by row."""
    # gensim reads a sample of 1 or more as the count from which words begin to be dropped.
    threshold = sample * counts.sum() if sample < 1 else int(sample * 2 / (3 + 5**0.5))
    kept = np.minimum(np.sqrt(threshold / counts) + threshold / counts, 1) if sample else np.ones(len(counts))
    words = np.zeros(id_count, np.uint64)
    words[ids] = (kept * CERTAIN).astype(np.uint64) << ROW_BITS | np.arange(len(ids), dtype=np.uint64)
    weights = counts.astype(np.float64) ** ns_exponent
    aliases = np.empty(len(counts), np.uint64)
    _fill_aliases(weights * (len(weights) / weights.sum()), np.empty(len(counts), np.int64), aliases)
    return Sampler(words, aliases)


@kernel
def _fill_aliases(weights: Any, pending: Integers, aliases: Words) -> None:
    """The weights average 1. Light rows wait at the front of `pending`, and heavy ones at its back."""
    light, heavy = 0, len(weights)
    for row in range(len(weights)):
        aliases[row] = uint64(row) << HALF
        light, heavy = light + (weights[row] < 1), heavy - (weights[row] >= 1)
        pending[light - 1 if weights[row] < 1 else heavy] = row
    while light and heavy < len(weights):
        row, donor = pending[light - 1], pending[heavy]
        aliases[row] = uint64(donor) << HALF | uint64(weights[row] * CERTAIN)
        weights[donor] -= 1 - weights[row]
        if weights[donor] < 1:
            pending[light - 1], heavy = donor, heavy + 1
        else:
            light -= 1


@inlined
def random_bits(key: int, position: int) -> int:
    mixed = (uint64(key) + uint64(position)) * MIX
    mixed = (mixed ^ mixed >> HALF) * STIR
    mixed = (mixed ^ mixed >> HALF) * STIR
    return mixed ^ mixed >> HALF


@inlined
def below(bits: int, limit: int) -> int:
    return int64((bits >> HALF) * uint64(limit) >> HALF)


@inlined
def negative(aliases: Words, bits: int) -> int:
    row = below(bits, len(aliases))
    alias = aliases[uint64(row)]
    return row if bits & LOW_HALF < alias & LOW_HALF else int64(alias >> HALF)


@inlined
def _fate(sampler: Sampler, word_id: int, bits: int) -> tuple[int, bool]:
    word = sampler.words[uint64(word_id)]
    return int64(word & ROW_MASK), bits & LOW_HALF < word >> ROW_BITS


@kernel
def choose_words(
    sampler: Sampler,
    key: int,
    window: int,
    values: Ids,
    starts: Integers,
    edges: Integers,
    task: tuple[int, int, int],
    rows: Integers,
    lows: Integers,
    highs: Integers,
) -> tuple[int, int, int]:
    """List the rows of the kept words of a task: a document, a position in it, and the position to stop at.

    Where the task cuts a document, up to `window` more words stand before or after them as context. The context of
    `rows[i]` is `rows[lows[i] : highs[i]]`. Returns the bounds of the task's own words, and the number of all.
    """
    document, first, stop = task
    position, count = first, 0
    while position > edges[document] and count < window:
        position -= 1
        count += _fate(sampler, values[starts[document] + position - edges[document]], random_bits(key, position))[1]
    own_first = own_stop = count
    count = 0
    while position < stop:
        shift, end, floor = starts[document] - edges[document], edges[document + 1], count
        while position < end and (position < stop or count < own_stop + window):
            bits = random_bits(key, position)
            row, is_kept = _fate(sampler, values[uint64(position + shift)], bits)
            rows[uint64(count)], highs[uint64(count)] = row, 1 + below(bits, window)
            count, position = count + is_kept, position + 1
            own_stop = count if position <= stop else own_stop
        for i in range(uint64(floor), uint64(count)):
            lows[i], highs[i] = max(int64(i) - highs[i], floor), min(int64(i) + highs[i] + 1, count)
        document += 1
    return own_first, own_stop, count
