import pytest
import tokenizers

from tests.tokenizer.reference import (
    BERT,
    assert_exact_on_tricky_texts,
    assert_same_ids,
    each_in,
    library_of,
    load,
    ours_of,
    runs_on_kernels,
)
from tests.tokenizer.variants import with_added_tokens

EARLY, LATE = "\U0001d165", "\U0001d16d"  # Two marks that outlive accent stripping, and that NFD sorts.


def small_bert(characters, normalizer=None, **options):
    """Knows each of the characters, so that no difference hides in an unknown token."""
    prefix = options.get("continuing_subword_prefix", "##")
    entries = dict.fromkeys(["[UNK]", *characters, *(prefix + character for character in characters)])
    vocabulary = {entry: index for index, entry in enumerate(entries)}
    library = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, **options))
    library.normalizer = normalizer
    library.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    return library


def test_marks_sort_across_exactly_the_characters_that_the_reference_sorts_across():
    points = [*range(0x3400), *range(0xA600, 0xAC00), *range(0xFB00, 0x12000), *range(0x1D100, 0x1EA00)]
    library = small_bert([*map(chr, points)], tokenizers.normalizers.BertNormalizer())
    assert_same_ids(ours_of(library), each_in(f"{LATE}@{EARLY} ", points))


def test_a_word_is_unknown_from_101_normalized_characters_on():
    texts = [
        letter * size + filler for letter in "aé한" for size in (33, 34, 100, 101) for filler in ("", "\u200b" * 9000)
    ]
    assert_same_ids(load(BERT), texts)


@pytest.mark.parametrize("options", [(False, True, True, False), (True, False, False, True), None])
def test_other_normalizer_options_are_exact(options):
    library = library_of(load(BERT))
    library.normalizer = options and tokenizers.normalizers.BertNormalizer(*options)
    assert_exact_on_tricky_texts(ours_of(library))


@pytest.mark.parametrize(
    "options", [{"continuing_subword_prefix": ""}, {"continuing_subword_prefix": "a"}, {"max_input_chars_per_word": 3}]
)
def test_other_model_options_are_exact(options):
    library = small_bert([*"abehst.", "the", "ab"], tokenizers.normalizers.BertNormalizer(), **options)
    assert_exact_on_tricky_texts(ours_of(library), 1000)


@pytest.mark.parametrize("normalized", [(False,), (True,), (False, True)])
def test_added_tokens_honour_their_options(normalized):
    assert_exact_on_tricky_texts(with_added_tokens("bert", normalized), 6000)


def test_normalizing_before_added_tokens_changes_no_code_point():
    points = [*range(0x3500), *range(0xA600, 0xAD00), *range(0xF900, 0x12000), *range(0x1D100, 0x1EA00), 0x2F800]
    library = small_bert([*map(chr, points)], tokenizers.normalizers.BertNormalizer())
    library.add_tokens(["covid", "中文"])
    ours = ours_of(library)
    assert runs_on_kernels(ours)
    assert_same_ids(ours, [*each_in(f"{LATE}@{EARLY} ", points), "a中文 中 文 x中文中文y"])
