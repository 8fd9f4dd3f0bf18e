"""Whatever the kernels would not get exactly right runs on `tokenizers`."""

import pytest
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from gristmill import GristmillError
from tests.tokenizer.reference import assert_same_ids, ours_of, runs_on_kernels, tricky_texts
from tests.tokenizer.variants import LLAMA3, SPLITTERS, split_by

VOCABULARY = {token: index for index, token in enumerate(["[UNK]", "a", "b", "ab", "▁", "Ġ", "the", "b</w>"])}
MODELS = {
    "words": lambda: models.WordLevel(VOCABULARY, "[UNK]"),
    "wordpiece": lambda: models.WordPiece(VOCABULARY),
    "bpe": lambda **options: models.BPE(VOCABULARY, [("a", "b")], **options),
    "unigram": lambda **options: models.Unigram([(token, -1.0) for token in VOCABULARY], 0, **options),
}
BYTES, MARKS = SPLITTERS["gpt2-pattern"], pre_tokenizers.Metaspace()


def assembled(model, pre_tokenizer, normalizer=None, **options):
    library = Tokenizer(MODELS[model](**options))
    library.pre_tokenizer, library.normalizer = pre_tokenizer, normalizer
    return library


@pytest.mark.parametrize(
    ("library", "reason"),
    [
        (assembled("words", pre_tokenizers.Whitespace()), "its WordLevel model"),
        (assembled("wordpiece", pre_tokenizers.Whitespace()), "a normalizer or pre-tokenizer other than BERT's"),
        (assembled("bpe", MARKS, byte_fallback=True), "a pre-tokenizer other than GPT-2's"),
        (assembled("bpe", None), "a pre-tokenizer other than GPT-2's"),
        (assembled("bpe", split_by(LLAMA3.replace("{1,3}", "{1,2}"))), "a pre-tokenizer other than GPT-2's"),
        (assembled("bpe", BYTES, normalizers.Lowercase()), "a normalizer other than NFC"),
        (assembled("bpe", BYTES, end_of_word_suffix="</w>"), "dropout, a prefix or a suffix"),
        (assembled("bpe", BYTES, dropout=1.0), "dropout, a prefix or a suffix"),
        (assembled("bpe", BYTES, unk_token="[UNK]"), "bytes that are unknown"),
        (assembled("unigram", MARKS, byte_fallback=True), "a Unigram model that has no unknown token, or falls back"),
        (assembled("unigram", pre_tokenizers.Metaspace(split=False)), "a pre-tokenizer other than SentencePiece's"),
        (assembled("unigram", pre_tokenizers.Metaspace(prepend_scheme="first")), "a pre-tokenizer other than Sent"),
        (assembled("unigram", MARKS, normalizers.NFKC()), "a normalizer other than SentencePiece's"),
        (assembled("unigram", MARKS, normalizers.Replace(Regex(" +"), "a")), "a normalizer other than SentencePiece's"),
    ],
)
def test_an_uncovered_tokenizer_gives_the_reference_ids_and_says_why_once(monkeypatch, capsys, library, reason):
    monkeypatch.setattr("gristmill.tokenizer.library._announced", set())
    ours = ours_of(library)
    texts = tricky_texts(ours, 100)
    assert not runs_on_kernels(ours)
    assert_same_ids(ours, texts)
    assert_same_ids(ours_of(library), texts, max_length=3)
    assert capsys.readouterr().err.count(f"slower `tokenizers` library, because of {reason}") == 1


def test_the_file_s_own_padding_and_truncation_do_not_apply():
    library = assembled("words", pre_tokenizers.Whitespace())
    library.enable_padding(length=9)
    library.enable_truncation(2)
    assert ours_of(library).encode_batch(["a b ab", None]).tolist() == [[1, 2, 3], []]
    assert len(ours_of(library).encode_batch([])) == 0


def test_an_error_of_the_library_names_the_tokenizer():
    library = Tokenizer(models.Unigram([("a", -1.0)]))
    with pytest.raises(GristmillError, match="test cannot encode these texts"):
        ours_of(library).encode_batch(["b"])
