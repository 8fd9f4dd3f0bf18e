"""Columns of numbers side by side, as one matrix."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow.arrays import Form, form_of
from gristmill.flow.types import type_name
from gristmill.loader.outputs import Column, Dense, Rows, field_of
from gristmill.native.indexing import Array
from gristmill.store.view import View

# A row's numbers lie as far apart as their columns do, so each costs a cache miss until they have been stacked.
MOST_KEPT_BYTES = 256 << 20


def stack(*columns: str, missing: float | None = None) -> Column:
    """Columns of numbers side by side, as one float32 matrix. Arrays are flattened.

    `missing` stands in for a number that is None, which is otherwise an error.
    """
    if not columns or not all(isinstance(column, str) for column in columns):
        raise GristmillError("gm.stack takes the names of columns, as in gm.stack('a', 'b') or gm.stack(*names).")
    return Column("features", functools.partial(_Stack, columns, missing))


class _Stack(Dense):
    def __init__(self, columns: Sequence[str], missing: float | None, view: View) -> None:
        self.columns, self._missing, self._width = columns, missing, 0
        self._others: list[tuple[str, Form, slice]] = []
        numbers: dict[np.dtype[Any], list[tuple[str, int]]] = defaultdict(list)
        for field in (field_of(view, column) for column in columns):
            if (form := form_of(field)) is None or form.padded_axes:
                raise GristmillError(
                    f"gm.stack needs numbers or equal arrays, but {field.name!r} holds {type_name(field.type)}. "
                    "For classes use gm.one_hot, and name a sequence on its own."
                )
            place, self._width = self._width, self._width + math.prod(form.item_shape)
            if form.shape or form.dtype == np.float16:  # Numba has no float16.
                self._others.append((field.name, form, slice(place, self._width)))
            else:
                numbers[form.dtype].append((field.name, place))
        self._numbers = [
            ([name for name, _ in alike], dtype, np.array([place for _, place in alike]))
            for dtype, alike in numbers.items()
        ]
        self.row_bytes = 4 * self._width
        if len(columns) - len(self._others) > 1:
            self.most_kept_bytes = MOST_KEPT_BYTES

    def array(self, rows: Rows) -> Array:
        parts = [(self._part(rows, column, form), places) for column, form, places in self._others]
        if len(self.columns) == len(parts) == 1 and parts[0][0].dtype == np.float32:
            return parts[0][0]
        out = rows.group.empty((len(rows.group), self._width), np.float32)
        for part, places in parts:
            out[:, places] = part
        for columns, dtype, chosen in self._numbers:
            if rows.picked.stack(columns, dtype, chosen, float(self._missing or 0), out) and self._missing is None:
                for column in columns:
                    rows.check_complete(column)
        return out

    def _part(self, rows: Rows, column: str, form: Form) -> Array:
        if self._missing is None or form.shape or not rows.picked.may_have_nulls(column):
            return rows.block(column, form).reshape(len(rows.group), -1)
        return np.array(rows.picked.arrow(column).cast(pa.float32()).fill_null(self._missing)).reshape(-1, 1)
