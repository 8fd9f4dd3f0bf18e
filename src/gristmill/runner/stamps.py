"""Noticing that a file which a step may read has changed."""

import os
import stat

import xxhash


def stamp(path: str) -> int:
    """A hash of a file's size and mtime, or of those of all the files below a folder. 0 if there is nothing."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return 0
    facts: object = status.st_size, status.st_mtime_ns
    if stat.S_ISDIR(status.st_mode):
        files = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
        facts = sorted((os.path.relpath(file, path), stamp(file)) for file in files)
    return xxhash.xxh3_64_intdigest(ascii(facts).encode()) >> 1


class Stamps(dict[str, int]):
    """Looks at each path once. Paths are relative to `root`."""

    def __init__(self, root: str | None) -> None:
        self._root = root or ""

    def __missing__(self, path: str) -> int:
        self[path] = found = stamp(os.path.join(self._root, path))
        return found
