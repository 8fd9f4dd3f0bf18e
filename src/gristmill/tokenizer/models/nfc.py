"""Unicode's normal form C, with the tables that `tokenizers` has."""

# mypy: disable-error-code="no-any-return"

from typing import NamedTuple

import numpy as np
import tokenizers

from gristmill.native.jit import helper, inlined
from gristmill.tokenizer.arrays import Bytes, Integers, uint64
from gristmill.tokenizer.model import CUT_POINTS, MAY_END
from gristmill.tokenizer.pairs import ABSENT, build_pairs, value_of_pair
from gristmill.tokenizer.probing import combining_ranks, every_point, normalize_each, points_of, remembered
from gristmill.tokenizer.rewriting import FLAGGED, make_rewriter
from gristmill.tokenizer.utf8 import read_point, write_point

GROWTH = 3
RANK = FLAGGED - 1  # The rest of a code point's flags is the rank of its combining class.
NO_RANK = RANK + 1
PLAIN = 0, 0xCB  # Nothing below U+0300 changes.


class Composition(NamedTuple):
    flags: Bytes  # Empty for a tokenizer that does not compose.
    plain: tuple[int, int]
    parts: Integers  # From a code point and an index, to that part of its decomposition.
    composites: Integers  # From two code points to the one that they make.
    bases: Integers  # The code points that could take a mark.


def no_composition() -> Composition:
    return Composition(np.zeros(0, np.uint8), PLAIN, *(np.zeros(0, np.int64) for _ in range(3)))


def probe_composition() -> Composition:
    nfc, points = tokenizers.normalizers.NFC(), every_point()
    results = zip(points.tolist(), normalize_each(tokenizers.normalizers.NFD(), points), strict=True)
    decomposed = {point: parts for point, parts in results if parts != chr(point)}
    unstable = {point for point in decomposed if nfc.normalize_str(chr(point)) != chr(point)}
    pairs = [
        (ord(nfc.normalize_str(parts[:-1])), ord(parts[-1]), point)
        for point, parts in decomposed.items()
        if point not in unstable
    ]
    firsts, seconds, composites = np.array(pairs).T
    flags = remembered(combining_ranks).astype(np.uint8)
    flags[np.r_[np.flatnonzero(flags), seconds, [*unstable]]] |= FLAGGED
    flags[[*decomposed]] |= flags[points_of("".join(parts[0] for parts in decomposed.values()))] & FLAGGED
    parts = [(point, index, ord(part)) for point, parts in decomposed.items() for index, part in enumerate(parts)]
    bases = np.union1d(firsts, [*decomposed])
    return Composition(flags, PLAIN, build_pairs(*np.array(parts).T), build_pairs(firsts, seconds, composites), bases)


def forbid_cuts(cuts: Bytes, composition: Composition) -> None:
    """The characters on both sides of a cut must come out as they went in."""
    cuts[composition.flags[:CUT_POINTS] & FLAGGED != 0] = 0
    cuts[composition.bases[composition.bases < CUT_POINTS]] &= MAY_END


@helper
def _compose_cluster(
    tables: Composition, text: Bytes, start: int, end: int, at: int, work: Integers
) -> tuple[int, int]:
    """One character and the flagged ones after it."""
    first, count = start, 0
    while start < end:
        point, after = read_point(text, start, end)
        if start > first and not tables.flags[uint64(point)] & FLAGGED:
            break
        index, work[count] = 0, point
        while value_of_pair(tables.parts, point, index) != ABSENT:
            work[count + index] = value_of_pair(tables.parts, point, index)
            index += 1
        start, count = after, count + max(index, 1)
    points = work[count:]
    _sort_marks(tables.flags, work, count, points)
    for index in range(_join_marks(tables, points, count)):
        at = write_point(text, at, points[index])
    return start, at


@inlined
def _sort_marks(flags: Bytes, points: Integers, count: int, ordered: Integers) -> None:
    """Each run of marks takes a pass for each rank in it. There are few ranks, so a long run takes linear time."""
    done = 0
    while done < count:
        first, last = done, done + 1
        while last < count and flags[points[last]] & RANK and flags[points[first]] & RANK:
            last += 1
        wanted = 0
        while wanted < NO_RANK:
            following = NO_RANK
            for index in range(first, last):
                rank = flags[points[index]] & RANK
                if rank == wanted:
                    ordered[done] = points[index]
                    done += 1
                elif wanted < rank < following:
                    following = rank
            wanted = following


@inlined
def _join_marks(tables: Composition, points: Integers, count: int) -> int:
    """In place. A mark joins the last starter unless one of the same rank stands between. Returns the new count."""
    size, starter, last_rank = 0, -1, 0
    for index in range(count):
        point = points[index]
        rank = tables.flags[point] & RANK
        if starter >= 0 and (size == starter + 1 or last_rank < rank):
            composite = value_of_pair(tables.composites, points[starter], point)
            if composite != ABSENT:
                points[starter] = composite
                continue
        points[size] = point
        size, starter, last_rank = size + 1, starter if rank else size, rank
    return size


compose = make_rewriter(_compose_cluster)
