"""Parquet, Arrow and NumPy files, and built datasets as sources."""

import datetime
import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gristmill as gm
from tests.sources.reading import built, columns, failed, origins, refusal, same, shard_count, write

TABLE = pa.table(
    {
        "n": pa.array(range(2000), pa.int32()),
        "Text": [f"row {n}" if n % 7 else None for n in range(2000)],
        "kind": pa.array(["a", "b"] * 1000).dictionary_encode(),
        "day": [datetime.date(2024, 1, 2)] * 2000,
        "nested": [{"x": [n, None]} for n in range(2000)],
    }
)


def write_ipc(new, table, name):
    with new(name, table.schema) as writer:
        writer.write_table(table, 700)


WRITERS = {
    "groups.parquet": lambda table, name: pq.write_table(table, name, row_group_size=50),
    "one.parquet": pq.write_table,
    "file.feather": lambda table, name: write_ipc(pa.ipc.new_file, table, name),
    "stream.arrow": lambda table, name: write_ipc(pa.ipc.new_stream, table, name),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_is_read_whole_in_pieces(small_splits, name):
    WRITERS[name](TABLE, name)
    ds = built(name)
    assert shard_count(ds) > 3 and list(ds) == TABLE.to_pylist()
    assert origins(ds)[::1999] == [f"{name}:1", f"{name}:2000"]
    expected = {"text": TABLE["Text"].to_pylist(), "n": [float(n) for n in range(2000)]}
    same(columns(name, columns=["text", "n"], types={"n": "float32"}), expected)
    assert "no column 'txt'" in refusal(name, columns=["txt"])


@pytest.mark.parametrize("name", WRITERS)
def test_compressed_empty_and_damaged_tables(name):
    WRITERS[name](TABLE, name)
    data = Path(name).read_bytes()
    assert list(built(write(f"{name}.gz", gzip.compress(data)))) == TABLE.to_pylist()
    assert f"{name}, in read: It cannot be read to its end" in refusal(write(name, data[: len(data) // 2]))
    WRITERS[name](TABLE[:0], name)
    assert columns(name) == {column: [] for column in TABLE.column_names}


def test_files_whose_types_differ_get_one_that_holds_both():
    Path("in").mkdir()
    pq.write_table(pa.table({"v": pa.array([1], pa.int8()), "text": ["a"]}), "in/a.parquet")
    pq.write_table(pa.table({"v": [2.5], "Text": ["b"]}), "in/b.parquet")
    same(columns("in", columns=["v", "text"]), {"v": [1.0, 2.5], "text": ["a", "b"]})
    pq.write_table(pa.table({"v": ["x"]}), "in/c.parquet")
    assert "'v' holds" in refusal("in")
    assert columns("in", types={"v": "string"})["v"] == ["1", "2.5", "x"]


def test_partition_folders_give_their_columns_back():
    pq.write_to_dataset(pa.table({"n": [1, 2], "lang": ["de/at", None], "year": [2020, 2021]}), "in", ["year", "lang"])
    write("in/_SUCCESS", "")
    assert columns("in", types={"year": int}) == {"n": [1, 2], "year": [2020, 2021], "lang": ["de/at", None]}
    assert columns("in", columns=["year"]) == {"year": ["2020", "2021"]}


@pytest.mark.parametrize(
    "array",
    [
        np.arange(3000),
        np.arange(6000, dtype=np.float16).reshape(-1, 2, 3),
        np.asfortranarray(np.arange(3000, dtype=">i4").reshape(-1, 3)),
        np.array(["a", "bé"] * 500),
        np.eye(100, dtype=bool),
    ],
    ids=lambda array: str(array.dtype),
)
def test_the_rows_of_an_array_lie_along_its_first_axis(small_splits, array):
    np.save("a.npy", array)
    np.savez_compressed("a.npz", data=array, y=np.arange(len(array)))
    for name in "a.npy", "a.npz":
        ds = built(name)
        assert np.array_equal([row["data"] for row in ds], array)
        assert ds.origin(-1) == (name, len(array))


def test_arrays_of_different_lengths_need_a_choice():
    np.savez("a.npz", x=np.ones((3, 2)), y=np.arange(2), scale=np.float32(2))
    assert "x (3, 2), y (2,)" in refusal("a.npz")
    assert columns("a.npz", columns=["y"]) == {"y": [0, 1]}
    assert columns("a.npz", unit="file") == {"x": [[[1.0, 1.0]] * 3], "y": [[0, 1]], "scale": [2.0]}


def test_structured_pickled_and_short_arrays():
    np.save("a.npy", np.array([(1, 2.5)], [("n", "i4"), ("x", "f8")]))
    assert columns("a.npy") == {"n": [1], "x": [2.5]}
    assert "ends before its last row" in refusal(write("b.npy", Path("a.npy").read_bytes()[:-1]))
    np.save("a.npy", np.array([{}], object))
    assert "pickled" in refusal("a.npy")


def test_a_built_dataset_is_a_source_and_keeps_its_origins():
    first = gm.read(write("a.csv", "n,text\n1,a\n\n2,b\n")).build("first", quiet=True)
    for source in "first", first:
        ds = built(source, columns=["text"])
        assert (list(ds), origins(ds)) == ([{"text": "a"}, {"text": "b"}], ["a.csv:2", "a.csv:4"])
    assert "does not apply to a built dataset" in refusal("first", unit="line")
    with pytest.raises(gm.GristmillError, match="both the source and the output"):
        gm.read("first").build("first")


@pytest.mark.parametrize("suffix", ["parquet", "npy"])
def test_small_files_keep_their_origins_when_their_neighbours_differ_or_fail(suffix):
    Path("in").mkdir()
    for number, values in enumerate([[1, 2], [3], np.array([], int), [4.5], None, [6, 7], [8]]):
        if values is None:
            write(f"in/{number}.{suffix}", "Not what its name says.")
        elif suffix == "npy":
            np.save(f"in/{number}", values)
        else:
            pq.write_table(pa.table({"data": values}), f"in/{number}.parquet")
    ds = built("in", on_error="skip")
    same(ds.to_arrow()["data"].to_pylist(), [1.0, 2.0, 3.0, 4.5, 6.0, 7.0, 8.0])
    assert origins(ds) == [f"{file}.{suffix}:{row}" for file, row in ("01", "02", "11", "31", "51", "52", "61")]
    assert failed(ds) == [(f"4.{suffix}", None)]
    assert ds.counts["files_without_rows"] == 1
