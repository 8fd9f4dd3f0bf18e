"""Batches of rows: what `columns=` means, and the collator that follows it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from gristmill.errors import GristmillError
from gristmill.flow.arrays import form_of
from gristmill.flow.types import is_list
from gristmill.loader.classes import class_ids
from gristmill.loader.groups import WIDE, Collator, Group
from gristmill.loader.outputs import Block, Column, Dense, Objects, Output, Rows, field_of, row_index
from gristmill.loader.padding import Mask, Padded
from gristmill.loader.reader import Reader
from gristmill.loader.slabs import Slabs
from gristmill.native.indexing import Array, Ints
from gristmill.native.threads import parallel_map
from gristmill.store.tokens import IDS, LABELS, tokens_of
from gristmill.store.view import View

ATTENTION_MASK = "attention_mask"
TYPE_IDS = "token_type_ids"
IGNORED_LABEL = -100  # The losses of PyTorch and `transformers` skip it.
BYTES_KEPT_AT_ONCE = 2 << 20
MOST_OUTPUTS_KEPT = 16  # At their full size. More of them share that memory.


class RowCollator(Collator):
    def __init__(self, view: View, columns: Any, *, seed: int, sparse: bool, scattered: bool) -> None:
        self._view, self._seed, self._sparse = view, seed, sparse
        self._names = dict.fromkeys(view.schema.names)
        if columns is None and self._holds_ids(IDS):
            parts = list(self._model_inputs())
        else:
            parts = list(self._parts(view.schema.names if columns is None else columns))
        if not parts:
            raise GristmillError("A batch needs at least one column. Name some in columns=.")
        names, outputs = [name for name, _ in parts], [output for _, output in parts]
        if not isinstance(columns, tuple):
            if len(set(names)) < len(names):
                raise GristmillError(
                    f"Two parts of a batch are named {max(names, key=names.count)!r}. Make columns= a tuple, or a "
                    "dict that gives each a name."
                )
            self.names = names
        self.class_count = next((output.class_count for output in outputs[::-1] if output.class_count), None)
        self.sequences = [o.column for o in outputs if isinstance(o, Padded) and o.form.shape[0] is None]
        self._reader = Reader(view, (column for output in outputs for column in output.columns), scattered=scattered)
        self.gives_arrays = [output.gives_arrays for output in outputs]
        self._outputs = outputs
        share = max(1, len(outputs) / MOST_OUTPUTS_KEPT)
        self._small = [isinstance(o, Dense) and o.row_bytes * len(view) <= o.most_kept_bytes / share for o in outputs]
        self._kept: dict[int, Array] = {}
        self.column_count = sum(1 if small else len(o.columns) for o, small in zip(outputs, self._small, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": {}}

    def collate(self, group: Group) -> list[Iterable[Any]]:
        rows = Rows(group, self._reader, self._seed)
        return [self._make(index, output, rows) for index, output in enumerate(self._outputs)]

    def _make(self, index: int, output: Output, rows: Rows) -> Iterable[Any]:
        if not self._small[index]:
            return output.make(rows)
        group = rows.group
        if index not in self._kept:
            assert isinstance(output, Dense)
            self._kept[index] = self._whole(output, group.slabs)
        kept = self._kept[index]
        values = group.empty((len(group), *kept.shape[1:]), kept.dtype)
        return group.cut(kept.take(group.samples, 0, values, "clip"))

    def _whole(self, output: Dense, slabs: Slabs) -> Array:
        def part(samples: Ints) -> Array:
            group = Group(samples, np.array([0, len(samples)]), samples, slabs)
            return output.array(Rows(group, self._reader, self._seed))

        def fill(index: int) -> None:
            start, stop = index * step, min(count, (index + 1) * step)
            whole[start:stop] = part(np.arange(start, stop))

        count, step = len(self._view), 1 + BYTES_KEPT_AT_ONCE // (1 + output.row_bytes)
        if count <= step:
            return part(np.arange(count))
        first = part(np.arange(1))
        whole = np.empty((count, *first.shape[1:]), first.dtype)
        parallel_map(fill, -(-count // step))
        return whole

    def _parts(self, columns: Any) -> Iterator[tuple[str, Output]]:
        if not isinstance(columns, Mapping | list | tuple):
            columns = [columns]
        items = list(columns.values() if isinstance(columns, Mapping) else columns)
        names = list(columns) if isinstance(columns, Mapping) else list(map(_name_of, items))
        for name, item in zip(names, items, strict=True):
            output = self._output(item)
            yield name, output
            # A tuple has just the parts that it names, so that it unpacks as it reads.
            padded = isinstance(output, Padded) and output.form.padded_axes and not isinstance(columns, tuple)
            if padded and item != TYPE_IDS and _mask_name(name) not in names:
                yield _mask_name(name), self._mask(item)

    def _model_inputs(self) -> Iterator[tuple[str, Output]]:
        """What a `transformers` model takes, and nothing that it would refuse."""
        names = self._names
        yield from self._parts([name for name in (IDS, TYPE_IDS, ATTENTION_MASK) if name in names])
        if label := next((name for name in LABELS if name in names), None):
            field = self._view.schema.field(label)
            if (form := form_of(field)) is None:
                if not is_list(field.type):
                    yield "labels", class_ids(label).bind(self._view)
            elif self._holds_ids(label) and form.padded_axes:
                yield "labels", Padded(label, form, True, IGNORED_LABEL, tokens_of(self._view).pads_left)
            elif not form.padded_axes:
                yield "labels", Block(label, form, np.float32 if form.dtype.kind == "f" else np.int64)

    def _output(self, item: Any) -> Output:
        if not isinstance(item, str):
            return _as_column(item).bind(self._view)
        names = self._names
        if item not in names and (masked := next((name for name in names if _mask_name(name) == item), None)):
            return self._mask(masked)
        field = field_of(self._view, item)
        if (form := form_of(field)) is None:
            return Objects(field)
        if item in (IDS, TYPE_IDS, ATTENTION_MASK) and self._holds_ids(item):
            tokens = tokens_of(self._view)
            fill = tokens.pad_id if item == IDS else 0
            return Padded(item, form, True, fill, tokens.pads_left) if form.padded_axes else Block(item, form, np.int64)
        keep_sparse = form.sparse and self._sparse
        return Padded(item, form, keep_sparse=keep_sparse) if form.padded_axes or keep_sparse else Block(item, form)

    def _mask(self, column: str) -> Mask:
        padded = self._output(column)
        if not (isinstance(padded, Padded) and padded.form.padded_axes):
            raise GristmillError(f"The column {column!r} is not padded, so it has no mask. Leave the mask out.")
        return Mask(padded, WIDE if column == IDS else np.dtype(bool))

    def _holds_ids(self, column: str) -> bool:
        form = form_of(self._view.schema.field(column)) if column in self._names else None
        return form is not None and len(form.shape) == 1 and form.dtype.kind in "iu" and not form.sparse


def _mask_name(name: str) -> str:
    return ATTENTION_MASK if name == IDS else f"{name}_mask"


def _name_of(item: Any) -> str:
    return item if isinstance(item, str) else _as_column(item).name


def _as_column(item: Any) -> Column:
    column = row_index() if item is row_index else item
    if not isinstance(column, Column):
        raise GristmillError(
            f"columns= takes names, or the results of gm.stack, gm.one_hot, gm.class_ids, gm.image and gm.row_index, "
            f"not {item!r}."
        )
    return column
