"""Real tokenizers, and ones made here for what no downloadable one shows."""

import functools
import itertools
import json
import random

from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from tests.tokenizer.reference import BERT, SHORT_ATOMS, library_of, load, ours_of

HUB_NAMES = {
    "bert": BERT,
    "bert-cased": "google-bert/bert-base-cased",
    "bert-multilingual": "google-bert/bert-base-multilingual-cased",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "gpt2": "openai-community/gpt2",
    "roberta": "FacebookAI/roberta-base",
    "modernbert": "answerdotai/ModernBERT-base",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "t5": "google-t5/t5-small",
    "flan-t5": "google/flan-t5-small",
    "xlm-r": "FacebookAI/xlm-roberta-base",
}
ADDED = ["Covid", "covid-19", "<ent>", "New York", "ing", "é", "a.", ".b", "한", "[MASK]x", "e e", "😀", "tt", "1"]

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
WHITESPACE = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = CONTRACTION + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + WHITESPACE
QWEN35 = CONTRACTION + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*" + WHITESPACE
O200K = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+" + CONTRACTION + "?"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*" + CONTRACTION + "?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + WHITESPACE
)
ONLY_BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


def split_by(expression):
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(expression), "isolated"), ONLY_BYTES])


SPLITTERS = {
    "gpt2-pattern": pre_tokenizers.ByteLevel(add_prefix_space=False),
    "prefix-space": pre_tokenizers.ByteLevel(add_prefix_space=True),
    "digits": pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]),
    "llama3": split_by(LLAMA3),
    "qwen2": split_by(LLAMA3.replace("{1,3}", "")),
    "qwen3.5": split_by(QWEN35),
    "o200k": split_by(O200K),
    "tekken": split_by(O200K.replace("{1,3}", "").replace(CONTRACTION + "?", "")),
}


@functools.cache
def trained_merges():
    """Trained on text that is not split into words, so that a break in the wrong place changes the ids."""
    draw, short = random.Random(0), SHORT_ATOMS
    common = [*"  \n\r\t'/!.sStaA1中é\u0301\xa0", "re", "ll"]
    texts = ["".join(draw.choices(draw.choice((short, common, common + short)), k=5)) for _ in range(20_000)]
    library = Tokenizer(models.BPE())
    library.pre_tokenizer = ONLY_BYTES
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    library.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=4000, initial_alphabet=alphabet, show_progress=False)
    )
    return [tuple(pair) for pair in json.loads(library.to_str())["model"]["merges"]]


def small_bpe(merges, splitter, more_tokens=(), **options):
    tokens = dict.fromkeys([*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges), *more_tokens])
    library = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, merges, **options))
    library.pre_tokenizer = splitter
    return library


@functools.cache
def trained(name):
    """With the normalizer and the model's options of the real one."""
    unmergeable = ["Ġthe", "tasty", "HTTP", "'Ll", "Ð¿ÑĢÐ¸Ð²ÐµÑĤ", "456"]
    library = small_bpe(trained_merges(), SPLITTERS[name], unmergeable, ignore_merges=name in ("llama3", "o200k"))
    library.normalizer = normalizers.NFC() if name.startswith("qwen") else None
    library.add_special_tokens(["<|end|>"])
    return ours_of(library)


def with_added_tokens(name, normalized=(False, True)):
    """Every mix of the options that an added token has."""
    library = library_of(VARIANTS[name]())
    mixes = itertools.cycle(itertools.product((False, True), (False, True), (False, True), normalized))
    names = "single_word", "lstrip", "rstrip", "normalized"
    library.add_tokens([AddedToken(content, **dict(zip(names, next(mixes), strict=True))) for content in ADDED])
    return ours_of(library)


def converted_t5():
    """In the form that `transformers` gives to a SentencePiece model when it converts one."""
    library = library_of(load(HUB_NAMES["t5"]))
    squeeze = normalizers.Replace(Regex(" {2,}"), "▁")
    library.normalizer = normalizers.Sequence([library.normalizer, normalizers.Strip(left=False), squeeze])
    library.pre_tokenizer = pre_tokenizers.Metaspace()
    return ours_of(library)


VARIANTS = {
    **{name: functools.partial(load, hub_name) for name, hub_name in HUB_NAMES.items()},
    **{name: functools.partial(trained, name) for name in SPLITTERS},
    **{
        f"{name}-added": functools.partial(with_added_tokens, name)
        for name in ("bert", "prefix-space", "qwen2", "o200k", "t5", "flan-t5")
    },
    "t5-converted": converted_t5,
}
