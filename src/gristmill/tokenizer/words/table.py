"""A growing table of words, and the loop that runs texts through it: stage, scan, look up."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gristmill.errors import GristmillError
from gristmill.native.aligning import aligned
from gristmill.native.jit import kernel
from gristmill.native.strings import LENGTH, Spans, copy_utf8, most_utf8_bytes, prefetch_text
from gristmill.native.vectors import BLOCK
from gristmill.tokenizer.arrays import Bytes, Ids, Integers, Positions
from gristmill.tokenizer.cutting import NO_LIMIT, end_of_task, next_cut
from gristmill.tokenizer.words.entries import (
    COUNT,
    END,
    ENTRY_WORDS,
    RECENT_BITS,
    Entries,
    Scratch,
    fill_slots,
    has_room,
    new_scratch,
    number_words,
)
from gristmill.tokenizer.words.packed import Packed
from gristmill.tokenizer.words.splitting import GROWTH, Rules, scan, simplify

Task = tuple[int, int, int, int]  # From a row and a position in it, to another.

WINDOW_UNITS = 4096
WINDOW_BYTES = 8 * WINDOW_UNITS
MOST_WINDOW_BYTES = 1 << 30  # Positions in a window are 32-bit.
NUMBERS_AT_ONCE, WORDS_AT_ONCE = 1 << 17, 1 << 14
FEWEST_WORDS, MOST_WORDS = 1 << 10, 1 << 30
SLOTS_PER_WORD = 2
BYTES_PER_WORD = 16


class Workspace(NamedTuple):
    window: int  # The most bytes that can be staged at once.
    text: Bytes
    starts: Positions
    ends: Positions
    scratch: Scratch
    numbers: Ids


def _new_workspace(window: int) -> Workspace:
    """What is staged joins less than WINDOW_UNITS bytes and words that are already there."""
    words = WINDOW_UNITS + window + 2 * BLOCK
    text, scratch = np.empty(words + GROWTH * window, np.uint8), new_scratch()
    starts, ends, numbers = (np.empty(size, np.uint32) for size in (words, words, words + NUMBERS_AT_ONCE))
    return Workspace(window, text, starts, ends, scratch, numbers)


def tasks_of(spans: Spans, rules: Rules, units: int) -> Iterator[Task]:
    row = position = 0
    while row < len(spans):
        last_row, last_position, _ = end_of_task(spans, row, position, units, NO_LIMIT, rules.cuts)
        yield row, position, last_row, last_position
        row, position = last_row, last_position


class WordTable:
    """Distinct words with their numbers, from 1, and their counts. Threads may share one that has stopped learning."""

    def __init__(self, text_bytes: int = 0) -> None:
        """`text_bytes` is a guess at how much text will come."""
        self._entries = Entries(
            slots=np.zeros(0, np.uint32),
            recent=np.zeros(1 << RECENT_BITS, np.uint64),
            fields=np.array([0, 1 << 63, 0, 0], np.uint64),
            text=np.empty(0, np.uint8),
            size=np.zeros(1, np.int64),
        )
        self._make_room(max(FEWEST_WORDS, min(int(text_bytes**0.76), 1_000_000)), 0)

    def __len__(self) -> int:
        return int(self._entries.size[0])

    @property
    def counts(self) -> Integers:
        return self._field(COUNT)[1:]

    @property
    def words(self) -> Packed:
        return Packed(self._entries.text, self._field(END).copy())

    def _field(self, field: int) -> Integers:
        return self._entries.fields.view(np.int64)[field::ENTRY_WORDS][: len(self) + 1]

    def read(self, rules: Rules, spans: Spans, task: Task, ends: Integers, *, learn: bool) -> Iterator[Ids]:
        """The numbers of the task's words, in parts that each overwrite the one before.

        `ends` gets the words so far at the end of each row that ends in the task.
        """
        work, done = _new_workspace(WINDOW_BYTES), 0
        while task[:2] < task[2:]:
            row, position, count, words, size = _read(rules, self._entries, learn, work, spans, task, ends, done)
            yield work.numbers[:count]
            task, done = (row, position, *task[2:]), done + count
            if words:
                self._make_room(words, size)
            elif size > MOST_WINDOW_BYTES:
                raise GristmillError(f"A word runs for up to {size:,} bytes. Check that it is text, or split it.")
            elif size:
                work = _new_workspace(min(max(size, 2 * work.window), MOST_WINDOW_BYTES))

    def numbers(self, rules: Rules, spans: Spans, task: Task, ends: Integers, *, learn: bool) -> Ids:
        parts = [part.copy() for part in self.read(rules, spans, task, ends, learn=learn)]
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.uint32), *parts])

    def find(self, words: Packed) -> Ids:
        """The numbers of these words."""
        return self._number(words, None)

    def add(self, words: Packed, counts: Integers) -> Ids:
        return self._number(words, counts)

    def _number(self, words: Packed, counts: Integers | None) -> Ids:
        numbers, scratch = np.empty(len(words.offsets) - 1, np.uint32), new_scratch()
        first = 0
        while first < len(numbers):
            offsets = words.offsets[first : first + WORDS_AT_ONCE + 1]
            text, offsets = words.text[offsets[0] :], offsets - offsets[0]
            offsets = offsets[: max(2, offsets.searchsorted(MOST_WINDOW_BYTES))].astype(np.uint32)
            part = slice(first, first := first + len(offsets) - 1)
            if counts is not None:
                self._make_room(len(offsets), int(offsets[-1]))
            weights = np.array([] if counts is None else counts[part], np.int64)
            number_words(
                self._entries, counts is not None, text, offsets[:-1], offsets[1:], weights, scratch, numbers[part]
            )
        return numbers

    def _make_room(self, words: int, size: int) -> None:
        old, used, filled = self._entries, len(self) + 1, int(self._field(END)[-1])
        capacity = max(1 << (used + words).bit_length(), len(old.fields) // ENTRY_WORDS)
        if capacity > MOST_WORDS:
            raise GristmillError(f"There are over {len(self):,} distinct words. Check that the column holds text.")
        if filled + size + BLOCK > len(old.text):
            text = np.empty(max(2 * (filled + size + BLOCK), BYTES_PER_WORD * capacity), np.uint8)
            text[:filled] = old.text[:filled]
            self._entries = old._replace(text=text)
        if capacity * ENTRY_WORDS > len(old.fields):
            fields = aligned(np.empty, ENTRY_WORDS * capacity, np.uint64)
            fields[: ENTRY_WORDS * used] = old.fields[: ENTRY_WORDS * used]
            slots = aligned(np.zeros, SLOTS_PER_WORD * capacity, np.uint32)
            fill_slots(slots, fields, used - 1)
            self._entries = self._entries._replace(slots=slots, fields=fields)


@kernel
def _read(
    rules: Rules, table: Entries, learns: bool, work: Workspace, spans: Spans, task: Task, ends: Integers, done: int
) -> tuple[int, int, int, int, int]:
    """Fill `work.numbers`. Returns the row and position reached and the count of numbers, and then what stopped it:
    the words and bytes that the table had no room for, or 0 and the bytes that the window had no room for.
    """
    row, position, last_row, last_position = task
    text, at, unfit = work.text, 0, 0
    while (row < last_row or position < last_position) and at < NUMBERS_AT_ONCE and not unfit:
        first_row, first_position = row, position
        count = filled = 0
        while (row < last_row or position < last_position) and max(filled, count) < WINDOW_UNITS:
            stop = spans[row, LENGTH] if row < last_row else last_position
            cut = next_cut(spans, row, position + WINDOW_UNITS, stop, rules.cuts) if rules.acts_on else stop
            if most_utf8_bytes(spans, row, cut - position) > work.window:
                unfit = most_utf8_bytes(spans, row, cut - position)
                break
            start, filled = simplify(rules, text, filled, copy_utf8(spans, row, position, cut, text, filled))
            count = scan(rules, text, start, filled, work.starts, work.ends, count)
            position = cut
            if cut == stop and row < last_row:
                ends[row] = done + at + count
                row, position = row + 1, 0
        if row < last_row:
            prefetch_text(spans, row, position, position + WINDOW_UNITS)
        if learns and count and not has_room(table, count, filled):
            return first_row, first_position, at, count, filled
        number_words(table, learns, text, work.starts, work.ends, ends[:0], work.scratch, work.numbers[at : at + count])
        at += count
    return row, position, at, 0, unfit
