"""Python values to Arrow columns and back.

The type that a column gets must not depend on how its rows were grouped, since the clock decides that. So each
kind of Python value is converted alone, and the results meet through the same rules that join shards.
"""

import contextlib
import copy
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow import types
from gristmill.flow.steps import Row

SURROGATE = re.compile("[\ud800-\udfff]")
NoneType = type(None)
IMMUTABLE = frozenset({str, int, float, bool, bytes, NoneType})
PLAIN_TYPES = {str: pa.large_string(), bytes: pa.large_binary(), float: pa.float64(), bool: pa.bool_()}
PLAIN_IDS = {kind.id: python for python, kind in PLAIN_TYPES.items()}
INT64 = pa.int64().id
NO_HINTS = pa.schema([])
CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)


class UnstorableValueError(GristmillError):
    """A value that no column can hold, whatever the other rows are."""


def to_rows(table: pa.Table, root: str | None) -> list[Row]:
    columns = [to_values(column, field, root) for field, column in zip(table.schema, table.columns, strict=True)]
    if len(columns) == 1:
        name = table.column_names[0]
        return [{name: value} for value in columns[0]]
    return list(map(dict, map(zip, repeat(table.column_names), zip(*columns, strict=True))))


def to_values(column: pa.ChunkedArray, field: pa.Field, root: str | None) -> list[Any]:
    if types.holds_arrays(field):
        block = to_block(column)
        return list(block) if block is not None else [_ragged_array(value.values) for value in column]
    values: list[Any] = column.to_pylist()
    if field.metadata and types.has_role(field, types.PATH):
        return [_as_path(value, root or "") for value in values]
    return values


def _as_path(value: Any, root: str) -> Any:
    if isinstance(value, list):
        return [_as_path(item, root) for item in value]
    return None if value is None else Path(root, value)


def path_text(path: PurePath, root: str | None) -> str:
    """Relative to the source if it is inside, so that the source can move."""
    return os.path.abspath(path).removeprefix(os.path.join(root, "")) if root else str(path)


def to_block(column: pa.ChunkedArray) -> np.ndarray | None:
    """A column of numbers or of equal arrays, with none missing, as one array that the caller owns."""
    values, shape = types.whole(column), [len(column)]
    while pa.types.is_fixed_size_list(values.type) and not values.null_count:
        shape.append(values.type.list_size)
        values = values.flatten()
    if values.null_count or not (types.is_number(values.type) or pa.types.is_boolean(values.type)):
        return None
    block: np.ndarray = values.to_numpy(zero_copy_only=False, writable=True).reshape(shape)
    return block


def _ragged_array(values: pa.Array | None) -> Any:
    if values is None:
        return None
    shape = [len(values)]
    while types.is_list(values.type):
        shape.append(len(values[0]) if len(values) else getattr(values.type, "list_size", 0))
        values = values.flatten()
    return values.to_numpy(zero_copy_only=False, writable=True).reshape(shape)


def snapshot(value: Any) -> Any:
    """Values wait before they are converted, and meanwhile their maker may reuse its list or array."""
    if (type(value) is dict and IMMUTABLE.issuperset(map(type, value.values()))) or isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, list | tuple):
        return list(value) if not value or type(value[-1]) in (str, int, float) else [*map(snapshot, value)]
    if isinstance(value, dict):
        return {key: item if type(item) in IMMUTABLE else snapshot(item) for key, item in value.items()}
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, set):
        return sorted(value)  # A set's own order changes from one process to the next.
    if type(value) in IMMUTABLE or isinstance(value, PurePath | np.generic):
        return value
    return value.detach().clone() if hasattr(value, "detach") and hasattr(value, "clone") else copy.copy(value)


