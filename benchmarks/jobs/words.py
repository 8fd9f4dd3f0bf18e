"""Counting words, word2vec from text to vectors, and a word-level language model's start on tiny files."""

import collections
import functools
import os
from pathlib import Path

import numpy as np

from benchmarks import corpus
from benchmarks.harness import Job
from benchmarks.word2vec_quality import words_file

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
TINY_FILES = 1_500_000
# Each of gensim's epochs takes as long as the next, so a few are timed and scaled up. Its vocabulary is not scaled.
EPOCHS = 5
GENSIM_EPOCHS = int(os.environ.get("GENSIM_EPOCHS", EPOCHS))


def digest(words, total, commonest):
    return [int(words), int(total), int(commonest)]


def our_counts(name, in_memory, run):
    import gristmill as gm

    source = corpus.documents(name) if in_memory else corpus.path(name)
    gm.count_words(["Load the kernels."] if in_memory else Path(__file__).parents[2] / "LICENSE", quiet=True)
    with run:
        counts = gm.count_words(source, quiet=True)
    return digest(len(counts), counts.total(), counts.most_common(1)[0][1])


def gensim_counts(name, in_memory, run):
    from gensim.models import Word2Vec

    model = Word2Vec(vector_size=1, min_count=1, workers=CORES)
    texts = corpus.documents(name) if in_memory else None
    with run:
        if in_memory:
            model.build_vocab(text.split() for text in texts)
        else:
            model.build_vocab(corpus_file=str(corpus.path(name)))
    return digest(len(model.wv), model.corpus_total_words, model.wv.expandos["count"][0])


def polars_counts(name, in_memory, run):
    import polars as pl

    frame = pl.LazyFrame({"text": corpus.documents(name)}) if in_memory else None
    with run:
        if not in_memory:
            frame = pl.scan_lines(corpus.path(name), name="text")
        words = frame.select(pl.col("text").str.split(" ").explode()).filter(pl.col("text") != "")
        counts = words.group_by("text").len().sort("len", "text", descending=[True, False]).collect(engine="streaming")
    return digest(len(counts), counts["len"].sum(), counts["len"][0])


def duckdb_counts(name, in_memory, run):
    import duckdb
    import pyarrow as pa

    connection = duckdb.connect()
    if in_memory:
        batches = pa.table({"text": corpus.documents(name)}).to_batches(1024)
        connection.register("lines", pa.Table.from_batches(batches))
    else:
        options = "columns = {text: VARCHAR}, delim = E'\\x01', quote = '', escape = '', header = false"
        connection.sql(f"FROM read_csv('{corpus.path(name)}', {options}, auto_detect = false)").create_view("lines")
    with run:
        counts = connection.sql(
            "SELECT word, count(*) AS n FROM (SELECT unnest(string_split(text, ' ')) AS word FROM lines) "
            "WHERE word != '' GROUP BY word ORDER BY n DESC, word"
        ).to_arrow_table()["n"]
    return digest(len(counts), counts.to_numpy().sum(), counts[0].as_py())


def compile_word2vec(sg, size):
    import gristmill as gm

    gm.word2vec(words_file(), sg=sg, vector_size=size, epochs=1, sample=1e-9, quiet=True)


def our_vectors(sg, size, run):
    import gristmill as gm

    with run:
        vectors = gm.word2vec(words_file(), sg=sg, vector_size=size, epochs=EPOCHS, quiet=True)
    return list(vectors.vectors.shape)


def gensim_vectors(sg, size, run):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from gensim.models import Word2Vec

    model, path = Word2Vec(sg=sg, vector_size=size, workers=CORES), str(words_file())
    with run:
        model.build_vocab(corpus_file=path)
    vocabulary = run.seconds
    with run:
        model.train(corpus_file=path, total_words=model.corpus_total_words, epochs=GENSIM_EPOCHS)
    run.share = run.seconds / (vocabulary + (run.seconds - vocabulary) * EPOCHS / GENSIM_EPOCHS)
    return list(model.wv.vectors.shape)


def our_language_model(files, run):
    import gristmill as gm

    with run:
        words = gm.Words(min_count=2, max_size=60_000)
        dataset = gm.read(corpus.tiny_files(files)).tokenize(words).build(run.scratch / "lm", quiet=True)
        x, _ = next(iter(dataset.lm_batches(64, seq_len=72)))
    return [dataset.num_tokens, list(x.shape), dataset.tokenizer.vocab[::1000]]


def plain_language_model(files, run):
    with run:
        documents, counts = [], collections.Counter()
        for folder, _, names in os.walk(corpus.tiny_files(files)):
            for name in sorted(names):
                with open(os.path.join(folder, name), encoding="utf-8") as file:
                    documents.append(words := file.read().split())
                counts.update(words)
        ranked = sorted((-count, word) for word, count in counts.items() if count >= 2)
        vocab = ["<unk>", "<pad>", "<bos>", *(word for _, word in ranked)][:60_000]
        id_of = {word: index for index, word in enumerate(vocab)}.get
        ids = np.fromiter((id_of(word, 0) for words in documents for word in ("<bos>", *words)), np.uint16)
        starts = np.random.default_rng(0).integers(len(ids) - 73, size=64)
        x = ids[starts[:, None] + np.arange(72)].astype(np.int64)
    return [len(ids), list(x.shape), vocab[::1000]]


def counting_job(name, in_memory):
    peers = {"gensim build_vocab": gensim_counts, "Polars": polars_counts, "DuckDB": duckdb_counts}
    return Job(
        f"count words: {name}, from {'a list' if in_memory else 'a file'}",
        functools.partial(our_counts, name, in_memory),
        {peer: functools.partial(count, name, in_memory) for peer, count in peers.items()},
        # Polars and DuckDB are quickest when they split at U+0020 alone, which misses the odd no-break space.
        agree=lambda ours, theirs: np.allclose(ours, theirs, rtol=0.01),
        amount=functools.partial(corpus.megabytes, name),
    )


JOBS = [
    *(counting_job(name, in_memory) for name in corpus.CORPORA for in_memory in (False, True)),
    *(
        Job(
            f"word2vec: {model}, {size} dimensions",
            functools.partial(our_vectors, sg, size),
            {"gensim corpus_file": functools.partial(gensim_vectors, sg, size)},
            prepare=functools.partial(compile_word2vec, sg, size),
            warm_up=False,
        )
        for sg, model in enumerate(("CBOW", "skip-gram"))
        for size in (100, 300)
    ),
    *(
        Job(
            f"words: {files:,} tiny files to a language-model batch",
            functools.partial(our_language_model, files),
            {"Python with a Counter": functools.partial(plain_language_model, files)},
            prepare=functools.partial(corpus.tiny_files, files),
            memory=True,
        )
        for files in (60_000, 300_000, TINY_FILES)
    ),
]
