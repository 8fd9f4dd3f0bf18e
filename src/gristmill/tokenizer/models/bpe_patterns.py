"""The regular expressions that split text into words for byte-level BPE, matched exactly by hand."""

# mypy: disable-error-code="no-any-return"

from typing import Any, NamedTuple

import numpy as np
import tokenizers

from gristmill.native.jit import inlined
from gristmill.tokenizer.arrays import Bytes, uint64
from gristmill.tokenizer.model import NotCovered
from gristmill.tokenizer.probing import every_point, points_of, remembered, split_each, text_of
from gristmill.tokenizer.utf8 import POINT_COUNT, read_point

GPT2, LLAMA3, O200K = range(3)
ANY_NUMBER = 1 << 40
# A code point's class is some of these bits. Only o200k asks about case, and to it caseless letters have both.
LETTER, NUMBER, OTHER, WHITESPACE, NEWLINE, UPPER, LOWER, ISOLATED = (1 << bit for bit in range(8))
SPACE, APOSTROPHE, SLASH, LONG_S = map(ord, " '/ſ")
D, E, L, M, R, S, T, V = b"delmrstv"


class Pattern(NamedTuple):
    family: int
    most_digits: int  # In one word.
    has_contractions: bool = True
    marks_are_letters: bool = False
    isolates_digits: bool = False  # They are taken out before the expression runs.


