"""Texts for the tests, and the plain Python that says what should become of them."""

import random
import string
import unicodedata
from collections import Counter

from hypothesis import strategies

AWKWARD = (
    "aAbZ09 \t\n\r\x0b\x1c\x1f\0\x7f.,'-$^éÉßİıΣσςʰ\u0301\u0345ẞKȺ\x85\xa0\u1680\u2003\u2028\u200b\u3000€—«。中😀𐐀"
)
texts = strategies.lists(strategies.text(AWKWARD, max_size=40) | strategies.text(max_size=90), max_size=8)


def is_mark(character):
    return character in string.punctuation or unicodedata.category(character).startswith(("P", "Sc", "Sm"))


def plain_split(text, split="whitespace", lowercase=False):
    text = text.lower() if lowercase else text
    if split == "punctuation":
        text = "".join(f" {character} " if is_mark(character) else character for character in text)
    return text.split()


def plain_counts(documents):
    counts = Counter(word for words in documents for word in words)
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))


def zipf_texts(count, words_each=50, seed=0):
    """With words of every length, and many that begin alike."""
    rng = random.Random(seed)

    def word():
        rank = int(rng.paretovariate(0.25))
        return ("", "w", "общий", "https://example.org/a/long/way/down/")[rank % 4] + f"{rank % 10**9:x}"

    return [" ".join(word() for _ in range(rng.randrange(2 * words_each))) for _ in range(count)]


def topical(count=600, topics=6, seed=0):
    """Each document draws on the words of one topic, such as c0 to c9."""
    rng = random.Random(seed)
    return [[f"{'abcdefgh'[i % topics]}{rng.randrange(10)}" for _ in range(20)] for i in range(count)]
