"""A column of a text table takes a type only where that loses nothing, and has one type in all shards."""

import datetime
import math

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gristmill as gm
from tests.sources.reading import as_csv, built, columns, failed, refusal, same, shard_count, write, write_all
from tests.support import shard_names


def table(values, delimiter=","):
    return write("a.csv", as_csv([("key", "v"), *(("k", value) for value in values)], delimiter=delimiter))


@pytest.mark.parametrize(
    "values",
    [
        ["null", "NA", "None", "nan"],
        ["nan", "inf"],
        ["1", "NA"],
        ["02134", "10001"],
        ["12345678901234567890123", "12345678901234567890124"],
        ["9007199254740993", "0.5"],
        ["0.12345678901234567890123"],
        ["+4930123456"],
        ["1e999"],
        ["2024-01-02"],
        ["1,2,3", "4"],
        ["1_000", "0x1F", "-", "."],
        ["1", "true"],
        ["", ""],
    ],
)
def test_text_that_a_number_would_change_stays_text(values):
    same(columns(table(values), header=True)["v"], values)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "", " 3 ", "+4"], [1, None, 3, 4]),
        (["9223372036854775807"], [2**63 - 1]),
        (["1", "2.5", "1e-3", ".5", "5."], [1.0, 2.5, 0.001, 0.5, 5.0]),
        (["1.5", "NaN", "-inf"], [1.5, math.nan, -math.inf]),
        (["TRUE", "false", "True", ""], [True, False, True, None]),
        (["1,234,567", "12"], [1234567, 12]),
        (["1\u00a0500", "\u22123"], [1500, -3]),
    ],
)
def test_numbers_are_found(values, expected):
    same(columns(table(values))["v"], expected)


@pytest.mark.parametrize(
    ("value", "delimiter", "point", "comma"), [("1,500", ",", 1500, 1.5), ("1.500", ";", 1.5, 1500)]
)
def test_an_unclear_decimal_mark_is_asked_for(value, delimiter, point, comma):
    path = table([value], delimiter)
    assert repr(value) in refusal(path) and "decimal=" in refusal(path)
    same([columns(path, decimal=mark)["v"] for mark in ".,"], [[point], [comma]])
    assert columns(path, types={"v": str})["v"] == [value]


def test_one_column_settles_the_decimal_mark_for_the_others():
    same(columns(write("a.csv", "a;b\n1.500;2,5\n")), {"a": [1500], "b": [2.5]})


@pytest.mark.parametrize(("last", "first"), [("2.5", 0.0), ("n/a", "0"), ("007", "0")])
def test_a_late_value_decides_the_type_of_the_whole_column(small_splits, last, first):
    ds = built(table([*range(3000), last]))
    assert shard_count(ds) > 3
    same([ds[0]["v"], ds[-1]["v"]], [first, type(first)(last)])


@pytest.mark.parametrize("early", ["", "nan", "1"])
def test_guessing_gives_the_shards_that_a_full_survey_gives(small_splits, early):
    source = gm.read(table([early] * 1000 + ["2.5"]))
    guessed, surveyed = source.build(quiet=True), source.filter(lambda row: True).build(quiet=True, workers=0)
    assert guessed.schema == surveyed.schema
    same(list(guessed), list(surveyed))
    assert shard_names(guessed) == shard_names(source.build(quiet=True, workers=1))


def test_files_with_other_columns_are_joined_by_name():
    folder = write_all({"a.csv": "x,y\n1,a\n", "b.csv": "y,z,x\nb,true,2.5\n"})
    same(columns(folder), {"x": [1.0, 2.5], "y": ["a", "b"], "z": [None, True]})


def test_types_can_be_declared():
    path = write("a.csv", "zip,n,price,day,flag\n10001,007,1.5,2024-01-02,1\n10002,NA,n/a,,0\n")
    ds = built(path, types={"ZIP": "string", "n": "int16", "price": pa.float32(), "day": "date32", "flag": bool})
    assert ds.schema.types == [pa.large_string(), pa.int16(), pa.float32(), pa.date32(), pa.bool_()]
    assert list(ds) == [
        {"zip": "10001", "n": 7, "price": 1.5, "day": datetime.date(2024, 1, 2), "flag": True},
        {"zip": "10002", "n": None, "price": None, "day": None, "flag": False},
    ]
    assert "no column 'nope'" in refusal(path, types={"nope": int})
    assert "unknown type" in refusal(path, types={"n": "number"})


def test_a_value_that_does_not_fit_its_declared_type_fails_by_line():
    ds = built(table(["1.0", "2.5", "300", "4"]), types={"v": "int8"}, on_error="skip")
    assert ([row["v"] for row in ds], failed(ds)) == ([1, 4], [("a.csv", 3), ("a.csv", 4)])
    ds = built(table(["1,5", "3.5", "soon", "1.200,5"], ";"), types={"v": float}, decimal=",", on_error="skip")
    assert ([row["v"] for row in ds], failed(ds)) == ([1.5, 3.5, 1200.5], [("a.csv", 4)])


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.floats(-1e300, 1e300).filter(lambda x: not 0 < abs(x) < 1e-300), min_size=1)
    | st.lists(st.integers(-(2**63) + 1, 2**63 - 1), min_size=1)
)
def test_numbers_that_python_prints_come_back_exactly(values):
    same(columns(table(values))["v"], values)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("0123456789.+-e ", max_size=6), min_size=1, max_size=3))
def test_a_value_stays_as_it_is_or_becomes_the_number_that_it_spells(values):
    for text, value in zip(values, gm.read(table(values), header=True).head(), strict=True):
        assert value["v"] == text or value["v"] == (float(text) if text.strip() else None)
