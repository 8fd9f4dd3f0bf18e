"""Powers of ten, for reading and writing floats."""

import numpy as np

TENS = 10 ** np.arange(20, dtype=np.uint64)
MOST_POWER = 325


def _scaled_ten(power: int) -> tuple[int, int, int]:
    ten = 10 ** abs(power)
    two = ten.bit_length() - 1 if power >= 0 else -ten.bit_length()
    bits = ten << 127 >> two if power >= 0 else (1 << 127 - two) // ten
    return *divmod(bits, 1 << 64), two


# By the power plus MOST_POWER: the first 128 bits of that power of ten, and the power of two of the very first.
_highs, _lows, _twos = zip(*map(_scaled_ten, range(-MOST_POWER, MOST_POWER + 1)), strict=True)
TEN_HIGHS, TEN_LOWS, TEN_TWOS = np.array(_highs, np.uint64), np.array(_lows, np.uint64), np.array(_twos, np.int64)
