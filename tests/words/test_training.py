import bz2
import pickle
import signal
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, strategies

import gristmill as gm
from gristmill.embeddings import model
from gristmill.embeddings.sampling import choose_words, negative, new_sampler
from gristmill.embeddings.stored import StoredWords
from tests.support import command, python
from tests.words.texts import plain_counts, topical

LISTS = topical()
TEXTS = [" ".join(words) for words in LISTS]
SMALL = {"vector_size": 20, "workers": 1, "quiet": True, "epochs": 2, "sample": 0}


def trained(corpus=LISTS, **options):
    return gm.word2vec(corpus, **SMALL | options)


@pytest.fixture(scope="module")
def usual():
    return trained()


@pytest.mark.parametrize("sg", [0, 1])
@pytest.mark.parametrize(
    "options",
    [
        {"workers": 2},
        {"workers": 4, "negative": 7},
        {"workers": 5},
        {"negative": 1, "sample": 0.005},
        {"negative": 12, "window": 10**12},
    ],
)
def test_words_of_one_topic_come_together(sg, options):
    vectors = trained(sg=sg, epochs=8, **options)
    assert [*zip(vectors.words, vectors.counts, strict=True)] == plain_counts(LISTS)
    assert vectors.vectors.shape == (60, 20)
    for word in vectors:
        assert {other[0] for other, _ in vectors.most_similar(word, topn=9)} == {word[0]}
    assert len(vectors.losses) == 8
    assert vectors.losses[-1] < 0.8 * (options.get("negative", 5) + 1) * np.log(2)  # Where an untrained model's is.


def test_one_worker_repeats_exactly_and_the_seed_matters(usual):
    again = trained()
    assert again.losses[1] < again.losses[0]
    assert (again.vectors.tobytes(), again.losses) == (usual.vectors.tobytes(), usual.losses)
    assert not np.allclose(trained(seed=2).vectors, usual.vectors)


def test_every_form_of_corpus_trains_alike(usual, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(TEXTS))
    (tmp_path / "a.txt.bz2").write_bytes(bz2.compress("\n".join(TEXTS).encode()))
    batches = (LISTS[start : start + 7] for start in range(0, len(LISTS), 7))
    ids = gm.from_data(TEXTS).tokenize(gm.Words(start=None)).build(tmp_path / "ids", quiet=True)
    for corpus in TEXTS, iter(TEXTS), batches, tmp_path / "a.txt", tmp_path / "a.txt.bz2", ids, tmp_path / "ids":
        assert np.array_equal(trained(corpus).vectors, usual.vectors)
    shouted = [text.upper() for text in TEXTS]
    assert np.array_equal(trained(shouted, tokenizer=gm.Words(lowercase=True)).vectors, usual.vectors)


def test_a_split_trains_on_its_own_rows_alone():
    documents = [f"only{i} only{i} both" for i in range(50)]
    train, _ = gm.from_data(documents).tokenize(gm.Words()).build(quiet=True).split(0.3)
    expected = plain_counts(documents[train.origin(i).record].split() for i in range(len(train)))
    vectors = trained(train, min_count=1)
    assert [*zip(vectors.words, vectors.counts, strict=True)] == expected == plain_counts(train.sentences())


@pytest.mark.parametrize("sg", [0, 1])
def test_every_word_is_trained_once_an_epoch(sg):
    lengths = [10_010, 2, 0, 1, 3000, 7, 1025]
    dataset = gm.from_data([" ".join(f"w{i % 97}" for i in range(n)) for n in lengths]).tokenize(gm.Words())
    settings = model.Settings(20, 1, 1, sg, 5, 0, 0.025, 0, 0.75, 1, 1)
    predictions = model.Model(StoredWords(dataset.build(quiet=True)._view), settings).train_epoch(lambda _: None)
    assert predictions == sum(2 * (n - 1) if sg else n for n in lengths if n > 1)


