"""Batches from 100 million short rows, sorted into 100 classes: 4.5 GB, which is too much to shuffle whole."""

import collections
import os

import numpy as np

from benchmarks.harness import Job
from benchmarks.jobs import feeding

FOLDER = feeding.FOLDER / "large"
ROWS, CLASSES = 100_000_000, 100


class Made:
    """A column whose rows are made as they are sliced."""

    def __init__(self, make):
        self.make = make

    def __len__(self):
        return ROWS

    def __array__(self):
        return self[:]

    def __getitem__(self, rows):
        return self.make(np.arange(*rows.indices(ROWS)))


def build():
    """The ids are those of the corpus, over and over."""
    import pyarrow as pa

    import gristmill as gm

    def ids(rows):
        offsets = np.append(0, (8 + rows * 2654435761 // 1024 % 21).cumsum())
        return pa.LargeListArray.from_arrays(offsets, feeding.mapped("text-ids")[: offsets[-1]])

    if not (FOLDER / "gristmill.json").exists():
        feeding.build_tokens("text")
        labels = Made(lambda rows: (rows * CLASSES // ROWS).astype(np.uint8))
        gm.from_data({"input_ids": Made(ids), "label": labels}).build(FOLDER, quiet=True)


def loader(*arguments, method="batches", **options):
    import gristmill as gm

    return getattr(gm.open(FOLDER), method)(*arguments, **options)


def shards():
    return sorted((FOLDER / "shards").iterdir())


def forget_pages():
    """Take the dataset's own files out of the page cache."""
    for shard in shards():
        with shard.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def first_batch(run, *arguments, resume=False, cold=False, **options):
    """The clock includes importing Gristmill and loading its kernels."""
    if cold:
        forget_pages()
    with run:
        batches = loader(*arguments, **options)
        if resume:
            batches.load_state_dict({**batches.state_dict(), "epoch": 7, "position": 87_654_321})
        running = iter(batches)
        next(running)
    running.close()


def one_epoch(run, cold=False):
    if cold:
        forget_pages()
    with run:
        collections.deque(loader(feeding.BATCH), 0)


def read_in_order(run):
    """What the disk can do, with no shuffle and no batches."""
    forget_pages()
    buffer = bytearray(1 << 20)
    with run:
        for shard in shards():
            with shard.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass


def epochs(run, count):
    batches = loader(1024)
    with run:
        for _ in range(count):
            collections.deque(batches, 0)


JOBS = [
    Job(
        "large-start",
        lambda run: first_batch(run, 64),
        {
            "ours, resuming": lambda run: first_batch(run, 64, resume=True),
            "ours, lm_batches": lambda run: first_batch(run, 32, 1024, method="lm_batches"),
            "ours, max_tokens": lambda run: first_batch(run, max_tokens=8192),
        },
        build,
    ),
    Job("large-cold-start", lambda run: first_batch(run, 64, resume=True, cold=True), prepare=build, warm_up=False),
    Job("large-cached", one_epoch, prepare=build, amount=lambda: (ROWS, "rows"), warm_up=False),
    Job(
        "large-cold",
        lambda run: one_epoch(run, cold=True),
        {"reading the files in order": read_in_order},
        build,
        amount=lambda: (ROWS, "rows"),
        warm_up=False,
    ),
    Job(
        "large-memory",
        lambda run: epochs(run, 3),
        {"ours, one epoch": lambda run: epochs(run, 1)},
        build,
        memory=True,
        warm_up=False,
    ),
]
