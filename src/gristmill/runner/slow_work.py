"""Calls the slow steps of a stage on the units of one split."""

import bdb
import time
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from itertools import chain
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow import types
from gristmill.flow.hashing import Hashes, hash_each, hash_rows, hash_values, mix
from gristmill.flow.rows import Failure, Origins, Rows
from gristmill.flow.steps import BatchStep, Row, RowStep
from gristmill.flow.values import IMMUTABLE, UnstorableValueError, path_text, snapshot, to_rows
from gristmill.native.indexing import Ints, expand
from gristmill.runner.collector import BUFFER_BYTES, FIRST_CAPACITY, Collector, Fault, Selection
from gristmill.runner.stages import Stage
from gristmill.runner.stamps import Stamps

ROWS_DECODED_AT_ONCE = 512
FAILURES_TO_STOP = 50


class SlowWork:
    def __init__(self, stage: Stage, rows: Rows, position: int) -> None:
        self.stage, self.rows = stage, rows
        self.stamps = Stamps(stage.root)
        self.capacity = FIRST_CAPACITY  # As the last collector found it, since small tables are costly to make.
        self.size = size = stage.group_size
        self.seeds = _origin_hashes(rows.origins.shifted(position))[::size] if stage.random else None
        keys = hash_rows(rows.table)
        if size > 1:
            keys = hash_each(keys[start : start + size] for start in range(0, len(keys), size))
        self.keys = _made_distinct(keys if self.seeds is None else mix(keys, self.seeds))

    def process(self, units: Ints, deadline: float, marker: MutableSequence[int]) -> tuple[Collector, Ints]:
        """Work on at least one unit, and go on until the deadline. Returns the results and the units left.

        `marker[0]` is kept at the unit under way, for whoever has to find out why this process died.
        """
        run = _Run(self)
        collector, work, clock = run.collector, run.way_to_work(), time.monotonic
        for done, (unit, given) in enumerate(self._inputs(units), 1):
            marker[0] = run.unit = unit
            try:
                work(given)
                collector.finish(unit)
            except (Exception, SystemExit) as error:
                if isinstance(error, bdb.BdbQuit) or run.is_our_own(error):
                    raise
                collector.fail(unit, Fault.of(run.culprit or self.stage.label, error))
                run.culprit = None
                if len(collector.faults) == done == FAILURES_TO_STOP:
                    return collector, units[done:]
            if collector.spilled or clock() > deadline:
                self.capacity = collector.capacity
                return collector, units[done:]
        return collector, units[:0]

    def _inputs(self, units: Ints) -> Iterator[tuple[int, Any]]:
        table = self.rows.table
        if isinstance(self.stage.steps[0], BatchStep):
            return ((unit, table.slice(unit * self.size, self.size)) for unit in units.tolist())
        at_once = max(1, min(ROWS_DECODED_AT_ONCE, BUFFER_BYTES * table.num_rows // (table.nbytes + 1)))
        runs = np.split(units, np.flatnonzero(np.diff(units) != 1) + 1)
        spans = ((int(run[i]), min(at_once, len(run) - i)) for run in runs for i in range(0, len(run), at_once))
        root = self.stage.root
        return chain.from_iterable(enumerate(to_rows(table.slice(start, n), root), start) for start, n in spans)

    def origins_of(self, units: Ints, lengths: Ints) -> Origins:
        """A group that gave as many rows as it got keeps their origins. Any other's rows take its first."""
        starts = units * self.size
        kept = lengths == np.minimum(self.size, len(self.rows) - starts)
        within = expand(0, lengths)
        return self.rows.origins.take(starts.repeat(lengths) + within * kept.repeat(lengths))

    def failures_of(self, faults: dict[int, Fault]) -> list[Failure]:
        """Every row of a failed group is lost, so each is listed."""
        return [
            Failure(self.rows.origins[row], *fault)
            for unit, fault in sorted(faults.items())
            for row in range(unit * self.size, min((unit + 1) * self.size, len(self.rows)))
        ]


class _Run:
    """One call of `process`, and the `Call` that its steps are handed."""

    def __init__(self, work: SlowWork) -> None:
        stage, schema = work.stage, work.rows.table.schema
        self.root = stage.root
        self.unit = -1
        self.culprit: str | None = None
        self._work = self.split_work = work
        self._steps: list[Any] = stage.steps
        self.collector = Collector(stage.label, schema, stage.root, stage.work, work.capacity)
        if all(isinstance(step, RowStep) and step.only_filters for step in stage.steps):
            self.collector = self._selection = Selection(stage.label, work.rows.table)
        self._path_columns = [field.name for field in schema if types.has_role(field, types.PATH)]
        self._depth = 0
        self._draws = -1, 0  # A unit, and how many generators it has had.

    def way_to_work(self) -> Callable[[Any], None]:
        """Not kept in an attribute: that would be a cycle, and files stay open for as long as this object lasts."""
        if isinstance(self._steps[0], BatchStep):
            return self._transform_group
        return self._filter_row if isinstance(self.collector, Selection) else self._expand_row

    def rng(self, seed: int) -> np.random.Generator:
        assert self._work.seeds is not None
        self._draws = self.unit, (self._draws[1] + 1 if self._draws[0] == self.unit else 0)
        step = self._work.stage.planned[self._depth].earlier_random
        return np.random.Generator(np.random.PCG64([int(self._work.seeds[self.unit]), step, self._draws[1], seed]))

    def count(self, name: str, amount: int = 1) -> None:
        self.collector.notes.append((self.unit, False, name, amount))

    def is_our_own(self, error: BaseException) -> bool:
        """A full disk, say, is not the input's fault."""
        return (
            self.culprit is None and isinstance(error, GristmillError) and not isinstance(error, UnstorableValueError)
        )

    def _transform_group(self, table: pa.Table) -> None:
        for name in self._path_columns:
            self.watch(PurePath(self.root or "", path) for path in _leaves(table[name]) if path is not None)
        self.culprit = self._work.stage.label
        table = self._steps[0].transform(table, self)
        self.culprit = None
        self.collector.add_table(table)

    def _filter_row(self, row: Row) -> None:
        for name in self._path_columns:
            self.watch([row[name]])
        try:
            for self._depth, step in enumerate(self._steps):  # noqa: B020
                if not (passed := step.expand(row, self)):
                    break
        except (Exception, SystemExit):
            self.culprit = step.label
            raise
        self._selection.passed = bool(passed)

    def _expand_row(self, row: Row) -> None:
        for name in self._path_columns:
            self.watch([row[name]])
        collector = self.collector
        rows = collector.rows
        for made in self._through(row, 0):
            rows.append(snapshot(made))
            if len(rows) >= collector.capacity:
                collector.make_room(self.unit)

    def _through(self, row: Row, depth: int) -> Iterator[Row]:
        step: RowStep = self._steps[depth]
        last = depth + 1 == len(self._steps)
        try:
            self._depth = depth
            for made in step.expand(row, self):
                if last:
                    yield made
                else:
                    if not IMMUTABLE.issuperset(map(type, made.values())):
                        self.watch(made.values())
                    yield from self._through(made.copy(), depth + 1)
        except (Exception, SystemExit):
            self.culprit = self.culprit or self._work.stage.planned[depth].identity.label
            raise

    def watch(self, values: Iterable[Any]) -> None:
        for value in values:
            if isinstance(value, PurePath):
                name = path_text(value, self.root)
                self.collector.notes.append((self.unit, True, name, self._work.stamps[name]))
            elif isinstance(value, list | tuple) and value and isinstance(value[0], PurePath):
                self.watch(value)


def _leaves(column: pa.ChunkedArray) -> Any:
    return (column.combine_chunks().flatten() if types.is_list(column.type) else column).to_pylist()


def _origin_hashes(origins: Origins) -> Hashes:
    return _made_distinct(mix(hash_values(origins.names)[origins.file], origins.record))


def _made_distinct(hashes: Hashes) -> Hashes:
    """Mix into each hash how often it has occurred before."""
    order = hashes.argsort(kind="stable")
    ordered, earlier = hashes[order], np.empty(len(hashes), np.int64)
    places = np.arange(len(hashes))
    earlier[order] = places - np.maximum.accumulate(places * (ordered != np.roll(ordered, 1)))
    return mix(hashes, earlier)
