"""Pairs of our tokenizer and the reference library's, and the texts that tell them apart."""

import functools
import itertools
import json
import os
import random

import numpy as np
import pytest
import tokenizers

from gristmill import GristmillError
from gristmill.tokenizer import Tokenizer
from gristmill.tokenizer.definition import Definition
from gristmill.tokenizer.engine import Engine
from gristmill.tokenizer.probing import every_point, text_of

BERT = "google-bert/bert-base-uncased"
# Set this to try every code point, and the whole of the corpora, on every tokenizer.
EXHAUSTIVE = bool(os.environ.get("GRISTMILL_EXHAUSTIVE"))

# Each of these has tripped some tokenizer, or lies on one side of a rule.
ATOMS = [
    *"aAbeEsStTdmlrvxzKİıſßẞΣςÅéÉñǅǰΐﬁª²½™©…0179٣Ⅷ①",
    *" " * 12,
    *"\t\n\r\x0b\x0c\x1c\x1f\x85\xa0\u1680\u2003\u2028\u202f\u3000\u180e\u200b\u200c\u200d\u200e\ufeff\xad",
    *"\x00\x01\x7f\ufffd\ue000\U000e0001\U0010ffff\u0378",
    *"'''’`\"!.,-_/<>[]|#=@$^~¿—«、。，！≠;·▁Ġ",
    *"\u0301\u0308\u0323\u0327\u0338\u0345\u034f\u0653\u0654\u093c\u094d\u093f\u09be\u09c7\u0e33\u0f73\u3099\ufe0f\uff9e",
    *"\U0001d165\U0001d16d\U0001d15f\u1b44\u302e\u0600\u0d4e",
    *"中文一鿿㐀䷀豈\U00020000\U0002f800かがカｶー한글\u1100\u1161\u11a8яЖاوكकष\u0958ก😀👍🏽🇫🇷",
    *[
        "\r\n",
        "  ",
        "    ",
        "\n\n",
        " \n",
        "'s",
        "'S",
        "'t",
        "'re",
        "'VE",
        "'ll",
        "'Ll",
        "'d",
        "'m",
        "123",
        "4567",
        "##",
    ],
    *["the", " the", "The", "ing", "don't", "HTTPServer", "camelCase", "unaffable", "internationalization", "привет"],
    *[
        "\u200d©",
        "\u094d\u0958",
        "™\u0301",
        "\ufdfa",
        "\u0344",
        "\u212b",
        "\u1f82",
        "\u0307",
        "<unk>",
        "!\n/",
        "ǅ",
        "ʰ",
    ],
    *["a" * 15, "b" * 16, "ab" * 31, "a" * 99, "é" * 50, "x" * 129, "-" * 70, " " * 66, "1" * 67, "\u200b" * 40],
]
SHORT_ATOMS = [atom for atom in ATOMS if len(atom) < 12]


def ours_of(library):
    return Tokenizer(Definition("test", library.to_str(), {}))


@functools.cache
def load(name):
    try:
        return Tokenizer.from_pretrained(name)
    except GristmillError as error:
        if name.startswith(("answerdotai/", "HuggingFaceTB/")):  # Not every mirror of the Hub has these.
            pytest.skip(str(error))
        raise


def library_of(ours):
    """Built from the tokenizer.json alone."""
    library = tokenizers.Tokenizer.from_str(json.loads(ours.to_json())["tokenizer_json"])
    library.no_truncation()
    library.no_padding()
    return library


def runs_on_kernels(ours):
    return isinstance(ours._engine, Engine)


@functools.lru_cache(maxsize=1)
def _added_tokens(ours):
    return [token["content"] for token in json.loads(json.loads(ours.to_json())["tokenizer_json"])["added_tokens"]]


def tricky_texts(ours, count, seed=0, most_atoms=24, atoms=ATOMS):
    """Random strings of ATOMS, of the tokenizer's added tokens and their halves, and of any code point at all."""
    added = _added_tokens(ours)
    draw, points = random.Random(seed), every_point()
    texts = [""]
    while len(texts) < count:
        # Few atoms at a time, so that they meet in every order.
        pool = [" ", *draw.sample(atoms, draw.choice((3, 8, 40)))]
        pool += [chr(points[draw.randrange(draw.choice((0x3400, len(points))))]) for _ in range(draw.randrange(3))]
        for token in draw.sample(added, min(len(added), draw.randrange(4))):
            middle = draw.randrange(len(token))
            pool += [token, token.upper(), token[:middle], token[middle:]]
        texts += ["".join(draw.choices(pool, k=1 + size % most_atoms)) for size in range(len(texts), len(texts) + 20)]
    return texts[:count]


def code_points(every=False):
    """All of them, or else the first blocks, where most rules apply, and a sample of the rest."""
    return every_point() if every or EXHAUSTIVE else np.r_[every_point()[:0x3400], every_point()[0x3400::97]]


def each_in(template, points):
    """Texts that together hold the template with each code point in place of its "@"."""
    cases = [template.replace("@", character) for character in text_of(np.asarray(points))]
    return ["".join(cases[at : at + 500]) for at in range(0, len(cases), 500)]


def assert_same_ids(ours, texts, library=None, max_length=None):
    library = library or library_of(ours)
    wanted = [row.ids for row in library.encode_batch_fast(texts)]
    if max_length:
        lengths = [len(row) for row in wanted]
        library.enable_truncation(max_length)
        wanted = [row.ids for row in library.encode_batch_fast(texts)]
        library.no_truncation()
    rows = ours.encode_batch(texts, max_length=max_length)
    flat = [*itertools.chain.from_iterable(wanted)], [*map(len, wanted)]
    if (rows.values.tolist(), np.diff(rows.offsets).tolist()) != flat:
        wrong = [case for case in zip(texts, rows.tolist(), wanted, strict=True) if case[1] != case[2]]
        text, got, want = min(wrong, key=lambda case: len(case[0]))
        at = next((i for i, (a, b) in enumerate(zip(got, want, strict=False)) if a != b), min(len(got), len(want)))
        got, want = ([library.id_to_token(i) for i in ids[max(at - 4, 0) : at + 6]] for ids in (got, want))
        pytest.fail(f"{len(wrong)} texts differ. In {text[:300]!a}, near token {at}: {got!a} should be {want!a}")
    assert rows.truncated.tolist() == (
        [length > max_length for length in lengths] if max_length else [False] * len(texts)
    )


def assert_exact_on_tricky_texts(ours, count=3000, seed=0, library=None):
    """Short texts, long ones that span several windows, and both cut short."""
    assert runs_on_kernels(ours)
    library = library or library_of(ours)
    texts = tricky_texts(ours, count, seed)
    texts += ["".join(texts[first : first + 300]) for first in range(0, count // 3, 300)]
    assert_same_ids(ours, texts, library)
    assert_same_ids(ours, texts[-count // 2 :], library, max_length=3 + seed % 7)
