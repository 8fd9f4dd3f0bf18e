"""The GPU path. There are jobs only when `make test-gpu` has named a tokenizer and a corpus."""

import functools
import os
import zlib
from pathlib import Path

import numpy as np

from benchmarks.harness import Job

TOKENIZER, CORPUS = (os.environ.get(f"GRISTMILL_GPU_{name}") for name in ("TOKENIZER", "CORPUS"))
PADDED = {"max_length": 256, "truncation": True, "padding": "max_length", "return_tensors": "pt"}
CORES = [cores for cores in (1, 2, 4, 8, 16) if cores <= (os.cpu_count() or 1)]


def documents():
    import pyarrow as pa

    return pa.array(Path(CORPUS).read_bytes().split(b"\n"), pa.large_string())


def load(device):
    import gristmill

    return gristmill.Tokenizer.from_pretrained(TOKENIZER, device=device)


def resident_on_gpu(run):
    """Only the kernels are timed: each chunk is on the device before the clock starts, and its ids stay there."""
    from gristmill.tokenizer.cuda.device import open_gpu
    from gristmill.tokenizer.cuda.reading import Reading, reader_of
    from gristmill.tokenizer.cuda.staging import chunks_of
    from gristmill.tokenizer.cutting import NO_LIMIT
    from gristmill.tokenizer.ragged import id_type
    from gristmill.tokenizer.texts import as_texts

    tokenizer, texts = load("cuda"), as_texts(documents())
    tokenizer.encode_batch(texts.owner[0])  # The buffers reach their size.
    gpu, tables = open_gpu(tokenizer.device), tokenizer._engine.tables
    with gpu.session():
        reader, store = reader_of(gpu), Reading(gpu, texts.spans, NO_LIMIT, id_type(len(tokenizer))).store
        rows = np.flatnonzero(texts.spans[:, 1])
        for pieces, owners in chunks_of(texts.spans[rows], rows, tables.cuts):
            chunk = next(reader.slots).upload(pieces, owners, tables.growth)
            gpu.compute.synchronize()
            with run:
                reader.encode(reader.model(tables), *chunk, store)
                gpu.compute.synchronize()
        return zlib.crc32(gpu.download(store.counts))


def whole_on_cpu(cores, run):
    from gristmill.native.threads import thread_limit

    tokenizer, texts = load("cpu"), documents()
    tokenizer.encode_batch("word")
    with thread_limit(cores), run:
        ids = tokenizer.encode_batch(texts, add_special_tokens=False)
    return zlib.crc32(np.diff(ids.offsets))


def tensors(device, cores, run):
    """The second half of the documents is timed, after the first has warmed the buffers, the cache and torch."""
    import torch

    from gristmill.native.threads import thread_limit

    tokenizer, texts = load(device), documents()
    with thread_limit(cores):
        tokenizer(texts[: len(texts) // 2], **PADDED).to("cuda")
        torch.cuda.synchronize()
        with run:
            inputs = tokenizer(texts[len(texts) // 2 :], **PADDED).to("cuda")
            torch.cuda.synchronize()
    return [zlib.crc32(tensor.cpu().numpy()) for tensor in inputs.values()]


def megabytes(share):
    return lambda: (share * os.path.getsize(CORPUS) / 1e6, "MB")


def jobs():
    whole = {f"our CPU path, {cores} cores": functools.partial(whole_on_cpu, cores) for cores in CORES}
    padded = {f"our CPU path, {cores} cores": functools.partial(tensors, "cpu", cores) for cores in CORES}
    return [
        Job("gpu/device-text-to-ids", resident_on_gpu, whole, amount=megabytes(1)),
        Job("gpu/arrow-to-tensors", functools.partial(tensors, "cuda", CORES[-1]), padded, amount=megabytes(0.5)),
    ]


JOBS = jobs() if TOKENIZER and CORPUS else []
