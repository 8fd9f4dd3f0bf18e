"""Gathers what a slow step returns into Arrow tables, in bounded memory, and pins what goes wrong on its unit."""

import os
import traceback
from collections import Counter
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow import types
from gristmill.flow.hashing import Hashes
from gristmill.flow.steps import Row
from gristmill.flow.values import Converter, UnstorableValueError
from gristmill.runner.finished import NOTE_SCHEMA, Finished
from gristmill.store.files import draft_in
from gristmill.store.shard import map_table

PACKAGE = str(Path(__file__).parents[1]) + os.sep
BUFFER_BYTES = 4 << 20
FIRST_CAPACITY = 4
MOST_BUFFERED_ROWS = 8192
SPILL_BYTES = 32 << 20
LONGEST_MESSAGE = 2000


class Fault(NamedTuple):
    """A failure, but for its origin."""

    step: str
    error: str
    traceback: str = ""

    @classmethod
    def of(cls, step: str, error: BaseException) -> "Fault":
        message = str(error) if isinstance(error, GristmillError) else f"{type(error).__name__}: {error}"
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename.startswith(PACKAGE):
            frames = frames.tb_next
        lines = traceback.format_exception(type(error), error, frames) if frames else []
        texts = message[:LONGEST_MESSAGE], "".join(line[:LONGEST_MESSAGE] for line in lines)
        return cls(step, *(text.encode(errors="backslashreplace").decode() for text in texts))


class Collector:
    """Append a unit's rows to `rows`, calling `make_room` when there are `capacity` of them; then `finish` it."""

    def __init__(self, label: str, hints: pa.Schema, root: str | None, spill_to: Path | None, capacity: int) -> None:
        self.rows: list[Row] = []
        self.capacity = capacity
        self.faults: dict[int, Fault] = {}
        self.notes: list[tuple[int, bool, str, int]] = []
        self.spilled = False
        self._label, self._hints, self._root, self._spill_to = label, hints, root, spill_to
        self._lengths: dict[int, int] = {}
        self._tables: list[pa.Table] = []
        self._waiting: list[int] = []  # Finished units whose rows are still in `rows`.
        self._waiting_rows = 0
        self._current: list[pa.Table] = []  # Of the unit under way.
        self._bytes = 0

    def finish(self, unit: int) -> None:
        if self._current:
            self.make_room(unit)
            self._lengths[unit] = sum(table.num_rows for table in self._current)
            self._tables += self._current
            self._current = []
        else:
            self._lengths[unit] = len(self.rows) - self._waiting_rows
            self._waiting.append(unit)
            self._waiting_rows = len(self.rows)

    def fail(self, unit: int, fault: Fault) -> None:
        del self.rows[self._waiting_rows :]
        self._current = []
        self.faults[unit] = fault

    def add_table(self, table: pa.Table) -> None:
        """Rows of the unit under way."""
        self._current.append(self._kept(table))

    def make_room(self, unit: int) -> None:
        self._convert_waiting()
        if self.rows:
            table, counts = self._convert(self.rows)
            self.rows.clear()
            self._note(unit, counts)
            self.add_table(table)

    def result(self, keys: Hashes) -> tuple[np.ndarray, Finished]:
        """The units that succeeded, and what they gave."""
        self._convert_waiting()
        units = np.fromiter(self._lengths, np.int64)
        places = {unit: place for place, unit in enumerate(self._lengths)} if self.notes else {}
        notes = sorted((places[unit], *rest) for unit, *rest in self.notes if unit in places)
        table = pa.table([*zip(*notes, strict=True)], schema=NOTE_SCHEMA) if notes else NOTE_SCHEMA.empty_table()
        rows = types.concat([table for table in self._tables if table.num_rows])
        return units, Finished(rows, keys[units], np.fromiter(self._lengths.values(), np.int64), table)

    def _convert_waiting(self) -> None:
        rows, units = self.rows[: self._waiting_rows], self._waiting
        del self.rows[: self._waiting_rows]
        self._waiting, self._waiting_rows = [], 0
        try:
            table, counts = self._convert(rows)
            if not counts:
                self._tables.append(self._kept(table))
                return
        except UnstorableValueError:
            pass
        start = 0
        for unit in units:  # One at a time, to see whose rows they were.
            own = rows[start : start + self._lengths[unit]]
            start += len(own)
            try:
                table, counts = self._convert(own)
                self._tables.append(self._kept(table))
                self._note(unit, counts)
            except UnstorableValueError as error:
                del self._lengths[unit]
                self.faults[unit] = Fault(self._label, str(error))

    def _convert(self, rows: list[Row]) -> tuple[pa.Table, Counter[str]]:
        converter = Converter(self._root, self._hints)
        table = converter.from_rows(rows)
        if rows:
            fitting = BUFFER_BYTES * len(rows) // (table.get_total_buffer_size() + 1)
            self.capacity = max(1, min(fitting, 16 * self.capacity, MOST_BUFFERED_ROWS))
        return table, +converter.counts

    def _note(self, unit: int, counts: Counter[str]) -> None:
        self.notes += [(unit, False, name, amount) for name, amount in counts.items()]

    def _kept(self, table: pa.Table) -> pa.Table:
        """Past a limit, tables move to files, which are mapped and at once unlinked."""
        self._bytes += table.get_total_buffer_size()
        if self._bytes < SPILL_BYTES or self._spill_to is None or not table.num_rows:
            return table
        self.spilled = True
        with draft_in(self._spill_to) as draft:
            with pa.OSFile(str(draft), "wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
            return map_table(draft)


class Selection(Collector):
    """For a stage of filters. The rows that pass are taken as they were read, and never made again from Python."""

    passed = False  # Set it before each `finish`.

    def __init__(self, label: str, table: pa.Table) -> None:
        super().__init__(label, table.schema, None, None, FIRST_CAPACITY)
        self._table = table

    def finish(self, unit: int) -> None:
        self._lengths[unit] = self.passed

    def _convert_waiting(self) -> None:
        self._tables = [self._table.take(np.fromiter(compress(self._lengths, self._lengths.values()), np.int64))]
