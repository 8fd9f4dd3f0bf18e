"""One shard: an Arrow IPC stream, followed by a trailer that Arrow readers never reach.

The trailer holds all that a build knows about the shard, so one rename publishes both, and the folder is its own
journal. docs/storage.md describes the bytes.
"""

import contextlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import xxhash

from gristmill.errors import GristmillError
from gristmill.flow.hashing import HashingSink, write_batches, write_stream
from gristmill.flow.rows import Failure, Origins, Rows, failures_from_table, failures_to_table
from gristmill.flow.types import is_list
from gristmill.store.files import draft_in, synced

NAME = re.compile(r"(?P<key>[0-9a-f]{24})-(?P<checksum>[0-9a-f]{16})\.arrow")
MAGIC = b"GRISTML1"
LENGTH_BYTES = 8
TAIL_BYTES = LENGTH_BYTES + len(MAGIC)
MICROSECONDS = 1_000_000


class DamagedShardError(GristmillError):
    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"The shard {path} is damaged: {problem}. Run the build again to replace it.")
        self.path, self.problem = path, problem

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.problem)


@dataclass(frozen=True)
class Shard:
    """A shard's trailer. It is small, and holds no file open."""

    path: Path
    size: int
    rows: int
    span: int
    counts: dict[str, int]
    values: dict[str, int]  # For each column of lists, their total length.
    failure_count: int
    sections: dict[str, list[int]]  # Side tables, by offset and length.
    build: dict[str, Any]  # The runner's own notes.

    @classmethod
    def open(cls, path: Path) -> Self:
        with _reading(path), path.open("rb") as file:
            size = file.seek(-TAIL_BYTES, os.SEEK_END) + TAIL_BYTES
            length = int.from_bytes(file.read(LENGTH_BYTES), "little")
            if file.read() != MAGIC:
                raise DamagedShardError(path, "its end is missing")
            file.seek(size - TAIL_BYTES - length)
            return cls(path, size, **json.loads(file.read(length)))

    @property
    def name(self) -> str:
        return self.path.name

    def schema(self) -> pa.Schema:
        with _reading(self.path), pa.OSFile(str(self.path)) as file:
            return pa.ipc.open_stream(file).schema

    def table(self) -> pa.Table:
        return map_table(self.path)

    def section(self, name: str) -> pa.Table | None:
        if name not in self.sections:
            return None
        offset, length = self.sections[name]
        with _reading(self.path), pa.OSFile(str(self.path)) as file:
            return pa.ipc.open_stream(file.read_at(length, offset)).read_all()

    def origins(self) -> Origins:
        names, steps = self.section("files"), self.section("origins")
        assert names is not None and steps is not None
        file, record = (column.to_numpy().cumsum() for column in steps.columns)
        return Origins(names["name"].combine_chunks(), file.astype(np.int32), record)

    def failures(self, first: int = 0) -> list[Failure]:
        table = self.section("failures")
        return [] if table is None else failures_from_table(table, first)

    def read(self) -> Rows:
        counts = Counter(self.counts)
        return Rows(self.table(), self.origins(), counts, self.failures(), self.span, self.section("summary"))


def map_table(path: Path) -> pa.Table:
    """The mapping lasts as long as the table, and keeps no file descriptor."""
    with _reading(path):
        with pa.memory_map(str(path)) as file:
            # Arrow asks the disk at once for all that is read, even by someone who wants one row of each shard.
            first = file.read_buffer(1)
            mapped = pa.foreign_buffer(first.address, file.size(), base=first)
        return pa.ipc.open_stream(mapped).read_all()


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DamagedShardError(path, "it is missing") from None
    except (OSError, ValueError, TypeError, pa.ArrowException) as error:
        raise DamagedShardError(path, f"it cannot be read ({error})") from None


def write_shard(
    folder: Path,
    key: str,
    rows: Rows,
    build: dict[str, Any],
    sections: Mapping[str, pa.Table] = {},
    batches: Iterator[pa.RecordBatch] | None = None,
    *,
    cached: bool = True,
) -> Shard:
    """`batches`, if given, are written in place of the table's own chunks."""
    origins = rows.origins
    steps = {"file": np.diff(origins.file, prepend=np.int32(0)), "record": np.diff(origins.record, prepend=0)}
    sides = {"files": pa.table({"name": origins.names}), "origins": pa.table(steps), **sections}
    if rows.failures:
        sides["failures"] = failures_to_table(rows.failures)
    if rows.summary is not None:
        sides["summary"] = rows.summary
    places: dict[str, list[int]] = {}
    trailer: dict[str, Any] = {
        "rows": len(rows),
        "span": rows.span,
        "counts": dict(sorted((+rows.counts).items())),
        "values": {
            field.name: sum(len(chunk.flatten()) for chunk in rows.table.column(place).chunks)
            for place, field in enumerate(rows.table.schema)
            if is_list(field.type)
        },
        "failure_count": len(rows.failures),
        "sections": places,
        "build": build,
    }
    with draft_in(folder) as draft:
        with synced(draft, cached=cached) as file:
            sink = HashingSink(file)
            write_batches(sink, rows.table.schema, filter(len, batches or rows.table.to_batches()))
            for name, table in sides.items():
                start = sink.size
                write_stream(sink, table, None if name in ("summary", "units") else "zstd")
                places[name] = [start, sink.size - start]
            text = json.dumps(trailer).encode()
            sink.write(text + len(text).to_bytes(LENGTH_BYTES, "little") + MAGIC)
        path = folder / f"{key}-{sink.hexdigest()}.arrow"
        _set_seal(draft, _seal_of(path))
        draft.replace(path)
    return Shard(path, sink.size, **trailer)


def checksum_in(name: str) -> str:
    """Of any content-named file."""
    return Path(name).stem.rpartition("-")[2]


# A file that is known to be intact is *sealed*: the microseconds of its mtime repeat its checksum. Any write
# breaks the seal, so a rebuild needs to read only the files that something has touched.


def is_intact(path: Path, *, trust_seal: bool) -> bool:
    try:
        if trust_seal and path.stat().st_mtime_ns // 1000 % MICROSECONDS == _seal_of(path):
            return True
        digest = xxhash.xxh3_64()
        with path.open("rb", buffering=0) as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except FileNotFoundError:
        return False
    intact = digest.hexdigest() == checksum_in(path.name)
    _set_seal(path, _seal_of(path) if intact else 0)
    return intact


def _seal_of(path: Path) -> int:
    return 1 + int(checksum_in(path.name), 16) % (MICROSECONDS - 1)


def _set_seal(path: Path, seal: int) -> None:
    with contextlib.suppress(OSError):
        status = path.stat()
        os.utime(path, ns=(status.st_atime_ns, (status.st_mtime_ns // 10**9 * MICROSECONDS + seal) * 1000))
