"""Files inside tar and zip archives. One reader takes an archive from start to end, and cuts it into splits."""

import bisect
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from gristmill.errors import GristmillError
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Rows
from gristmill.flow.splits import SPLIT_BYTES, Stream
from gristmill.sources import names
from gristmill.sources.cutting import COST_OF_A_FILE, MEAN_RUN_COST, splits_of_big
from gristmill.sources.files import Blobs, File, Files, codec_of
from gristmill.sources.format import DAMAGE, FileSplit, Format
from gristmill.sources.locating import Listing


class Member(NamedTuple):
    path: str
    size: int
    open: Any


def members_of(archive: File) -> Iterator[Member]:
    """A zip's by path. A tar's as they are stored, since there is no going back in a compressed one."""
    if archive.name.lower().endswith(".zip"):
        with archive.open(seekable=True) as stream, zipfile.ZipFile(stream) as zipped:
            for info in sorted(zipped.infolist(), key=lambda info: info.filename.encode()):
                if not info.is_dir():
                    yield Member(_tidy(info.filename), info.file_size, partial(_open_zipped, zipped, info))
        return
    mode: Any = "r:" if archive.local_path else "r|"
    with archive.open() as stream, tarfile.open(fileobj=stream, mode=mode, bufsize=1 << 16) as tar:
        while entry := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # It would keep an object for each of millions.
            if not entry.isdir():
                yield Member(_tidy(entry.name), entry.size, partial(_open_tarred, tar, entry))
        if tar.fileobj.tell() < tar.offset + tarfile.BLOCKSIZE:  # type: ignore[union-attr]
            raise EOFError("it is cut short")


def _tidy(path: str) -> str:
    return path.removeprefix("./").encode(errors="backslashreplace").decode()


def _open_zipped(zipped: zipfile.ZipFile, info: zipfile.ZipInfo) -> Any:
    try:
        return zipped.open(info)
    except (RuntimeError, NotImplementedError) as error:  # It is encrypted, or packed in a way that Python lacks.
        raise zipfile.BadZipFile(str(error)) from None


def _open_tarred(tar: tarfile.TarFile, entry: tarfile.TarInfo) -> Any:
    if not entry.isfile():
        raise OSError(0, "This is a link or a device inside the archive. Unpack the archive to read it.")
    return tar.extractfile(entry)


def list_members(listing: Listing) -> Listing:
    """As if the archives were unpacked: alone in place, or with others each into a folder of its name."""
    paths, sizes = [], []
    for index in range(len(listing.files)):
        archive = listing.files.file(index)
        try:
            for member in members_of(archive):
                paths.append((_prefix(listing, archive) + member.path).encode())
                sizes.append(member.size)
        except DAMAGE as error:
            raise GristmillError(
                f"The archive {archive.name} is damaged ({error}). Replace it, or move it away."
            ) from None
    files = Files(listing.files.place, names.pack(paths), np.array(sizes, np.int64), np.zeros(len(sizes), np.int64))
    inside = replace(listing, files=files, single=False, listed=False)
    inside.keep(~names.is_clutter(files.paths), "hidden_files")
    if not len(inside.files):
        raise GristmillError(f"There are no files inside {listing.label}. Check it.")
    return inside


def _prefix(listing: Listing, archive: File) -> str:
    return "" if listing.single else f"{archive.name}/"


def archive_pieces(format: Format, archives: Listing, wanted: Files) -> Iterator[Stream]:
    wanted_names = wanted.names()
    order = pc.sort_indices(wanted_names)
    wanted_names = wanted_names.take(order)
    for index in range(len(archives.files)):
        archive = archives.files.file(index)
        prefix = _prefix(archives, archive)
        start, stop = (
            bisect.bisect(wanted_names, bound, key=lambda name: name.as_py())
            for bound in (prefix, prefix + "\U0010ffff")
        )
        own = wanted_names[start:stop]
        key = key_of(format.key, archive.key, own.to_pylist())
        yield Stream(key, archive.size, partial(_splits, format, archive, prefix, own))


def _splits(format: Format, archive: File, prefix: str, wanted: Any) -> Iterator[FileSplit]:
    chosen = set(wanted.to_pylist())
    run: list[tuple[str, Any]] = []
    cost = 0
    for member in members_of(archive):
        if (name := prefix + member.path) not in chosen:
            continue
        big = format.cuts_files and member.size * (1 + 3 * bool(codec_of(name))) > SPLIT_BYTES
        if run and (big or cost >= MEAN_RUN_COST):
            yield _MemberRun(format, run)
            run, cost = [], 0
        if big:
            yield from splits_of_big(format, File(name, member.size, "", member.open, enterable=False))
            continue
        try:
            with member.open() as stream:
                run.append((name, stream.read()))
        except DAMAGE as error:
            run.append((name, error))
        cost += member.size + COST_OF_A_FILE
    if run:
        yield _MemberRun(format, run)


class _MemberRun(FileSplit):
    retry_failures = False

    def __init__(self, format: Format, run: list[tuple[str, Any]]) -> None:
        self._blobs = blobs = Blobs.gather([name for name, _ in run], lambda index: run[index][1])
        identity = key_of(blobs.names.to_pylist(), blobs.offsets.data, blobs.data.data, blobs.failures)
        super().__init__(format, identity, run[0][0], len(blobs.data))

    def parse(self) -> Rows:
        return self.format.rows_of(self._blobs)
