"""word2vec from unsplit text, a document a line: `python word_vectors.py documents.txt vectors.bin WORD`."""

import sys

import gristmill as gm

source, target, word = sys.argv[1:]
vectors = gm.word2vec(source, tokenizer=gm.Words("punctuation", lowercase=True), vector_size=300, window=5)
vectors.save(target)
print(f"Nearest to {word}:", *(neighbour for neighbour, _ in vectors.most_similar(word, topn=5)))
