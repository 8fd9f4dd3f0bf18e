"""The randomness of a plan. Each number is a hash of the seed and the draw, so no library's generator has a say."""

import numpy as np
from numpy.typing import NDArray

from gristmill.flow.hashing import hash_each, mix
from gristmill.native.indexing import Ints

Fractions = NDArray[np.float64]

FRACTION_BITS = 53


def _fractions(purpose: str, seed: int, draws: Ints) -> Fractions:
    """Uniform in [0, 1)."""
    stream = hash_each([f"{purpose} {seed}".encode()])
    # Twice, or the streams of two seeds would be the same sequence at a shift.
    bits = mix(mix(stream, draws), stream) >> np.uint64(64 - FRACTION_BITS)
    return bits * 2.0**-FRACTION_BITS


def draw_files(weights: Fractions, count: int, seed: int) -> Ints:
    """The file of each draw."""
    bounds = (weights / weights.max()).cumsum()  # Unlike `sum`, it adds in one order in every release.
    files: Ints = (bounds / bounds[-1]).searchsorted(_fractions("file", seed, np.arange(count)), "right")
    return files


def positions(seed: int, draws: Ints) -> Fractions:
    """How far into its file each draw falls."""
    return _fractions("position", seed, draws)


def generator(seed: int, draw: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=[draw])))
