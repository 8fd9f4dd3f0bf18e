"""Hashes that are the same in every process and release, for naming and recognising work."""

from collections.abc import Iterable
from itertools import groupby, islice
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from gristmill.flow.types import whole
from gristmill.native.indexing import edges_of

Hashes = NDArray[np.uint64]

GOLDEN, ONE, LAST_SHIFT = map(np.uint64, (0x9E3779B97F4A7C15, 1, 31))
FINALIZER = (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB))
VALUES_AT_ONCE = 1 << 15  # Few enough to stay in a core's cache, and enough to be worth Python's time.
GATHERED_BYTES = 256 << 10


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
    mixed: Hashes = first * GOLDEN + np.asarray(second).astype(np.uint64, copy=False)
    mixed += ONE
    for shift, factor in FINALIZER:
        mixed ^= mixed >> shift
        mixed *= factor
    mixed ^= mixed >> LAST_SHIFT
    return mixed


def hash_each(items: Iterable[Any]) -> Hashes:
    """Of bytes-like objects."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, items), np.uint64)


def hash_values(column: pa.Array) -> Hashes:
    """One hash for each value of a column of any type."""
    kind = column.type
    if pa.types.is_large_string(kind) or pa.types.is_large_binary(kind):
        hashes = hash_each(column.view(pa.large_binary()).fill_null(b"").to_pylist())
    elif pa.types.is_primitive(kind) and not pa.types.is_null(kind) and kind.bit_width in (8, 16, 32, 64):
        bits = column.view(pa.from_numpy_dtype(f"u{kind.bit_width // 8}")).fill_null(0)
        hashes = bits.to_numpy().astype(np.uint64)
    elif pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        lengths = column.value_lengths().fill_null(0).to_numpy().astype(np.int64)
        flat, edges = column.flatten(), edges_of(lengths).tolist()
        parts = (
            hash_values(flat[start : start + VALUES_AT_ONCE]) for start in range(0, len(flat) or 1, VALUES_AT_ONCE)
        )
        values = np.concatenate([*parts])
        hashes = hash_each(map(values.__getitem__, map(slice, edges, edges[1:])))
    else:
        hashes = hash_each(ascii(value).encode() for value in column.to_pylist())
    return mix(hashes, column.is_valid().to_numpy(zero_copy_only=False))


def hash_rows(table: pa.Table) -> Hashes:
    """One hash for each row, of its values and of the columns' names and types."""
    hashes = np.zeros(table.num_rows, np.uint64)
    headings = iter(hash_each(ascii((field.name, str(field.type), field.metadata)).encode() for field in table.schema))
    at_once = max(1, VALUES_AT_ONCE // (table.num_rows or 1))
    for kind, neighbours in groupby(table.columns, lambda column: column.type):
        while alike := list(islice(neighbours, at_once)):
            joined = whole(pa.chunked_array([chunk for column in alike for chunk in column.chunks], kind))
            for values in hash_values(joined).reshape(len(alike), table.num_rows):
                hashes = mix(mix(hashes, next(headings)), values)
    return hashes


def hash_table(table: pa.Table) -> str:
    sink = HashingSink()
    write_stream(sink, table)
    return sink.hexdigest()


def write_stream(sink: "HashingSink", table: pa.Table, compression: str | None = None) -> None:
    write_batches(sink, table.schema, table.to_batches(), compression)


def write_batches(
    sink: "HashingSink", schema: pa.Schema, batches: Iterable[pa.RecordBatch], compression: str | None = None
) -> None:
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    # Small buffers are gathered, since each write to a Python object waits for the GIL.
    gathered = pa.BufferedOutputStream(pa.PythonFile(sink, "w"), GATHERED_BYTES)
    with gathered, pa.ipc.new_stream(gathered, schema, options=options) as writer:
        for batch in batches:
            writer.write_batch(batch)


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

    def flush(self) -> None:
        """Whoever owns the file does that, and closes it."""

    close = flush

    def hexdigest(self) -> str:
        return self._digest.hexdigest()
