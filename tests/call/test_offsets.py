import itertools
import random

import pyarrow as pa
import pytest
from tokenizers import AddedToken

from tests.tokenizer.reference import BERT, each_in, library_of, load, ours_of, tricky_texts
from tests.tokenizer.variants import VARIANTS


def assert_same_places(ours, texts, given=None, **options):
    """Returns the share of texts that needed the library."""
    inputs, library = ours(texts if given is None else given, return_offsets_mapping=True, **options), library_of(ours)
    if options:
        library.enable_truncation(**options)
    for row, wanted in enumerate(library.encode_batch(texts)):
        assert inputs["offset_mapping"][row] == wanted.offsets, ascii(texts[row])
        assert (inputs.word_ids(row), inputs.tokens(row)) == (wanted.word_ids, wanted.tokens), ascii(texts[row])
    return inputs._call._unsure.mean()


@pytest.mark.parametrize("name", ["bert", "bert-cased", "mpnet", "bert-added"])
def test_offsets_and_words_are_exact_on_tricky_texts(name):
    ours = VARIANTS[name]()
    texts = tricky_texts(ours, 2500)
    assert assert_same_places(ours, texts) < (0.7 if name == "bert-added" else 0.35)
    assert_same_places(ours, texts[:1000], pa.array(texts[:1000]))


@pytest.mark.parametrize(
    ("name", "most_left"), [("gpt2", 0), ("roberta", 0.3), ("smollm2", 0.5), ("qwen2", 0.8), ("o200k-added", 0.8)]
)
def test_byte_level_offsets_are_exact_whole_and_truncated(name, most_left):
    ours = VARIANTS[name]()
    texts = tricky_texts(ours, 2000, most_atoms=12)
    assert assert_same_places(ours, texts) <= most_left
    assert assert_same_places(ours, texts, pa.array(texts), max_length=5) <= most_left


@pytest.mark.parametrize("name", [name for name in VARIANTS if name.startswith(("t5", "xlm"))])
def test_unigram_offsets_are_exact_whole_and_truncated(name):
    ours, draws = VARIANTS[name](), random.Random(0)
    usual = ["a", "Hello", "zqxj", " ", " ", " ", "  ", "\n", ".", "\uff0c", "中", "é", "\xa0", "{", "\U0001fae8"]
    texts = ["".join(draws.choices(usual, k=draws.randrange(12))) for _ in range(1500)]
    left = assert_same_places(ours, texts)
    assert left == 0 or name not in ("t5", "xlm-r")
    texts += tricky_texts(ours, 1500, most_atoms=6)
    assert_same_places(ours, texts)
    assert_same_places(ours, texts, pa.array(texts), max_length=5)


def test_offsets_are_exact_around_each_code_point():
    points = [*range(0x3500), *range(0xAC00, 0xAD00), *range(0xF900, 0x10000), *range(0x1D100, 0x1D200)]
    texts = ["".join(pair) for pair in itertools.product(("", "ab"), map(chr, points))]
    assert assert_same_places(load(BERT), [f"{text}c {text}" for text in texts]) < 0.01
    assert_same_places(load(BERT), each_in(" a@", range(0x10000, 0x30000, 7)))


def test_added_tokens_that_look_like_others():
    library = library_of(load(BERT))
    library.add_tokens([AddedToken(content, normalized=False) for content in ("##ing", "<a b>", "≠", "[UNK]!")])
    texts = ["unaffabling ##ing x##ing", "😀<a b>😀[UNK]😀 [UNK]! [UNK ⸘[UNK]", "a≠b\u200b[MASK]\u200bc"]
    assert assert_same_places(ours_of(library), texts) == 0


def test_a_lone_surrogate_counts_as_one_character():
    inputs = load(BERT)("a\ud800b \udc00 c", return_offsets_mapping=True, add_special_tokens=False)
    assert inputs["offset_mapping"] == [(0, 3), (6, 7)]
    assert load(BERT).tokenize("a\ud800b") == ["ab"]
