"""Which files are read, and in what order."""

import os
import re
import threading
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gristmill as gm
from gristmill.native import filesystem
from tests.sources.reading import built, columns, failed, refusal, write, write_all
from tests.support import shard_names


def tree(*names, folder="in"):
    return write_all({name: f"text\n{name}\n" for name in names}, folder)


def paths(source, **options):
    return columns(source, **options)["path"]


def test_any_extension_is_read_in_the_order_of_paths():
    names = ["B", "a b.out", "a.d/x", "a/10.log", "a/2.log", "a/é/z.md", "b[1].txt"]
    assert paths(tree(*reversed(names))) == paths(Path("in").absolute()) == names
    assert columns("in/b[1].txt") == {"text": ["text", "b[1].txt"]}


def test_globs_lists_and_patterns():
    tree("a/1.txt", "a/2.log", "a/deep/3.TXT", "b/4.txt")
    assert paths("in/*/*.txt") == ["a/1.txt", "b/4.txt"]
    assert paths("in/a/**/?.[tT]*") == ["1.txt", "deep/3.TXT"]
    assert paths(["in/b/4.txt", Path("in/a/deep"), "in/*/1*"]) == ["a/1.txt", "a/deep/3.TXT", "b/4.txt"]
    assert paths(Path("in").rglob("*.log")) == ["2.log"]
    assert paths("in", pattern="a/*") == ["a/1.txt", "a/2.log"]
    ds = built("in", pattern="*.txt")
    assert (len(ds), ds.counts) == (3, {"unmatched_files": 1})
    assert built(["in/b/4.txt", "in/b"]).counts == {"repeated_files": 1}


def test_labels_are_the_names_of_the_parent_folders():
    tree("neg/1.txt", "x/pos/2.txt", "top.txt")
    assert columns("in", labels="folder")["label"] == ["neg", "in", "pos"]
    assert columns(tree("cat/a.csv", folder="tables"), labels="folder") == {"text": ["cat/a.csv"], "label": ["cat"]}


def test_clutter_is_not_data():
    tree("a.txt", ".DS_Store", "._a.txt", ".git/config", "Thumbs.db", "sub/desktop.ini", "__MACOSX/a.txt")
    os.symlink("..", "in/sub/loop")
    os.mkfifo("in/pipe")
    ds = built("in")
    assert ([row["path"] for row in ds], ds.counts) == (["a.txt"], {"hidden_files": 6, "other_files": 2})
    assert len(built("in/._a.txt")) == 2
    assert paths("in/.git") == ["config"]
    assert "pipe or a device" in refusal("in/pipe")


def test_links_are_followed_and_a_broken_one_fails_by_name():
    tree("a.txt"), tree("b.txt", folder="elsewhere")
    for target, name in ("../elsewhere", "folder"), ("a.txt", "link.txt"), ("gone", "broken.txt"):
        os.symlink(target, f"in/{name}")
    ds = built("in", on_error="skip")
    assert ([row["path"] for row in ds], failed(ds)) == (["a.txt", "folder/b.txt", "link.txt"], [("broken.txt", None)])


def test_the_output_inside_the_source_is_not_input():
    first, again = (gm.read(tree("a.txt")).build("in/out", quiet=True) for _ in range(2))
    assert [row["path"] for row in again] == ["a.txt"]
    assert first.counts == again.counts


def test_a_name_that_is_not_utf8_is_read():
    write(os.fsdecode(b"in/caf\xe9.txt"), "a")
    assert columns("in") == {"text": ["a"], "path": ["caf\\xe9.txt"]}


def test_what_is_missing_is_named():
    assert "Cannot read nope.csv: No such file" in refusal("nope.csv")
    tree("a.txt", "b.txt", "c.csv.gz", "d")
    assert "Cannot read in/nope.txt" in refusal(["in/a.txt", "in/nope.txt"])
    for message in refusal("in", pattern="*.pdf"), refusal("in/*.pdf"):
        assert "2 .txt, 1 .csv.gz, 1 without an extension" in message
    os.mkdir("empty")
    assert "no files in empty" in refusal("empty")
    assert "is empty" in refusal([])
    assert "from_data" in refusal([1, 2])


