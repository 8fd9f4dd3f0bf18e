"""Columns whose rows differ in shape, padded to the largest in each batch, and their masks."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gristmill.loader.arrays import Form, to_array
from gristmill.loader.indexing import Array, Ints
from gristmill.loader.outputs import Output, Rows
from gristmill.native.gathering import mask_spans


@dataclass
class Padded(Output):
    column: str
    form: Form
    ids: bool = False  # Integers that become int64, and are padded with `fill`, on the side that `left` says.
    fill: int = 0
    left: bool = False
    keep_sparse: bool = False

    def __post_init__(self) -> None:
        self.columns = [self.column]
        self.is_flat = self.form.is_plain and self.form.padded_axes == 1

    def make(self, rows: Rows) -> list[Any]:
        if not self.is_flat:
            return [array for array, _ in self.in_general(rows)]
        rows.check_complete(self.column)
        widths, shapes = self.layout(rows)
        like = np.empty(math.prod(self.form.item_shape), self.form.dtype)
        out = _allocate(rows, shapes, len(like), np.int64 if self.ids else like.dtype)
        like, target = (like, out) if self.ids else (like.view(np.uint8), out.view(np.uint8))
        rows.picked.pad(self.column, like, rows.group.cuts, widths, self.fill, self.left, target)
        return _batches(out, shapes, self.form.item_shape)

    def layout(self, rows: Rows) -> Any:
        """Each batch's width, and its shape."""

        def measure() -> tuple[Ints, list[tuple[int, int]]]:
            cuts = rows.group.cuts
            widths = np.maximum.reduceat(rows.picked.lengths(self.column), cuts[:-1])
            return widths, list(zip((cuts[1:] - cuts[:-1]).tolist(), widths.tolist(), strict=True))

        return rows.group.once(("layout", self.column), measure)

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
    dtype: Any

    def __post_init__(self) -> None:
        self.columns = self.of.columns

    def make(self, rows: Rows) -> list[Any]:
        if not self.of.is_flat:
            return [mask.astype(self.dtype) for _, mask in self.of.in_general(rows)]
        widths, shapes = self.of.layout(rows)
        out = _allocate(rows, shapes, 1, self.dtype)
        mask_spans(rows.picked.lengths(self.of.column), rows.group.cuts, widths, self.of.left, out)
        return _batches(out, shapes, ())


def _allocate(rows: Rows, shapes: list[tuple[int, int]], item: int, dtype: Any) -> Array:
    return rows.group.empty((sum(map(math.prod, shapes)) * item,), dtype)


def _batches(out: Array, shapes: list[tuple[int, int]], item_shape: tuple[int, ...]) -> list[Array]:
    batches, at = [], 0
    for shape in shapes:
        batches.append(np.ndarray(shape + item_shape, out.dtype, out, at))
        at += batches[-1].nbytes
    return batches
