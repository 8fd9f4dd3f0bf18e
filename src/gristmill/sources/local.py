"""Files on a mounted file system."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gristmill.errors import GristmillError
from gristmill.native import filesystem
from gristmill.native.arrow_buffers import buffers_of, from_buffers
from gristmill.native.filesystem import FILE, FOLDER, UNKNOWN
from gristmill.native.indexing import Bytes, Ints, edges_of
from gristmill.native.threads import parallel_map, thread_count
from gristmill.native.waiting import over_ranges
from gristmill.sources import names
from gristmill.sources.files import Blobs, Files, Place, new_bytes
from gristmill.store.manifest import PRIVATE

Result = TypeVar("Result")
SAMPLE_BYTES = 4096
LISTING_BYTES = 256 << 10
USUAL_PATH_BYTES = 16


class Entries(NamedTuple):
    paths: pa.Array
    kinds: Bytes


class Local(Place):
    local = True

    def __init__(self, root: str) -> None:
        self.root = root

    def _full(self, path: bytes) -> str:
        return os.path.join(self.root, os.fsdecode(path))

    def open(self, path: bytes) -> BinaryIO:
        return open(self._full(path), "rb")

    def sample(self, path: bytes, offset: int) -> bytes:
        with contextlib.suppress(OSError), self.open(path) as file:
            return os.pread(file.fileno(), SAMPLE_BYTES, offset)
        return b""

    @contextlib.contextmanager
    def _opened(self) -> Iterator[int]:
        try:
            descriptor = os.open(self.root, getattr(os, "O_PATH", os.O_RDONLY))
        except OSError as error:
            raise GristmillError(f"Cannot read {self.root}: {error.strerror}. Check the path.") from None
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def read_all(self, files: Files) -> Blobs:
        offsets = edges_of(files.sizes)
        data, got = new_bytes(int(offsets[-1]) + 1), np.empty(len(files), np.int64)
        paths, starts = buffers_of(files.paths)
        with self._opened() as root:
            over_ranges(
                lambda a, b: filesystem.read_files(root, paths, starts[a:], data, offsets[a:], got[a:b]), len(got)
            )
        if np.array_equal(got, files.sizes):
            return Blobs(files.names(), data, offsets, [])
        any_grew = (got > files.sizes).any()

        def read_again(index: int) -> object:
            if got[index] == files.sizes[index] and not any_grew:
                return data[offsets[index] : offsets[index + 1]]
            try:
                with self.open(files.path(index)) as file:
                    return file.read()
            except OSError as error:
                return error

        return Blobs.gather(files.names().to_pylist(), read_again)

    def stat(self, paths: pa.Array) -> tuple[Bytes, Ints, Ints]:
        """Kinds, sizes and modification times."""
        kinds, (sizes, times) = np.empty(len(paths), np.uint8), np.empty((2, len(paths)), np.int64)
        data, starts = buffers_of(paths)

        def stat_range(a: int, b: int) -> None:
            scratch = np.empty(filesystem.STAT_BYTES, np.uint8)
            filesystem.stat_paths(root, data, starts[a:], kinds[a:b], sizes[a:b], times[a:b], scratch)

        with self._opened() as root:
            _on_all_cores(stat_range, len(paths), least=1024)
        return kinds, sizes, times

    def walk(self, folder: bytes, counts: Counter[str], *, keep_hidden: bool, glob: list[str]) -> list[pa.Array]:
        """The paths of all files below a folder. `glob` has an expression for each level down to its first `**`."""
        found, level = [], names.pack([folder])
        covered = [os.path.realpath(self._full(folder))]
        for depth in range(1 << 16):
            with self._opened() as root:
                parts = _on_all_cores(
                    lambda a, b: self._list(root, level[a:b], folder, keep_hidden), len(level), least=1
                )
            counts["hidden_files"] += sum(hidden for _, hidden in parts)
            paths = pa.concat_arrays([entries.paths for entries, _ in parts])
            kinds = np.concatenate([entries.kinds for entries, _ in parts])
            if depth < len(glob):
                wanted = names.matching_glob(paths, glob[depth])
                paths, kinds = paths.filter(wanted), kinds[wanted]
            self._resolve_links(paths, kinds, covered, counts)
            found.append(paths if (kinds == FILE).all() else paths.filter(kinds == FILE))
            if not len(level := paths.filter(kinds == FOLDER)):
                break
        return found

    def _resolve_links(self, paths: pa.Array, kinds: Bytes, covered: list[str], counts: Counter[str]) -> None:
        """A broken link counts as a file, so that it fails by name. A link to a folder that is read anyway is left."""
        unsure = np.flatnonzero((kinds != FILE) & (kinds != FOLDER))
        if not len(unsure):
            return
        resolved = self.stat(paths.take(unsure))[0]
        kinds[unsure] = np.where(resolved == UNKNOWN, FILE, resolved)
        folders = unsure[resolved == FOLDER]
        for index, path in zip(folders, names.unpack(paths.take(folders)), strict=True):
            if os.path.islink(self._full(path)):
                real = os.path.realpath(self._full(path))
                if any(os.path.commonpath([real, other]) in (real, other) for other in covered):
                    kinds[index] = UNKNOWN
                else:
                    covered.append(real)
        counts["other_files"] += int(((kinds != FILE) & (kinds != FOLDER)).sum())

    def _list(self, root: int, folders: pa.Array, top: bytes, keep_hidden: bool) -> tuple[Entries, int]:
        """The sorted entries of some folders that may be data, and how many were not."""
        paths, kinds = self._entries(root, folders)
        below_top = paths if top == b"." else pc.binary_slice(paths, len(top) + 1, 1 << 30)
        unwanted = names.is_clutter(below_top, keep_hidden=keep_hidden)
        in_datasets = np.zeros_like(unwanted)  # A dataset is no input, and one built here must not change the count.
        if keep_hidden or unwanted.any():
            for marker in names.unpack(paths.filter(pc.ends_with(paths, f"/{PRIVATE}\0"))):
                in_datasets |= pc.starts_with(paths, marker[: -len(PRIVATE)]).to_numpy(zero_copy_only=False)
        hidden, unwanted = int((unwanted & ~in_datasets).sum()), unwanted | in_datasets
        order = names.order_of(paths)
        order = order[~unwanted[order]]
        return Entries(paths.take(order), kinds[order]), hidden

    def _entries(self, root: int, folders: pa.Array) -> Entries:
        data, starts = buffers_of(folders)
        parts, stream = [], 0
        room = max(LISTING_BYTES, 2 * int(np.diff(starts).max()) + filesystem.LONGEST_NAME)
        paths, ends = new_bytes(room), np.zeros(room // USUAL_PATH_BYTES + 1, np.int64)
        while len(starts) > 1:
            kinds = np.empty(len(ends) - 1, np.uint8)
            count, done, stream, error = filesystem.list_folders(root, data, starts, stream, paths, ends, kinds)
            if error:
                folder = self._full(data[starts[done] : starts[done + 1] - 1].tobytes())
                raise GristmillError(f"Cannot list {folder}: {os.strerror(error)}. Make it readable, or move it away.")
            listed = from_buffers(pa.large_binary(), ends[: count + 1], paths)
            parts.append(Entries(pa.concat_arrays([listed]), kinds[:count]))
            starts = starts[done:]
        return Entries(pa.concat_arrays([part.paths for part in parts]), np.concatenate([part.kinds for part in parts]))


def _on_all_cores(function: Callable[[int, int], Result], count: int, *, least: int) -> list[Result]:
    shares = max(1, min(thread_count(), count // least))
    bounds = [count * share // shares for share in range(shares + 1)]

    def one_share(share: int) -> list[Result]:
        first = bounds[share]
        return over_ranges(lambda a, b: function(first + a, first + b), bounds[share + 1] - first)

    return [result for results in parallel_map(one_share, shares) for result in results]