class Converter:
    """Makes tables of Python values. Columns named in `hints` keep their type there, if their values allow it."""

    def __init__(self, root: str | None = None, hints: pa.Schema | None = None) -> None:
        self._root = root
        self._hints = hints or NO_HINTS
        self.counts: Counter[str] = Counter()

    def from_rows(self, rows: Sequence[Row]) -> pa.Table:
        names = dict.fromkeys(chain.from_iterable(rows))
        return self.from_columns({name: [row.get(name) for row in rows] for name in names})

    def from_frame(self, frame: Any) -> pa.Table | None:
        """From a dict of columns, or any library's table. None if it is neither."""
        if isinstance(frame, Mapping):
            return self.from_columns(frame)
        if is_pandas(frame) and frame.ndim == 2:
            return self.from_columns(columns_of(frame))
        if is_frame(frame):
            return types.to_stored(frame if isinstance(frame, pa.Table) else pa.table(frame))
        return None

    def from_columns(self, columns: Mapping[str, Any]) -> pa.Table:
        if unnamed := [name for name in columns if not isinstance(name, str)]:
            raise UnstorableValueError(f"Column names must be strings, not {unnamed[0]!r}.")
        made = [self._column(name, values) for name, values in columns.items()]
        if len({len(column) for _, column in made}) > 1:
            lengths = ", ".join(f"{field.name!r} has {len(column)}" for field, column in made)
            raise UnstorableValueError(f"Columns must all have the same number of rows, but {lengths}.")
        return pa.Table.from_arrays([column for _, column in made], schema=pa.schema(field for field, _ in made))

    def _column(self, name: str, values: Any) -> tuple[pa.Field, pa.Array]:
        if type(values) is list:
            return self._from_list(name, values)
        if type(values) is np.ndarray and values.dtype.kind in "biufmM":
            column = types.nest(values)
            return pa.field(name, column.type, metadata=types.ARRAY if values.ndim > 1 else None), column
        if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
            raise UnstorableValueError(f"The column {name!r} must be a list or an array, not {type(values).__name__}.")
        if is_pandas(values):
            values = (
                values.tolist() if values.dtype == object else pa.array(values, from_pandas=values.dtype.kind != "f")
            )
        elif hasattr(values, "__arrow_c_stream__"):
            values = pa.chunked_array(values)
        if not isinstance(values, pa.Array | pa.ChunkedArray | list) and hasattr(values, "__array__"):
            values = _as_array(values)
            return self._column(name, values if values.dtype.kind in "biufmM" else list(values.tolist()))
        if isinstance(values, pa.Array | pa.ChunkedArray):
            table = types.to_stored(pa.table({name: values}))
            return table.field(0), table.column(0)
        return self._from_list(name, values if isinstance(values, list) else list(values))

    def _from_list(self, name: str, values: list[Any]) -> tuple[pa.Field, pa.Array]:
        kinds = set(map(type, values)) - {NoneType}
        if len(kinds) > 1 or any(kind.__name__ in ("NAType", "NaTType") for kind in kinds):
            among_text = any(issubclass(kind, str) for kind in kinds)
            values = [None if _is_missing(value, among_text) else value for value in values]
            kinds = set(map(type, values)) - {NoneType}
        if len(kinds) <= 1:
            return self._of_one_kind(name, values, next(iter(kinds), NoneType))
        places = [[i for i, value in enumerate(values) if type(value) is kind] for kind in kinds]
        places.sort()
        parts = [self._of_one_kind(name, [values[i] for i in rows], type(values[rows[0]])) for rows in places]
        field = types.common_schema(pa.schema([field]) for field, _ in parts)[0]
        joined = pa.concat_arrays([types.cast_column(name, part, field.type) for _, part in parts])
        return field, _scatter(joined, list(chain.from_iterable(places)), len(values))

    def _of_one_kind(self, name: str, values: list[Any], kind: type) -> tuple[pa.Field, pa.Array]:
        role = None
        try:
            if issubclass(kind, PurePath) or (kind in (list, tuple) and _holds_paths(values)):
                column, role = self._infer(self._path_texts(values), NoneType), types.PATH
            elif _is_array_type(kind):
                column = _from_arrays(name, values)
                role = types.ARRAY if types.is_list(column.type) else None
            elif (hinted := self._as_hinted(name, values, kind)) is not None:
                return self._hints.field(name), hinted
            else:
                column = self._infer(values, kind)
        except CONVERSION_ERRORS as error:
            raise UnstorableValueError(
                f"{types.column_title(name)} cannot hold this {kind.__name__} ({str(error)[:200]}). "
                "Use numbers, text, bytes, paths, NumPy arrays, or lists and dicts of one type."
            ) from None
        return pa.field(name, column.type, metadata=role), column

    def _path_texts(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._path_texts(item) for item in value]
        return None if value is None else path_text(value, self._root)

    def _as_hinted(self, name: str, values: list[Any], kind: type) -> pa.Array | None:
        if (place := self._hints.get_field_index(name)) < 0:
            return None
        hint = self._hints.field(place)
        if hint.type.id == INT64 or (hint.type.id in PLAIN_IDS and kind is not NoneType):
            return None
        if kind is not NoneType and types.holds_arrays(hint):
            return None
        with contextlib.suppress(*CONVERSION_ERRORS):
            column = pa.array(values, hint.type)
            # Unlike ==, repr tells 1 from 1.0 and matches NaN.
            if _are_plain_lists(values, hint.type) or repr(column.to_pylist()) == repr(values):
                return column
        return None

    def _infer(self, values: list[Any], kind: type) -> pa.Array:
        try:
            column = pa.array(values, PLAIN_TYPES.get(kind))
        except UnicodeEncodeError:
            return self._infer([self._without_surrogates(value) for value in values], kind)
        except OverflowError:
            column = pa.array(values, pa.uint64())
        if isinstance(column, pa.ChunkedArray):
            return column.cast(types.stored_type(column.type)).combine_chunks()
        return column if kind in PLAIN_TYPES else types.cast_column("", column, types.stored_type(column.type))

    def _without_surrogates(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._without_surrogates(key): self._without_surrogates(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._without_surrogates(item) for item in value]
        if isinstance(value, str):
            value, replaced = SURROGATE.subn("\ufffd", value)
            self.counts["replaced_characters"] += replaced
        return value


def columns_of(frame: Any) -> dict[str, Any]:
    """Of a pandas frame, uncopied. Numbers become arrays, which are many times quicker to slice than a Series."""
    if any(frame.index.names):  # A named index is data.
        frame = frame.reset_index(allow_duplicates=True)
    types.check_distinct([str(name) for name in frame.columns])
    return {
        str(name): column.to_numpy() if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf" else column
        for name, column in frame.items()
    }


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "__arrow_c_stream__") and hasattr(type(value), "columns")


