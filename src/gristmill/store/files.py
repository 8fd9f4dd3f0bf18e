"""Writing files so that a crash leaves either the old one or the new one."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from gristmill.errors import GristmillError
from gristmill.native.uncached import UncachedWriter

DRAFT_SUFFIX = ".gristmill-draft"


@contextlib.contextmanager
def explaining_write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            advice = "Free some space and run the same command again; finished work is kept."
        else:
            advice = "Choose a folder that you can write to."
        raise GristmillError(f"Cannot write in {folder}: {error.strerror or error}. {advice}") from error


@contextlib.contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """A temporary name, which is removed unless the caller renames it."""
    path = folder / f".{os.urandom(8).hex()}{DRAFT_SUFFIX}"
    with explaining_write_errors(folder):
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)


@contextlib.contextmanager
def synced(path: Path, *, cached: bool = True) -> Iterator[BinaryIO]:
    """Without `cached` the file can only be written to, and its bytes go past the page cache."""
    with path.open("wb") as file:
        if cached:
            yield file
        else:
            writer = UncachedWriter(file.fileno())
            yield cast(BinaryIO, writer)
            writer.finish()
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """Write a file that appears at `path` only when it is whole."""
    with draft_in(scratch or path.parent) as draft:
        with synced(draft) as file:
            yield file
        draft.replace(path)
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make renames survive a power cut. Windows and some network shares cannot, and say so."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
