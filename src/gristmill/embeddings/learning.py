"""The inner loops of CBOW and skip-gram. Threads update one matrix without locks.

The matrix holds a row of input for each word, then a row of output for each, and then each thread's scratch rows.
A *step* is the positions that share their negatives. Its *record* lists the rows that it will be the first to
touch, negatives first, so that they can be fetched while earlier steps are at work.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from gristmill.embeddings.sampling import negative, random_bits
from gristmill.native.float_rows import HALF, LANES, NEGATIVES, RATE, TARGET_LANE, row_instructions
from gristmill.native.jit import inlined, kernel
from gristmill.tokenizer.arrays import Integers, Words, uint64

# Sharing negatives among more positions is faster still, but costs CBOW its accuracy on analogies.
STEP_POSITIONS = {False: 2, True: 1}  # By `sg`.
ROWS_FETCHED = {False: 9, True: 3}
STEPS_AHEAD = 2
MEAN, ERROR, SPARE, SCRATCH_ROWS = 0, 2, 4, 5  # The first two are pairs.


class Work(NamedTuple):
    """One thread's buffers."""

    scratch: int  # Its first row.
    rows: Integers
    lows: Integers
    highs: Integers
    records: Integers
    meter: Any


def record_size(negatives: int, positions: int) -> int:
    return -(-negatives // NEGATIVES) * NEGATIVES + 2 * positions


@kernel
def write_records(
    aliases: Words, key: int, negatives: int, positions: int, window: int, work: Work, bounds: tuple[int, int, int]
) -> None:
    first, stop, count = bounds
    rows, records, outputs = work.rows, work.records, len(aliases)
    at = 0
    for start in range(first, stop + (STEPS_AHEAD + 4) * positions, positions):
        for _ in range(negatives):
            records[uint64(at)] = outputs + negative(aliases, random_bits(key, at))
            at += 1
        for _ in range(-negatives % NEGATIVES):
            records[uint64(at)] = work.scratch + SPARE
            at += 1
        for i in range(start, start + positions):
            records[uint64(at)] = outputs + rows[uint64(min(i, count - 1))]
            records[uint64(at + 1)] = rows[uint64(min(i + window, count - 1))]
            at += 2


@inlined
def _lanes(negatives: int, done: int, has_first: bool, has_second: bool) -> int:
    """Those that count once `done` negatives have been learnt from. The target goes with the first of them."""
    half = (1 << min(negatives - done, NEGATIVES)) - 1 | (done == 0) << TARGET_LANE
    return half * has_first | (half * has_second) << HALF


@inlined
def _set_rate(meter: Any, rates: tuple[float, float], done: int, total: int) -> None:
    meter[RATE * LANES : (RATE + 1) * LANES] = rates[0] + (rates[1] - rates[0]) * done / total


@functools.cache
def learner(width: int, sg: bool) -> Callable[..., int]:
    """`learn(matrix, outputs, negatives, record_size, work, first, stop, rates)`, for a matrix of this width.

    It trains the words `work.rows[first:stop]` while the rate falls from `rates[0]` to `rates[1]`, and returns the
    number of predictions made.
    """
    positions, fetched = STEP_POSITIONS[sg], ROWS_FETCHED[sg]
    average, spread, learn = row_instructions(width, fetched)

    def cbow(
        matrix: Any, outputs: int, negatives: int, size: int, work: Work, first: int, stop: int, rates: Any
    ) -> int:
        rows, lows, highs, records, meter = work.rows, work.lows, work.highs, work.records, work.meter
        mean, error = work.scratch + MEAN, work.scratch + ERROR
        predictions = record = ahead = 0
        for step in range(first, stop, positions):
            _set_rate(meter, rates, step - first, stop - first)
            for i in range(step, min(step + positions, stop), 2):
                j = min(i + 1, stop - 1)
                low, high, next_low, next_high = lows[uint64(i)], highs[uint64(i)], lows[uint64(j)], highs[uint64(j)]
                has_first, has_second = high - low > 1, next_high - next_low > 1 and j > i
                average(matrix, mean, error, rows, low, i, high)
                average(matrix, mean + 1, error + 1, rows, next_low, j, next_high)
                target, next_target = outputs + rows[uint64(i)], outputs + rows[uint64(j)]
                for done in range(0, negatives, NEGATIVES):
                    lanes = _lanes(negatives, done, has_first, has_second)
                    pair = mean, mean + 1, error, error + 1, target, next_target
                    learn(matrix, meter, records, record + done, ahead, lanes, *pair)
                    ahead = min(ahead + fetched, record + STEPS_AHEAD * size)
                spread(matrix, error, rows, low, i, high)
                spread(matrix, error + 1, rows, next_low, j, next_high)
                predictions += has_first + has_second
            record += size
            ahead = max(ahead, record + size)
        return predictions

    def skip_gram(
        matrix: Any, outputs: int, negatives: int, size: int, work: Work, first: int, stop: int, rates: Any
    ) -> int:
        rows, records, meter = work.rows, work.records, work.meter
        predictions = record = ahead = 0
        for i in range(first, stop):
            _set_rate(meter, rates, i - first, stop - first)
            low, last, target = work.lows[uint64(i)], work.highs[uint64(i)] - 1, outputs + rows[uint64(i)]
            for at in range(low, last, 2):
                other = min(at + 1, last - 1)
                word, next_word = rows[uint64(at + (at >= i))], rows[uint64(other + (other >= i))]
                for done in range(0, negatives, NEGATIVES):
                    lanes = _lanes(negatives, done, True, other > at)
                    pair = word, next_word, word, next_word, target, target
                    learn(matrix, meter, records, record + done, ahead, lanes, *pair)
                    ahead = min(ahead + fetched, record + (STEPS_AHEAD + 2) * size)
            predictions, record = predictions + last - low, record + size
            ahead = max(ahead, record + size)
        return predictions

    function = skip_gram if sg else cbow
    function.__qualname__ += f"_{width}"  # The cache tells kernels apart by name.
    return kernel(function)
