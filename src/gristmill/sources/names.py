"""Facts about millions of file names at once, without a Python object for each."""

import os
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gristmill.native.arrow_buffers import buffers_of, from_buffers
from gristmill.native.indexing import Bytes
from gristmill.native.jit import inlined, kernel

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
NAME_START = r"(^|[/\x00])"
CLUTTER_NAMES = r"thumbs\.db|desktop\.ini|__macosx|__pycache__|_success|_(common_)?metadata|lost\+found|~\$[^/]*"
CLUTTER = rf"(?i){NAME_START}({CLUTTER_NAMES})[/\x00]"
HIDDEN = rf"{NAME_START}\.(\.?[^./]|\.\.)"  # But not the . and .. that paths in archives may have.
PATHS_MATCHED_AT_ONCE = 64
DOT, SLASH = b"./"
LONGEST_SUFFIX = 8


def suffix_code(suffix: str) -> int:
    return int.from_bytes(suffix[1:].encode(), "big")


GZ, BZ2, XZ, ZST = map(suffix_code, COMPRESSIONS)


class Facts(NamedTuple):
    suffix: NDArray[np.uint64]  # In lower case, as a `suffix_code`. For a compressed file, the one before the last.
    compressed: NDArray[np.bool_]
    hash: NDArray[np.uint64]


def pack(names: list[bytes]) -> pa.Array:
    """*Paths* are a large_binary array whose values end in NUL, as libc wants them."""
    return pa.array([name + b"\0" for name in names], pa.large_binary())


def unpack(paths: pa.Array) -> list[bytes]:
    return [path[:-1] for path in paths.to_pylist()]


def as_text(paths: pa.Array) -> pa.Array:
    try:
        return pc.binary_slice(paths, 0, -1).cast(pa.large_string())
    except pa.ArrowInvalid:
        return pa.array([name.decode(errors="backslashreplace") for name in unpack(paths)], pa.large_string())


def matching(paths: pa.Array, expression: str) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = pc.match_substring_regex(paths, expression).to_numpy(zero_copy_only=False)
    return found


def matching_few(paths: pa.Array, expression: str) -> NDArray[np.bool_]:
    """Quicker where matches are rare. The expression must also find a path that has others before and after it."""
    data, starts = buffers_of(paths)
    groups = from_buffers(pa.large_binary(), np.append(starts[:-1:PATHS_MATCHED_AT_ONCE], starts[-1]), data)
    found = matching(groups, expression).repeat(PATHS_MATCHED_AT_ONCE)[: len(paths)]
    found[found] = matching(paths.filter(found), expression)
    return found


def is_clutter(paths: pa.Array, *, keep_hidden: bool = False) -> NDArray[np.bool_]:
    return matching_few(paths, CLUTTER if keep_hidden else f"{CLUTTER}|{HIDDEN}")


def order_of(paths: pa.Array) -> NDArray[np.int64]:
    """Sorting numbers is several times quicker, so first by the eight bytes after those that all paths share."""
    if len(paths) < 2:
        return np.arange(len(paths))
    data, starts = buffers_of(paths)
    shared = len(os.path.commonprefix([*pc.min_max(paths).as_py().values()]))  # noqa: RUF071
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    keys = np.ndarray(len(data) + 1, ">u8", padded, strides=(1,))[starts[:-1] + shared].astype(np.uint64)
    order = keys.argsort()
    keys = keys[order]
    equal = keys[1:] == keys[:-1]
    tied = np.append(equal, False) | np.append(False, equal)
    order[tied] = order[tied][pc.sort_indices(paths.take(order[tied]))]
    return order


def has_wildcards(text: str) -> bool:
    return any(character in text for character in "*?[")


def glob_expression(pattern: str) -> str:
    """`**/` is any number of folders. Other wildcards stay within one name."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.findall(r"\*\*/?|\[!?[^]/]+\]|.", pattern, re.DOTALL)
    return "".join(
        wildcards.get(part)
        or (
            part.replace("\\", "\\\\").replace("[!", "[^", 1)
            if len(part) > 1
            else re.sub(r"([ -/:-@[-`{-~])", r"\\\1", part)
        )
        for part in parts
    )


def matching_glob(paths: pa.Array, expression: str) -> NDArray[np.bool_]:
    """On text, so that `?` is a character and not a byte."""
    return matching(as_text(paths), f"(?s){expression}")


def facts_of(paths: pa.Array) -> Facts:
    facts = Facts(np.empty(len(paths), np.uint64), np.empty(len(paths), np.bool_), np.empty(len(paths), np.uint64))
    _find_facts(*buffers_of(paths), facts)
    return facts


@kernel
def _find_facts(data: Bytes, starts: NDArray[np.int64], facts: Facts) -> None:
    for i in range(len(starts) - 1):
        start, stop = starts[i], starts[i + 1] - 1
        code, dot = _last_suffix(data, start, stop)
        facts.compressed[i] = code in (GZ, BZ2, XZ, ZST)
        facts.suffix[i] = _last_suffix(data, start, dot)[0] if facts.compressed[i] else code
        digest = np.uint64(0xCBF29CE484222325)  # FNV-1a
        for at in range(start, stop):
            digest = (digest ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        facts.hash[i] = digest


@inlined
def _last_suffix(data: Bytes, start: int, stop: int) -> tuple[int, int]:
    code = 0
    for at in range(stop - 1, max(start, stop - LONGEST_SUFFIX - 2), -1):
        byte = int(np.int64(data[at]))
        if byte == DOT and data[at - 1] != SLASH:
            return code, at
        if byte == SLASH or byte > 127:
            break
        code |= (byte + 32 * (ord("A") <= byte <= ord("Z"))) << 8 * ((stop - 1 - at) % 8)
    return 0, stop
