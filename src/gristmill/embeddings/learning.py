"""The inner loops of CBOW and skip-gram. Threads update one matrix without locks.

Word w has its input in row 2w of the matrix, and its output in row 2w + 1. After the words come each thread's own
rows. Cores that share no cache would spend most of their time passing the commonest words' rows back and forth,
so a thread trains *replicas* of those, and merges one into the shared row every few uses.

A *step* is the positions that share their negatives. Its *record* lists the rows that it will be the first to
touch, so that they can be fetched while earlier steps are at work: the negatives, each position's output and the
input that enters its window, and for each replica to merge, the shared row and the row that it last was.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from gristmill.embeddings.sampling import below, negative, random_bits
from gristmill.native.float_rows import HALF, LANES, NEGATIVES, RATE, TARGET_LANE, row_instructions
from gristmill.native.jit import inlined, kernel
from gristmill.tokenizer.arrays import Integers, Words, uint64

# Sharing negatives among four positions is a fifth faster, but costs CBOW accuracy.
STEP_POSITIONS = {False: 2, True: 1}  # By `sg`.
ROWS_FETCHED = {False: 11, True: 4}
STEPS_AHEAD = 3
MEAN, ERROR, SPARE, SCRATCH_ROWS = 0, 2, 4, 5  # The first two are pairs.


class Work(NamedTuple):
    """One thread's buffers. Its rows are the replicas, their states at the last merge, and scratch."""

    first_row: int
    replicas: int  # In rows.
    rows: Integers
    lows: Integers
    highs: Integers
    records: Integers
    meter: Any


class Layout(NamedTuple):
    """Of a record."""

    negatives: int
    positions: int
    merges_at: int
    size: int


def layout_for(negatives: int, sg: bool, copies: int) -> Layout:
    """The more copies there are of a row, the more often each is merged."""
    groups, positions = -(-negatives // NEGATIVES), STEP_POSITIONS[sg]
    merges_at = groups * NEGATIVES + 2 * positions
    return Layout(negatives, positions, merges_at, merges_at + 2 * groups * -(-copies // 2))


@inlined
def _scratch(work: Work) -> int:
    return work.first_row + 2 * work.replicas


@inlined
def _input_row(work: Work, word: int) -> int:
    return 2 * word + work.first_row * (2 * word < work.replicas)


@kernel
def write_records(aliases: Words, key: int, layout: Layout, window: int, work: Work, bounds: Any) -> None:
    """Also turns the words in `work.rows` into their input rows."""
    first, stop, count = bounds
    rows, records, spare = work.rows, work.records, _scratch(work) + SPARE
    for i in range(count):
        rows[i] = _input_row(work, rows[i])
    at = 0
    for start in range(first, stop + (STEPS_AHEAD + 4) * layout.positions, layout.positions):
        record = at
        for _ in range(layout.negatives):
            records[uint64(at)] = _input_row(work, negative(aliases, random_bits(key, at))) + 1
            at += 1
        for _ in range(-layout.negatives % NEGATIVES):
            records[uint64(at)] = spare
            at += 1
        for i in range(start, start + layout.positions):
            records[uint64(at)] = rows[uint64(min(i, count - 1))] + 1
            records[uint64(at + 1)] = rows[uint64(min(i + window, count - 1))]
            at += 2
        while at < record + layout.size:
            shared = records[uint64(record + below(random_bits(key, at), layout.merges_at))] - work.first_row
            is_replica = uint64(shared) < uint64(work.replicas)
            records[uint64(at)] = shared if is_replica else spare
            records[uint64(at + 1)] = work.first_row + work.replicas + shared if is_replica else spare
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
    """`learn(matrix, layout, work, first, stop, rates)`, for a matrix of this width.

    It trains the words `work.rows[first:stop]` while the rate falls from `rates[0]` to `rates[1]`, and returns the
    number of predictions made.
    """
    fetched = ROWS_FETCHED[sg]
    average, spread, learn, merge = row_instructions(width, fetched)

    def cbow(matrix: Any, layout: Layout, work: Work, first: int, stop: int, rates: Any) -> int:
        rows, lows, highs, records, meter = work.rows, work.lows, work.highs, work.records, work.meter
        mean, error = _scratch(work) + MEAN, _scratch(work) + ERROR
        predictions = record = 0
        for i in range(first, stop, 2):
            _set_rate(meter, rates, i - first, stop - first)
            for at in range(record + layout.merges_at, record + layout.size, 2):
                merge(matrix, records, at, work.replicas)
            j = min(i + 1, stop - 1)
            low, high, next_low, next_high = lows[uint64(i)], highs[uint64(i)], lows[uint64(j)], highs[uint64(j)]
            has_first, has_second = high - low > 1, next_high - next_low > 1 and j > i
            average(matrix, mean, error, rows, low, i, high)
            average(matrix, mean + 1, error + 1, rows, next_low, j, next_high)
            pair = mean, mean + 1, error, error + 1, rows[uint64(i)] + 1, rows[uint64(j)] + 1
            ahead = record + STEPS_AHEAD * layout.size
            for done in range(0, layout.negatives, NEGATIVES):
                lanes = _lanes(layout.negatives, done, has_first, has_second)
                learn(matrix, meter, records, record + done, ahead, lanes, *pair)
                ahead += fetched
            spread(matrix, error, rows, low, i, high)
            spread(matrix, error + 1, rows, next_low, j, next_high)
            predictions, record = predictions + has_first + has_second, record + layout.size
        return predictions

    def skip_gram(matrix: Any, layout: Layout, work: Work, first: int, stop: int, rates: Any) -> int:
        rows, records, meter = work.rows, work.records, work.meter
        predictions = record = ahead = 0
        for i in range(first, stop):
            _set_rate(meter, rates, i - first, stop - first)
            for at in range(record + layout.merges_at, record + layout.size, 2):
                merge(matrix, records, at, work.replicas)
            low, last, target = work.lows[uint64(i)], work.highs[uint64(i)] - 1, rows[uint64(i)] + 1
            for at in range(low, last, 2):
                other = min(at + 1, last - 1)
                word, next_word = rows[uint64(at + (at >= i))], rows[uint64(other + (other >= i))]
                pair = word, next_word, word, next_word, target, target
                for done in range(0, layout.negatives, NEGATIVES):
                    lanes = _lanes(layout.negatives, done, True, other > at)
                    learn(matrix, meter, records, record + done, ahead, lanes, *pair)
                    ahead = min(ahead + fetched, record + (STEPS_AHEAD + 1) * layout.size)
            predictions, record = predictions + last - low, record + layout.size
            ahead = max(ahead, record + layout.size)
        return predictions

    function = skip_gram if sg else cbow
    function.__qualname__ += f"_{width}"  # The cache tells kernels apart by name.
    return kernel(function)
