"""Compare our kernels with `tokenizers` on random strings, with every array access checked.

python -m tests.tokenizer.fuzz --strings 10_000_000
"""

import argparse
import ctypes
import gc
import itertools
import mmap
import os
import random

os.environ["NUMBA_BOUNDSCHECK"] = "1"

import pyarrow as pa

from tests.tokenizer.reference import SHORT_ATOMS, assert_same_ids, library_of, runs_on_kernels, tricky_texts
from tests.tokenizer.variants import VARIANTS

ROUND = 20_000


def fenced(data):
    """An Arrow string between two pages that may not be read, touching both if it fills its own page."""
    page = mmap.PAGESIZE
    memory = mmap.mmap(-1, 3 * page)
    memory[2 * page - len(data) : 2 * page] = data
    buffer = pa.py_buffer(memory)
    for fence in 0, 2 * page:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(buffer.address + fence), page, 0) == 0
    offsets = pa.array([2 * page - len(data), 2 * page], pa.int64()).buffers()[1]
    return pa.LargeStringArray.from_buffers(1, offsets, buffer)


def survive_invalid_utf8(ours, seed):
    draw = random.Random(seed)
    for size in [*range(1, 140, 3), mmap.PAGESIZE]:
        noise = bytes(draw.choices(b" a'[<\x00\x80\xbf\xc3\xcc\xe2\xe4\xe5\xed\xf0\xf4\xff", k=size))
        assert ours.encode_batch(fenced(noise)).values.max(initial=0) < len(ours)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(VARIANTS), help=", ".join(VARIANTS))
    parser.add_argument("--strings", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    gc.disable()  # Its passes over the lists of ids take longer than the tokenizing.
    share = -(-options.strings // len(options.names))
    for name in options.names:
        ours = VARIANTS[name]()
        library = library_of(ours)
        assert runs_on_kernels(ours)
        for seed, done in zip(itertools.count(options.seed), range(0, share, ROUND)):
            survive_invalid_utf8(ours, seed)
            # Most are short, since the reference's time goes by the byte.
            count = min(ROUND, share - done)
            texts = tricky_texts(ours, count - count // 40, f"short {seed}", most_atoms=6, atoms=SHORT_ATOMS)
            texts += tricky_texts(ours, count // 40, seed)
            texts += ["".join(texts[:700]), *["ab" * 20_000] * (done == 0)]
            assert_same_ids(ours, texts, library)
            assert_same_ids(ours, texts[-100:], library, max_length=3 + seed % 9)
        print(f"{name}: {share:,} strings agree", flush=True)


if __name__ == "__main__":
    main()
