import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies

import gristmill as gm
from tests.support import Calls, command, python, shard_names
from tests.words.texts import plain_counts, plain_split, texts, zipf_texts

SPECIAL = ["<unk>", "<pad>", "<bos>"]


def built(documents, words=None, path=None, workers=None, **options):
    return gm.from_data(documents).tokenize(words or gm.Words(), **options).build(path, workers=workers, quiet=True)


def ids_of(dataset):
    return dataset.to_arrow()["input_ids"].to_pylist()


def plain_ids(vocab, documents):
    id_of = {word: index for index, word in enumerate(vocab)}
    return [[2, *(id_of.get(word, 0) for word in words)] for words in documents]


def test_a_generator_is_read_once_and_workers_change_nothing(tmp_path):
    documents, words = zipf_texts(5000, 10), gm.Words(min_count=2, max_size=300)
    one, many = (built(iter(documents), words, tmp_path / str(workers), workers) for workers in (0, 3))
    assert len(shard_names(one)) > 1
    assert shard_names(one) == shard_names(many)
    expected = plain_counts(map(str.split, documents))[:297]
    tokenizer = gm.open(tmp_path / "3").tokenizer
    assert tokenizer.vocab == SPECIAL + [word for word, _ in expected]
    assert tokenizer.counts.most_common() == expected
    assert ids_of(many) == plain_ids(tokenizer.vocab, map(str.split, documents))
    assert many.counts["unknown_words"] == sum(ids.count(0) for ids in ids_of(many))
    assert many.counts["empty"] == documents.count("")


@pytest.fixture(scope="module")
def fitted():
    return built(["a b. Σ é", "aa b 中。"], gm.Words("punctuation", lowercase=True)).tokenizer


@given(texts, strategies.none() | strategies.integers(2, 6))
def test_encoding(fitted, documents, max_length):
    expected = plain_ids(fitted.vocab, (plain_split(text, "punctuation", True) for text in documents))
    rows = fitted.encode_batch(documents, max_length=max_length)
    assert rows.tolist() == [ids[:max_length] for ids in expected]
    assert rows.truncated.tolist() == [ids != ids[:max_length] for ids in expected]


def test_threads_share_a_tokenizer_over_long_texts(fitted):
    documents = ["a", "b x. " * 500_000, "", "aa"]
    expected = plain_ids(fitted.vocab, (plain_split(text, "punctuation") for text in documents))
    with ThreadPoolExecutor(2) as pool:
        assert all(rows.tolist() == expected for rows in pool.map(fitted.encode_batch, [documents] * 2))


def test_a_validation_set_gets_the_same_ids(fitted):
    valid = built(["B zebra A", None], pickle.loads(pickle.dumps(fitted)))
    assert [fitted.decode(ids) for ids in ids_of(valid)] == ["<bos> b <unk> a", "<bos>"]
    assert fitted.decode(np.array(ids_of(valid)[0]), skip_special_tokens=True) == "b a"
    assert valid.tokenizer.vocab == fitted.vocab
    assert valid.counts == {"empty": 1, "unknown_words": 1}
    assert fitted.convert_tokens_to_ids(["b", "zebra"]) == [3, 0]
    with pytest.raises(gm.GristmillError, match="no id -100"):
        fitted.decode([-100])


def test_more_ids_than_16_bits_hold():
    words = [f"w{i:05}" for i in range(70_000)]
    assert ids_of(built([" ".join(words)], add_special_tokens=False)) == [list(range(3, 70_003))]
    assert built([" ".join(words)], gm.Words(max_size=65_536)).schema.field(0).type.value_type == "uint16"


def test_special_tokens():
    dataset = built(["a <unk> a <unk> <unk> b"])
    assert (dataset.tokenizer.vocab, ids_of(dataset)) == ([*SPECIAL, "a", "b"], [[2, 3, 0, 3, 0, 0, 4]])
    bare = gm.Words(min_count=2, unknown=None, padding="_", start=None)
    dataset = built(["x a y b a b", "z"], bare, max_length=3)
    assert (dataset.tokenizer.vocab, ids_of(dataset)) == (["_", "a", "b"], [[1, 2, 1], []])
    assert dataset.counts == {"truncated": 1, "unknown_words": 3}


def test_windows_keep_their_columns():
    dataset = built({"text": ["a b c d e f", "", "a"], "label": [7, 8, 9]}, max_length=4, overlap=1, keep_text=True)
    rows = [(dataset.tokenizer.decode(row["input_ids"][1:]), row["label"], row["text"][-1:]) for row in dataset]
    assert rows == [("a b c", 7, "f"), ("c d e", 7, "f"), ("e f", 7, "f"), ("", 8, ""), ("a", 9, "a")]
    assert dataset.origin(2).record == 0


