"""`gm.word2vec`."""

import contextlib
import os
import time
from typing import Any

from gristmill.embeddings.checkpoint import Checkpoint
from gristmill.embeddings.corpus import plain_words, tokenized, word_ids
from gristmill.embeddings.model import Model, Settings
from gristmill.embeddings.stored import StoredWords
from gristmill.embeddings.vectors import WordVectors
from gristmill.errors import check_count
from gristmill.native.threads import thread_count, thread_limit
from gristmill.runner.reporter import Reporter, duration_text
from gristmill.tokenizer.words import Words

MOST_EPOCH_LINES = 20


def word2vec(
    corpus: Any,
    *,
    vector_size: int = 100,
    window: int = 5,
    min_count: int = 5,
    sg: int = 0,
    negative: int = 5,
    sample: float = 1e-3,
    alpha: float = 0.025,
    min_alpha: float = 1e-4,
    ns_exponent: float = 0.75,
    epochs: int = 5,
    seed: int = 1,
    workers: int | None = None,
    tokenizer: Words | None = None,
    column: str = "text",
    checkpoint: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> WordVectors:
    """Train word vectors with negative sampling: CBOW, or skip-gram with `sg=1`. The parameters are gensim's.

    Args:
        corpus: A path; texts, lists of words, or batches of such lists, in any iterable; a pipeline; or a dataset.
            It is read once.
        workers: All cores by default. With one, the same call gives the same vectors.
        tokenizer: A `gm.Words` that sets the splitting and the letter case. By default, as `str.split`.
        column: The column of a table that holds the documents.
        checkpoint: A folder. The same call resumes from the last epoch that was finished there.
    """
    settings = Settings(
        vector_size, window, min_count, sg, negative, sample, alpha, min_alpha, ns_exponent, epochs, seed
    )
    words = plain_words(tokenizer, settings.min_count)
    workers = None if workers is None else check_count("workers", workers)
    saved, start = None if checkpoint is None else Checkpoint(checkpoint), time.monotonic()
    reporter = Reporter(quiet=quiet)
    with saved.held() if saved else contextlib.nullcontext(), thread_limit(workers or thread_count()):
        build: dict[str, Any] = {"path": saved and saved.dataset, "workers": workers, "quiet": quiet}
        view = word_ids(corpus, tokenizer, **build)
        if view is None:
            view = tokenized(corpus, words, column, **build)
        model = Model(StoredWords(view), settings)
        if saved:
            saved.restore(model, view, settings)
        if model.losses:
            reporter.say(f"Resuming after epoch {len(model.losses)} of {epochs}.")
        _train(model, settings.epochs, reporter, saved)
    model.check_trained()
    took = duration_text(time.monotonic() - start)
    reporter.say(f"Trained {len(model.words):,} vectors on {model.counts.sum():,} words in {took}.")
    return WordVectors(model.words.to_pylist(), model.vectors(), counts=model.counts, losses=model.losses)


def _train(model: Model, epochs: int, reporter: Reporter, saved: Checkpoint | None) -> None:
    with reporter.bar("word2vec", epochs * model.total, "words") as advance:
        advance(len(model.losses) * model.total, True)
        for epoch in range(len(model.losses) + 1, epochs + 1):
            model.train_epoch(lambda words: advance(words, False))
            if saved:
                saved.save(model)
            if (epochs - epoch) % -(-epochs // MOST_EPOCH_LINES) == 0:
                reporter.say(f"Epoch {epoch} of {epochs}: loss {model.losses[-1]:.4f}")
