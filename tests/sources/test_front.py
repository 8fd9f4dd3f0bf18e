"""Reading together with the command, with tokenizing and with workers."""

import gzip
import json

import pandas as pd
import pytest

import gristmill as gm
from tests.sources.reading import origins, write, write_all
from tests.support import BERT, Calls, command


def test_the_command_takes_the_options_of_a_table():
    write("a.dat", "Report\nA;B;C\n02134;1.500;café\n".encode("cp1252"))
    options = "--format csv --encoding cp1252 --skip-rows 1 --header --names zip,n,text --delimiter ; --decimal ,"
    done = command("build", "a.dat", "out", *options.split(), "--columns", "n,text", "--types", "n=float32")
    assert done.returncode == 0, done.stderr
    assert list(gm.open("out")) == [{"n": 1500.0, "text": "café"}]


def test_the_command_takes_the_options_of_a_folder():
    write_all({"pos/a.out": "one\n\ntwo", "pos/b.csv": "x"})
    done = command("build", "in", "out", "--pattern", "*.out", "--unit", "paragraph", "--labels", "folder")
    assert "2 rows" in done.stderr and "1 files not matching" in done.stderr
    assert gm.open("out")[1] == {"text": "two", "path": "pos/a.out", "label": "pos"}


def test_the_command_explains_bad_input_without_a_traceback():
    done = command("build", write("a.txt", b"ok\ncaf\xe9"), "out")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "a.txt:2" in done.stderr and "encoding=" in done.stderr


def test_missing_texts_are_empty_documents_with_their_labels_in_place():
    frame = pd.DataFrame({"text": ["hello", float("nan"), None, "nan"], "label": range(4)})
    frame.to_json("a.jsonl", orient="records", lines=True)
    frame.to_csv("a.csv", index=False)
    for source in gm.from_data(frame), gm.read("a.jsonl"), gm.read("a.csv"):
        ds = source.tokenize(BERT, add_special_tokens=False).build(quiet=True)
        assert [(len(row["input_ids"]), row["label"]) for row in ds] == [(1, 0), (0, 1), (0, 2), (1, 3)]
        assert ds.counts["empty"] == 2


def test_splits_without_rows_pass_through_tokenizing(small_splits):
    write_all({"a.jsonl.gz": b"damaged" * 999, "b.jsonl": "\n" * 5000 + '{"text": "hello"}'})
    assert len(gm.read("in").tokenize(BERT).build(on_error="skip", quiet=True)) == 1


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json.gz"])
def test_worker_processes_read_what_threads_read(small_splits, name):
    rows = [{"n": n, "text": f"row {n}"} for n in range(400)]
    pd.DataFrame(rows).to_csv("a.csv", index=False)
    write("a.jsonl", "\n".join(map(json.dumps, rows)))
    write("a.json.gz", gzip.compress(json.dumps(rows, indent=1).encode()))
    ds = gm.read(name).filter(lambda row: True).build(workers=1, quiet=True)
    assert (list(ds), origins(ds)) == (rows, origins(gm.read(name).build(quiet=True)))


def test_a_late_type_does_not_repeat_a_slow_step(small_splits, tmp_path):
    calls = Calls(tmp_path)
    path = write("a.csv", "n\n" + "".join(f"{n}\n" for n in range(1500)) + "2.5\n")
    gm.read(path).map(lambda row: calls(row["n"]) or {}).build(workers=0, quiet=True)
    assert calls.take() == [*(f"{n}.0" for n in range(1500)), "2.5"]
