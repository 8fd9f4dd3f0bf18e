"""What a model gives the engine."""

from typing import Any, NamedTuple

import numpy as np

from gristmill.tokenizer.arrays import Bytes

# A text may be cut between two code points of the Basic Multilingual Plane, and its parts encoded apart,
# if the first may end a part and the second may begin one, by the same one of a model's rules.
CUT_POINTS = 0x10000
MOST_RULES = 4
MAY_END, MAY_BEGIN = 0x0F, 0xF0  # A bit for each rule.


class NotCovered(Exception):
    """The kernels would not be exact for this tokenizer. The message completes "because of ..."."""


class Model(NamedTuple):
    tables: Any  # A NamedTuple of arrays and numbers, handed to the model's own functions.
    cuts: Bytes  # MAY_END and MAY_BEGIN, by code point.
    growth: int = 1  # A byte of text gives at most this many ids, and normalizes to at most this many bytes.
    scratch: int = 1  # The int32 of scratch space that the model needs for each normalized byte.
    variety: int = 1  # How many times more distinct pieces it finds than there are words.


def cut_table(*rules: tuple[Any, Any]) -> Bytes:
    """Each rule is two arrays of booleans by code point: which may end a part, and which may begin the next."""
    bits = [(ends | begins * (1 << MOST_RULES)) << rule for rule, (ends, begins) in enumerate(rules)]
    table: Bytes = np.sum(bits, axis=0).astype(np.uint8)
    return table


def steps_of(component: dict[str, Any] | None) -> list[dict[str, Any]]:
    """A normalizer or pre-tokenizer from a tokenizer.json, as a flat list."""
    if component is None or component["type"] != "Sequence":
        return [component] if component else []
    parts = component["normalizers" if "normalizers" in component else "pretokenizers"]
    return [step for part in parts for step in steps_of(part)]
