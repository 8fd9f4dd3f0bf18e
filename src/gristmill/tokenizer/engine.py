"""Runs a model's loop over any amount of text, on all cores."""

import collections
import contextlib
import threading
from typing import Any

import numba
import numpy as np

from gristmill.errors import GristmillError
from gristmill.native.strings import Spans
from gristmill.native.threads import cpu_count, parallel_map
from gristmill.tokenizer.arrays import Ids
from gristmill.tokenizer.cache import FEWEST_SLOTS, MOST_SLOTS, grown, new_cache, slot_count
from gristmill.tokenizer.cutting import end_of_task
from gristmill.tokenizer.loop import WINDOW_UNITS, Tables, Workspace, new_workspace
from gristmill.tokenizer.paging import in_huge_pages
from gristmill.tokenizer.ragged import RaggedIds
from gristmill.tokenizer.texts import Texts

Frame = tuple[Ids, Ids]
Task = tuple[int, int, int, int]  # From a row and a position in it, to another.

TASK_UNITS = 1 << 19
WINDOW_BYTES = 8 * WINDOW_UNITS
TASK_IDS = 1 << 19
# Positions in a window are 32-bit, and normalizing may need as much again.
MOST_WINDOW_BYTES = 1 << 31
# Address space set aside for a result. Only the part that is used takes memory.
MOST_RESERVED_IDS = 1 << 30


class Engine:
    def __init__(self, loop: Any, tables: Tables, dtype: np.dtype[Any]) -> None:
        self.tables = in_huge_pages(tables)
        self._kernel, self._dtype = loop, dtype
        self._loop = self._bind_loop
        self._cache, self._refused, self._units = new_cache(FEWEST_SLOTS), 0, 0
        self._spares: collections.deque[Workspace] = collections.deque(maxlen=4 * cpu_count())

    def encode(self, texts: Texts, limit: int, frame: Frame) -> RaggedIds:
        """For each text: `frame[0]`, its first `limit` ids (all, for NO_LIMIT), and `frame[1]`."""
        spans = np.ascontiguousarray(texts.spans, np.int64)
        frame = np.ascontiguousarray(frame[0], np.uint32), np.ascontiguousarray(frame[1], np.uint32)
        offsets, truncated = np.zeros(len(spans) + 1, np.int64), np.empty(len(spans), np.bool_)
        tasks, units = self._plan(spans, limit)
        self._units += units
        # Distinct words grow about like this with the text. A table no bigger than needed is quicker to touch.
        wanted = self._units**0.75 * self.tables.variety
        if wanted > slot_count(self._cache) < MOST_SLOTS:
            self._cache, self._refused = grown(self._cache, wanted), 0
        if len(tasks) == 1:
            work, count = self._run(spans, tasks[0], limit, frame, offsets, truncated)
            values = work.ids[:count].astype(self._dtype)
            self._release(work)
            return RaggedIds(values, offsets, truncated)
        joiner = _Joiner(np.empty(min(units, MOST_RESERVED_IDS), self._dtype))

        def run(number: int) -> None:
            finished = self._run(spans, tasks[number], limit, frame, offsets, truncated)
            for ready, work, count, at in joiner.place(number, *finished):
                joiner.copy(work.ids[:count], at)
                offsets[tasks[ready][0] + 1 : tasks[ready][2] + 1] += at
                self._release(work)

        parallel_map(run, len(tasks))
        return RaggedIds(joiner.finish(), offsets, truncated)

    def _bind_loop(self, *arguments: Any) -> Any:
        """The arguments' types never change, and working them out on every call takes as long as a short batch."""
        self._loop = self._kernel.compile(tuple(map(numba.typeof, arguments)))
        return self._loop(*arguments)

    def _plan(self, spans: Spans, limit: int) -> tuple[list[Task], int]:
        tasks = []
        row = position = total = 0
        while row < len(spans):
            last_row, last_position, units = end_of_task(spans, row, position, TASK_UNITS, limit, self.tables.cuts)
            tasks.append((row, position, last_row, last_position))
            row, position, total = last_row, last_position, total + units
        return tasks, total

    def _run(self, spans: Spans, task: Task, *arguments: Any) -> tuple[Workspace, int]:
        try:
            work = self._spares.pop()
        except IndexError:
            work = new_workspace(WINDOW_BYTES, TASK_IDS, self.tables)
        while True:
            count, refused, unfit = self._loop(self.tables, self._cache, work, spans, task, *arguments)
            if not unfit:
                break
            work = self._enlarged(work, unfit)
        self._refused += refused
        if self._refused > MOST_SLOTS:  # The words that filled the cache are no longer the ones that come.
            self._cache, self._refused = new_cache(MOST_SLOTS), 0
        return work, count

    def _enlarged(self, work: Workspace, unfit: int) -> Workspace:
        window = work.window if unfit <= work.window else max(unfit, 2 * work.window)
        if unfit * (self.tables.growth + 1) <= MOST_WINDOW_BYTES:
            with contextlib.suppress(MemoryError):
                return new_workspace(window, 2 * len(work.ids), self.tables)
        raise GristmillError(
            f"A text runs for up to {unfit:,} bytes without a space or another place to cut it, which is too long "
            "to tokenize. Check that it is text, or split it."
        )

    def _release(self, work: Workspace) -> None:
        if work.window == WINDOW_BYTES and len(work.ids) < 16 * TASK_IDS:
            self._spares.append(work)


class _Joiner:
    """Moves the ids of tasks, which finish in any order, straight to their places in the result."""

    def __init__(self, values: Ids) -> None:
        self._values = values
        self._overflow: dict[int, Ids] = {}
        self._waiting: dict[int, tuple[Workspace, int]] = {}
        self._next = self._size = 0
        self._lock = threading.Lock()

    def place(self, number: int, work: Workspace, count: int) -> list[tuple[int, Workspace, int, int]]:
        """Take a finished task, and give back those whose place is now known, with that place."""
        ready = []
        with self._lock:
            self._waiting[number] = work, count
            while self._next in self._waiting:
                work, count = self._waiting.pop(self._next)
                ready.append((self._next, work, count, self._size))
                self._next, self._size = self._next + 1, self._size + count
        return ready

    def copy(self, ids: Ids, at: int) -> None:
        if at + len(ids) <= len(self._values):
            self._values[at : at + len(ids)] = ids
        elif len(ids):
            self._overflow[at] = ids.astype(self._values.dtype)

    def finish(self) -> Ids:
        self._values.resize(self._size, refcheck=False)
        for at, ids in self._overflow.items():
            self._values[at : at + len(ids)] = ids
        return self._values
