import gc
import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gristmill as gm
from gristmill import GristmillError
from gristmill.flow.types import nest
from tests.loader.stored import documents, numbered, store
from tests.support import command, python

ROWS = 3000
ONLY_ARROW = """
import json, pathlib, sys
import pyarrow as pa
sys.modules["gristmill"] = None
folder = pathlib.Path(sys.argv[1])
shards = json.loads((folder / "gristmill.json").read_text())["shards"]
table = pa.concat_tables(pa.ipc.open_stream(pa.memory_map(str(folder / s["file"]))).read_all() for s in shards)
print(json.dumps(table["text"].to_pylist()))
"""


@pytest.fixture(scope="module")
def temporary():
    columns = {
        "input_ids": documents([300] * ROWS),
        "x": nest(np.ones((ROWS, 20, 10), np.float32)),
        "text": [f"{n:300}" for n in range(ROWS)],
        "record": [{"a": [n]} for n in range(ROWS)],
    }
    return store(columns, cuts=[0, 1000, 1000, 2000])


@pytest.fixture(scope="module")
def ds(temporary):
    return gm.open(temporary.path)


def test_pyarrow_alone_opens_the_shards(ds):
    assert json.loads(python("-c", ONLY_ARROW, ds.path).stdout) == [row["text"] for row in ds]


def test_arrow_and_datasets_get_the_rows_without_a_copy(ds, temporary):
    train, _ = ds.split()
    gc.collect()
    before = pa.total_allocated_bytes()
    table, *views = ds.to_arrow(), ds.to_hf(), train.to_hf(), temporary.to_hf()
    assert pa.total_allocated_bytes() - before < table.nbytes / 1000
    for view, rows in zip(views, (ds, train, temporary), strict=True):
        assert view.with_format("arrow")[:].equals(rows.to_arrow())
    assert views[0]._fingerprint != views[1]._fingerprint and len(pickle.dumps(views[0])) < table.nbytes / 100


def test_datasets_can_work_on_the_rows_and_outlives_a_temporary_folder(tmp_path):
    kept = gm.from_data({"n": range(10)}).build(tmp_path / "kept")
    for rows in kept.to_hf(), numbered(10, cuts=[4]).to_hf():
        gc.collect()
        assert pickle.loads(pickle.dumps(rows)).map(lambda row: {"n": -row["n"]})["n"][:] == list(range(0, -10, -1))
    kept.verify()
    assert len(numbered(0).to_hf()) == 0


def test_an_export_never_replaces_its_source_or_its_dataset(tmp_path):
    (tmp_path / "raw").mkdir()
    (source := tmp_path / "raw" / "a.txt").write_text("One\r\n")
    (tmp_path / "link.txt").symlink_to(source)
    for origin in source, source.parent:
        ds = gm.read(origin).build(tmp_path / "out")
        for path, message in [
            (source, "would be lost"),
            (tmp_path / "link.txt", "would be lost"),
            (ds.path / "gristmill.json", "own folder"),
            (tmp_path, "not a file"),
            (source / "b.txt", "Cannot write"),
            ("s3://bucket/a.txt", "local file"),
        ]:
            with pytest.raises(GristmillError, match=message):
                ds.export(path, format="text")
    assert source.read_bytes() == b"One\r\n"
    assert ds.export(source.with_name("b.txt")).read_text() == ds.export(source.with_name("b.txt")).read_text()


def test_a_damaged_shard_is_not_exported(tmp_path):
    ds = store({"text": ["grain"]})
    shard = ds._view.path(0)
    shard.write_bytes(shard.read_bytes().replace(b"grain", b"chaff"))
    with pytest.raises(GristmillError, match="is damaged"):
        ds.export(tmp_path / "a.parquet")
    assert not any(tmp_path.iterdir())


def test_the_command_exports(ds, tmp_path):
    done = command("export", ds.path, tmp_path / "a.parquet", "--columns", "text, x")
    assert done.stdout.startswith("Wrote 3,000 rows") and pq.read_schema(tmp_path / "a.parquet").names == ["text", "x"]
    failed = command("export", ds.path, tmp_path / "a.parquet", "--format", "xml")
    assert failed.returncode == 1 and failed.stderr.startswith("Error: format must be one of 'parquet'")
