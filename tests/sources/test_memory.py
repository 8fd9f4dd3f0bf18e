"""`gm.from_data`."""

import collections
import dataclasses
import itertools
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gristmill as gm
from tests.sources.reading import same, shard_count
from tests.support import shard_names

TEXTS = [f"text {n} é" for n in range(5000)]
COLUMNS = {"text": TEXTS, "n": list(range(5000))}
ROWS = [{"text": text, "n": n} for n, text in enumerate(TEXTS)]
Pair = collections.namedtuple("Pair", list(COLUMNS))
Record = dataclasses.make_dataclass("Record", list(COLUMNS))


def build(data):
    return gm.from_data(data).build(quiet=True)


def columns(data):
    return build(data).to_arrow().to_pydict()


def hugging_face():
    return pytest.importorskip("datasets").Dataset.from_dict(COLUMNS)


class MapStyle:
    def __len__(self):
        return len(ROWS)

    def __getitem__(self, index):
        return ROWS[index]


OF_STRINGS = {
    "list": lambda: TEXTS,
    "tuple": lambda: tuple(TEXTS),
    "generator": lambda: (text for text in TEXTS),
    "dict keys": lambda: dict.fromkeys(TEXTS).keys(),
    "numpy": lambda: np.array(TEXTS),
    "numpy objects": lambda: np.array(TEXTS, object),
    "numpy strings": lambda: np.array(TEXTS, np.dtypes.StringDType()),
    "pandas": lambda: pd.Series(TEXTS, index=range(5000, 0, -1)),
    "pandas values": lambda: pd.Series(TEXTS).values,
    "pandas categories": lambda: pd.Series(TEXTS, dtype="category"),
    "polars": lambda: pl.Series(TEXTS),
    "arrow": lambda: pa.array(TEXTS),
    "arrow chunks": lambda: pa.chunked_array([TEXTS[:7], TEXTS[7:]]),
    "datasets column": lambda: hugging_face()["text"],
}
OF_ROWS = {
    "dicts": lambda: ROWS,
    "iterator": lambda: iter(ROWS),
    "named tuples": lambda: map(Pair, *COLUMNS.values()),
    "dataclasses": lambda: [Record(**row) for row in ROWS],
    "map-style": MapStyle,
    "dict of arrays": lambda: {"text": pd.Series(TEXTS), "n": np.arange(5000)},
    "structured": lambda: np.array([tuple(row.values()) for row in ROWS], [("text", "U20"), ("n", "i8")]),
    "pandas": lambda: pd.DataFrame(COLUMNS, index=range(5000, 0, -1)),
    "pandas with an index": lambda: pd.DataFrame(COLUMNS).set_index("text"),
    "pandas chunks": lambda: (pd.DataFrame(ROWS[start : start + 999]) for start in range(0, 5000, 999)),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "lazy polars": lambda: pl.LazyFrame(COLUMNS),
    "arrow": lambda: pa.table(COLUMNS),
    "arrow batch": lambda: pa.record_batch(COLUMNS),
    "arrow reader": lambda: pa.table(COLUMNS).to_reader(999),
    "datasets": hugging_face,
    "datasets reordered": lambda: hugging_face().select(range(4999, -1, -1)).sort("n"),
    "datasets streamed": lambda: hugging_face().to_iterable_dataset(),
}


@pytest.mark.parametrize("kind", OF_STRINGS)
def test_strings_become_the_column_text(kind):
    assert columns(OF_STRINGS[kind]()) == {"text": TEXTS}


@pytest.mark.parametrize("kind", OF_ROWS)
def test_tables_and_rows_keep_their_columns(kind):
    ds = build(OF_ROWS[kind]())
    assert ds.to_arrow().to_pydict() == COLUMNS
    assert ds.origin(4321) == (None, 4321)


@pytest.mark.parametrize("shape", [(7,), (7, 3), (7, 2, 3, 4), (0, 3)])
def test_arrays_of_any_rank(shape):
    array = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)[::-1]
    for data in array, {"data": array}, list(array):
        assert np.array_equal(np.reshape([row["data"] for row in build(data)], shape), array)


def test_arrays_of_different_lengths():
    assert columns([np.arange(2), np.arange(3)]) == {"data": [[0, 1], [0, 1, 2]]}


@pytest.mark.parametrize("wrap", [list, iter, pd.Series, lambda values: np.array(values, object)])
def test_nan_and_none_among_texts_are_missing(wrap):
    assert columns(wrap([math.nan] * 9 + ["nan", None])) == {"text": [None] * 9 + ["nan", None]}


def test_late_keys_and_types_in_a_generator():
    ds = build(itertools.chain(({"n": n} for n in range(5000)), [{"n": 2.5, "late": "x"}]))
    assert shard_count(ds) > 1
    same([ds[0], ds[-1]], [{"n": 0.0, "late": None}, {"n": 2.5, "late": "x"}])


def test_a_generator_may_reuse_its_dict():
    row = {"v": np.zeros(1)}
    assert columns(row["v"].fill(n) or row for n in range(3)) == {"v": [[0], [1], [2]]}


def test_a_look_at_a_generator_loses_nothing_and_a_second_build_is_refused():
    pipeline = gm.from_data(iter(TEXTS))
    assert pipeline.head(2) == pipeline.head(2) == [{"text": text} for text in TEXTS[:2]]
    assert len(pipeline.build(quiet=True)) == 5000
    with pytest.raises(gm.GristmillError, match="used up"):
        pipeline.build(quiet=True)


def test_data_is_recognised_by_its_content():
    assert shard_names(build(TEXTS)) == shard_names(build(list(TEXTS))) != shard_names(build([*TEXTS[:-1], "x"]))


def test_a_lone_surrogate_is_replaced_and_counted():
    ds = build(["a\ud800"])
    assert (list(ds), ds.counts) == ([{"text": "a\ufffd"}], {"replaced_characters": 1})


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("a.txt", "gm.read"),
        (hugging_face, "Call it"),
        (5, "not a int"),
        (np.array(1), "no rows"),
        ({"a": [1], "b": [1, 2]}, "same number of rows"),
        ({"text": "one"}, "list of dicts"),
        (["a", 1], "string in some rows and int64"),
        (["a", {"text": "b"}], "mixes dicts"),
        ([object()], "cannot hold"),
    ],
)
def test_what_is_no_data_is_explained(data, words):
    with pytest.raises(gm.GristmillError, match=words):
        build(data)


@settings(max_examples=30)
@given(
    st.lists(
        st.fixed_dictionaries(
            {"text": st.none() | st.text(), "n": st.none() | st.integers(-(2**63), 2**63 - 1)}
            | {"xs": st.lists(st.floats(allow_nan=False)), "raw": st.binary()}
        )
    ),
    st.sampled_from([list, iter]),
)
def test_rows_come_back_as_they_went_in(rows, wrap):
    assert list(build(wrap(rows))) == rows
