"""Files behind an fsspec URL."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, cast

import numpy as np

from gristmill.errors import GristmillError
from gristmill.flow.hashing import hash_each
from gristmill.native.waiting import over_ranges
from gristmill.sources import names
from gristmill.sources.files import Blobs, Files, Place

# What the different stores call the things that change when a file does.
VERSION_FIELDS = (
    *("ETag", "etag", "md5Hash", "generation", "blob_id", "Content-MD5", "Digest", "CRC"),
    *("LastModified", "last_modified", "Last-Modified", "mtime", "updated", "created"),
)
READ_AHEAD_BYTES = 1 << 20  # S3's own default is 50 MB, which each worker would fetch to read 8.


def is_url(path: str) -> bool:
    return "://" in path and not path.startswith("file://")


def _is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def without_secrets(url: str) -> str:
    """Of each link in a chain such as zip://a.csv::https://host/a.zip."""
    return re.sub(r"(https?://[^?]*)\?.*", r"\1", re.sub(r"(?<=://)[^/]*@", "", url))


class Remote(Place):
    local = False

    def __init__(self, system: Any, prefix: str, root: str, signed: dict[bytes, str]) -> None:
        self.root = root
        self.enterable = not _is_web(prefix)
        self._system, self._prefix = system, prefix
        self._signed = signed  # Web addresses that their names do not spell out: those with a query or a password.

    def _address(self, path: bytes) -> str:
        return self._signed.get(path) or self._prefix + path.decode()

    def open(self, path: bytes) -> BinaryIO:
        address = self._address(path)
        # Not every web server serves ranges. A block size of 0 asks for one plain download.
        return cast(BinaryIO, self._system.open(address, "rb", block_size=0 if _is_web(address) else READ_AHEAD_BYTES))

    def read_all(self, files: Files) -> Blobs:
        def read(path: bytes) -> Any:
            try:
                return self._system.cat_file(self._address(path))
            except Exception as error:  # Each store has errors of its own.
                return _describe(error)

        paths = names.unpack(files.paths)
        groups = over_ranges(lambda start, stop: [read(path) for path in paths[start:stop]], len(paths))
        return Blobs.gather(files.names().to_pylist(), [result for group in groups for result in group].__getitem__)


def _describe(error: Exception) -> str:
    words = (without_secrets(word) if is_url(word) else word for word in str(error).replace("'", " ").split())
    return f"{type(error).__name__}: {' '.join(words)}"


def list_urls(urls: Sequence[str], options: Mapping[str, Any], counts: Counter[str]) -> tuple[Files, bool]:
    """The files, and whether the URL was that of a single one."""
    from fsspec.core import url_to_fs

    found: dict[str, dict[str, Any]] = {}
    folders, single = [], len(urls) == 1
    if len({url.partition("://")[0] for url in urls}) > 1:
        raise GristmillError("The URLs are on different kinds of store. Build a dataset from each kind.")
    for url in urls:
        shown = without_secrets(url)
        try:
            system, path = url_to_fs(url, **options)
            system.invalidate_cache()
            if names.has_wildcards(path) and not _is_web(url):
                folder = path[: min(path.index(mark) for mark in "*?[" if mark in path)].rpartition("/")[0]
                listed = system.glob(path, detail=True)
            elif (info := system.info(path))["type"] == "directory":
                folder, listed = path.rstrip("/"), system.find(path, detail=True)
            else:
                found[path] = info
                folders.append((shown if _is_web(url) else path).rpartition("/")[0])
                continue
        except ImportError as error:
            raise GristmillError(f"Cannot read {shown}: {error}") from None
        except Exception as error:
            raise GristmillError(
                f"Cannot read {shown} ({_describe(error)}). Check the URL and storage_options=."
            ) from None
        paths = [name for name, info in listed.items() if info["type"] == "file" and not name.endswith("/")]
        clutter = names.is_clutter(names.pack([name[len(folder) :].lstrip("/").encode() for name in paths]))
        counts["hidden_files"] += int(clutter.sum())
        found |= {name: listed[name] for name, unwanted in zip(paths, clutter, strict=True) if not unwanted}
        folders.append(folder)
        single = False
    prefix = "".join(f"{part}/" for part in os.path.commonprefix([folder.split("/") for folder in folders]))  # noqa: RUF071
    prefix = prefix if any(folders) or next(iter(found), "").startswith("/") else ""
    relative = {(without_secrets(name) if _is_web(name) else name)[len(prefix) :].encode(): name for name in found}
    if len(relative) < len(found):
        raise GristmillError(
            "Some URLs differ only after their '?', so their rows could not be told apart. Download them."
        )
    signed = {path: name for path, name in relative.items() if name != prefix + path.decode()}
    infos = [found[relative[path]] for path in sorted(relative)]
    versions = ([str(info[key]) for key in VERSION_FIELDS if info.get(key)] for info in infos)
    # A file of which the store tells nothing may have changed, so it is read again every time.
    stamps = hash_each(ascii(version).encode() if version else os.urandom(16) for version in versions).view(np.int64)
    place = Remote(
        system, prefix, without_secrets(prefix if _is_web(prefix) else system.unstrip_protocol(prefix)), signed
    )
    sizes = np.array([info.get("size") or 0 for info in infos], np.int64)
    return Files(place, names.pack(sorted(relative)), sizes, stamps), single
