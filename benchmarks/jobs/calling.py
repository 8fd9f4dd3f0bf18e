"""The whole call beside `transformers`, on the same options. Each is warmed with one word before the clock starts."""

import functools
import itertools
import random
import sys
import zlib

import numpy as np

from benchmarks import corpus
from benchmarks.harness import DATA, Job
from benchmarks.jobs.tokenizing import MODELS

BATCH = 1000  # What `datasets.map` hands a tokenizer.
PADDED = {"padding": "max_length", "truncation": True}
WINDOWS = {"max_length": 128, "stride": 32, "truncation": True, "return_overflowing_tokens": True}
CASES = {
    "pairs": (lambda texts: (texts, texts[::-1]), {**PADDED, "max_length": 256}),
    "stride": (lambda texts: (texts,), {**PADDED, **WINDOWS}),
    "offsets": (lambda texts: (texts,), {**PADDED, "max_length": 256, "return_offsets_mapping": True}),
}
DOCUMENTS, PEER_DOCUMENTS = 10_000, 2000
SAMPLE = DATA / "prose-sample.txt"


def draw_sample():
    if not SAMPLE.exists():
        SAMPLE.write_bytes("\n".join(random.Random(0).sample(corpus.documents("prose"), DOCUMENTS)).encode())


def ours():
    import gristmill

    return gristmill.Tokenizer.from_pretrained(MODELS["bert"])


def transformers():
    sys.modules["torch"] = None  # It would be imported and not used, and its objects would slow the garbage collector.
    import transformers

    return transformers.AutoTokenizer.from_pretrained(MODELS["bert"])


def checksum(inputs):
    return [zlib.crc32(np.asarray(inputs[name], np.int64)) for name in sorted(inputs)]


def calls(load, count, case, tensors, run):
    make_arguments, options = CASES[case]
    documents, tokenizer = SAMPLE.read_bytes().decode().split("\n"), load()
    run.share = count / DOCUMENTS
    call = functools.partial(tokenizer, return_tensors=tensors, **options)
    call(*make_arguments(["word"]))
    sums = []
    for first in range(0, count, BATCH):
        arguments = make_arguments(documents[first : first + BATCH])
        with run:
            inputs = call(*arguments)
        sums += checksum(inputs) if first < PEER_DOCUMENTS else []
        with run:
            del inputs
    return zlib.crc32(np.array(sums))


JOBS = [
    Job(
        f"call/{case}/{tensors or 'lists'}",
        functools.partial(calls, ours, DOCUMENTS, case, tensors),
        {"transformers": functools.partial(calls, transformers, PEER_DOCUMENTS, case, tensors)},
        prepare=draw_sample,
        amount=lambda: (DOCUMENTS, "samples"),
    )
    for case, tensors in itertools.product(CASES, ("np", None))
]
