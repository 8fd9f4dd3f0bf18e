"""An Arrow column's buffers as kernels want them: as NumPy arrays, or as a table of addresses."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from gristmill.native.indexing import Bytes

# What the table says of each level of a column in each chunk. VALIDITY is zero where there are no nulls.
VALIDITY, DATA, LENGTH = range(3)
FACTS = 3


class Level(NamedTuple):
    """One level of a nested type. Text is a list of bytes."""

    type: pa.DataType
    slot: int  # Its place in the table.
    children: tuple["Level", ...]

    @property
    def slots(self) -> slice:
        """Its own and its descendants'."""
        return slice(self.slot, self.children[-1].slots.stop if self.children else self.slot + 1)


def holds_bytes(kind: pa.DataType) -> bool:
    return bool(types.is_large_string(kind) or types.is_large_binary(kind))


def is_readable(kind: pa.DataType) -> bool:
    if types.is_large_list(kind) or types.is_fixed_size_list(kind) or types.is_struct(kind):
        return all(map(is_readable, _child_types(kind)))
    return not types.is_nested(kind)


def levels_of(schema: pa.Schema) -> dict[str, Level]:
    slots = itertools.count()

    def level(kind: pa.DataType) -> Level:
        return Level(kind, next(slots), tuple(map(level, _child_types(kind))))

    return {field.name: level(field.type) for field in schema}


def describe(array: pa.Array) -> Iterator[tuple[int, int, int]]:
    """The facts of each level, in the order of their slots. The array must not be a slice."""
    kind, buffers = array.type, array.buffers()
    validity = _address(buffers[0]) if array.null_count else 0
    yield validity, _address(buffers[1]) if kind.num_buffers > 1 else 0, len(array)
    if holds_bytes(kind):
        yield 0, _address(buffers[2]), buffers[2].size if buffers[2] else 0
    elif types.is_struct(kind):
        for index in range(kind.num_fields):
            yield from describe(array.field(index))
    elif kind.num_fields:
        yield from describe(array.values)


def _child_types(kind: pa.DataType) -> list[pa.DataType]:
    return [pa.uint8()] if holds_bytes(kind) else [kind.field(index).type for index in range(kind.num_fields)]


def _address(buffer: pa.Buffer | None) -> int:
    return 0 if buffer is None else int(buffer.address)


def buffers_of(texts: pa.Array) -> tuple[Bytes, NDArray[np.int64]]:
    """Of a large_binary or large_string array."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets or bytes(8), np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return read_only(np.frombuffer(data or b"", np.uint8)), read_only(starts)


def read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles a kernel once for arrays that can be written, and again for those that cannot."""
    view = array.view()
    view.flags.writeable = False
    return view


def from_buffers(kind: pa.DataType, offsets: NDArray[np.int64], data: Bytes) -> pa.Array:
    return pa.Array.from_buffers(kind, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])
