import gzip
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, strategies

import gristmill as gm
from gristmill.embeddings import counting
from gristmill.tokenizer.words import WordCounts
from gristmill.tokenizer.words.packed import pack
from gristmill.tokenizer.words.table import WordTable
from tests.words.texts import plain_counts, plain_split, texts, zipf_texts

RULES = [(split, lowercase) for split in ("whitespace", "punctuation") for lowercase in (False, True)]


def counted(corpus, *settings, **options):
    return gm.count_words(
        corpus, tokenizer=gm.Words(*settings) if settings else None, quiet=True, **options
    ).most_common()


@pytest.mark.parametrize("rules", RULES)
@given(texts)
def test_words_are_those_of_str_split_and_lower(rules, documents):
    assert counted(documents, *rules) == plain_counts(plain_split(text, *rules) for text in documents)


@pytest.mark.parametrize("rules", [("whitespace", False), ("punctuation", True)])
def test_every_code_point(rules):
    points = [*range(0xD800), *range(0xE000, 0x20100), *range(0xE0000, 0xE0200), sys.maxunicode]
    text = " ".join(f"a{chr(point)}Σ{chr(point)}" for point in points)
    assert counted([text], *rules) == plain_counts([plain_split(text, *rules)])


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_counts_and_order_do_not_depend_on_workers(workers, monkeypatch):
    monkeypatch.setattr(counting, "TASK_UNITS", 50_000)
    monkeypatch.setattr(counting, "MOST_WORDS_PER_THREAD", 3000)
    documents = zipf_texts(2000)
    documents.append(" ".join(documents))
    assert counted(documents, workers=workers) == plain_counts(map(str.split, documents))


@given(
    strategies.dictionaries(
        strategies.builds(
            str.__add__, strategies.sampled_from(["", "x" * 6, "y" * 13]), strategies.text("\0aé", max_size=9)
        ),
        strategies.sampled_from([1, 1, 2, 14, 15, 16, 1 << 40]),
        max_size=120,
    )
)
def test_order_is_by_falling_count_then_by_word(counts):
    ordered = WordCounts.of(pack(pa.array(list(counts), pa.large_string())), np.array([*counts.values()], np.int64))
    assert ordered.most_common() == sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))


def test_a_large_vocabulary():
    words = [f"{i * 2654435761 % 2**32:x}" * (1 + i % 3) for i in range(300_000)]
    documents = [" ".join(words), " ".join(words[::7])]
    assert counted(documents) == plain_counts(map(str.split, documents))


def test_counts_are_64_bit():
    table, words = WordTable(), pack(pa.array(["a", "b"], pa.large_string()))
    for _ in range(3):
        table.add(words, np.array([2**31, 2**40]))
    assert dict(WordCounts.of(table.words, table.counts)) == {"a": 3 * 2**31, "b": 3 * 2**40}


def test_long_words_are_told_apart_by_every_byte():
    words = ["x" * at + "y" + "x" * (99 - at) for at in range(100)] + ["é" * 200_000, "z" * 15, "z" * 16]
    assert counted([" ".join(words * 2), "." * 100_000], "punctuation") == plain_counts([words * 2, "." * 100_000])