def is_pandas(value: Any) -> bool:
    return hasattr(value, "iloc")


def _is_missing(value: Any, among_text: bool) -> bool:
    if among_text and isinstance(value, float | np.floating):
        return bool(value != value)
    return type(value).__name__ in ("NAType", "NaTType")


def _are_plain_lists(values: list[Any], kind: pa.DataType) -> bool:
    """Whether they are lists of just what Python sees in a column of this type, so that Arrow has coerced nothing."""
    if not pa.types.is_large_list(kind) or not {list, NoneType}.issuperset(map(type, values)):
        return False
    item = int if pa.types.is_integer(kind.value_type) else PLAIN_IDS.get(kind.value_type.id)
    return {item, NoneType}.issuperset(map(type, chain.from_iterable(filter(None, values))))


def _holds_paths(lists: list[Any]) -> bool:
    return isinstance(next((items[0] for items in lists if items), None), PurePath)


def _is_array_type(kind: type) -> bool:
    """NumPy's arrays, and the tensors and images that can become one."""
    return (hasattr(kind, "__array__") or hasattr(kind, "__array_interface__")) and not issubclass(kind, np.generic)


def _as_array(value: Any) -> np.ndarray:
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def _from_arrays(name: str, values: list[Any]) -> pa.Array:
    places = [i for i, value in enumerate(values) if value is not None]
    arrays = [_as_array(values[i]) for i in places]
    if len(ranks := {array.ndim for array in arrays}) > 1:
        raise GristmillError(f"The column {name!r} holds arrays of {min(ranks)} and {max(ranks)} axes. Reshape them.")
    shapes = np.array([array.shape for array in arrays], np.int64)
    column = types.nest(np.concatenate([array.reshape(-1) for array in arrays]))
    for axis in reversed(range(arrays[0].ndim)):
        column = types.group_values(column, shapes[:, axis].repeat(shapes[:, :axis].prod(axis=1)))
    column = types.cast_column(name, column, types.stored_type(column.type))
    return column if len(places) == len(values) else _scatter(column, places, len(values))


def _scatter(column: pa.Array, places: list[int], length: int) -> pa.Array:
    """Put the values at these places, with nulls between."""
    order = np.full(length, -1)
    order[places] = np.arange(len(places))
    return column.take(pa.array(order, mask=order < 0))
