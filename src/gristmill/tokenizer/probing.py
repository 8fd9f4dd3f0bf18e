"""Ask `tokenizers` what it does to each code point. Its Unicode tables are not Python's, so only asking is exact."""

# mypy: disable-error-code="no-any-return"

import pickle
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import tokenizers
import xxhash

from gristmill.native import disk_cache
from gristmill.native.source_stamp import source_stamp
from gristmill.tokenizer.arrays import Integers
from gristmill.tokenizer.utf8 import POINT_COUNT

Made = TypeVar("Made")

# The library keeps some forty bytes for each character of a string that it works on.
POINTS_AT_ONCE = 1 << 15


def remembered(make: Callable[..., Made], *arguments: Any, key: str | None = None) -> Made:
    """`make(*arguments)`, from the disk cache if it is there. `key` stands for arguments whose repr will not do."""
    versions = source_stamp(make.__module__), tokenizers.__version__, np.__version__
    digest = xxhash.xxh3_128_hexdigest((repr(versions) + (key or repr(arguments))).encode())
    name = f"tables/{make.__name__.lstrip('_')}-{digest}"
    stored = disk_cache.load(name)
    if stored is not None:
        return pickle.loads(stored)
    made = make(*arguments)
    disk_cache.save(name, pickle.dumps(made, protocol=5))
    return made


def points_of(text: str) -> Integers:
    return np.frombuffer(text.encode("utf-32-le"), np.int32)


def text_of(points: Integers) -> str:
    return points.astype(np.int32).tobytes().decode("utf-32-le")


def every_point() -> Integers:
    """Without the surrogates, which no text holds."""
    return np.r_[0:0xD800, 0xE000:POINT_COUNT]


def _in_context(points: Integers, before: str, after: str) -> list[str]:
    """Strings that together hold `before + chr(point) + after` for each point."""
    columns = [*points_of(before), points, *points_of(after)]
    rows = np.stack(np.broadcast_arrays(*columns), axis=1)
    return [text_of(rows[first : first + POINTS_AT_ONCE]) for first in range(0, len(rows), POINTS_AT_ONCE)]


def normalize_each(normalizer: Any, points: Integers, before: str = "", after: str = "") -> list[str]:
    """What becomes of each point between `before` and `after`. The normalizer must make "|" of nothing else."""
    fence = ord("|")
    results = []
    for text in _in_context(np.where(points == fence, ord("!"), points), before, after + "|"):
        results += normalizer.normalize_str(text).split("|")[:-1]
    for index in np.flatnonzero(points == fence):
        results[index] = normalizer.normalize_str(before + "|" + after)
    return results


def split_each(pre_tokenizer: Any, points: Integers, neighbour: str) -> tuple[Integers, Integers]:
    """For each point between two neighbours: whether it joins the one before, and whether it is kept at all."""
    joins, kept = [], []
    for text in _in_context(points, neighbour, ""):
        spans = np.array([span for _, span in pre_tokenizer.pre_tokenize_str(text)], np.int64).reshape(-1, 2)
        opens, closes = (np.bincount(edge, minlength=len(text) + 1) for edge in spans.T)
        inside = np.cumsum(opens - closes)[1::2] > 0
        joins.append(inside & (opens[1::2] == 0))
        kept.append(inside)
    return np.concatenate(joins), np.concatenate(kept)


def combining_ranks() -> Integers:
    """For each code point that does not decompose: 0 for a starter, else the rank of its combining class."""
    nfd, points, last_class, first_class = tokenizers.normalizers.NFD(), every_point(), "\u0345", "\u0334"
    probes = zip(points.tolist(), normalize_each(nfd, points, last_class, first_class), strict=True)
    marks = [chr(point) for point, probe in probes if probe[0] != last_class and chr(point) in probe]
    ranks = np.zeros(POINT_COUNT, np.int32)
    rank, previous = 1, first_class
    for mark in nfd.normalize_str("".join(marks)):
        rank += nfd.normalize_str(mark + previous) != mark + previous
        ranks[ord(mark)], previous = rank, mark
    return ranks
