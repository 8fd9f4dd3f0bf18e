"""SentencePiece's precompiled character map, as `tokenizers` applies it.

A grapheme cluster of up to five bytes is replaced whole if a key begins it, the shortest such key counting.
In any other cluster each character is looked up alone.
"""

# mypy: disable-error-code="no-any-return"

import base64
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gristmill.native.jit import helper, inlined
from gristmill.native.strings import REPLACEMENT
from gristmill.tokenizer.arrays import Bytes, Integers, uint64
from gristmill.tokenizer.model import NotCovered
from gristmill.tokenizer.models.graphemes import CR, KIND, PREPEND, end_of_cluster, probe_graphemes
from gristmill.tokenizer.probing import points_of, remembered
from gristmill.tokenizer.rewriting import FLAGGED, make_rewriter
from gristmill.tokenizer.trie import NONE, ROOT, build_trie, child, value_at
from gristmill.tokenizer.utf8 import POINT_COUNT, read_point

LONGEST_KEY = 5
HANGUL = np.r_[0x1100:0x1200, 0xA960:0xA980, 0xAC00:0xD800]


class CharacterMap(NamedTuple):
    flags: Bytes  # By code point: its part in a grapheme cluster, and FLAGGED.
    plain: tuple[int, int]
    keys: Integers  # A trie, from a key to the place of its replacement.
    replacements: Bytes  # Each ends with a zero.


def prepare_map(encoded: str | None) -> tuple[CharacterMap, int]:
    """From the base64 in a tokenizer.json. Also gives the most bytes that a byte can become."""
    if not encoded:
        return CharacterMap(np.zeros(POINT_COUNT, np.uint8), (0, 0xFF), build_trie([], []), np.zeros(1, np.uint8)), 1
    data = base64.b64decode(encoded)
    size = int.from_bytes(data[:4], "little") // 4
    replacements = data[4 + 4 * size :] + b"\0"
    try:
        places = {key.decode(): place for key, place in _short_keys(np.frombuffer(data, "<u4", size, 4))}
        sizes = {key: replacements.index(0, place) - place for key, place in places.items()}
    except (IndexError, ValueError) as error:
        raise NotCovered("a damaged character map") from error
    flags, firsts = remembered(probe_graphemes), points_of("".join(key[0] for key in places))
    if (flags[firsts] & KIND == PREPEND).any() or np.isin(firsts, [ord(" "), *HANGUL]).any():
        raise NotCovered("a character map that changes spaces, Hangul or prefixed signs")
    flags[
        np.r_[CR, np.flatnonzero(flags & KIND >= PREPEND), [ord(key) for key in places if len(key) == 1]].astype(int)
    ] |= FLAGGED
    plain = 0x20, 0x20 + int(np.argmax(np.append(flags[0x20:0x80] & FLAGGED, FLAGGED))) - 1
    # An invalid byte can pass for U+FFFD.
    growth = max(1, sizes.get(chr(REPLACEMENT), 1), *(-(-size // len(key.encode())) for key, size in sizes.items()))
    trie = build_trie([*places], [*places.values()])
    return CharacterMap(flags, plain, trie, np.frombuffer(replacements, np.uint8).copy()), growth


def _short_keys(units: Integers) -> Iterator[tuple[bytes, int]]:
    """Each key that can match, with its value, from a double array in the form of darts-clone."""
    units, labels = units.astype(np.int64), np.arange(1, 256)
    children = np.arange(len(units)) ^ units >> 10 << ((units & 1 << 9) >> 6)
    nodes, keys = np.zeros(1, np.int64), np.zeros((1, 0), np.uint8)
    for _ in range(LONGEST_KEY):
        tried = children[nodes, None] ^ labels
        parents, chosen = np.nonzero(units[tried] & (1 << 31 | 0xFF) == labels)
        nodes, keys = tried[parents, chosen], np.column_stack([keys[parents], labels[chosen].astype(np.uint8)])
        ends = units[nodes] & 1 << 8 != 0
        yield from zip(map(bytes, keys[ends]), (units[children[nodes[ends]]] & (1 << 31) - 1).tolist(), strict=True)
        nodes, keys = nodes[~ends], keys[~ends]


@helper
def _map_cluster(tables: CharacterMap, text: Bytes, start: int, end: int, at: int, _: Integers) -> tuple[int, int]:
    last = end_of_cluster(tables.flags, text, start, end)
    stop = last if last - start <= LONGEST_KEY else read_point(text, start, last)[1]
    while start < last:
        place = _find_key(tables.keys, text, start, stop)
        if place == NONE:
            stop = read_point(text, start, last)[1]
            for index in range(start, stop):
                text[uint64(at)] = text[uint64(index)]
                at += 1
        else:
            while tables.replacements[place]:
                text[uint64(at)] = tables.replacements[place]
                at, place = at + 1, place + 1
        start, stop = stop, read_point(text, stop, last)[1]
    return last, at


@inlined
def _find_key(keys: Integers, text: Bytes, start: int, end: int) -> int:
    node = ROOT
    while start < end:
        point, start = read_point(text, start, end)
        node = child(keys, node, point)
        if node == NONE:
            break
        if value_at(keys, node) != NONE:
            return value_at(keys, node)
    return NONE


apply_map = make_rewriter(_map_cluster)
