"""Which tokens of which sample each row holds: truncation, overflowing windows and padding, as arithmetic on lengths.

A sample has one text or two, its sides. The helpers here run on the CPU and on CUDA.
"""

from typing import NamedTuple

from gristmill.native.jit import helper, inlined, kernel
from gristmill.tokenizer.arrays import Bytes, Integers

STRATEGIES = ("longest_first", "only_first", "only_second")
LONGEST_FIRST, ONLY_FIRST, ONLY_SECOND = range(3)
NO_WINDOWS = -1
NOT_PADDED, LONGEST = 0, -1
RAGGED = -1

# The columns of a table of windows. From START on, each has a second column for the second side.
SAMPLE, LOST, START, SIZE, NUMBER, COLUMNS = 0, 1, 2, 4, 6, 8
# The columns of a template's slots, and their special values.
SIDE, VALUE, LATER_VALUE = range(3)
NO_SIDE, COPIED = -1, -2
# What can be wrong with a sample.
FINE, NO_ROOM, STRIDE_TOO_LONG = range(3)


class Rule(NamedTuple):
    budget: int  # The most tokens of text in a row.
    strategy: int
    keeps_end: int
    stride: int  # The tokens that windows share, or NO_WINDOWS.
    special: int
    pad_to: int  # A width, NOT_PADDED or LONGEST.
    multiple: int


@helper
def kept_lengths(first: int, second: int, budget: int, strategy: int) -> tuple[int, int, bool]:
    """How many tokens of each side a row keeps, and whether that is possible."""
    if first + second <= budget:
        return first, second, True
    if strategy == ONLY_FIRST:
        return budget - second, second, second < budget
    if strategy == ONLY_SECOND:
        return first, budget - first, first < budget
    shorter = min(first, second, budget // 2)
    return (budget - shorter, shorter, True) if first > second else (shorter, budget - shorter, True)


@inlined
def padded_width(longest: int, pad_to: int, multiple: int) -> int:
    """The width to which shorter rows are padded."""
    width = longest if pad_to == LONGEST else pad_to
    return (width + multiple - 1) // multiple * multiple


@inlined
def _window_count(length: int, kept: int, stride: int) -> int:
    """0 if windows would not advance."""
    if length == kept or stride == NO_WINDOWS:
        return 1
    return (length - stride - 1) // (kept - stride) + 1 if kept > stride else 0


@inlined
def _window_numbers(row: int, firsts: int, seconds: int) -> tuple[int, int]:
    """Every window of one side meets every window of the other, in the order that `tokenizers` has."""
    if row == 0:
        return 0, 0
    if row > (firsts - 1) * seconds:
        return 0, row - (firsts - 1) * seconds
    return (row - 1) // seconds + 1, (row - 1) % seconds


@inlined
def _place(window: Integers, side: int, number: int, start: int, length: int, kept: int, rule: Rule) -> None:
    skipped = number * (kept - rule.stride)
    size = min(kept, length - skipped)
    window[START + side] = start + (length - skipped - size if rule.keeps_end else skipped)
    window[SIZE + side], window[NUMBER + side] = size, number


@kernel
def plan_windows(
    first_offsets: Integers,
    first_cut: Bytes,
    second_offsets: Integers,
    second_cut: Bytes,
    rule: Rule,
    windows: Integers,
    bounds: Integers,
) -> tuple[int, int, int]:
    """Fill in a window for each row, and where each padded row lies in a flat output.

    A side that is `cut` had more tokens than it holds, and no second side is an empty `second_cut`.
    Returns FINE, the number of rows, which may be too many for `windows`, and their width or RAGGED;
    or else a problem, its sample, and the number of tokens that it is about.
    """
    rows = longest = 0
    for sample in range(len(first_cut)):
        first_start, second_start, second = first_offsets[sample], 0, 0
        first = first_offsets[sample + 1] - first_start + first_cut[sample]
        if len(second_cut):
            second_start = second_offsets[sample]
            second = second_offsets[sample + 1] - second_start + second_cut[sample]
        first_kept, second_kept, fits = kept_lengths(first, second, rule.budget, rule.strategy)
        if not fits:
            return NO_ROOM, sample, 0
        firsts, seconds = _window_count(first, first_kept, rule.stride), _window_count(second, second_kept, rule.stride)
        if not firsts * seconds:
            return STRIDE_TOO_LONG, sample, second_kept if firsts else first_kept
        longest = max(longest, first_kept + second_kept + rule.special)
        for number in range(min(firsts * seconds, len(windows) - rows)):
            first_number, second_number = _window_numbers(number, firsts, seconds)
            window = windows[rows + number]
            window[SAMPLE], window[LOST] = sample, first_kept + second_kept < first + second
            _place(window, 0, first_number, first_start, first, first_kept, rule)
            _place(window, 1, second_number, second_start, second, second_kept, rule)
        rows += firsts * seconds
    width = padded_width(longest, rule.pad_to, rule.multiple)
    bounds[0] = 0
    for row in range(min(rows, len(windows))):
        bounds[row + 1] = bounds[row] + max(width, windows[row, SIZE] + windows[row, SIZE + 1] + rule.special)
    width = max(width, longest)
    return FINE, rows, width if rows <= len(windows) and bounds[rows] == rows * width else RAGGED
