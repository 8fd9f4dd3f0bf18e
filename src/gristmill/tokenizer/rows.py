"""From the ids of texts to a model's rows: special tokens, pairs, windows, padding and masks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gristmill.errors import GristmillError
from gristmill.native.jit import inlined, kernel
from gristmill.native.threads import parallel_map
from gristmill.tokenizer.arrays import Integers, uint64
from gristmill.tokenizer.ragged import RaggedIds
from gristmill.tokenizer.windows import (
    COLUMNS,
    COPIED,
    FINE,
    LATER_VALUE,
    NO_ROOM,
    NO_SIDE,
    NUMBER,
    ONLY_FIRST,
    SIDE,
    SIZE,
    START,
    VALUE,
    Rule,
    plan_windows,
)

CELLS_PER_TASK = 1 << 18
NO_TEXTS = RaggedIds(np.empty(0, np.uint8), np.zeros(1, np.int64), np.empty(0, np.bool_))


class Layout(NamedTuple):
    windows: Integers
    bounds: Integers  # Row i is `flat[bounds[i] : bounds[i + 1]]` in each output.
    width: int  # Or RAGGED.


class UnfitSample(GristmillError):
    """A sample that cannot be truncated as asked."""

    sample = 0
    room = 0  # The tokens that are left for the side to be cut.


def unfit(rule: Rule, problem: int, sample: int, room: int = 0) -> UnfitSample:
    if problem == NO_ROOM:
        cut, other = ("first", "second") if rule.strategy == ONLY_FIRST else ("second", "first")
        error = UnfitSample(
            f"The {other} text of sample {sample} fills max_length by itself, so truncation='only_{cut}' cannot make "
            "it fit. Raise max_length, or pass truncation=True."
        )
    else:
        error = UnfitSample(
            f"A window of sample {sample} has room for {room} tokens of the text to be cut, so with "
            f"stride={rule.stride} it would never advance. Lower stride, or raise max_length."
        )
    error.sample, error.room = sample, room
    return error


def lay_out(sides: Sequence[RaggedIds], rule: Rule) -> Layout:
    first, second = sides[0], sides[1] if len(sides) > 1 else NO_TEXTS
    rows = len(first.truncated)
    while True:
        windows, bounds = np.empty((rows, COLUMNS), np.int64), np.empty(rows + 1, np.int64)
        problem, rows, width = plan_windows(
            first.offsets, first.truncated, second.offsets, second.truncated, rule, windows, bounds
        )
        if problem != FINE:
            raise unfit(rule, problem, rows, width)
        if rows == len(windows):
            return Layout(windows, bounds, width)


def fill(
    layout: Layout, slots: Integers, pad: int, pads_left: bool, sources: Sequence[NDArray[Any]], output: NDArray[Any]
) -> None:
    """Write the rows to the flat `output`. It and `sources`, which has each side's values, may have several a token."""
    windows, bounds, _ = layout
    rows, first, second = len(windows), sources[0], sources[-1]
    if len(output) <= CELLS_PER_TASK:
        _fill(windows, bounds, 0, rows, slots, pad, pads_left, first, second, output)
        return
    tasks = len(output) // CELLS_PER_TASK + 1
    parallel_map(
        lambda task: _fill(
            windows,
            bounds,
            rows * task // tasks,
            rows * (task + 1) // tasks,
            slots,
            pad,
            pads_left,
            first,
            second,
            output,
        ),
        tasks,
    )


@kernel
def _fill(
    windows: Integers,
    bounds: Integers,
    first_row: int,
    last_row: int,
    slots: Integers,
    pad: int,
    pads_left: bool,
    first: Any,
    second: Any,
    output: Any,
) -> None:
    each = len(output) // max(bounds[-1], 1)
    for row in range(first_row, last_row):
        fill_row(windows[row], bounds[row], bounds[row + 1], slots, pad, pads_left, first, second, output, each, 0, 1)


@inlined
def fill_row(
    window: Integers,
    start: int,
    stop: int,
    slots: Integers,
    pad: int,
    pads_left: bool,
    first: Any,
    second: Any,
    output: Any,
    each: int,
    lane: int,
    lanes: int,
) -> None:
    """A token has `each` values. On CUDA, each of a row's `lanes` writes its share of every run of them."""
    at, end = start * each, stop * each
    if pads_left:
        tokens = window[SIZE] + window[SIZE + 1]
        for slot in range(len(slots)):
            tokens += slots[slot, SIDE] == NO_SIDE
        at = _repeat(output, at, pad, end - at - tokens * each, lane, lanes)
    for slot in range(len(slots)):
        side = slots[slot, SIDE]
        if side == NO_SIDE:
            at = _repeat(output, at, slots[slot, VALUE], each, lane, lanes)
            continue
        value, size = slots[slot, LATER_VALUE if window[NUMBER + side] else VALUE], window[SIZE + side] * each
        if value == COPIED:
            at = _copy(output, at, second if side else first, window[START + side] * each, size, lane, lanes)
        else:
            at = _repeat(output, at, value, size, lane, lanes)
    _repeat(output, at, pad, end - at, lane, lanes)


@inlined
def _repeat(output: Any, at: int, value: int, count: int, lane: int, lanes: int) -> int:
    while lane < count:
        output[uint64(at + lane)] = value
        lane += lanes
    return at + count


@inlined
def _copy(output: Any, at: int, source: Any, start: int, count: int, lane: int, lanes: int) -> int:
    while lane < count:
        output[uint64(at + lane)] = source[uint64(start + lane)]
        lane += lanes
    return at + count
