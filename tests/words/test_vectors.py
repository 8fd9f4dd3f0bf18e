import numpy as np
import pytest
from gensim.models import KeyedVectors
from hypothesis import given, strategies
from hypothesis.extra.numpy import arrays

import gristmill as gm

WORDS = ["the", "naïve", "中文", "1.5", "a\xa0b", "tab\there", *(f"w{i}" for i in range(40))]


@pytest.fixture
def vectors():
    values = np.random.default_rng(0).normal(size=(len(WORDS), 7))
    return gm.WordVectors(WORDS, values, counts=np.arange(len(WORDS), 0, -1))


def assert_same(ours, words, values):
    assert ours.words == words
    assert np.array_equal(ours.vectors, values)


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.vec.gz", "v.bin.bz2"])
def test_gensim_and_we_read_each_others_files(vectors, tmp_path, name):
    path, binary = str(tmp_path / name), ".bin" in name
    vectors.save(path)
    theirs = KeyedVectors.load_word2vec_format(path, binary=binary)
    assert_same(vectors, theirs.index_to_key, theirs.vectors)
    vectors.to_gensim().save_word2vec_format(path, binary=binary)
    assert_same(gm.WordVectors.load(path), WORDS, vectors.vectors)


@given(
    arrays(
        np.float32,
        strategies.tuples(strategies.integers(0, 4), strategies.integers(1, 5)),
        elements={"allow_nan": False},
    ),
    strategies.booleans(),
)
def test_saving_loses_nothing(tmp_path_factory, values, binary):
    path = tmp_path_factory.getbasetemp() / "vectors"
    gm.WordVectors(WORDS[: len(values)], values).save(path, binary=binary)
    assert_same(gm.WordVectors.load(path, binary=binary), WORDS[: len(values)], values)


def test_large_files(tmp_path):
    words, values = [f"w{i}" for i in range(3000)], np.random.default_rng(0).normal(size=(3000, 100)).astype(np.float32)
    for binary in False, True:
        gm.WordVectors(words, values).save(tmp_path / "v", binary=binary)
        assert_same(gm.WordVectors.load(tmp_path / "v"), words, values)


def test_text_as_other_programs_save_it(tmp_path):
    (tmp_path / "v.txt").write_bytes("\ufeff2 2\r\né 1 -2.5e-1 \r\n\r\nb  3 4".encode())
    assert_same(gm.WordVectors.load(tmp_path / "v.txt"), ["é", "b"], [[1, -0.25], [3, 4]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"the 0.1 0.2\n", "first line"),
        (b"2 2\na 1 2\n", "promises 2"),
        (b"1 2\na 1 2\nb 3 4\n", "only 1"),
        (b"2 2\na 1 2\nb 3\n", "'b' has 1 numbers"),
        (b"1 2\na 1,5 2\n", "1,5"),
        (b"1 2\na \0\0\0\0\0", "middle"),
        (b"999999999999 999999\n", "damaged"),
    ],
)
def test_damaged_files_are_explained(tmp_path, content, message):
    (tmp_path / "v").write_bytes(content)
    with pytest.raises(gm.GristmillError, match=message):
        gm.WordVectors.load(tmp_path / "v")


@pytest.mark.parametrize("word", ["new york", "", "two\nlines"])
def test_a_word_that_the_formats_cannot_hold_is_refused(tmp_path, word):
    with pytest.raises(gm.GristmillError, match="cannot hold"):
        gm.WordVectors(["a", word], np.ones((2, 3))).save(tmp_path / "v.bin")
    assert not list(tmp_path.iterdir())


def test_similarities_are_gensims(vectors):
    theirs = vectors.to_gensim()
    assert vectors.similarity("the", "w1") == pytest.approx(theirs.similarity("the", "w1"), abs=1e-6)
    for query in ("the",), (["the", "w1"], ["w2"]), (vectors["w3"],):
        ours, expected = vectors.most_similar(*query), theirs.most_similar(*query)
        assert [word for word, _ in ours] == [word for word, _ in expected]
        assert dict(ours) == pytest.approx(dict(expected), abs=1e-6)
    assert len(vectors.most_similar("the", topn=1000)) == len(WORDS) - 1
    assert theirs.get_vecattr("the", "count") == len(WORDS)


def test_looking_words_up(vectors):
    assert ("the" in vectors, "The" in vectors, len(vectors)) == (True, False, len(WORDS))
    assert np.array_equal(vectors[["naïve", "the"]], vectors.vectors[[1, 0]])
    with pytest.raises(KeyError, match="'The' has no vector"):
        vectors["The"]
