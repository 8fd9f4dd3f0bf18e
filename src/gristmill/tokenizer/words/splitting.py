"""Where words begin and end, as `str.split` has it, and their lower case, as `str.lower` has it.

The few characters beyond ASCII that matter are rewritten first, so that the scan has only ASCII to look for.
"""

# mypy: disable-error-code="no-any-return"

import functools
import unicodedata
from typing import NamedTuple

import numpy as np

from gristmill.native.bytes import append_bytes
from gristmill.native.jit import helper, inlined
from gristmill.native.vectors import BLOCK, first_bits, in_range, lowest_bit, moved_up, without_lowest_bit
from gristmill.tokenizer.arrays import Bytes, Integers, Positions, int64, uint64
from gristmill.tokenizer.model import CUT_POINTS, MAY_BEGIN, MAY_END
from gristmill.tokenizer.probing import remembered
from gristmill.tokenizer.scanning import append_pieces, ascii_punctuation, equal_to
from gristmill.tokenizer.utf8 import POINT_BITS, POINT_COUNT, POINT_MASK, point_before, read_point, write_point

# An item holds a code point's lower case and these flags. The last two decide whether a sigma ends a word.
SPACE, PUNCTUATION, UPPER, CASED, CASE_IGNORABLE = (1 << POINT_BITS + bit for bit in range(5))
SPLITS = {"whitespace": SPACE, "punctuation": SPACE | PUNCTUATION, None: 0}
PUNCTUATION_CATEGORIES = "P", "Sc", "Sm"
LAST_SPACE = 0x3000
SIGMA, FINAL_SIGMA, DOTTED_I, DOT_ABOVE = 0x3A3, 0x3C2, 0x130, 0x307
GROWTH = 2  # A mark of two bytes gets a space on each side.


class Rules(NamedTuple):
    acts_on: int  # SPACE, PUNCTUATION and UPPER. Without SPACE, each text is one word.
    items: Integers  # By code point. Those past its end are left alone.
    cuts: Bytes


@functools.cache
def rules_for(split: str | None, lowercase: bool) -> Rules:
    acts_on = SPLITS[split] | UPPER * lowercase
    spaces = np.zeros(CUT_POINTS, np.int32)
    spaces[[point for point in range(LAST_SPACE + 1) if chr(point).isspace()]] = SPACE
    cuts = np.where(spaces & acts_on, MAY_END | MAY_BEGIN, MAY_END).astype(np.uint8)
    return Rules(acts_on, _all_items() if acts_on & ~SPACE else spaces, cuts)


@functools.cache
def _all_items() -> Integers:
    return remembered(_probe_items, key=unicodedata.unidata_version)


def _probe_items() -> Integers:
    items = np.arange(POINT_COUNT, dtype=np.int32)
    for point in range(POINT_COUNT):
        character = chr(point)
        if (category := unicodedata.category(character)) in ("Cn", "Co", "Cs", "Lo") and not character.islower():
            continue
        is_cased = f"{character}Σ".lower()[-1] == "ς"
        items[point] = (
            ord(character.lower()[0])
            | SPACE * character.isspace()
            | PUNCTUATION * category.startswith(PUNCTUATION_CATEGORIES)
            | UPPER * (character.lower() != character)
            | CASED * is_cased
            | CASE_IGNORABLE * (not is_cased and f"a{character}Σ".lower()[-1] == "ς")
        )
    return items


@inlined
def simplify(rules: Rules, text: Bytes, start: int, end: int) -> tuple[int, int]:
    """Lower the case, make all whitespace ASCII, and put spaces around other punctuation.

    Returns the bounds of the result, which lies in place or just after `end`.
    """
    if rules.acts_on & UPPER:
        for at in range(uint64(start), uint64(end)):
            text[at] |= 0x20 * (0x41 <= text[at]) * (text[at] <= 0x5A)  # noqa: SIM300
    # Spaces begin with 0xC2 or with 0xE1 to 0xE3.
    lowest_lead, highest_lead = (0xC2, 0xF4) if rules.acts_on & ~SPACE else (0xE1, 0xE3)
    copied, filled = start, end
    for block in range(start, end, BLOCK):
        leads = (equal_to(text, block, 0xC2) | in_range(text, block, lowest_lead, highest_lead)) & first_bits(
            end - block
        )
        while leads:
            first, leads = block + lowest_bit(leads), without_lowest_bit(leads)
            point, after = read_point(text, first, end)
            if point < len(rules.items) and rules.items[uint64(point)] & rules.acts_on and first >= copied:
                filled = append_bytes(text, filled, text, copied, first)
                copied, filled = after, _rewrite(rules, text, start, first, end, filled)
    if copied == start:
        return start, end
    return end, append_bytes(text, filled, text, copied, end)


@helper
def _rewrite(rules: Rules, text: Bytes, start: int, first: int, end: int, at: int) -> int:
    point, after = read_point(text, first, end)
    item = rules.items[point]
    if item & rules.acts_on & (SPACE | PUNCTUATION):
        text[at] = 0x20
        if item & PUNCTUATION:
            at = append_bytes(text, at + 1, text, first, after)
            text[at] = 0x20
        return at + 1
    is_final = point == SIGMA and _is_final(rules.items, text, start, first, after, end)
    at = write_point(text, at, FINAL_SIGMA if is_final else item & POINT_MASK)
    return write_point(text, at, int64(DOT_ABOVE)) if point == DOTTED_I else at


@inlined
def _is_final(items: Integers, text: Bytes, start: int, first: int, after: int, end: int) -> bool:
    before = following = CASE_IGNORABLE
    while before & CASE_IGNORABLE and first > start:
        point, first = point_before(text, start, first)
        before = items[point]
    while following & CASE_IGNORABLE and after < end:
        point, after = read_point(text, after, end)
        following = items[point]
    return before & CASED != 0 and following & CASED == 0


@inlined
def scan(rules: Rules, text: Bytes, start: int, end: int, starts: Positions, ends: Positions, count: int) -> int:
    """Append the bounds of the words in simplified text, and return their new count."""
    if not rules.acts_on & SPACE:
        starts[count], ends[count] = start, end
        return count + 1
    counts = count, count
    inside = marks = first_bits(0)
    where_apart = first_bits(BLOCK * (rules.acts_on & PUNCTUATION))
    for at in range(start, end + 1, BLOCK):
        inside_before, marks_before = inside, marks
        inside = first_bits(end - at) & ~(in_range(text, at, 0x09, 0x0D) | in_range(text, at, 0x1C, 0x20))
        marks = ascii_punctuation(text, at) & where_apart
        counts = append_pieces(
            starts, ends, counts, at, inside, inside_before, marks | moved_up(marks, marks_before, 1)
        )
    return counts[0]