@given(strategies.lists(strategies.integers(0, 30), min_size=1), strategies.integers(1, 4), strategies.integers(1, 40))
def test_contexts_do_not_depend_on_where_tasks_are_cut(lengths, window, size):
    edges = np.cumsum([0, *lengths])
    values = np.arange(edges[-1], dtype=np.uint16)
    sampler = new_sampler(
        len(values) + 1, np.arange(len(values) + 1), np.ones(len(values) + 1), 0.3 / (len(values) + 1), 1
    )

    def contexts(size):
        for first in range(0, edges[-1], size):
            rows, lows, highs = np.zeros((3, size + 2 * window + 1), np.int32)
            task = int(edges.searchsorted(first, "right")) - 1, first, int(min(first + size, edges[-1]))
            start, stop, _ = choose_words(sampler, 5, window, values, edges[:-1], edges, task, rows, lows, highs)
            yield from ((rows[i], rows[lows[i] : highs[i]].tolist()) for i in range(start, stop))

    whole = list(contexts(len(values) + 1))
    assert list(contexts(size)) == whole
    for word, context in whole:
        assert word in context
        assert len(context) <= 2 * window + 1
        assert len(set(edges.searchsorted(context, "right"))) == 1


def test_sampling_follows_gensims_formulas():
    counts = np.array([100_000, 3000, 500, 40, 5])
    sampler = new_sampler(5, np.arange(5), counts, 1e-3, 0.75)
    threshold = 1e-3 * counts.sum()
    kept = np.minimum(1, np.sqrt(threshold / counts) + threshold / counts)
    values = np.tile(np.arange(5, dtype=np.uint16), 20_000)
    edges, (rows, lows, highs) = np.array([0, len(values)]), np.zeros((3, len(values) + 9), np.int32)
    _, stop, _ = choose_words(sampler, 1, 4, values, edges[:-1], edges, (0, 0, len(values)), rows, lows, highs)
    assert np.bincount(rows[:stop]) / 20_000 == pytest.approx(kept, abs=0.01)
    assert np.bincount((highs - np.arange(len(highs)) - 1)[: stop - 4]) / stop == pytest.approx(
        [0] + [0.25] * 4, abs=0.01
    )
    drawn = Counter(
        negative(sampler.aliases, bits)
        for bits in np.random.default_rng(0).integers(2**64, size=40_000, dtype=np.uint64)
    )
    assert [drawn[row] / 40_000 for row in range(5)] == pytest.approx(counts**0.75 / sum(counts**0.75), abs=0.004)


@pytest.mark.parametrize(("sg", "size"), [(0, 20), (1, 20), (0, 400)])
def test_an_epoch_follows_the_gradient(sg, size):
    """With a small rate the order of the updates hardly matters, so plain NumPy can sum them."""
    dataset = gm.from_data(LISTS[:3]).tokenize(gm.Words()).build(quiet=True)
    rate, negatives = 1e-4, 7
    trainee = model.Model(
        StoredWords(dataset._view), model.Settings(size, 3, 1, sg, negatives, 0, rate, rate, 0.75, 1, 1)
    )
    trainee.weights[:, :size] = np.random.default_rng(0).normal(0, size**-0.25, (len(trainee.weights), size))
    before, work, layout = trainee.weights.astype(np.float64), trainee._works[-1], trainee._layout
    predictions = trainee.train_epoch(lambda _: None)
    change, loss = np.zeros_like(before), 0
    for i in range(60):
        context = [work.rows[j] for j in range(work.lows[i], work.highs[i]) if j != i]
        target, record = work.rows[i] + 1, i // layout.positions * layout.size
        outputs = [target, *(row for row in work.records[record : record + negatives] if row != target)]
        for inputs in [[word] for word in context] if sg else [context]:
            hidden = before[inputs].mean(axis=0)
            for output in outputs:
                sign = 1 if output == target else -1
                margin = np.clip(sign * hidden @ before[output], -6, 6)
                step, loss = sign * rate * (abs(margin) < 6) / (1 + np.exp(margin)), loss + np.log1p(np.exp(-margin))
                change[output] += step * hidden
                np.add.at(change, inputs, step * before[output])
    assert np.abs(trainee.weights - before - change).max() < 0.01 * np.abs(change).max()
    assert trainee.losses[0] == pytest.approx(loss / predictions, rel=0.01)


