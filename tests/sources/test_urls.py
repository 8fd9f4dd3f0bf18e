"""Against servers that the tests start on loopback."""

import functools
import gzip
import http.server
import threading
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gristmill as gm
from tests.sources.reading import built, columns, origins, refusal, shard_count, write
from tests.support import command, shard_names

SECRET = "not-a-real-secret"
LINES = [f"line {n}" for n in range(1000)]


@pytest.fixture(scope="module")
def s3():
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    options = {"endpoint_url": endpoint, "key": "test", "secret": SECRET, "client_kwargs": {"region_name": "eu-west-1"}}
    system = fsspec.filesystem("s3", **options)
    system.mkdir("bucket")
    system.pipe({f"bucket/docs/{name}": name.encode() for name in ("pos/b.out", "neg/a.out", ".hidden", "neg/c.txt")})
    yield system, options
    server.stop()


def test_a_prefix_a_glob_and_a_list_in_a_bucket(s3):
    read = functools.partial(columns, storage_options=s3[1])
    names = ["neg/a.out", "neg/c.txt", "pos/b.out"]
    assert read("s3://bucket/docs", labels="folder") == {"text": names, "path": names, "label": ["neg", "neg", "pos"]}
    assert read("s3://bucket/docs/*/*.out")["path"] == read("s3://bucket/docs/", pattern="*.out")["path"] == names[::2]
    assert read([f"s3://bucket/docs/{name}" for name in names[::-1]])["path"] == names
    assert read("s3://bucket/docs/pos", format="path") == {"path": ["s3://bucket/docs/pos/b.out"]}
    assert "Cannot read s3://bucket/nope" in refusal("s3://bucket/nope", storage_options=s3[1])


@pytest.mark.parametrize("name", ["a.txt", "a.csv.gz", "a.parquet"])
def test_a_big_object_is_read_in_pieces(s3, small_splits, name):
    pq.write_table(pa.table({"text": LINES}), "a.parquet", row_group_size=250)
    write("a.txt", "\n".join(LINES))
    write("a.csv.gz", gzip.compress("\n".join(["text", *LINES]).encode()))
    s3[0].put(name, f"bucket/{name}")
    ds = built(f"s3://bucket/{name}", storage_options=s3[1])
    assert [row["text"] for row in ds] == LINES and shard_count(ds) > 1
    assert origins(ds) == origins(built(name))


def test_a_changed_object_is_read_again_and_no_secret_is_stored(s3):
    source = gm.read("s3://bucket/changing.txt", storage_options=s3[1])
    s3[0].pipe("bucket/changing.txt", b"old")
    assert shard_names(source.build("out", quiet=True)) == shard_names(source.build("out", quiet=True))
    s3[0].pipe("bucket/changing.txt", b"new")
    assert list(source.build("out", quiet=True)) == [{"text": "new"}]
    assert SECRET not in repr(source)
    assert not any(SECRET.encode() in path.read_bytes() for path in Path("out").rglob("*") if path.is_file())


def test_the_command_and_its_workers_take_the_stores_own_settings(s3, monkeypatch):
    settings = {"ENDPOINT_URL": s3[1]["endpoint_url"], "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": SECRET}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    assert command("build", "s3://bucket/docs", "out").returncode == 0
    assert len(gm.open("out")) == 3
    mapped = gm.read("s3://bucket/docs/pos", storage_options=s3[1]).map(lambda row: {"n": len(row["text"])})
    assert mapped.build(workers=1, quiet=True)[0]["n"] == 9


@pytest.fixture
def web(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("count", [2, 1000])
def test_a_web_server_that_serves_no_ranges(web, small_splits, count):
    pq.write_table(pa.table({"text": LINES[:count]}), "a.parquet")
    for name in write("a b.csv", "\n".join(["text", *LINES[:count]])).replace(" ", "%20"), "a.parquet":
        ds = built(f"{web}/{name}?token={SECRET}")
        assert [row["text"] for row in ds] == LINES[:count]
        assert SECRET not in (ds.path / "gristmill.json").read_text() + str(ds.origin(0))
    message = refusal(f"{web}/nope.csv?token={SECRET}")
    assert "nope.csv" in message and SECRET not in message


def test_other_kinds_of_url():
    fsspec.filesystem("memory").pipe({"/texts/a.txt": b"a", "/texts/b/c.txt": b"c"})
    assert columns("memory://texts") == {"text": ["a", "c"], "path": ["a.txt", "b/c.txt"]}
    assert columns(Path(write("a b.txt", "a")).absolute().as_uri()) == {"text": ["a"]}
    assert "Protocol not known" in refusal("nosuch://a.txt")
    assert "mixes URLs" in refusal(["memory://texts", "a b.txt"])
