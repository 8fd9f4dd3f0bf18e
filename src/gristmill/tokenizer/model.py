"""What a model gives the engine."""

from typing import Any, NamedTuple

from gristmill.tokenizer.arrays import Bytes

# A text may be cut between two code points of the Basic Multilingual Plane, and its parts encoded apart,
# if the first may end a part and the second may begin one.
CUT_POINTS = 0x10000
MAY_END, MAY_BEGIN = 1, 2


class NotCovered(Exception):
    """The kernels would not be exact for this tokenizer. The message completes "because of ..."."""


class Model(NamedTuple):
    tables: Any  # A NamedTuple of arrays and numbers, handed to the model's own functions.
    cuts: Bytes  # MAY_END and MAY_BEGIN, by code point.
    growth: int = 1  # A byte of text gives at most this many ids, and normalizes to at most this many bytes.
    scratch: int = 1  # The int32 of scratch space that the model needs for each normalized byte.
