"""Numbers in a table are read exactly as Python reads them, whichever way they take through the reader."""

import random
import struct

import pyarrow as pa
import pytest

import gristmill as gm
from gristmill.sources.formats import csv_numbers


def spellings(draws):
    number = draws.choice([-1, 1]) * draws.random() * 10 ** draws.uniform(-30, 15)
    yield from (repr(number), f"{number:.18e}", f"{number:.3E}", f"{number % 1e6:.6f}", f"{number % 1:.17f}"[1:])
    yield f"{draws.randrange(10**19) / 10**18:.18f}e{draws.randrange(-99, 100):+03}"
    yield f"{draws.randrange(1 << 20) / 1024:.18e}"
    tie = str((draws.randrange(1 << 52, 1 << 53) * 2 + 1) << draws.randrange(8))  # Midway between two floats.
    yield f"{tie[0]}.{tie[1:]}e+{len(tie) - 1}"
    yield draws.choice(["0", "-0.0", "0.000000000000000000e+00", "9.999999999999999999e+22", "1e5", "5.", " 7", "+1.5"])


def test_floats_are_the_nearest_there_are(tmp_path):
    draws = random.Random(0)
    texts = [text for _ in range(20_000) for text in spellings(draws)]
    (tmp_path / "a.csv").write_text("x,y\n" + "".join(f"{text},1\n" for text in texts))
    read = gm.read(tmp_path / "a.csv").build(quiet=True).to_arrow()["x"].to_pylist()
    assert [struct.pack("d", value) for value in read] == [struct.pack("d", float(text)) for text in texts]


@pytest.mark.parametrize("reading", [csv_numbers.INTEGER, csv_numbers.POINT])
def test_a_cell_is_judged_alike_wherever_it_stands(reading):
    """The last cells of a column are too near its end for the quick way."""
    draws = random.Random(1)
    for _ in range(4000):
        cell = "".join(
            draws.choices(["0", "0", "1", "97", "12345678", ".", "-", "+", "e", "e-0", " ", ","], k=draws.randrange(6))
        )
        alone, ahead = (pa.array([cell, *[" " * 99] * more], pa.large_string()) for more in (0, 1))
        assert csv_numbers.fit_of(alone) & csv_numbers.READINGS == csv_numbers.fit_of(ahead) & csv_numbers.READINGS, (
            cell
        )
        expected, found = (csv_numbers.converted(column, reading) for column in (alone, ahead))
        assert (expected and expected[0].as_py()) == (found and found[0].as_py()), cell
