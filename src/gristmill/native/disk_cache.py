"""Things that are slow to make and the same every time, kept in the user's cache folder."""

import contextlib
import os
from pathlib import Path

import platformdirs
import xxhash

CHECKSUM_BYTES = 8


def cache_folder() -> Path:
    return Path(os.environ.get("GRISTMILL_CACHE") or platformdirs.user_cache_dir("gristmill"))


def load(name: str) -> memoryview | None:
    """The bytes saved under `name`, or None if they are absent or damaged."""
    try:
        stored = memoryview((cache_folder() / name).read_bytes())
    except OSError:
        return None
    data = stored[:-CHECKSUM_BYTES]
    return data if xxhash.xxh3_64_digest(data) == stored[-CHECKSUM_BYTES:] else None


def save(name: str, data: bytes) -> None:
    """Best effort: with a full or read-only disk the thing is just made again next time."""
    path = cache_folder() / name
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(data + xxhash.xxh3_64_digest(data))
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
