"""Whole builds, from a file on disk to synced shards, and the command's start-up."""

import functools
import os
import shutil
import subprocess
import sys
import time

import numpy as np

from benchmarks import corpus
from benchmarks.harness import DATA, Job
from benchmarks.jobs import tokenizing

SHORT_ROWS = 2_000_000
BUSY_ROWS = 300
PEER_ROWS = SHORT_ROWS // 4
NAP_SECONDS = 0.02


def joined(gigabytes=0):
    """The three corpora in one file. Sizes beyond that repeat them, and serve only to measure memory."""
    if not (target := DATA / f"joined-{gigabytes}.txt").exists():
        tokenizing.download("bert")
        with corpus.drafting(target) as draft, draft.open("wb") as file:
            while file.tell() <= gigabytes * 1e9:
                for name in corpus.CORPORA:
                    with corpus.path(name).open("rb") as text:
                        shutil.copyfileobj(text, file)
    return target


def one_word(run):
    (path := run.scratch / "word.txt").write_text("word")
    return path


def build_ours(run):
    import gristmill as gm

    tokenizer = tokenizing.ours("bert")
    gm.read(one_word(run)).tokenize(tokenizer).build()
    with run:
        dataset = gm.read(joined()).tokenize(tokenizer).build(run.scratch / "out")
    ids = dataset.to_arrow()["input_ids"].combine_chunks()
    return tokenizing.digest(ids.values, ids.offsets)


def build_nanotoken(run):
    """Its ids are narrowed to 16 bits, like ours, which is quicker than writing them as they are."""
    import nanotoken

    encode = tokenizing.peer("nanotoken", "bert").backend.encode_files
    encode(nanotoken.TextFileSource([str(one_word(run))], separator="\n"), add_special_tokens=True)
    with run:
        values, offsets = encode(nanotoken.TextFileSource([str(joined())], separator="\n"), add_special_tokens=True)
        with (run.scratch / "ids").open("wb") as file:
            file.write(values.astype(np.uint16))
            file.write(offsets)
            file.flush()
            os.fsync(file.fileno())
    return tokenizing.digest(values, offsets)


def gristmill(*arguments):
    subprocess.run([sys.executable, "-m", "gristmill", *arguments], check=True)


def build_command(source, run):
    gristmill("build", source, run.scratch / "out", "--tokenizer", tokenizing.tokenizer_file("bert"))


def large_build(gigabytes, run):
    with run:
        build_command(joined(gigabytes), run)


def show_help(run):
    with run:
        gristmill("--help")


def tiny_build(run):
    with run:
        build_command(one_word(run), run)


def short_rows():
    """Arrow streams of about 40 characters a row, which both libraries map."""
    import gristmill as gm

    if not (target := DATA / "short-rows").exists():
        text = " ".join(corpus.documents("prose") + corpus.documents("technical"))
        with corpus.drafting(target) as draft:
            gm.from_data([text[40 * i : 40 * i + 40] for i in range(SHORT_ROWS)]).build(draft)
    return target


def add_length(row):
    return {"length": len(row["text"].split())}


def map_ours(run):
    import gristmill as gm

    pipeline = gm.read(short_rows())
    with run:
        dataset = pipeline.map(add_length).build(run.scratch / "out")
    return tokenizing.digest(dataset.to_arrow()["length"][:PEER_ROWS])


def map_datasets(processes, run):
    import datasets

    rows = datasets.load_dataset(str(short_rows()), split="train", cache_dir=str(run.scratch))
    rows, run.share = rows.select(range(PEER_ROWS)), PEER_ROWS / SHORT_ROWS
    with run:
        rows = rows.map(add_length, num_proc=processes, writer_batch_size=10_000)
    return tokenizing.digest(rows.data["length"])


def spin(row):
    return {"sum": sum(i * row["n"] % 7 for i in range(1_500_000))}


def busy_map(workers, run):
    import gristmill as gm

    pipeline = gm.from_data({"n": range(BUSY_ROWS)}).map(spin)
    with run:
        dataset = pipeline.build(run.scratch / "out", workers=workers)
    return tokenizing.digest(dataset.to_arrow()["sum"])


def work_redone(run):
    """Reports the seconds of finished calls that each of two workers repeats after a kill at a random moment."""
    log = run.scratch / "calls"
    script = f"""
import time, gristmill as gm
def nap(row):
    time.sleep({NAP_SECONDS})
    with open({str(log)!r}, "a") as file:
        print(row["n"], file=file)
    return {{}}
gm.from_data({{"n": range(600)}}).map(nap).build({str(run.scratch / "out")!r}, workers=2)
"""
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        time.sleep(np.random.uniform(2, 5))
        process.kill()
    subprocess.run([sys.executable, "-c", script], check=True)
    calls = log.read_text().split()
    run.seconds = (len(calls) - len(set(calls))) * NAP_SECONDS / 2


def size_of(gigabytes):
    return lambda: (joined(gigabytes).stat().st_size / 1e6, "MB")


bind = functools.partial
JOBS = [
    Job("build/corpora", build_ours, {"nanotoken": build_nanotoken}, joined, amount=size_of(0)),
    *(
        Job(f"build/{n}GB", bind(large_build, n), {}, bind(joined, n), amount=size_of(n), memory=True, warm_up=n == 1)
        for n in (1, 10)
    ),
    Job("start/help", show_help),
    Job("start/tiny-build", tiny_build, prepare=bind(tokenizing.download, "bert")),
    Job(
        "map/trivial",
        map_ours,
        {f"datasets, num_proc={n}": bind(map_datasets, n) for n in (None, os.cpu_count())},
        short_rows,
        amount=lambda: (SHORT_ROWS, "rows"),
    ),
    Job("map/busy", bind(busy_map, 2), {"gristmill, 1 worker": bind(busy_map, 1)}, warm_up=False),
    Job("map/redone-after-kill", work_redone, warm_up=False),
]