def _known_patterns() -> dict[str, Pattern]:
    known = {r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": Pattern(GPT2, ANY_NUMBER)}
    contraction, prefix = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"[^\r\n\p{L}\p{N}]?"
    upper, lower = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    for digits, most in (r"\p{N}", 1), (r"\p{N}{1,3}", 3):
        for letter, others in (r"\p{L}", r"[^\s\p{L}\p{N}]"), (r"[\p{L}\p{M}]", r"[^\s\p{L}\p{M}\p{N}]"):
            words = rf"{contraction}|{prefix}{letter}+|{digits}| ?{others}+[\r\n]*"
            known[words + r"|\s*[\r\n]+|\s+(?!\S)|\s+"] = Pattern(LLAMA3, most, marks_are_letters="M" in letter)
        for suffix in contraction + "?", "":
            words = f"{prefix}{upper}*{lower}+{suffix}|{prefix}{upper}+{lower}*{suffix}|{digits}"
            known[words + r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"] = Pattern(O200K, most, bool(suffix))
    return known


PATTERNS = _known_patterns()


def recognize(steps: list[dict[str, Any]]) -> tuple[Pattern, bool]:
    """The pattern that these pre-tokenizers amount to, and whether they put a space before a text."""
    match steps:
        case [{"type": "ByteLevel", "use_regex": True, "add_prefix_space": adds_space}]:
            return Pattern(GPT2, ANY_NUMBER), adds_space
        case [
            {"type": "Digits", "individual_digits": True},
            {"type": "ByteLevel", "use_regex": True, "add_prefix_space": False},
        ]:
            return Pattern(GPT2, 1, isolates_digits=True), False
        case [
            {"type": "Split", "pattern": {"Regex": expression}, "behavior": behavior, "invert": invert},
            {"type": "ByteLevel", "use_regex": False, "add_prefix_space": False},
        ] if (behavior, invert) in (("Isolated", False), ("Removed", True)):
            # Some files hold CR and LF themselves in place of their escapes.
            if pattern := PATTERNS.get(expression.replace("\r", r"\r").replace("\n", r"\n")):
                return pattern, False
    raise NotCovered("a pre-tokenizer other than GPT-2's, Llama 3's, Qwen's or o200k's")


def classes_of(pattern: Pattern) -> Bytes:
    classes = remembered(_probe_classes)
    if pattern.marks_are_letters:
        classes[classes == OTHER | UPPER | LOWER] = LETTER
    if pattern.isolates_digits:
        classes[remembered(_probe_digits)] |= ISOLATED
    return classes


def _probe_classes() -> Bytes:
    members = {
        LETTER: r"\p{L}",
        NUMBER: r"\p{N}",
        WHITESPACE: r"\s",
        NEWLINE: r"\r\n",
        UPPER: r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}",
        LOWER: r"\p{Ll}\p{Lm}\p{Lo}\p{M}",
    }
    classes = np.zeros(POINT_COUNT, np.uint8)
    for plane in np.array_split(every_point(), 17):
        for bit, member in members.items():
            keep_members = tokenizers.normalizers.Replace(tokenizers.Regex(f"[^{member}]+"), "")
            classes[points_of(keep_members.normalize_str(text_of(plane)))] |= bit
    classes[classes & (LETTER | NUMBER | WHITESPACE) == 0] |= OTHER
    return classes


def _probe_digits() -> Any:
    """`Digits` goes by Rust's tables, which are newer than those of the regular expressions."""
    return every_point()[~split_each(tokenizers.pre_tokenizers.Digits(True), every_point(), "a")[0]]


@inlined
def _class_at(classes: Bytes, text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The class of the character at `at`, and where the next begins. An isolated digit is as good as the end."""
    if at >= end:
        return 0, at
    point, after = read_point(text, at, end)
    kind = int(classes[uint64(point)]) & 0xFF
    return 0 if kind & ISOLATED else kind, after


@inlined
def _skip(classes: Bytes, text: Bytes, at: int, end: int, bits: int, most: int) -> int:
    """Past at most `most` characters that have one of the class bits."""
    for _ in range(most):
        kind, after = _class_at(classes, text, at, end)
        if not kind & bits:
            break
        at = after
    return at


@inlined
def end_of_word(pattern: Pattern, classes: Bytes, text: Bytes, start: int, end: int) -> int:
    """Where the match that begins at `start` ends."""
    kind, second = _class_at(classes, text, start, end)
    if kind == 0:
        return second
    after = _past_contraction(pattern, text, start, end)
    if after > start and pattern.family != O200K:
        return after
    next_kind = _class_at(classes, text, second, end)[0]
    is_prefix = kind & (OTHER | WHITESPACE) != 0 and not kind & NEWLINE
    if pattern.family == O200K and (kind | next_kind * is_prefix) & (UPPER | LOWER):
        after = _end_of_cased(classes, text, start if kind & (UPPER | LOWER) else second, end)
        return _past_contraction(pattern, text, after, end)
    if pattern.family == LLAMA3 and is_prefix and next_kind & LETTER:
        kind = LETTER
    elif text[uint64(start)] == SPACE and next_kind & (LETTER | NUMBER | OTHER if pattern.family == GPT2 else OTHER):
        kind = next_kind
    if kind & WHITESPACE:
        return _end_of_whitespace(pattern, classes, text, start, end)
    most = pattern.most_digits - 1 if kind & NUMBER else ANY_NUMBER
    after = _skip(classes, text, second, end, kind & (LETTER | NUMBER | OTHER), most)
    while kind & OTHER and pattern.family != GPT2 and after < end:
        byte = text[uint64(after)]
        if not (byte == 0x0A or byte == 0x0D or (byte == SLASH and pattern.family == O200K)):
            break
        after += 1
    return after


@inlined
def _past_contraction(pattern: Pattern, text: Bytes, at: int, end: int) -> int:
    """Step over 's, 't, 'm, 'd, 're, 've or 'll, if that is what stands at `at`. Only GPT-2 minds their case."""
    if at + 1 >= end or text[uint64(at)] != APOSTROPHE or not pattern.has_contractions:
        return at
    to_lower = 0 if pattern.family == GPT2 else 0x20
    point, after = read_point(text, at + 1, end)
    first, second = point | to_lower, int(text[uint64(after)]) & 0xFF | to_lower if after < end else 0
    if first in (S, T, M, D) or (point == LONG_S and to_lower):
        return after
    return after + 1 if (first in (R, V) and second == E) or (first == L and second == L) else at


@inlined
def _end_of_cased(classes: Bytes, text: Bytes, at: int, end: int) -> int:
    """Upper-case letters, then lower-case ones. Without those, the word ends after its last caseless one, if any."""
    past_caseless = 0
    kind, after = _class_at(classes, text, at, end)
    while kind & UPPER:
        at, past_caseless = after, after if kind & LOWER else past_caseless
        kind, after = _class_at(classes, text, at, end)
    if kind & LOWER:
        return _skip(classes, text, after, end, LOWER, ANY_NUMBER)
    return past_caseless if past_caseless else at


@inlined
def _end_of_whitespace(pattern: Pattern, classes: Bytes, text: Bytes, start: int, end: int) -> int:
    """After the last newline, or else leaving the last character of a longer run to the word that follows."""
    at = last = past_newline = start
    kind, after = _class_at(classes, text, at, end)
    while kind & WHITESPACE:
        last, at, past_newline = at, after, after if kind & NEWLINE else past_newline
        kind, after = _class_at(classes, text, at, end)
    if past_newline > start and pattern.family != GPT2:
        return past_newline
    return last if kind and last > start else at