DOCUMENTS = ["b a b", "", "c b é"]
LISTS = [text.split() for text in DOCUMENTS]
FORMS = {
    "tuple": lambda: tuple(DOCUMENTS),
    "generator": lambda: iter(DOCUMENTS),
    "missing values": lambda: [*DOCUMENTS, None, float("nan")],
    "array": lambda: np.array(DOCUMENTS),
    "series": lambda: pd.Series([*DOCUMENTS, None], index=[5, 6, 7, 8]),
    "series of lists": lambda: pd.Series(LISTS),
    "series of arrays": lambda: pa.table({"text": [*LISTS, None]}).to_pandas().text,
    "polars": lambda: pl.Series(DOCUMENTS),
    "polars lists": lambda: pl.Series(LISTS),
    "arrow lists": lambda: pa.array([["no"], *LISTS, None])[1:],
    "frame": lambda: pd.DataFrame({"Text": DOCUMENTS, "label": [1, 2, 3]}),
    "dicts": lambda: [{"text": text} for text in DOCUMENTS],
    "lists": lambda: LISTS,
    "arrays of words": lambda: [np.array(words, str) for words in LISTS],
    "generator of lists": lambda: iter(LISTS),
    "batches": lambda: [LISTS[:2], [], LISTS[2:]],
    "generator of batches": lambda: iter([LISTS[1:], LISTS[:1]]),
    "pipeline": lambda: gm.from_data([*DOCUMENTS, "no"]).filter(lambda row: row["text"] != "no"),
    "dataset": lambda: gm.from_data(DOCUMENTS).build(quiet=True),
    "dataset of ids": lambda: gm.from_data(DOCUMENTS).tokenize(gm.Words()).build(quiet=True),
    "tokenizing pipeline": lambda: gm.from_data(DOCUMENTS).tokenize(gm.Words()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_corpus(form):
    assert counted(FORMS[form]()) == plain_counts(LISTS)
    vectors = gm.word2vec(FORMS[form](), vector_size=20, min_count=1, sample=0, epochs=1, quiet=True)
    assert [*zip(vectors.words, vectors.counts, strict=True)] == plain_counts(LISTS)


def test_files(tmp_path):
    (tmp_path / "a.txt").write_bytes("\ufeffb a b\r\n\r\nc b é".encode())
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress("\n".join(DOCUMENTS).encode()))
    pd.DataFrame({"body": DOCUMENTS}).to_csv(tmp_path / "c.csv")
    expected = plain_counts(LISTS)
    assert counted(tmp_path / "a.txt") == counted(str(tmp_path / "b.txt.gz")) == expected
    assert counted(tmp_path / "c.csv", column="body") == expected
    assert counted([tmp_path / "a.txt", tmp_path / "b.txt.gz"]) == plain_counts(LISTS * 2)


def test_a_bad_file_is_named(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"fine\ncaf\xe9\n")
    with pytest.raises(gm.GristmillError, match=r"a\.txt:2"):
        counted(tmp_path / "a.txt")


def test_the_callers_exception_comes_through():
    def documents():
        yield from DOCUMENTS * 2000
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        counted(documents())


def test_the_tokenizer_chooses_the_words():
    assert counted(["A a B b b c <unk> <unk>"], "whitespace", True, 2) == [("b", 3), ("<unk>", 2), ("a", 2)]
    assert counted([["A", "a"], ["New York", "b", "c"]], "whitespace", True)[::3] == [("a", 2), ("new york", 1)]
    assert counted(["a-b-a"], lambda text: text.split("-")) == [("a", 2), ("b", 1)]


@pytest.mark.parametrize("sentences", [["It rains.", "So we stay in."], ["下雨了，我们在家。"]])
def test_batches_of_unsplit_sentences_are_refused(sentences):
    for corpus in [sentences] * 3, iter([sentences] * 3):
        with pytest.raises(gm.GristmillError, match="whole sentences"):
            counted(corpus)
    assert counted([sentences], None) == plain_counts([sentences])


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        (5, "not int"),
        ([1, 2], "not str"),
        ([["a", None]], "None"),
        ([["a", 1]], "not str"),
        (["a", ["b"]], "all alike"),
        ("two\nlines", "taken for a path"),
        (zipf_texts, "Call it"),
    ],
)
def test_what_is_no_corpus(corpus, message):
    with pytest.raises(gm.GristmillError, match=message):
        counted(corpus)


def test_the_result_is_a_mapping():
    counts = pickle.loads(pickle.dumps(gm.count_words(DOCUMENTS)))
    assert counts == {"a": 1, "b": 3, "c": 1, "é": 1}
    assert (list(counts), counts.get("z", 0), counts.total()) == (["b", "a", "c", "é"], 0, 6)
    assert counts.to_arrow().to_pylist()[0] == {"word": "b", "count": 3}
    assert gm.count_words([]) == {}
