"""Pieces for byte-level BPE, 64 bytes at a time.

Only the breaks that a byte or two of context can prove are made. So a piece is nearly always one word, and now and
then a few, which `end_of_word` tells apart when the piece is not in the cache.
"""

# mypy: disable-error-code="no-any-return"

from typing import Any

from gristmill.native.jit import helper, inlined
from gristmill.native.vectors import (
    BLOCK,
    append_positions,
    first_bits,
    in_range,
    lowest_bit,
    moved_up,
    without_lowest_bit,
)
from gristmill.tokenizer.arrays import Bytes, Positions, uint64
from gristmill.tokenizer.models.bpe_patterns import (
    APOSTROPHE,
    GPT2,
    ISOLATED,
    LETTER,
    LLAMA3,
    O200K,
    OTHER,
    SLASH,
    SPACE,
    UPPER,
    WHITESPACE,
)
from gristmill.tokenizer.models.merging import APART, byte_rank
from gristmill.tokenizer.scanning import ascii_digits, ascii_letters, equal_to
from gristmill.tokenizer.utf8 import read_point


@inlined
def scan(model: Any, text: Bytes, start: int, end: int, is_continued: bool, starts: Positions, ends: Positions) -> int:
    if start == end:
        return 0
    if model.adds_space and not is_continued and text[start] != SPACE:
        start -= 1  # The byte before is margin, or the end of an added token that has been dealt with.
        text[start] = SPACE
    starts[0] = start
    # The family as a constant, so that each loop keeps only its own rules.
    if model.pattern.family == GPT2:
        count = _find_ends(model, GPT2, text, start, end, ends)
    elif model.pattern.family == LLAMA3:
        count = _find_ends(model, LLAMA3, text, start, end, ends)
    else:
        count = _find_ends(model, O200K, text, start, end, ends)
    for piece in range(count):
        starts[uint64(piece + 1)] = ends[uint64(piece)]
    ends[count] = end
    return count + 1


@inlined
def _find_ends(model: Any, family: int, text: Bytes, start: int, end: int, ends: Positions) -> int:
    """Of all pieces but the last. A name with `_before` is the mask of the block before."""
    count, nothing = 0, first_bits(0)
    letters = others = solid = digits = ended = absorbing = groups = nothing
    single_digits = first_bits(BLOCK * (model.pattern.most_digits == 1))
    triple_digits = first_bits(BLOCK * (model.pattern.most_digits == 3))
    isolated_digits = first_bits(BLOCK * model.pattern.isolates_digits)
    for at in range(start, end, BLOCK):
        letters_before, others_before, solid_before, digits_before = letters, others, solid, digits
        ended_before, absorbing_before = ended, absorbing
        inside, spaces, wide = first_bits(end - at), equal_to(text, at, SPACE), in_range(text, at, 0x80, 0xFF)
        whitespace = spaces | in_range(text, at, 0x09, 0x0D)
        letters, digits, solid = ascii_letters(text, at), ascii_digits(text, at), ~(whitespace | wide)
        others, breaks = solid & ~(letters | digits), nothing
        if wide & inside:
            wide_letters, wide_others, wide_solid, breaks = _classify_wide(model, text, at, end)
            tails = in_range(text, at, 0x80, 0xBF)
            letters |= _spread(wide_letters, letters_before, tails)
            others |= _spread(wide_others, others_before, tails)
            solid |= _spread(wide_solid, solid_before, tails)
            breaks &= moved_up(letters, letters_before, 1)
        after_letter, after_digit = moved_up(letters, letters_before, 1), moved_up(digits, digits_before, 1)
        after_other, after_solid = moved_up(others, others_before, 1), moved_up(solid, solid_before, 1)
        # Whitespace that is the last of its run, with something known to follow.
        last = in_range(text, at + 1, 0x21, 0x7E) & ~(ascii_digits(text, at + 1) & isolated_digits)
        last &= whitespace & first_bits(end - at - 1)

        breaks |= after_digit & (letters | others | digits & single_digits) | (after_letter | after_other) & digits
        if family == GPT2:
            ended = last & ~spaces
            breaks |= after_letter & others | after_solid & whitespace | last | moved_up(ended, ended_before, 1)
            breaks |= after_other & letters & ~equal_to(text, at - 1, APOSTROPHE) | digits & isolated_digits
        else:
            newlines = equal_to(text, at, 0x0A) | equal_to(text, at, 0x0D)
            suffixes = equal_to(text, at, APOSTROPHE) if family == O200K else nothing
            slashes = equal_to(text, at, SLASH) if family == O200K else nothing
            breaks |= after_letter & others & ~suffixes | (after_solid & whitespace | last) & ~newlines
            breaks |= (after_letter | after_digit) & newlines
            ended = newlines | last & ascii_digits(text, at + 1)
            breaks |= moved_up(ended, ended_before, 1) & solid & ~slashes
            # A number that follows a character of no known class may have begun with it.
            numbers = digits & triple_digits & ~(after_solid & ~(after_letter | after_other))
            groups = _groups_of_three(numbers, groups, digits & after_digit & moved_up(digits, digits_before, 2))
            breaks |= groups & ~numbers
            # A punctuation mark belongs to the letters after it, unless what stands before has taken it.
            absorbing = (spaces | others) & ~slashes
            breaks |= moved_up(absorbing, absorbing_before, 2) & after_other & letters & in_range(text, at - 1, 0, 0x7F)
        count = append_positions(ends, count, breaks & inside & ~first_bits(start + 1 - at), at)
    return count


@inlined
def _groups_of_three(numbers: int, groups_before: int, third_or_later: int) -> int:
    """From the first digits of numbers to the first of each group."""
    groups, front = numbers, moved_up(numbers, groups_before, 3) & third_or_later
    while front:
        groups, front = groups | front, front << uint64(3) & third_or_later
    return groups


@helper
def _classify_wide(model: Any, text: Bytes, at: int, end: int) -> tuple[int, int, int, int]:
    """Masks of the first bytes of characters beyond ASCII: letters, others, all but whitespace, and the letters that
    no merge can join to the byte before. To o200k a mark is a letter or not by its context, so here it is neither.
    """
    letters = others = solid = apart = first_bits(0)
    unsure = UPPER if model.pattern.family == O200K else 0
    firsts = in_range(text, at, 0xC0, 0xFF) & first_bits(end - at)
    while firsts:
        first, rest = at + lowest_bit(firsts), without_lowest_bit(firsts)
        bit, firsts = firsts ^ rest, rest
        kind = model.classes[uint64(read_point(text, first, end)[0])]
        letters |= bit * uint64(kind & (LETTER | ISOLATED) == LETTER)
        others |= bit * uint64(kind & (OTHER | ISOLATED | unsure) == OTHER)
        solid |= bit * uint64(kind & WHITESPACE == 0)
        apart |= bit * uint64(byte_rank(model.merges, text[uint64(first - 1)], text[uint64(first)]) == APART)
    return letters, others, solid, apart & letters & first_bits(BLOCK * model.splits_words)


@inlined
def _spread(firsts: int, mask_before: int, tails: int) -> int:
    """From the first bytes of characters to all their bytes: a carry runs through the rest."""
    return firsts | tails & ~(tails + (moved_up(firsts, mask_before, 1) & tails))
