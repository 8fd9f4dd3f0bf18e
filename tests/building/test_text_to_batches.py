import gc
import gzip
import os
import pty
import random
import shutil
import subprocess
import sys
from pathlib import Path

import datasets
import pyarrow as pa
import pytest
import tokenizers

import gristmill as gm
from tests.support import BERT, command, files_in, python, shard_names

WORDS = (Path(__file__).parents[2] / "LICENSE").read_text().split()


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    """Lines enough for three shards."""
    rng = random.Random(0)
    lines = [" ".join(rng.choices(WORDS, k=rng.randrange(400))) for _ in range(14_000)]
    path = tmp_path_factory.mktemp("big") / "big.txt"
    path.write_text("\n".join(lines))
    return path, lines


def test_the_command_builds_what_a_model_takes(tmp_path, out):
    import transformers

    lines = ["Hello, world!", "", " ".join(WORDS), "naïve 東京"]
    (tmp_path / "in.txt").write_text("\n".join(lines))
    done = command("build", tmp_path / "in.txt", out, "--tokenizer", BERT, "--max-length", 16)
    reference = tokenizers.Tokenizer.from_pretrained(BERT)
    reference.enable_truncation(16)
    expected = [encoding.ids for encoding in reference.encode_batch(lines)]
    assert f"4 rows, {sum(map(len, expected))} tokens" in done.stderr
    assert "1 empty, 1 truncated; reused 0 of 1 shard" in done.stderr
    dataset = gm.open(out)
    assert [list(row["input_ids"]) for row in dataset] == expected
    assert dataset.schema.field("input_ids").type.value_type == pa.uint16()
    config = transformers.BertConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
    (batch,) = dataset.batches(64, format="torch")
    assert transformers.BertModel(config)(**batch).last_hidden_state.shape == (4, 16, 8)
    assert "intact" in command("verify", out).stdout


def test_shards_do_not_depend_on_workers(big):
    path, lines = big
    pipeline = gm.read(path).tokenize(BERT, keep_text=True)
    first, *others = (pipeline.build(workers=workers) for workers in (0, 1, 3))
    assert len(shard_names(first)) == 3
    assert all(shard_names(other) == shard_names(first) for other in others)
    assert first.to_arrow()["text"].to_pylist() == lines
    assert first.origin(-1) == ("big.txt", len(lines))


def test_compressed_files_that_are_read_at_once_keep_their_order(big, tmp_path, out, capsys):
    for name, text in ("a", big[0].read_bytes()), ("b", b"small"), ("c", big[0].read_bytes()[-9_000_000:]):
        (tmp_path / f"{name}.txt.gz").write_bytes(gzip.compress(text, 1))
    pipeline = gm.read(tmp_path, unit="line")
    in_turn = shard_names(pipeline.build(workers=0))
    assert shard_names(pipeline.build(out, workers=3)) == in_turn
    assert shard_names(pipeline.build(out, workers=3)) == in_turn
    assert f"reused {len(in_turn)} of {len(in_turn)}" in capsys.readouterr().err


def test_datasets_loads_exactly_the_rows_after_a_rebuild(big, out, tmp_path):
    gm.from_data(["stale"]).build(out)
    gm.read(big[0]).build(out)
    loaded = datasets.load_dataset(str(out), split="train", cache_dir=str(tmp_path / "cache"))
    assert list(loaded["text"]) == big[1]


def test_appending_to_a_file_gives_its_new_lines(tmp_path, out):
    path = tmp_path / "log.txt"
    path.write_text("one\n")
    gm.read(path).build(out)
    path.write_text("one\ntwo\n")
    assert [row["text"] for row in gm.read(path).build(out)] == ["one", "two"]


def test_another_tokenizer_or_length_gives_new_rows(out):
    def ids(name, **options):
        return list(gm.from_data(["Hello there, World"]).tokenize(name, **options).build(out)[0]["input_ids"])

    uncased = ids(BERT)
    assert ids("google-bert/bert-base-cased") != uncased
    assert ids(BERT, max_length=4) == [*uncased[:3], uncased[-1]]
    assert ids(BERT, add_special_tokens=False) == uncased[1:-1]


def test_missing_texts_are_empty_documents_with_their_labels():
    dataset = gm.from_data({"text": ["a", None, float("nan"), "b"], "label": [0, 1, 2, 3]}).tokenize(BERT).build()
    assert [(len(row["input_ids"]), row["label"]) for row in dataset] == [(3, 0), (2, 1), (2, 2), (3, 3)]
    assert dataset.counts["empty"] == 2


def test_a_dataset_carries_its_tokenizer_when_it_moves(out, tmp_path):
    gm.from_data(["hello world"]).tokenize(BERT).build(out)
    dataset = gm.open(shutil.move(out, tmp_path / "moved"))
    assert dataset.tokenizer.decode(dataset[0]["input_ids"]) == "[CLS] hello world [SEP]"
    assert dataset.num_tokens == 4


def test_a_temporary_dataset_goes_with_its_last_user():
    dataset = gm.from_data({"x": [1, 2]}).build()
    path, loader = dataset.path, dataset.batches(2, shuffle=False)
    del dataset
    assert [batch["x"].tolist() for batch in loader] == [[1, 2]]
    del loader
    gc.collect()
    assert not path.exists()


def test_the_generation_before_stays_until_clean(source, out, capsys):
    whole = files_in(gm.read(source).build(out).path)
    gm.read(source, pattern="00.txt").build(out)
    gm.read(source, pattern="00.txt").build(out)
    assert set(whole) < set(files_in(out))
    gm.read(source).build(out)
    assert "reused 1 of 1" in capsys.readouterr().err.splitlines()[-1]
    (out / "shards" / "notes.arrow").write_text("not ours")
    assert "Removed 1 file" in command("clean", out).stdout
    assert len(gm.open(out)) == 50
    assert (out / "shards" / "notes.arrow").exists()


def test_the_output_inside_the_source_is_not_data(source):
    for _ in range(2):
        assert len(gm.read(source).build(source / "built")) == 50


def test_a_terminal_gets_a_bar_and_a_log_gets_lines(tmp_path):
    script = (
        "import time, gristmill as gm, gristmill.runner.reporter as r; r.SECONDS_TO_FIRST_LINE = 0\n"
        "gm.from_data(['a'] * 40).map(lambda row: time.sleep(0.06) or {}).build(workers=1)"
    )
    log = python("-c", script).stderr
    assert "rows/s" in log and "left" in log and "\x1b" not in log

    ours, theirs = pty.openpty()
    process = subprocess.Popen([sys.executable, "-c", script], stderr=theirs, env={**os.environ, "TERM": "xterm"})
    os.close(theirs)
    shown = b""
    while b"Built" not in shown:
        shown += os.read(ours, 1 << 16)
    assert process.wait() == 0
    assert b"rows/s" in shown and b"left" in shown and b"\x1b[" in shown
    os.close(ours)
