"""Columns whose rows differ in shape, padded to the largest in each batch, and their masks."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gristmill.flow.arrays import Form, to_array
from gristmill.loader.groups import WIDE
from gristmill.loader.outputs import Output, Rows
from gristmill.loader.slabs import Slabs
from gristmill.native.indexing import Array, Ints, edges_of
from gristmill.native.widening import MARGIN, mask_rows, pad_rows


class Layout(NamedTuple):
    """A group's sequences."""

    edges: Ints  # Of the rows, if they were laid end to end.
    widths: Ints  # Of the batches, as are the rest.
    firsts: list[int]
    shapes: list[tuple[int, int]]
    items: int  # With padding.
    most_items: int  # In one batch.


@dataclass
class Padded(Output):
    column: str
    form: Form
    ids: bool = False  # Integers that become int64, and are padded with `fill`, on the side that `left` says.
    fill: int = 0
    left: bool = False
    keep_sparse: bool = False

    def __post_init__(self) -> None:
        self.columns, self.gives_arrays = [self.column], not self.keep_sparse
        self.is_flat = self.form.is_plain and self.form.padded_axes == 1

    def make(self, rows: Rows) -> Iterable[Any]:
        if not self.is_flat:
            return [array for array, _ in self.in_general(rows)]
        rows.check_complete(self.column)
        group, layout, shape = rows.group, self.layout(rows), self.form.item_shape
        if self.ids:
            ids = group.empty((int(layout.edges[-1]) + 2 * MARGIN,), self.form.dtype)
            rows.picked.concatenate(self.column, ids[MARGIN:])
            group.late_size += layout.items * WIDE.itemsize
            return self._widened(ids, layout, group.slabs)
        out = group.empty((layout.items, *shape), self.form.dtype)
        rows.picked.pad(self.column, math.prod(shape) * out.itemsize, group.cuts, layout.widths, out)
        starts = edges_of(np.diff(group.cuts) * layout.widths).tolist()
        return [out[a:b].reshape(sides + shape) for a, b, sides in zip(starts, starts[1:], layout.shapes, strict=False)]

    def _widened(self, ids: Array, layout: Layout, slabs: Slabs) -> Iterator[Array]:
        empty = slabs.maker(layout.most_items * WIDE.itemsize)
        for first, shape in zip(layout.firsts, layout.shapes, strict=True):
            out = empty(shape, WIDE)
            pad_rows(ids, layout.edges, first, self.fill, self.left, out)
            yield out

    def layout(self, rows: Rows) -> Layout:
        def measure() -> Layout:
            cuts, lengths = rows.group.cuts, rows.picked.lengths(self.column)
            heights, widths = cuts[1:] - cuts[:-1], np.maximum.reduceat(lengths, cuts[:-1])
            shapes = list(zip(heights.tolist(), widths.tolist(), strict=True))
            items = list(map(math.prod, shapes))
            return Layout(edges_of(lengths), widths, cuts[:-1].tolist(), shapes, sum(items), max(items))

        layout: Layout = rows.group.once(("layout", self.column), measure)
        return layout

    def in_general(self, rows: Rows) -> Any:
        """Each batch's array and mask."""

        def convert() -> list[tuple[Any, Array]]:
            batches = rows.group.cut(rows.complete(self.column))
            made = [to_array(values, self.form, keep_sparse=self.keep_sparse) for values in batches]
            rows.group.size += sum((array.data if self.keep_sparse else array).nbytes for array, _ in made)
            return made

        return rows.group.once(("arrays", self.column), convert)


@dataclass
class Mask(Output):
    of: Padded
    dtype: np.dtype[Any]

    def __post_init__(self) -> None:
        self.columns = self.of.columns

    def make(self, rows: Rows) -> Iterable[Any]:
        if not self.of.is_flat:
            return [mask.astype(self.dtype) for _, mask in self.of.in_general(rows)]
        layout = self.of.layout(rows)
        rows.group.late_size += layout.items * self.dtype.itemsize
        return self._masks(layout, rows.group.slabs)

    def _masks(self, layout: Layout, slabs: Slabs) -> Iterator[Array]:
        empty = slabs.maker(layout.most_items * self.dtype.itemsize)
        for first, shape in zip(layout.firsts, layout.shapes, strict=True):
            out = empty(shape, self.dtype)
            mask_rows(layout.edges, first, self.of.left, out)
            yield out
