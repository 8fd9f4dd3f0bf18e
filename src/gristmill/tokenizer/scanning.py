"""From masks of 64 bytes to the bounds of pieces."""

# mypy: disable-error-code="no-any-return"

from gristmill.native.jit import inlined
from gristmill.native.vectors import append_positions, in_range, moved_up
from gristmill.tokenizer.arrays import Bytes, Positions


@inlined
def equal_to(text: Bytes, at: int, byte: int) -> int:
    return in_range(text, at, byte, byte)


@inlined
def ascii_letters(text: Bytes, at: int) -> int:
    return in_range(text, at, 0x41, 0x5A) | in_range(text, at, 0x61, 0x7A)


@inlined
def ascii_digits(text: Bytes, at: int) -> int:
    return in_range(text, at, 0x30, 0x39)


@inlined
def ascii_punctuation(text: Bytes, at: int) -> int:
    return in_range(text, at, 0x21, 0x7E) & ~(ascii_letters(text, at) | ascii_digits(text, at))


@inlined
def append_pieces(
    starts: Positions, ends: Positions, counts: tuple[int, int], at: int, inside: int, inside_before: int, breaks: int
) -> tuple[int, int]:
    """Note the pieces that start and end in the block at `at`, and return the new counts of starts and of ends.

    A piece is a run of the bytes in `inside`, and a new one also starts at each byte in `breaks`.
    A piece ends at the byte after it, so scan up to and including the text's end.
    """
    follows = moved_up(inside, inside_before, 1)
    return (
        append_positions(starts, counts[0], inside & (breaks | ~follows), at),
        append_positions(ends, counts[1], follows & (breaks | ~inside), at),
    )
