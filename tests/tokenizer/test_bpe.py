import itertools
import random
import unicodedata

import pytest
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from gristmill.tokenizer.models.bpe import ALPHABET
from tests.tokenizer.reference import (
    assert_exact_on_tricky_texts,
    assert_same_ids,
    code_points,
    each_in,
    ours_of,
    runs_on_kernels,
)
from tests.tokenizer.variants import LLAMA3, ONLY_BYTES, SPLITTERS, VARIANTS, small_bpe, trained, trained_merges

GPT2 = SPLITTERS["gpt2-pattern"]


@pytest.mark.parametrize("name", ["gpt2-pattern", "digits", "llama3", "qwen3.5", "o200k"])
def test_each_code_point_joins_the_neighbours_that_the_reference_joins_it_to(name):
    """Here a neighbour merges with any byte after it, so every break after one shows in the ids."""
    merges = [(ALPHABET[neighbour], byte) for neighbour in b"aA1!'\t" for byte in ALPHABET]
    merges += [(byte, "z") for byte in ALPHABET]
    assert_same_ids(ours_of(small_bpe(merges, SPLITTERS[name])), each_in("a@z A@Az 1@ !@ x'@z\t\t@\n", code_points()))


@pytest.mark.parametrize("name", SPLITTERS)
def test_every_short_string_of_the_kinds_that_patterns_tell_apart(name):
    kinds = " \n\t\xa0'/!sA中\u03011٣"
    assert_same_ids(trained(name), ["".join(string) for string in itertools.product(kinds, repeat=4)])


def test_nfc_composes_and_sorts_as_the_reference_does():
    library = small_bpe([], GPT2)
    library.normalizer = normalizers.NFC()
    ours = ours_of(library)
    texts = each_in("@\u0301\u0323 e\u0345@\u0334 \u1100@ ", code_points())
    assert_same_ids(ours, texts)
    assert_same_ids(
        ours, [unicodedata.normalize("NFD", text) for text in each_in("@", code_points(every=True)[:0x20000])]
    )


@pytest.mark.parametrize("seed", range(4))
def test_merges_in_any_order_are_applied_as_the_reference_applies_them(seed):
    """Among them several ways to one token, and merges that rank before those of their parts."""
    draw = random.Random(seed)
    tokens = ["".join(letters) for size in range(2, 6) for letters in itertools.product("ab", repeat=size)]
    merges = [(token[:cut], token[cut:]) for token in tokens for cut in range(1, len(token))]
    ours = ours_of(small_bpe(draw.sample(merges, len(merges) // 2), GPT2, tokens))
    assert_same_ids(ours, ["".join(draw.choices("ab", k=size)) for size in [*range(140), 255, 256, 3000]])


def test_bytes_that_the_vocabulary_lacks_are_dropped():
    library = Tokenizer(models.BPE({"a": 0, "b": 1, "ab": 2, "Ã": 3, "aÃ": 4}, [("a", "b"), ("a", "Ã")]))
    library.pre_tokenizer = GPT2
    ours = ours_of(library)
    assert runs_on_kernels(ours)
    assert_same_ids(ours, ["axb", "x", "aяb aяé", "éé"])


def test_a_word_in_the_vocabulary_is_one_token_when_merges_are_ignored():
    assert len(trained("llama3").encode_batch("tasty")[0]) == 1 < len(trained("qwen2").encode_batch("tasty")[0])


def test_a_pattern_may_be_spelt_as_what_to_keep():
    keep = pre_tokenizers.Split(Regex(LLAMA3.replace(r"\r\n", "\r\n")), "removed", invert=True)
    assert_exact_on_tricky_texts(ours_of(small_bpe(trained_merges(), pre_tokenizers.Sequence([keep, ONLY_BYTES]))), 300)


def test_runs_of_spaces_that_are_added_tokens_stay_whole():
    assert_same_ids(VARIANTS["modernbert"](), ["".join(f"x{' ' * size}" for size in range(60)) * 9])


def test_the_alphabet_is_the_reference_s():
    text = "".join(map(chr, range(0x800)))
    assert ONLY_BYTES.pre_tokenize_str(text)[0][0] == "".join(ALPHABET[byte] for byte in text.encode())


@pytest.mark.parametrize("name", ["gpt2-pattern", "digits", "llama3", "o200k"])
def test_numbers_are_grouped_wherever_they_lie_in_a_block(name):
    draw = random.Random(0)
    ours = ours_of(small_bpe([("1", "1"), ("11", "1"), ("11", "11"), ("Ġ", "1")], SPLITTERS[name]))
    assert_same_ids(
        ours, ["".join(draw.choices("1 a.\u0663\u0301", [40, 1, 1, 1, 1, 1], k=size)) for size in range(400)]
    )
