"""A finished dataset, or part of one, as the source of another. Rows keep their first origins."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gristmill.errors import GristmillError, find_columns
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Rows
from gristmill.flow.splits import ROW_SHIFT, SPLIT_BYTES, Source, Split, Survey, SurveyContext
from gristmill.store.shard import DamagedShardError, Shard, is_intact
from gristmill.store.view import View

LARGEST_PIECE = 8 * SPLIT_BYTES


class BuiltSource(Source):
    def __init__(self, dataset: View | str, columns: Sequence[str] | None = None) -> None:
        self._dataset, self._columns = dataset, columns

    def describe(self) -> str:
        return f"read({str(self._dataset.folder) if isinstance(self._dataset, View) else self._dataset!r})"

    def survey(self, context: SurveyContext) -> Survey:
        view = self._dataset if isinstance(self._dataset, View) else View.open(self._dataset)
        if context.output and os.path.realpath(context.output) == os.path.realpath(view.folder):
            raise GristmillError(f"{view.folder} is both the source and the output. Build into another folder.")
        columns = find_columns(self._columns, view.schema.names) if self._columns else view.schema.names
        splits = [
            _Piece(view, shard, start, size, columns)
            for shard, entry in enumerate(view.manifest.shards)
            for size in [max(1, -(-entry.rows // (1 + entry.size // LARGEST_PIECE)))]
            for start in range(0, entry.rows or 1, size)
        ]
        attachments = {name: view.attachment(name) or "" for name in view.manifest.attachments}
        return Survey(splits, len(view), "rows", view.manifest.root, attachments=attachments)


class _Piece(Split):
    def __init__(self, view: View, shard: int, start: int, size: int, columns: list[str]) -> None:
        entry, selected = view.manifest.shards[shard], view.selected_in(shard)
        self._path, self._start, self._size, self._columns = view.path(shard), start, size, columns
        self._selected: NDArray[np.int64] | None = None
        self.weight = min(size, entry.rows - start)
        if selected is not None:
            self._selected = selected[(selected >= start) & (selected < start + size)] - start
            self.weight = len(self._selected)
        chosen = None if self._selected is None else self._selected.tobytes()
        self.key = key_of(entry.checksum, start, size, columns, chosen)
        self.label, self.first = str(self._path), entry.first

    def read(self) -> Rows:
        if not is_intact(self._path, trust_seal=True):
            raise DamagedShardError(self._path, "its checksum does not match")
        rows = Shard.open(self._path).read().slice(self._start, self._size)
        rows = replace(rows, table=rows.table.select(self._columns), counts=Counter(), failures=[], summary=None)
        return rows if self._selected is None else rows.take(self._selected)

    @property
    def position(self) -> int:
        return super().position + (self._start << ROW_SHIFT)
