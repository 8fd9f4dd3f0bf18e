"""The scripts of examples/ at full scale, whole, for time and peak memory. There is no peer, so text may repeat."""

import csv
import functools
import itertools
import subprocess
import sys

import numpy as np

from benchmarks import corpus
from benchmarks.harness import DATA, ROOT, Job
from benchmarks.jobs import sampling

ROWS = 2_300_000
SIGNALS = sampling.Case("contiguous", 250, 1_000_000)


def write_table(target, rows):
    with target.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return target


def comments(texts, count):
    yield "id", "comment"
    yield from zip(range(count), itertools.cycle(texts))


def flowers(count):
    """Three made-up species, each with its own typical measures."""
    rng = np.random.default_rng(0)
    species = rng.integers(3, size=count)
    measures = (np.array([[5, 3.5, 1.5, 0.3], [6, 2.8, 4.2, 1.3], [6.5, 3, 5.6, 2.1]])[species]).T
    noisy = (measures + rng.normal(0, 0.2, measures.shape)).round(1).tolist()
    return zip(*noisy, np.array(["small", "medium", "large"])[species].tolist(), strict=True)


def catalogue(paths):
    yield "path", "weight", "category"
    yield from ((path, 1 + number % 3, "abc"[number % 3]) for number, path in enumerate(paths))


def table(name, make_rows):
    if not (target := DATA / name).exists():
        with corpus.drafting(target) as draft:
            write_table(draft, make_rows())
    return target


def signals():
    sampling.make_signals(SIGNALS)
    return table("signals.csv", lambda: catalogue(SIGNALS.paths()))


def run_example(name, source, arguments, run):
    command = [sys.executable, ROOT / "examples" / f"{name}.py", source(), *arguments]
    with run:
        subprocess.run(command, cwd=run.scratch, check=True)


def example(name, source, *arguments):
    contender = functools.partial(run_example, name, source, arguments)
    return Job(f"example/{name}", contender, prepare=source, memory=True, warm_up=False)


JOBS = [
    example("bert_comments", lambda: table("comments.csv", lambda: comments(corpus.documents("prose"), ROWS)), "out"),
    example("language_model", lambda: corpus.tiny_files(1_500_000), "out"),
    example("word_vectors", lambda: corpus.path("prose"), "vectors.bin", "king"),
    example("hdf5_windows", signals, str(SIGNALS.draws), "out"),
    example("minibatches", lambda: table("flowers.csv", lambda: flowers(ROWS))),
]
