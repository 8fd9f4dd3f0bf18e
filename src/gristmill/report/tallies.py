"""How often each length and each class occurs in a dataset, counted in one pass over its shards."""

import threading
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from gristmill.flow.types import is_list
from gristmill.native.threads import parallel_map
from gristmill.store.tokens import IDS, LABELS, tokens_of
from gristmill.store.view import View

MOST_CLASSES = 1000  # A column with more is not one of classes, unless it has a label's name.
MOST_LABELS = 100_000
LONGEST_CLASS = 200  # Bytes, on average.
BESIDE_IDS = ("token_type_ids", "attention_mask")


class Tallies:
    def __init__(self, view: View) -> None:
        fields = [field for field in view.schema if field.name not in BESIDE_IDS]
        self.missing = Counter[str]()
        self.lengths = {field.name: Counter[int]() for field in fields if length_unit(field)}
        self.classes = {field.name: Counter[Any]() for field in fields if _may_hold_classes(field)}
        self.unknown_id, self.unknown = tokens_of(view).unknown_id, 0
        self._view, self._adding = view, threading.Lock()
        parallel_map(self._add_shard, len(view.manifest.shards))
        for name, counts in list(self.classes.items()):
            if name in LABELS or 0 < 2 * len(counts) <= counts.total():  # Else they are names rather than classes.
                self.lengths.pop(name, None)
            else:
                del self.classes[name]

    def _add_shard(self, shard: int) -> None:
        table = self._view.shard_table(shard)
        for name, column in zip(table.column_names, table.columns, strict=True):
            lengths = _counts(_lengths(column)) if name in self.lengths else {}
            classes = _classes(name, column) if name in self.classes else None
            unknown = self._unknown_in(column) if name == IDS else 0
            with self._adding:
                self.missing[name] += column.null_count
                self.unknown += unknown
                if lengths:
                    self.lengths[name].update(lengths)
                if (counts := self.classes.get(name)) is not None:
                    counts.update(classes or {})
                    if classes is None or len(counts) > _most_classes(name):
                        del self.classes[name]

    def _unknown_in(self, column: pa.ChunkedArray) -> int:
        if self.unknown_id is None or not is_list(column.type):
            return 0
        ids = (chunk.flatten().to_numpy(zero_copy_only=False) for chunk in column.chunks)
        return sum(int(np.count_nonzero(each == self.unknown_id)) for each in ids)


def length_unit(field: pa.Field) -> str | None:
    """None if the rows do not differ in length."""
    if types.is_large_list(field.type):
        return "tokens" if field.name == IDS else "items"
    return "characters" if types.is_large_string(field.type) else "bytes" if field.type == pa.large_binary() else None


def _lengths(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if types.is_large_list(column.type):
        return pc.list_value_length(column)
    return pc.utf8_length(column) if types.is_large_string(column.type) else pc.binary_length(column)


def _may_hold_classes(field: pa.Field) -> bool:
    several = types.is_large_list(field.type)
    kind = field.type.value_type if several else field.type
    numbered = (types.is_integer(kind) or types.is_boolean(kind)) and (not several or field.name in LABELS)
    return bool(types.is_large_string(kind) or numbered)


def _most_classes(name: str) -> int:
    return MOST_LABELS if name in LABELS else MOST_CLASSES


def _classes(name: str, column: pa.ChunkedArray) -> Any:
    values = pc.list_flatten(column) if is_list(column.type) else column
    if values.nbytes > LONGEST_CLASS * len(values) + LONGEST_CLASS * MOST_CLASSES:
        return None
    return _counts(values, _most_classes(name))


def _counts(values: pa.ChunkedArray, most: int | None = None) -> Any:
    """Of the values that are not null. None if more than `most` differ."""
    found = pc.value_counts(values.drop_null())
    if most is not None and len(found) > most:
        return None
    return dict(zip(found.field("values").to_pylist(), found.field("counts").to_pylist(), strict=True))