def test_tables_among_other_files_need_a_pattern():
    ds = built(tree("a.csv", "b.csv", "README.md", "LICENSE"))
    assert (len(ds), ds.counts) == (2, {"other_files": 2})
    message = refusal(tree("notes.txt"))
    assert "2 .csv, 1 .txt" in message and 'pattern="*.csv"' in message
    assert len(built("in", pattern="*.csv")) == 2


@pytest.mark.parametrize(
    "names",
    [
        ["train/pos/1.txt", "test/pos/1.txt"],
        ["train.csv", "valid.csv"],
        ["data/wiki.train.tokens", "data/wiki.test.tokens"],
        ["train-00000-of-00002.txt", "validation-00000-of-00001.txt"],
        ["TrainSet/1.txt", "TestSet/1.txt"],
        ["train.txt", "dev/1.txt"],
    ],
)
def test_training_and_held_out_data_are_never_merged_silently(names):
    calls = re.findall(r"gm\.read\(.*\)", refusal(tree(*names)))
    assert [eval(call).build(quiet=True).origin(0).path for call in calls] == names
    assert len(built([f"in/{name}" for name in names])) == 2


def test_words_that_only_look_like_splits_do_no_harm():
    assert len(built(tree("train station.txt", "test match.txt", "constraint.txt", "latest.txt", "train/1.txt"))) == 5


def test_options_that_do_not_apply_are_refused():
    assert "types= does not apply to text" in refusal(tree("a.txt"), types={"a": int})
    assert "unit" in refusal("in", unit="word")
    assert "format must be one of" in refusal("in", format="xml")
    assert "skip_rows" in refusal("in", header=0)
    assert "Save it as CSV" in refusal(write("a.xlsx", "PK"))


def test_binary_files_and_bare_paths():
    write_all({"cat/1.JPG": b"\xff\xd8\r\n", "dog/2.wav": b"", "README": "about"})
    rows = {"bytes": [b"\xff\xd8\r\n", b""], "path": ["cat/1.JPG", "dog/2.wav"], "label": ["cat", "dog"]}
    assert columns("in", labels="folder") == rows
    assert columns("in/README", format="bytes")["bytes"] == [b"about"]
    assert built("in", format="path")[1] == {"path": Path("in/cat/1.JPG").absolute()}


def test_more_files_than_can_be_mapped_and_one_more_disturbs_one_shard():
    for folder in range(2):
        write(f"in/{folder}/first", "a")
        for number in range(33_000):
            os.link(f"in/{folder}/first", f"in/{folder}/{number}.out")
    write("in/long.out", "word " * 1_000_000)
    before = shard_names(ds := gm.read("in").build("out", quiet=True))
    assert len(ds) == 66_003 and len(ds[-1]["text"]) == 5_000_000 and len(before) > 5
    write("in/0/5000b.out", "new")
    assert len(set(shard_names(gm.read("in").build("out", quiet=True))) - set(before)) <= 2


def test_files_that_change_after_the_listing_are_read_as_they_are_now(monkeypatch):
    write_all({"a": "1", "b": "22", "c": "333", "d": "4444"})
    read_files = filesystem.read_files

    def change_then_read(*arguments):
        write_all({"a": "grown", "c": "3"})
        read_files(*arguments)

    monkeypatch.setattr(filesystem, "read_files", change_then_read)
    assert columns("in")["text"] == ["grown", "22", "3", "4444"]


def test_slow_reads_overlap(monkeypatch):
    read_files, threads = filesystem.read_files, set()

    def slowly(*arguments):
        threads.add(threading.get_ident())
        time.sleep(0.05)
        read_files(*arguments)

    monkeypatch.setattr(filesystem, "read_files", slowly)
    names = [f"{number:03}" for number in range(200)]
    assert columns(write_all({name: name for name in names}))["text"] == names
    assert len(threads) >= 20


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(st.lists(st.text("ab- é*[", min_size=1, max_size=2), min_size=1, max_size=3).map("/".join), min_size=1))
def test_every_file_is_listed_once_in_order(tmp_path_factory, names):
    names = sorted(f"{name}.x" for name in names)
    found = columns(write_all({name: name for name in names}, str(tmp_path_factory.mktemp("tree"))))
    assert found == {"text": names, "path": names}
