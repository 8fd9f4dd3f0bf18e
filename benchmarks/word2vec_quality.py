"""Score our vectors and gensim's at equal settings. Fails if a mean of ours is too far under gensim's.

gensim's scores are kept beside the corpus, since they take a quarter of an hour.
"""

import argparse
import json
import random
import re
import sys

import numpy as np

from benchmarks import corpus
from benchmarks.harness import DATA

TESTS = ("WordSim-353", "SimLex-999", "analogies")
SEEDS = (1, 2, 3)
TOLERANCE = 0.015
SMALL_SHARE = 10
# By corpus and `sg`. All other settings are the defaults, which are the same on both sides.
EPOCHS = {"whole": (3, 2), "small": (5, 5)}


def words_file(share=1):
    """The lower-cased words of prose.txt, with its lines shuffled; or the first of `share` equal parts of that."""
    path = DATA / f"prose-words-{share}.txt"
    if not path.exists():
        lines = [" ".join(re.findall(r"[^\W\d_]+", line.lower())) + "\n" for line in corpus.documents("prose")]
        random.Random(0).shuffle(lines)
        path.write_text("".join(lines[: len(lines) // share]), "utf-8")
    return path


def scores(keyed_vectors):
    from gensim.test.utils import datapath

    pairs = [keyed_vectors.evaluate_word_pairs(datapath(name))[1][0] for name in ("wordsim353.tsv", "simlex999.txt")]
    analogies = keyed_vectors.evaluate_word_analogies(datapath("questions-words.txt"), restrict_vocab=20_000)[0]
    return [float(score) for score in (*pairs, analogies)]


def gensim_scores(path, **settings):
    from gensim.models.word2vec import LineSentence, Word2Vec

    kept = DATA / "word2vec-quality" / f"{path.stem} {json.dumps(settings, sort_keys=True)}.json"
    if not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(json.dumps(scores(Word2Vec(LineSentence(path), workers=1, **settings).wv)))
    return json.loads(kept.read_text())


def our_scores(path, **settings):
    import gristmill as gm

    return scores(gm.word2vec(path, quiet=True, **settings).to_gensim())


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.word2vec_quality", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the cases whose names match this expression")
    pattern, good = parser.parse_args().pattern, True
    for size, share in ("whole", 1), ("small", SMALL_SHARE):
        for sg, model in enumerate(("CBOW", "skip-gram")):
            if re.search(pattern, f"{size} {model}"):
                runs = [{"sg": sg, "seed": seed, "epochs": EPOCHS[size][sg]} for seed in SEEDS]
                theirs = np.mean([gensim_scores(words_file(share), **run) for run in runs], axis=0)
                ours = np.mean([our_scores(words_file(share), **run) for run in runs], axis=0)
                for test, our_score, their_score in zip(TESTS, ours, theirs, strict=True):
                    print(f"{size} {model:10} {test:12} ours {our_score:.3f}  gensim {their_score:.3f}", flush=True)
                good &= bool((ours >= theirs - TOLERANCE).all())
    sys.exit(not good)


if __name__ == "__main__":
    main()
