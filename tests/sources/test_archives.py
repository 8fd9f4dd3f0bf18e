import gzip
import io
import tarfile
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gristmill as gm
from gristmill.sources import archives
from tests.sources.reading import built, columns, failed, origins, refusal, shard_count, write

KINDS = ["a.zip", "a.tar", "a.tar.gz", "a.tgz", "a.tar.xz", "a.tar.bz2"]


def pack(name, files):
    files = {path: content.encode() if isinstance(content, str) else content for path, content in files.items()}
    Path(name).parent.mkdir(exist_ok=True)
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            for path, content in files.items():
                archive.writestr(path, content)
        return name
    with tarfile.open(name, "w:" + name.rpartition(".")[2].removeprefix("tar").removeprefix("t")) as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(f"./{path}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return name


@pytest.mark.parametrize("name", KINDS)
def test_an_archive_reads_like_the_folder_that_it_holds(name):
    long = "pos/" + "é" * 80
    pack(name, {"neg/1.out": "bad", "pos/2.txt.gz": gzip.compress(b"good"), long: "", "__MACOSX/x": "", ".git/x": ""})
    ds = built(name, labels="folder")
    assert [tuple(row.values()) for row in ds] == [
        ("bad", "neg/1.out", "neg"),
        ("good", "pos/2.txt.gz", "pos"),
        ("", long, "pos"),
    ]
    assert ds.counts == {"empty": 1, "hidden_files": 2}
    assert columns(name, pattern="*.out")["text"] == ["bad"]


@pytest.mark.parametrize("name", KINDS[:3])
def test_big_and_small_tables_inside(small_splits, name):
    big = "n,text\n" + "".join(f"{n},a\n" for n in range(2000))
    ds = built(pack(name, {"README": "about", "a.csv": "n,text\n0.5,b\n", "b.csv": big}))
    assert shard_count(ds) > 3 and [row["n"] for row in ds] == [0.5, *range(2000)]
    assert origins(ds)[::2000] == ["a.csv:2", "b.csv:2001"]
    pq.write_table(pa.table({"n": range(2000)}), "t.parquet")
    assert columns(pack(name, {"t.parquet": Path("t.parquet").read_bytes()})) == {"n": [*range(2000)]}


def test_one_text_file_in_an_archive_gives_lines():
    assert columns(pack("a.zip", {"text8": "a\nb\n"})) == {"text": ["a", "b"]}


def test_a_folder_of_archives():
    for name in "in/1.tar", "in/2.zip":
        pack(name, {"x.jpg": b"\xff", "x.cls": "1"})
    assert "pattern=" in refusal("in")
    assert columns("in", pattern="*.jpg") == {"bytes": [b"\xff"] * 2, "path": ["1.tar/x.jpg", "2.zip/x.jpg"]}


def test_splits_inside_an_archive_are_not_merged():
    pack("a.tgz", {"imdb/train/1.txt": "a", "imdb/test/1.txt": "b"})
    assert "gm.read('a.tgz', pattern='imdb/test/**')" in refusal("a.tgz")
    assert columns("a.tgz", pattern="imdb/test/**")["text"] == ["b"]


@pytest.mark.parametrize("name", KINDS[:3])
@pytest.mark.parametrize("size", [300, 1024])
def test_an_archive_that_is_cut_short_is_refused(name, size):
    data = Path(pack(name, {f"{n**9}.txt": str(n**99) for n in range(50)})).read_bytes()
    assert f"The archive {name} is damaged" in refusal(write(name, data[:size]))


def test_a_link_inside_fails_by_name_and_nothing_is_unpacked():
    with tarfile.open(pack("a.tar", {"../up.txt": "a", "b.txt": "b"}), "a") as archive:
        link = tarfile.TarInfo("link.txt")
        link.type, link.linkname = tarfile.SYMTYPE, "b.txt"
        archive.addfile(link)
    ds = built("a.tar", on_error="skip")
    assert ([row["text"] for row in ds], failed(ds)) == (["a", "b"], [("link.txt", None)])
    assert not Path("../up.txt").exists()


def test_an_unchanged_archive_is_not_read_again(monkeypatch):
    source = gm.read(pack("a.tar.gz", {"README": "", "a.csv": "n\n1\n", "b.csv": "n\n2\n"}))
    first = source.build("out", quiet=True)
    with monkeypatch.context() as patch:
        patch.setattr(archives, "packing_of", None)
        for _ in range(2):
            again = source.build("out", quiet=True)
    assert (list(again), again.counts) == (list(first), first.counts)
    pack("a.tar.gz", {"a.csv": "n\n3\n"})
    assert list(source.build("out", quiet=True)) == [{"n": 3}]
