"""The parts of a batch, and how each is made from columns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from gristmill.errors import check_column
from gristmill.flow.arrays import Form, first_missing, to_array
from gristmill.flow.values import to_values
from gristmill.loader.groups import Group
from gristmill.loader.reader import Picked, Reader
from gristmill.native.indexing import Array
from gristmill.store.refusing import refuse_row
from gristmill.store.view import View


class Rows:
    """A group whose samples are rows, with access to their values."""

    def __init__(self, group: Group, reader: Reader, seed: int) -> None:
        self.group, self.view, self.seed, self._reader = group, reader.view, seed, reader
        self._picked: Picked | None = None

    @property
    def picked(self) -> Picked:
        if self._picked is None:
            samples, selection = self.group.samples, self.view.selection
            self._picked = self._reader.pick(samples if selection is None else selection[samples])
        return self._picked

    def complete(self, column: str) -> pa.Array:
        """The column's values, none of which may be missing."""
        values = self.picked.arrow(column)
        if (row := first_missing(values)) is not None:
            self.refuse(row, f"has a missing value in the column {column!r}", "Fill it with .map, or .filter it out.")
        return values

    def check_complete(self, column: str) -> None:
        if self.picked.may_have_nulls(column):
            self.complete(column)

    def block(self, column: str, form: Form) -> Array:
        """Of a column whose rows have one shape."""
        out = self.group.empty((len(self.group), *form.item_shape), form.dtype)
        if form.is_plain:
            self.check_complete(column)
            self.picked.copy(column, out)
        else:
            out[:] = to_array(self.complete(column), form)[0]
        return out

    def refuse(self, row: int, problem: str, fix: str) -> NoReturn:
        refuse_row(self.view, int(self.group.samples[row]), problem, fix)


class Output(ABC):
    columns: Sequence[str] = ()  # Those that it reads.
    class_count: int | None = None
    gives_arrays = True

    @abstractmethod
    def make(self, rows: Rows) -> Iterable[Any]:
        """Its value in each of the group's batches."""


class Dense(Output):
    """An array of the same shape for each row, which depends only on the row."""

    row_bytes: int
    most_kept_bytes = 1 << 20  # If it is this small for the whole dataset, it is made once.

    @abstractmethod
    def array(self, rows: Rows) -> Array: ...

    def make(self, rows: Rows) -> Iterable[Any]:
        return rows.group.cut(self.array(rows))


@dataclass(frozen=True)
class Column:
    """What `gm.stack` and its kin return: a part of a batch, before it has met a dataset."""

    name: str  # Its key in a batch, unless `columns` gives another.
    bind: Callable[[View], Output]


def field_of(view: View, column: str) -> pa.Field:
    if view.schema.get_field_index(column) < 0:
        check_column(column, view.schema.names)
    return view.schema.field(column)


class Block(Dense):
    def __init__(self, column: str, form: Form, dtype: Any = None) -> None:
        self.columns, self._form, self._dtype = [column], form, np.dtype(dtype or form.dtype)
        self.row_bytes = math.prod(form.item_shape) * self._dtype.itemsize

    def array(self, rows: Rows) -> Array:
        return rows.block(self.columns[0], self._form).astype(self._dtype, copy=False)


class Objects(Output):
    """Text, bytes, paths and whatever else is not a number: a list for each batch."""

    gives_arrays = False

    def __init__(self, field: pa.Field) -> None:
        self.columns, self._field = [field.name], field

    def make(self, rows: Rows) -> Iterable[Any]:
        values = pa.chunked_array([rows.picked.arrow(self._field.name)])
        rows.group.size += values.nbytes
        return rows.group.cut(to_values(values, self._field, rows.view.manifest.root))


def row_index() -> Column:
    """Each row's number in the dataset that the batches come from, as int64: `ds[i]` is that row."""
    return Column("row_index", _RowIndex)


@dataclass
class _RowIndex(Output):
    view: View

    def make(self, rows: Rows) -> Iterable[Any]:
        return rows.group.cut(rows.group.samples.copy())
