"""Hashes that are the same in every process and release, for naming and recognising work."""

from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]


def key_of(*parts: object) -> str:
    """Of strings, bytes, numbers and lists of them."""
    digest = xxhash.xxh3_128()
    for part in parts:
        view = memoryview(part) if isinstance(part, bytes | memoryview) else None
        data = view.cast("B") if view else ascii(part if view is None else b"").encode()
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:24]


def mix(first: Hashes, second: Any) -> Hashes:
    """Combine hashes with integers, element by element, through SplitMix64's finalizer."""
    mixed = first * np.uint64(0x9E3779B97F4A7C15) + np.asarray(second).astype(np.uint64) + np.uint64(1)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    hashes: Hashes = mixed ^ (mixed >> np.uint64(31))
    return hashes


def hash_each(items: Iterable[Any]) -> Hashes:
    """Of bytes-like objects."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, items), np.uint64)


def hash_values(column: pa.Array) -> Hashes:
    """One hash for each value of a column of any type."""
    kind = column.type
    if pa.types.is_large_string(kind) or pa.types.is_large_binary(kind):
        hashes = hash_each(value or b"" for value in column.view(pa.large_binary()).to_pylist())
    elif pa.types.is_primitive(kind) and not pa.types.is_null(kind) and kind.bit_width in (8, 16, 32, 64):
        bits = column.view(pa.from_numpy_dtype(f"u{kind.bit_width // 8}")).fill_null(0)
        hashes = bits.to_numpy().astype(np.uint64)
    elif pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        lengths = column.value_lengths().fill_null(0).to_numpy().astype(np.int64)
        values, ends = hash_values(column.flatten()), lengths.cumsum()
        hashes = hash_each(values[end - length : end] for end, length in zip(ends, lengths, strict=True))
    else:
        hashes = hash_each(ascii(value).encode() for value in column.to_pylist())
    return mix(hashes, column.is_valid().to_numpy(zero_copy_only=False))


def hash_rows(table: pa.Table) -> Hashes:
    """One hash for each row, of its values and of the columns' names and types."""
    hashes = np.zeros(table.num_rows, np.uint64)
    for field, column in zip(table.schema, table.columns, strict=True):
        heading = hash_each([ascii((field.name, str(field.type), field.metadata)).encode()])
        hashes = mix(mix(hashes, heading), hash_values(column.combine_chunks()))
    return hashes


def hash_table(table: pa.Table) -> str:
    sink = HashingSink()
    write_stream(sink, table)
    return sink.hexdigest()


def write_stream(sink: Any, table: pa.Table, compression: str | None = None) -> None:
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)


class HashingSink:
    """Enough of a file for Arrow to write to. It hashes what it is given, and passes it on."""

    closed = False

    def __init__(self, file: BinaryIO | None = None) -> None:
        self._file = file
        self._digest = xxhash.xxh3_64()
        self.size = 0

    def write(self, data: Any) -> None:
        self._digest.update(data)
        self.size += len(data)
        if self._file:
            self._file.write(data)

    def hexdigest(self) -> str:
        return self._digest.hexdigest()