@pytest.mark.parametrize("add_special_tokens", [True, False])
def test_batches(add_special_tokens):
    dataset = built(["a a b", "a"], add_special_tokens=add_special_tokens)
    assert next(iter(dataset.batches(2, shuffle=False)))["input_ids"][1].tolist()[-3:] == [3, 1, 1]
    loader = dataset.lm_batches(1, seq_len=5, shuffle=False)
    x, y = next(iter(loader))
    assert sorted([*x[0], y[0, -1]]) == [2, 2, 3, 3, 3, 4]
    assert loader.vocab == [*SPECIAL, "a", "b"]


def test_a_rebuild_reads_only_what_is_new_and_says_when_the_vocabulary_changed(tmp_path, capsys):
    corpus, calls = tmp_path / "corpus", Calls(tmp_path)
    corpus.mkdir()
    (corpus / "1.txt").write_text("a a b")

    def build():
        pipeline = gm.read(corpus).tokenize(gm.Words(lambda text: calls(text) or text.split()))
        return pipeline.build(tmp_path / "out", workers=0).tokenizer, capsys.readouterr().err

    build()
    assert "vocabulary has changed" not in build()[1]
    (corpus / "2.txt").write_text("a")
    tokenizer, said = build()
    assert "vocabulary has changed" not in said
    assert tokenizer.counts == {"a": 3, "b": 1}
    (corpus / "3.txt").write_text("c c c c")
    tokenizer, said = build()
    assert "vocabulary has changed" in said
    assert tokenizer.vocab[3:] == ["c", "a", "b"]
    assert calls.take() == ["a a b", "a", "c c c c"]


def test_another_min_count_does_not_count_again(tmp_path, capsys):
    for min_count in 1, 2:
        dataset = gm.from_data(["a a b"]).tokenize(gm.Words(min_count=min_count)).build(tmp_path)
    assert ids_of(dataset) == [[2, 3, 3, 0]]
    assert "reused 1 of 2" in capsys.readouterr().err


def dashes(text):
    return (SimpleNamespace(text=word) for word in re.split("-", text))


def test_a_split_function_runs_in_processes_and_is_not_stored(tmp_path):
    data = {"id": [1, 2], "Text": ["New York-a-A", None], "label": [3, 4]}
    dataset = built(data, gm.Words(dashes, lowercase=True), tmp_path, workers=2)
    assert dataset.schema.names == ["id", "input_ids", "label"]
    assert dataset.tokenizer.vocab[3:] == ["a", "new york"]
    assert dataset.tokenizer.encode("a-NEW YORK-b") == [2, 3, 4, 0]
    assert ids_of(built(["a-b"], dataset.tokenizer, workers=0)) == [[2, 3, 0]]
    script = "import sys, gristmill as gm; t = gm.open(sys.argv[1]).tokenizer; "
    elsewhere = python("-c", script + "print(t.with_split(str.split).encode('A b')); t.encode('a')", tmp_path)
    assert elsewhere.stdout == "[2, 3, 0]\n"
    assert "with_split(dashes)" in elsewhere.stderr


@pytest.mark.parametrize(("split", "message"), [(str.lower, "returned str"), (lambda text: [[text]], "gave a list")])
def test_a_split_function_must_give_words(split, message):
    with pytest.raises(gm.GristmillError, match=message):
        built(["a b"], gm.Words(split), workers=0)


def test_no_words_at_all():
    for documents in [], [""], [None], [[]]:
        dataset = built({"text": documents})
        assert (dataset.tokenizer.vocab, ids_of(dataset)) == (SPECIAL, [[2]] * len(documents))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gm.Words("spaces"), "'whitespace'"),
        (lambda: gm.Words(max_size=3), "at least 4"),
        (lambda: gm.Words(padding="<unk>"), "of its own"),
        (lambda: gm.Words().vocab, "ds.tokenizer"),
        (lambda: built(["a"], gm.Words(None)), "lists of words"),
        (lambda: built(["a"], pair="text"), "no pair"),
        (lambda: built(["a"], max_length=3, overlap=2), "at least 4"),
        (lambda: built({"body": ["a"]}), "column="),
        (lambda: built({"text": [["Two sentences.", "Not words."]]}), "whole sentences"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(gm.GristmillError, match=message):
        call()


def test_the_command(tmp_path):
    (tmp_path / "a.txt").write_text("The cat, the hat.\n")
    options = "--tokenizer", "words", "--split", "punctuation", "--lowercase", "--max-size", "5"
    assert command("build", tmp_path / "a.txt", tmp_path / "out", *options).returncode == 0
    dataset = gm.open(tmp_path / "out")
    assert dataset.tokenizer.decode(dataset[0]["input_ids"]) == "<bos> the <unk> , the <unk> <unk>"
