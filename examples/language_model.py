"""Language-model batches from a folder of small files: `python language_model.py corpus/ data/lm`."""

import sys

import gristmill as gm

source, folder = sys.argv[1:]
corpus = gm.read(source).tokenize(gm.Words(min_count=2, max_size=60_000)).build(folder)

tokens = 0
for inputs, targets in corpus.lm_batches(64, seq_len=72, format="torch"):
    assert inputs[0, 1] == targets[0, 0]  # The target is the next word.
    tokens += targets.numel()
print(f"An epoch of {tokens:,} tokens, from a vocabulary of {len(corpus.tokenizer.vocab):,}")
