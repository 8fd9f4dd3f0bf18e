"""Steps that call the user's own functions."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from gristmill.errors import GristmillError, check_choice, check_column, check_count, import_extra
from gristmill.flow import types
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Rows
from gristmill.flow.steps import BatchStep, Call, Identity, Row, RowStep, SlowStep, Step
from gristmill.flow.values import Converter, to_block, to_values
from gristmill.runner.fingerprint import Fingerprinter, file_digest

Function = Callable[..., Any]
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class Tracking:
    """The options that every step with user code takes."""

    version: str | int | None = None
    depends_on: Paths = ()
    seed: int = 0


class UserStep(SlowStep):
    name: str

    def __init__(self, function: Function, tracking: Tracking) -> None:
        if not callable(function):
            raise GristmillError(f"{self.name} takes a function, not {function!r}.")
        check_count("seed", tracking.seed, 0)
        paths = tracking.depends_on
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        self._dependencies = [Path(path).expanduser().absolute() for path in paths]
        self._version, self._seed = tracking.version, tracking.seed
        self.function = function
        self.label = f"{self.name}({name_of(function)})"
        self.random = _takes_rng(function)

    def options(self) -> tuple[Any, ...]:
        """What else decides the rows, whatever the `version`."""
        return ()

    def code(self) -> Any:
        """What a `version` stands for."""
        return self.function

    def identify(self) -> Identity:
        fingerprinter = Fingerprinter(self.label)
        fingerprint = fingerprinter.of(self.code())[:16]
        if fingerprinter.obstacle and self._version is None:
            raise GristmillError(
                f"Gristmill cannot tell when {self.label} changes, because it reaches {fingerprinter.obstacle}. "
                'Give the step version="1", and change that whenever its results should be made again.'
            )
        version = fingerprint if self._version is None else str(self._version)
        for path in self._dependencies:
            if not path.exists():
                raise GristmillError(f"{self.label} has depends_on={str(path)!r}, which does not exist. Check it.")
        files = [(f"the file {path.name}", file_digest(path)) for path in self._dependencies]
        key = key_of(self.name, version, self.random and [self._seed], files, *self.options())
        return Identity(self.label, key, version, dict(files) | fingerprinter.reaches, frozenset(fingerprinter.modules))

    def call(self, argument: Any, call: Call) -> Any:
        return self.function(argument, rng=call.rng(self._seed)) if self.random else self.function(argument)


def name_of(function: Function) -> str:
    function = function.func if isinstance(function, functools.partial) else function
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def _takes_rng(function: Function) -> bool:
    if isinstance(function, functools.partial) and "rng" in function.keywords:
        return False
    try:
        return "rng" in inspect.signature(function).parameters
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return False


class Map(UserStep, RowStep):
    name = "map"

    def expand(self, row: Row, call: Call) -> Iterable[Row]:
        changes = self.call(row, call)
        if type(changes) is not dict and not isinstance(changes, Mapping):
            hint = " To drop rows, use filter." if changes is None else ""
            raise GristmillError(
                f'The function returned {type(changes).__name__}. Return a dict of columns, like {{"text": ...}}.{hint}'
            )
        row.update(changes)
        return (row,)


class FlatMap(UserStep, RowStep):
    name = "flat_map"

    def expand(self, row: Row, call: Call) -> Iterator[Row]:
        return whole_rows(self.call(row, call))


def whole_rows(rows: Any) -> Iterator[Row]:
    if isinstance(rows, Mapping | str) or not isinstance(rows, Iterable):
        raise GristmillError(f"The function returned {type(rows).__name__}. Yield dicts, or return a list of them.")
    for row in rows:
        if not isinstance(row, Mapping) or not row:
            what = "an empty dict" if isinstance(row, Mapping) else type(row).__name__
            raise GristmillError(f'The function yielded {what}. Yield dicts of columns, like {{"text": ...}}.')
        yield row if isinstance(row, dict) else dict(row)


class Filter(UserStep, RowStep):
    name = "filter"
    only_filters = True

    def expand(self, row: Row, call: Call) -> Iterable[Row]:
        return (row,) if self.call(row.copy(), call) else ()


class MapBatches(UserStep, BatchStep):
    name = "map_batches"

    def __init__(self, function: Function, tracking: Tracking, size: int, format: str) -> None:
        super().__init__(function, tracking)
        check_choice("format", format, ("dict", "arrow", "pandas"))
        if format == "pandas":
            import_extra("pandas")
        self.size = check_count("batch_size", size)
        self._format = format

    def options(self) -> tuple[Any, ...]:
        return self.size, self._format

    def transform(self, table: pa.Table, call: Call) -> pa.Table:
        converter = Converter(call.root, table.schema)
        result = self.call(self._presented(table, call.root), call)
        if (made := converter.from_frame(result)) is None:
            raise GristmillError(
                f"The function returned {type(result).__name__}. Return a dict of columns, a table or a DataFrame."
            )
        for name, amount in converter.counts.items():
            call.count(name, amount)
        if made.num_columns and made.num_rows == table.num_rows and isinstance(result, Mapping):
            both = zip([*table.schema, *made.schema], table.columns + made.columns, strict=True)
            fields, columns = zip(*{field.name: (field, column) for field, column in both}.values(), strict=True)
            return pa.Table.from_arrays(list(columns), schema=pa.schema(fields))
        return made

    def _presented(self, table: pa.Table, root: str | None) -> Any:
        if self._format == "arrow":
            return table
        if self._format == "pandas":
            frame = table.to_pandas()
            for field in table.schema:
                if types.has_role(field, types.PATH) or types.holds_arrays(field):
                    frame[field.name] = to_values(table[field.name], field, root)
            return frame
        return {
            field.name: to_values(column, field, root) if (block := to_block(column)) is None else block
            for field, column in zip(table.schema, table.columns, strict=True)
        }


class Select(Step, RowStep):
    """Among row steps it runs with them, so that the columns that it drops are never stored."""

    def __init__(self, columns: tuple[str, ...]) -> None:
        if not columns or not all(isinstance(name, str) for name in columns):
            raise GristmillError(f"select takes the names of the columns to keep, not {columns!r}.")
        self._columns = list(dict.fromkeys(columns))
        self.label = f"select({', '.join(self._columns)})"

    def identify(self) -> Identity:
        return Identity(self.label, key_of("select", self._columns))

    def apply(self, rows: Rows) -> Rows:
        present = dict.fromkeys(rows.table.column_names)
        for name in self._columns:
            check_column(name, present)
        return replace(rows, table=rows.table.select(self._columns))

    def expand(self, row: Row, call: Call) -> Iterable[Row]:
        for name in self._columns:
            check_column(name, row)
        return ({name: row[name] for name in self._columns},)
