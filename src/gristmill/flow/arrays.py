"""Arrow values of any shape as NumPy arrays: the general way, for what the kernels do not cover."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from gristmill.errors import GristmillError, import_extra
from gristmill.flow.types import has_role, is_list, is_number, leaf_type
from gristmill.native.indexing import Array, Ints, expand

SPARSE = {b"gristmill": b"sparse"}


class Form(NamedTuple):
    """What a column's rows are as arrays."""

    shape: tuple[int | None, ...]  # None where rows differ.
    dtype: np.dtype[Any]
    sparse: bool  # Along the last axis.

    @property
    def padded_axes(self) -> int:
        """Up to the last one that differs."""
        return max((axis + 1 for axis, size in enumerate(self.shape) if size is None), default=0)

    @property
    def item_shape(self) -> tuple[int, ...]:
        return tuple(size or 0 for size in self.shape[self.padded_axes :])

    @property
    def is_plain(self) -> bool:
        """Whether its items are stored as NumPy would store them."""
        return not self.sparse and self.dtype != bool


def form_of(field: pa.Field) -> Form | None:
    """None if the column does not hold numbers."""
    kind, shape = field.type, []
    while is_list(kind):
        shape.append(getattr(kind, "list_size", None))
        kind = kind.value_type
    if sparse := has_role(field, SPARSE):
        shape.append(int(field.metadata[b"gristmill.size"]))
        kind = leaf_type(kind["values"].type)
    if not (is_number(kind) or types.is_boolean(kind)):
        return None
    return Form(tuple(shape), np.dtype(kind.to_pandas_dtype()), sparse)


def first_missing(values: pa.Array) -> int | None:
    """A row with a null in it, at any depth."""
    if values.null_count:
        return int(values.is_null().to_numpy(zero_copy_only=False).argmax())
    if types.is_struct(values.type):
        return next((row for row in map(first_missing, values.flatten()) if row is not None), None)
    if is_list(values.type) and (inner := first_missing(values.flatten())) is not None:
        return int(list_lengths(values).cumsum().searchsorted(inner, "right"))
    return None


def list_lengths(lists: pa.Array) -> Ints:
    lengths: Ints = lists.value_lengths().to_numpy().astype(np.int64)
    return lengths


def to_array(values: pa.Array, form: Form, *, keep_sparse: bool = False) -> tuple[Any, Array]:
    """Padded on the right, and with its mask. There must be no nulls."""
    places, shape = [np.arange(len(values))], [len(values)]
    for size in form.shape[: len(form.shape) - 1 if form.sparse else form.padded_axes]:
        lengths = list_lengths(values)
        places = [*(axis.repeat(lengths) for axis in places), expand(0, lengths)]
        shape.append(int(lengths.max(initial=size or 0)))
        values = values.flatten()
    mask = np.zeros(shape[: 1 + form.padded_axes], bool)
    mask[tuple(places[: mask.ndim])] = True
    if form.sparse:
        return _from_sparse(values, places, (*shape, form.item_shape[-1]), keep_sparse), mask
    count = len(values)
    while is_list(values.type):
        values = values.flatten()
    array = np.zeros((*shape, *form.item_shape), form.dtype)
    array[tuple(places)] = values.to_numpy(zero_copy_only=False).reshape(count, *form.item_shape)
    return array, mask


def _from_sparse(vectors: pa.Array, places: list[Any], shape: tuple[int, ...], keep_sparse: bool) -> Any:
    lengths = list_lengths(vectors.field("indices"))
    indices, numbers = (vectors.field(name).flatten().to_numpy(False, True) for name in ("indices", "values"))
    if len(indices) != len(numbers) or indices.min(initial=0) < 0 or indices.max(initial=0) >= shape[-1]:
        raise GristmillError(f"A sparse vector needs an index below {shape[-1]} for each value. Build it again.")
    coordinates = (*(axis.repeat(lengths) for axis in places), indices)
    if keep_sparse:
        sparse = import_extra("scipy.sparse").coo_array((numbers, coordinates), shape=shape)
        return sparse.tocsr() if len(shape) == 2 else sparse
    array = np.zeros(shape, numbers.dtype)
    np.add.at(array, coordinates, numbers)
    return array
