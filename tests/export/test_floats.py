"""Floats are written with the digits that Python and NumPy give them."""

import json

import numpy as np
import pytest

from gristmill.native.float_texts import joined_floats


def awkward(dtype):
    draws, info = np.random.default_rng(0), np.finfo(dtype)
    twos = np.ldexp(dtype(1), np.arange(info.minexp - info.nmant, info.maxexp))
    tens = np.array([float(f"1e{power}") for power in range(-323, 309)]).clip(max=info.max).astype(dtype)
    edges = np.concatenate([twos, tens, np.array([0, -0.0, np.nan, -np.nan, np.inf, -np.inf, info.max], dtype)])
    usual = [draws.normal(size=20_000), draws.normal(size=20_000).round(3), draws.integers(-(2**54), 2**54, 5000) >> 30]
    usual += [draws.integers(0, 10**17, 5000), np.arange(2000) * float(info.smallest_subnormal)]
    with np.errstate(all="ignore"):
        near = [np.nextafter(edges, dtype(side)) for side in (-np.inf, np.inf)]
    return np.concatenate([edges, *near, np.frombuffer(draws.bytes(400_000), dtype), *(u.astype(dtype) for u in usual)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_has_its_shortest_digits(dtype):
    values = awkward(dtype)
    wanted = [json.dumps(float(str(value))) for value in values]
    offsets = np.arange(len(values) + 1)
    assert joined_floats(values, offsets, ",", keep_point=True).to_pylist() == wanted
    assert joined_floats(values, offsets, ",").to_pylist() == [text.removesuffix(".0") for text in wanted]


def test_rows_are_joined():
    rows = joined_floats(np.array([1.5, -2, 0.25], np.float16), np.array([0, 0, 2, 2, 3]), " ")
    assert rows.to_pylist() == ["", "1.5 -2", "", "0.25"]
