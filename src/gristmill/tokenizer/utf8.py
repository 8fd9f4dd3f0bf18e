"""Code points in and out of UTF-8, for the CPU and for CUDA."""

from gristmill.native.jit import helper, inlined
from gristmill.native.strings import REPLACEMENT
from gristmill.tokenizer.arrays import Bytes, uint64

POINT_COUNT = 0x110000
POINT_BITS = 21
POINT_MASK = (1 << POINT_BITS) - 1


@inlined
def read_point(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The code point at `text[at]`, and where the next begins. Invalid bytes give some code point, never a fault."""
    lead = int(text[uint64(at)]) & 0xFF
    if lead < 0x80:
        return lead, at + 1
    size = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if at + size > end:
        return REPLACEMENT, at + 1
    point = (lead & (0x7F >> size)) << 6 | int(text[uint64(at + 1)]) & 0x3F
    if size > 2:
        point = point << 6 | int(text[uint64(at + 2)]) & 0x3F
    if size > 3:
        point = min(point << 6 | int(text[uint64(at + 3)]) & 0x3F, POINT_COUNT - 1)
    return point, at + size


@helper
def point_before(text: Bytes, start: int, end: int) -> tuple[int, int]:
    """The last code point of `text[start:end]`, which is not empty, and where it begins."""
    at = end - 1
    while at > start and at > end - 4 and text[at] & 0xC0 == 0x80:
        at -= 1
    return read_point(text, at, end)[0], at


@helper
def write_point(text: Bytes, at: int, point: int) -> int:
    if point < 0x80:
        text[at] = point
        return at + 1
    size = 2 if point < 0x800 else 3 if point < 0x10000 else 4
    text[at] = (0xF00 >> size) & 0xFF | point >> 6 * (size - 1)
    for i in range(1, size):
        text[at + i] = 0x80 | (point >> 6 * (size - 1 - i)) & 0x3F
    return at + size


@inlined
def is_whitespace(point: int) -> bool:
    """Unicode's White_Space, which has not changed since version 6.3."""
    if point < 0x1680:
        return point == 0x20 or 0x09 <= point <= 0x0D or point == 0x85 or point == 0xA0
    return 0x2000 <= point <= 0x200A or point in (0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000)
