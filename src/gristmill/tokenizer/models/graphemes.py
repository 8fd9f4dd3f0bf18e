"""Grapheme clusters, as the Unicode tables in `tokenizers` have them.

Hangul syllables and flags are left out: they join only in clusters too long for a character map to care about.
"""

# mypy: disable-error-code="no-any-return"

import numpy as np
import tokenizers

from gristmill.native.jit import inlined
from gristmill.tokenizer.arrays import Bytes, Integers, uint64
from gristmill.tokenizer.probing import normalize_each
from gristmill.tokenizer.utf8 import POINT_COUNT, read_point

# The kind of a code point is in the low bits of its flags. The kinds from JOINS on join the character before them.
PLAIN, CONTROL, PICTURE, CONSONANT, PREPEND, JOINS = range(6)
KIND = 0x07
# What else a joining character does. Pictures join across a ZWJ, and Indic consonants across a linker.
EXTENDS_PICTURE, EXTENDS_CONJUNCT, LINKS = 0x08, 0x10, 0x20
CR, LF, ZWJ = 0x0D, 0x0A, 0x200D
# How a cluster ends so far.
ORDINARY, IN_PICTURE, PICTURE_JOINED, IN_CONJUNCT, CONJUNCT_LINKED = range(5)


@inlined
def end_of_cluster(flags: Bytes, text: Bytes, start: int, end: int) -> int:
    point, at = read_point(text, start, end)
    kind = flags[uint64(point)] & KIND
    if kind == CONTROL:
        return at + (point == CR and at < end and text[at] == LF)
    state = _first_state(kind)
    while at < end:
        point, after = read_point(text, at, end)
        facts, follows_prepend = flags[uint64(point)], kind == PREPEND
        kind = facts & KIND
        is_linked = (kind == PICTURE and state == PICTURE_JOINED) or (kind == CONSONANT and state == CONJUNCT_LINKED)
        if kind == CONTROL or not (kind == JOINS or follows_prepend or is_linked):
            break
        if state == IN_PICTURE and point == ZWJ:
            state = PICTURE_JOINED
        elif state >= IN_CONJUNCT and facts & LINKS:
            state = CONJUNCT_LINKED
        elif not facts & (EXTENDS_PICTURE if state == IN_PICTURE else EXTENDS_CONJUNCT * (state >= IN_CONJUNCT)):
            state = _first_state(kind)
        at = after
    return at


@inlined
def _first_state(kind: int) -> int:
    return IN_PICTURE if kind == PICTURE else IN_CONJUNCT if kind == CONSONANT else ORDINARY


def probe_graphemes() -> Bytes:
    """The library shows its clusters only through a character map: a mapped character that begins a short cluster
    swallows the rest of it. So each probe ends in such a character and a mark, and sees whether the mark survives.
    """
    letter, picture, consonant, joiner, mark = "a", "\xa9", "\u0915", "\u0308", "\u0301"
    zwj, linker = chr(ZWJ), "\u094d"

    def joins(before: str, points: Integers, after: str) -> Integers:
        """The points for which `before + point + after` has no break before its last character."""
        results = normalize_each(_map_of_one(after[-1]), points, before, after + mark)
        return points[[result.endswith(mark) for result in results]]

    # The other planes hold ideographs, private use or nothing.
    points = np.r_[0:0xD800, 0xE000:0x20000, 0xE0000:0xE1000]
    joining = points[[len(result) == 1 for result in normalize_each(_map_of_one(letter), points, letter)]]
    others = np.setdiff1d(points, joining)
    flags = np.full(POINT_COUNT, PLAIN, np.uint8)
    flags[np.setdiff1d(others, joins("", others, joiner))] = CONTROL
    flags[joins("", others, letter)] = PREPEND
    flags[joins("", others, zwj + picture)] = PICTURE
    flags[joins("", others, linker + consonant)] = CONSONANT
    flags[joining] = JOINS
    flags[joins("\U0001f600", joining, zwj + picture)] |= EXTENDS_PICTURE
    flags[joins(consonant + linker, joining, consonant)] |= EXTENDS_CONJUNCT
    flags[joins(consonant, joining, consonant)] |= LINKS
    return flags


def _map_of_one(character: str) -> tokenizers.normalizers.Precompiled:
    """A character map that turns `character` into "?": a double array with a block of 256 units for each byte."""
    key = character.encode()
    units, node = np.zeros(256 * (len(key) + 2), "<u4"), 0
    for depth, byte in enumerate(key, 1):
        units[node] |= (node ^ 256 * depth) << 10
        node = 256 * depth + byte
        units[node] = byte
    leaf = 256 * (len(key) + 1)
    units[node] |= (node ^ leaf) << 10 | 1 << 8
    units[leaf] = 1 << 31
    return tokenizers.normalizers.Precompiled(units.nbytes.to_bytes(4, "little") + units.tobytes() + b"?\0")
