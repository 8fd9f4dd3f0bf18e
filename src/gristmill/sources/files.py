"""A list of files, held as columns, and the place that they are in."""

import contextlib
import lzma
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, BinaryIO, Self, cast

import numpy as np
import pyarrow as pa
from isal import igzip
from numpy.typing import NDArray

from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Failure, Origin
from gristmill.native.arrow_buffers import buffers_of
from gristmill.native.indexing import Bytes
from gristmill.sources import names

ARROW_CODECS = {"bz2": "bz2", "zst": "zstd"}
OTHER_CODECS: dict[str, Any] = {"gz": igzip.open, "tgz": igzip.open, "xz": lzma.open}  # ISA-L is twice as fast as zlib.
SPOOLED_IN_MEMORY = 64 << 20


def new_bytes(size: int) -> Bytes:
    """From Arrow's pool, which recycles memory: on a virtual machine, fresh pages cost more than a copy."""
    return np.frombuffer(pa.allocate_buffer(size), np.uint8)


def read_up_to(stream: Any, target: Bytes) -> int:
    filled = 0
    while filled < len(target) and (count := stream.readinto(target[filled:].data)):
        filled += count
    return filled


def codec_of(name: str) -> str | None:
    suffix = name.rpartition(".")[2].lower()
    return suffix if "." in name and (suffix in ARROW_CODECS or suffix in OTHER_CODECS) else None


def decompressed(name: str, stream: BinaryIO) -> BinaryIO:
    codec = codec_of(name)
    if codec in OTHER_CODECS:
        return cast(BinaryIO, OTHER_CODECS[codec](stream))
    return cast(BinaryIO, pa.CompressedInputStream(stream, ARROW_CODECS[codec])) if codec else stream


def read_failure(name: str, error: BaseException | str, record: int | None = None) -> Failure:
    return Failure(Origin(name, record), "read", str(getattr(error, "strerror", None) or error))


@dataclass(frozen=True)
class File:
    name: str
    size: int
    key: str
    open_raw: Callable[[], BinaryIO]
    enterable: bool = True  # Whether any worker can open it again, and read from the middle.

    @property
    def local_path(self) -> str | None:
        """Where its content can be mapped from, if anywhere."""
        opener = self.open_raw
        if not isinstance(opener, Opener) or not opener.place.local or codec_of(self.name):
            return None
        return os.path.join(opener.place.root, os.fsdecode(opener.path))

    def sample(self, offset: int) -> str:
        opener = self.open_raw
        return key_of(opener.place.sample(opener.path, offset)) if isinstance(opener, Opener) else ""

    @contextlib.contextmanager
    def open(self, *, seekable: bool = False) -> Iterator[BinaryIO]:
        with self.open_raw() as raw:
            stream = decompressed(self.name, raw)
            if not seekable or (stream is raw and (self.enterable or isinstance(raw, pa.BufferReader))):
                yield stream
                return
            with tempfile.SpooledTemporaryFile(SPOOLED_IN_MEMORY) as copy:
                shutil.copyfileobj(stream, copy)
                copy.seek(0)
                yield cast(BinaryIO, copy)


@dataclass(frozen=True)
class Blobs:
    """The contents of small files, end to end."""

    names: pa.Array
    data: Bytes
    offsets: NDArray[np.int64]
    failures: list[Failure]

    @classmethod
    def gather(cls, names: Sequence[str], read: Callable[[int], Any], failures: Sequence[Failure] = ()) -> Self:
        """`read(i)` gives a file's bytes, or the error that stood in the way."""
        results = [read(i) for i in range(len(names))]
        good = [i for i, result in enumerate(results) if not isinstance(result, BaseException | str)]
        failed = [read_failure(names[i], results[i]) for i in sorted(set(range(len(names))) - set(good))]
        data = np.frombuffer(b"".join(results[i] for i in good), np.uint8)
        offsets = np.cumsum([0, *(len(results[i]) for i in good)], dtype=np.int64)
        return cls(pa.array([names[i] for i in good], pa.large_string()), data, offsets, [*failures, *failed])

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Bytes:
        return self.data[self.offsets[index] : self.offsets[index + 1]]

    def files(self) -> Iterator[File]:
        for index, name in enumerate(self.names.to_pylist()):
            blob = self[index]
            yield File(name, len(blob), "", partial(pa.BufferReader, blob.data), enterable=False)


class Place(ABC):
    root: str  # Safe to store and show.
    local: bool
    enterable = True

    @abstractmethod
    def open(self, path: bytes) -> BinaryIO: ...

    @abstractmethod
    def read_all(self, files: "Files") -> Blobs: ...

    def sample(self, path: bytes, offset: int) -> bytes:
        return b""


@dataclass(frozen=True)
class Files:
    place: Place
    paths: pa.Array  # Relative to the place, as `names.pack` makes them.
    sizes: NDArray[np.int64]
    stamps: NDArray[np.int64]  # Modification times, or hashes of what a server offers instead.

    def __len__(self) -> int:
        return len(self.paths)

    def names(self) -> pa.Array:
        return names.as_text(self.paths)

    def path(self, index: int) -> bytes:
        return names.unpack(self.paths.slice(index, 1))[0]

    def take(self, indices: NDArray[Any]) -> "Files":
        """By indices or by a mask. The result shares no memory, so it pickles small."""
        if indices.dtype == np.bool_:
            if indices.all():
                return self
            indices = np.flatnonzero(indices)
        return Files(self.place, self.paths.take(indices), self.sizes[indices], self.stamps[indices])

    def key(self) -> str:
        data, starts = buffers_of(self.paths)
        return key_of(data[starts[0] : starts[-1]].data, self.sizes.data, self.stamps.data)

    def each(self) -> Iterator[File]:
        return map(self.file, range(len(self)))

    def file(self, index: int) -> File:
        one, path = slice(index, index + 1), self.path(index)
        key = replace(self, paths=self.paths[one], sizes=self.sizes[one], stamps=self.stamps[one]).key()
        name, opener = path.decode(errors="backslashreplace"), Opener(self.place, path)
        return File(name, int(self.sizes[index]), key, opener, self.place.enterable)


@dataclass(frozen=True)
class Opener:
    place: Place
    path: bytes

    def __call__(self) -> BinaryIO:
        return self.place.open(self.path)
