"""From what the user typed to a sorted list of files."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gristmill.errors import GristmillError
from gristmill.native.filesystem import FILE, FOLDER, UNKNOWN
from gristmill.sources import names, remote
from gristmill.sources.files import Files
from gristmill.sources.local import Local
from gristmill.sources.options import Options

SUFFIXES_SHOWN = 12


@dataclass
class Listing:
    files: Files
    label: str  # What the user typed.
    single: bool  # It was the path of one file.
    listed: bool  # It was a list, so the user has seen what is in it.
    counts: Counter[str]

    def keep(self, wanted: np.ndarray, counted_as: str) -> None:
        self.counts[counted_as] += len(wanted) - int(wanted.sum())
        self.files = self.files.take(wanted)


def label_of(paths: str | Sequence[str]) -> str:
    if not isinstance(paths, str):
        return f"a list of {len(paths):,} paths"
    return remote.without_secrets(paths) if remote.is_url(paths) else paths


def locate(paths: str | Sequence[str], cwd: str, options: Options) -> Listing:
    counts: Counter[str] = Counter()
    listed = not isinstance(paths, str)
    each = [paths] if isinstance(paths, str) else paths
    urls = sum(map(remote.is_url, each))
    if not each or 0 < urls < len(each):
        raise GristmillError(
            "The list of paths " + ("mixes URLs with local paths." if each else "is empty.") + " Check it."
        )
    if urls:
        files, single = remote.list_urls(each, options.storage_options or {}, counts)
    else:
        files, single = _list_local(each, cwd, counts, keep_hidden=_names_hidden(options.pattern or ""))
    listing = Listing(files, label_of(paths), single and not listed, listed, counts)
    if not len(files):
        hidden = f" but for {counts['hidden_files']:,} hidden ones" if counts["hidden_files"] else ""
        raise GristmillError(f"There are no files in {listing.label}{hidden}. Check the path.")
    return listing


def matching_pattern(paths: pa.Array, pattern: str) -> np.ndarray:
    """A pattern without a slash is for the file's own name. Letter case does not matter."""
    return names.matching_glob(paths, f"(?i){'^' if '/' in pattern else '(^|/)'}{names.glob_expression(pattern)}$")


def apply_pattern(listing: Listing, pattern: str) -> None:
    wanted = matching_pattern(listing.files.paths, pattern)
    if not wanted.any():
        raise GristmillError(
            f"No file in {listing.label} matches pattern={pattern!r}. It holds {contents(listing.files.paths)}."
        )
    listing.keep(wanted, "unmatched_files")


def contents(paths: pa.Array) -> str:
    """Such as "3 .csv, 1 .txt"."""
    found = pc.extract_regex(names.as_text(paths), r"(?P<suffix>(?:\.[^./]+)?(?:\.(?:gz|bz2|xz|zst))?)$")
    tally = Counter({item["values"]: item["counts"] for item in found.field(0).value_counts().to_pylist()})
    shown = [f"{count:,} {suffix or 'without an extension'}" for suffix, count in tally.most_common(SUFFIXES_SHOWN)]
    return ", ".join(shown) + (" and others" if len(tally) > SUFFIXES_SHOWN else "")


def _names_hidden(pattern: str) -> bool:
    return any(part.startswith(".") for part in pattern.split("/"))


def _local(path: str) -> str:
    return unquote(path.removeprefix("file://")) if path.startswith("file://") else path


def _list_local(typed: Sequence[str], cwd: str, counts: Counter[str], *, keep_hidden: bool) -> tuple[Files, bool]:
    full = [os.path.normpath(os.path.join(cwd, os.path.expanduser(_local(path)))) for path in typed]
    if not all(typed):
        raise GristmillError("The path is an empty string. Use '.' for the current folder.")
    kinds = Local("/").stat(names.pack([os.fsencode(path) for path in full]))[0]
    plain = [path for path, kind in zip(full, kinds, strict=True) if kind == FILE]
    searches = [_search_for(typed[i], full[i], kinds[i]) for i in np.flatnonzero(kinds != FILE).tolist()]
    root = os.path.commonpath([*{os.path.dirname(path) for path in plain}, *(folder for folder, _ in searches)])
    place, skip = Local(root), len(os.fsencode(os.path.join(root, "")))
    found = [names.pack([os.fsencode(path)[skip:] for path in plain])]
    for folder, glob in searches:
        found += _search(place, os.fsencode(folder)[skip:], glob, counts, keep_hidden)
    paths = _in_order(pa.concat_arrays(found), counts)
    del found
    return Files(place, paths, *place.stat(paths)[1:]), not searches


def _search_for(typed: str, path: str, kind: int) -> tuple[str, list[str]]:
    """A folder, and the parts of a glob below it."""
    if kind == FOLDER:
        return path, []
    if kind != UNKNOWN:
        raise GristmillError(f"{typed} is a pipe or a device. Save it to a file, or pass its lines to gm.from_data.")
    parts = path.split("/")
    fixed = len(parts) if not names.has_wildcards(typed) else 1
    while fixed < len(parts) and (not names.has_wildcards(parts[fixed]) or os.path.isdir("/".join(parts[: fixed + 1]))):
        fixed += 1
    folder = "/".join(parts[:fixed]) or "/"
    try:
        os.stat(folder)
    except OSError as error:
        raise GristmillError(f"Cannot read {typed}: {error.strerror} ({folder}). Check the path.") from None
    return folder, parts[fixed:]


def _search(place: Local, folder: bytes, glob: list[str], counts: Counter[str], keep_hidden: bool) -> list[pa.Array]:
    """A folder that a glob matches is read whole."""
    prefix = "^" + "[^/]*/" * (folder.count(b"/") + bool(folder))
    plain_levels = len(list(takewhile(lambda part: "**" not in part, glob)))
    levels = [f"{prefix}{names.glob_expression('/'.join(glob[: depth + 1]))}$" for depth in range(plain_levels)]
    keep_hidden = keep_hidden or _names_hidden("/".join(glob))
    found = place.walk(folder or b".", counts, keep_hidden=keep_hidden, glob=levels)
    if not glob:
        return found
    expression = f"{prefix}{names.glob_expression('/'.join(glob))}(/|$)"
    found = [paths.filter(names.matching_glob(paths, expression)) for paths in found]
    if not any(map(len, found)):
        there = pa.concat_arrays(place.walk(folder or b".", Counter(), keep_hidden=False, glob=[]))
        where = os.path.join(place.root, os.fsdecode(folder))
        raise GristmillError(
            f"No file in {where} matches {'/'.join(glob)!r}. It holds {contents(there) or 'no files'}."
        )
    return found


def _in_order(paths: pa.Array, counts: Counter[str]) -> pa.Array:
    if len(paths) < 2 or pc.all(pc.less(paths[:-1], paths[1:])).as_py():
        return paths
    paths = paths.take(names.order_of(paths))
    distinct = np.concatenate([[True], pc.not_equal(paths[:-1], paths[1:]).to_numpy(zero_copy_only=False)])
    counts["repeated_files"] += len(paths) - int(distinct.sum())
    return paths if distinct.all() else paths.filter(distinct)
