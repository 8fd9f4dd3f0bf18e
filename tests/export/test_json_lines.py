import base64
import datetime
import decimal
import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.json
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gristmill.flow.types import nest
from gristmill.store.exports import job
from tests.loader.stored import documents, store


def exported(ds):
    text = ds.export(ds.path.with_suffix(".jsonl"))
    try:
        return [json.loads(line) for line in text.read_bytes().split(b"\n")[:-1]]
    finally:
        text.unlink()


def typed(kind, values):
    return st.just((kind, st.none() | values))


def nested(inner):
    def listed(pair):
        return pa.large_list(pair[0]), st.none() | st.lists(pair[1], max_size=4)

    def record(pair):
        return pa.struct([('a"\n', pair[0]), ("b", pa.int8())]), st.none() | st.fixed_dictionaries(
            {'a"\n': pair[1], "b": st.just(1)}
        )

    return inner.map(listed) | inner.map(record)


LEAVES = st.one_of(
    typed(pa.large_string(), st.text() | st.text('a"\\\n\0\x1f\x7f', max_size=200)),
    typed(pa.int64(), st.integers(-(2**63), 2**63 - 1)),
    typed(pa.uint64(), st.integers(0, 2**64 - 1) | st.integers(0, 2**18)),
    typed(pa.float64(), st.floats()),
    typed(pa.bool_(), st.booleans()),
    typed(pa.null(), st.none()),
)


@settings(max_examples=150)
@given(st.recursive(LEAVES, nested, max_leaves=4), st.data())
def test_python_reads_back_any_value(column, data):
    values = data.draw(st.lists(column[1], max_size=12))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "PIECE_BYTES", 64)
        rows = exported(store({"x": pa.array(values, column[0])}, cuts=[len(values) // 3]))
    assert repr(rows) == repr([{"x": value} for value in pa.array(values, column[0]).to_pylist()])


def test_every_character_survives():
    text = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x10100)]))
    assert exported(store({text[:200]: [text, "\0" * 999]})) == [{text[:200]: text}, {text[:200]: "\0" * 999}]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_narrow_floats_come_back_exactly_and_as_floats(dtype):
    arrays = np.random.default_rng(0).normal(size=(9, 2, 3)).astype(dtype)
    arrays[0] = 2
    rows = [row["x"] for row in exported(store({"x": nest(arrays)}))]
    assert np.array_equal(np.array(rows, dtype), arrays) and type(rows[0][0][0]) is float


def test_what_json_lacks_becomes_text():
    columns = {
        "bytes": [b"\xff\0"],
        "day": [datetime.date(2020, 1, 2)],
        "time": pa.array([datetime.datetime(2020, 1, 2, 3, 4, 5)], pa.timestamp("s")),
        "wait": pa.array([5], pa.duration("ms")),
        "price": [decimal.Decimal("1.50")],
        "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
    }
    assert exported(store(columns)) == [
        {
            "bytes": base64.b64encode(b"\xff\0").decode(),
            "day": "2020-01-02",
            "time": "2020-01-02T03:04:05",
            "wait": "5 ms",
            "price": 1.5,
            "map": [{"key": "k", "value": 1}],
        }
    ]


@pytest.mark.parametrize("name", ["rows.jsonl", "ROWS.NDJSON", "rows.jsonl.gz", "rows.jsonl.zst"])
def test_arrow_reads_it_compressed_or_not(tmp_path, name):
    ds = store({"input_ids": documents([0, 3, 900] * 99), "label": ["é", "b", None] * 99}, cuts=[7, 7, 200])
    path = ds.export(tmp_path / name)
    assert pyarrow.json.read_json(path).to_pylist() == list(ds)
    if name.endswith(".gz"):
        assert gzip.decompress(path.read_bytes()).count(b"\n") == len(ds)
