"""The members of one tar or zip archive: all of them to choose from, and then the chosen ones to read."""

import contextlib
import functools
import tarfile
import weakref
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from gristmill.sources.files import File

NO_PLACE = -1
BUFFER_BYTES = 1 << 16


class Member(NamedTuple):
    path: str
    size: int
    open: Callable[[], Any]
    place: int = NO_PLACE  # Where its bytes lie in a tar, if they lie together.
    read_directly: Callable[[], bytes] | None = None

    def read(self) -> bytes:
        if self.read_directly:
            return self.read_directly()
        with self.open() as stream:
            return bytes(stream.read())


def packing_of(archive: File) -> "Tar | Zip":
    return Zip(archive) if archive.name.lower().endswith(".zip") else Tar(archive)


class Tar:
    """Members come as they are stored, since there is no going back in a compressed one."""

    def __init__(self, archive: File) -> None:
        self.archive = archive

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tarfile.TarFile]:
        mode: Any = "r:" if self.archive.local_path else "r|"
        with self.archive.open() as stream, tarfile.open(fileobj=stream, mode=mode, bufsize=BUFFER_BYTES) as tar:
            yield tar

    def members(self) -> Iterator[Member]:
        with self._opened() as tar:
            while entry := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]  # It would keep an object for each of millions.
                if not entry.isdir():
                    place = entry.offset_data if entry.isfile() and not entry.issparse() else NO_PLACE
                    yield Member(_tidy(entry.name), entry.size, partial(_open_tarred, tar, entry), place)
            if tar.fileobj.tell() < tar.offset + tarfile.BLOCKSIZE:
                raise EOFError("it is cut short")

    def chosen(self, paths: list[str], sizes: list[int], places: list[int]) -> Iterator[Member]:
        """Parsing a header takes longer than reading a small member, so that is not done twice if it can be helped."""
        if NO_PLACE in places:
            yield from _among(self.members(), paths)
            return
        with self._opened() as tar:
            for place, size, path in sorted(zip(places, sizes, paths, strict=True)):
                yield Member(
                    path, size, partial(_open_at, tar, place, size), place, partial(_read_at, tar, place, size)
                )


class Zip:
    """Members come by path. It stays open, so that its list is fetched and parsed once."""

    def __init__(self, archive: File) -> None:
        self.archive = archive

    @functools.cached_property
    def _zipped(self) -> zipfile.ZipFile:
        weakref.finalize(self, (held := contextlib.ExitStack()).close)
        return held.enter_context(zipfile.ZipFile(held.enter_context(self.archive.open(seekable=True))))

    def members(self) -> Iterator[Member]:
        for info in sorted(self._zipped.infolist(), key=lambda info: info.filename):
            if not info.is_dir():
                yield Member(_tidy(info.filename), info.file_size, partial(self._open, info))

    def chosen(self, paths: list[str], sizes: list[int], places: list[int]) -> Iterator[Member]:
        return _among(self.members(), paths)

    def _open(self, info: zipfile.ZipInfo) -> Any:
        try:
            return self._zipped.open(info)
        except (RuntimeError, NotImplementedError) as error:  # It is encrypted, or packed in a way that Python lacks.
            raise zipfile.BadZipFile(str(error)) from None


def _among(members: Iterator[Member], paths: list[str]) -> Iterator[Member]:
    wanted = set(paths)
    return (member for member in members if member.path in wanted)


def _tidy(path: str) -> str:
    return path.removeprefix("./").encode(errors="backslashreplace").decode()


def _open_tarred(tar: tarfile.TarFile, entry: tarfile.TarInfo) -> Any:
    if not entry.isfile():
        raise OSError(0, "This is a link or a device inside the archive. Unpack the archive to read it.")
    return tar.extractfile(entry)


def _open_at(tar: tarfile.TarFile, place: int, size: int) -> Any:
    entry = tarfile.TarInfo()
    entry.offset_data, entry.size = place, size
    return tar.extractfile(entry)


def _read_at(tar: tarfile.TarFile, place: int, size: int) -> bytes:
    tar.fileobj.seek(place)
    if len(data := tar.fileobj.read(size)) < size:
        raise EOFError("it is cut short")
    return data