KILLED_IN_THIRD_EPOCH = """
import os, signal, sys
from gristmill.embeddings.model import Model
from tests.words.test_training import trained

train = Model._train
Model._train = lambda self, *task: os.kill(os.getpid(), signal.SIGKILL) if self.losses[1:] else train(self, *task)
trained(epochs=4, checkpoint=sys.argv[1])
"""


def test_killed_training_resumes(tmp_path, capsys):
    assert python("-c", KILLED_IN_THIRD_EPOCH, tmp_path).returncode == -signal.SIGKILL
    resumed, whole = trained(epochs=4, checkpoint=tmp_path, quiet=False), trained(epochs=4)
    said = capsys.readouterr().err
    assert ("Resuming after epoch 2 of 4" in said, "Epoch 2" in said, "Epoch 4 of 4: loss" in said) == (
        True,
        False,
        True,
    )
    assert (resumed.vectors.tobytes(), resumed.losses) == (whole.vectors.tobytes(), whole.losses)
    with pytest.raises(gm.GristmillError, match="made with window=5"):
        trained(epochs=4, checkpoint=tmp_path, window=2)
    with pytest.raises(gm.GristmillError, match="made with another corpus"):
        trained(LISTS[::-1], epochs=4, checkpoint=tmp_path)
    assert np.array_equal(trained(epochs=4, checkpoint=tmp_path, workers=2).vectors, whole.vectors)
    (tmp_path / "word2vec.npz").write_bytes((tmp_path / "word2vec.npz").read_bytes()[:-100])
    with pytest.raises(gm.GristmillError, match="damaged"):
        trained(epochs=4, checkpoint=tmp_path)


@pytest.mark.parametrize(
    ("corpus", "options", "message"),
    [
        (["a b c"], {}, "no word occurs min_count=5"),
        ([], {}, "has no words"),
        (iter([]), {}, "has no words"),
        (["", " "], {}, "has no words"),
        (["a", "b"] * 9, {}, "nothing to learn"),
        (LISTS, {"sample": 1e-30}, "nothing to learn"),
        ([TEXTS[:5], TEXTS[5:]], {}, "whole sentences"),
        (LISTS, {"negative": 0}, "at least 1"),
        (LISTS, {"alpha": float("nan")}, "alpha must be"),
        (LISTS, {"tokenizer": str.split}, "split=function"),
    ],
)
def test_never_an_untrained_model(corpus, options, message):
    with pytest.raises(gm.GristmillError, match=message):
        trained(corpus, **options)


def test_the_command(usual, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(TEXTS).upper())
    options = "--vector-size=20", "--workers=1", "--epochs=2", "--sample=0", "--lowercase"
    done = command("word2vec", tmp_path / "a.txt", tmp_path / "out.bin", *options)
    assert "Trained 60 vectors on 12,000 words" in done.stderr
    assert np.array_equal(gm.WordVectors.load(tmp_path / "out.bin").vectors, usual.vectors)
    assert "--overwrite" in command("word2vec", tmp_path / "a.txt", tmp_path / "out.bin").stderr


def test_sentences_drop_nothing_that_gensim_would():
    long = [f"w{i % 50}" for i in range(20_010)]
    dataset = gm.from_data(["w1 rare w2", "", " ".join(long)]).tokenize(gm.Words(min_count=2)).build(quiet=True)
    sentences = dataset.sentences()
    expected = [["w1", "w2"], [], long[:10_000], long[10_000:20_000], long[20_000:]]
    assert list(sentences) == list(sentences) == list(pickle.loads(pickle.dumps(sentences))) == expected
    assert len(sentences) == 5
    with pytest.raises(gm.GristmillError, match="no word ids"):
        gm.from_data(["a"]).build(quiet=True).sentences()


def test_gensim_trains_on_our_counts():
    from gensim.models import Word2Vec

    dataset = gm.from_data(TEXTS).tokenize(gm.Words()).build(quiet=True)
    theirs = Word2Vec(vector_size=20, sample=0, workers=1)
    theirs.build_vocab_from_freq(dataset.tokenizer.counts)
    assert theirs.train(dataset.sentences(), total_words=dataset.tokenizer.counts.total(), epochs=2) == (24_000, 24_000)
    assert theirs.wv.most_similar("c3")[0][0][0] == "c"
