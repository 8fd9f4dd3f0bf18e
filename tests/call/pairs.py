"""Our tokenizers beside those of `transformers`."""

import functools

import transformers

import gristmill as gm

NAMES = {
    "bert": "google-bert/bert-base-uncased",
    "bert-cased": "google-bert/bert-base-cased",
    "distilbert": "distilbert/distilbert-base-uncased",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "gpt2": "openai-community/gpt2",
    "roberta": "FacebookAI/roberta-base",
    "t5": "google-t5/t5-small",
}
WORDS = "the a unaffable Café naïve don't U.S. 3.14 (yes) 中文 한글 😀 tokenization, well-known! x".split()  # noqa: SIM905


@functools.cache
def _loaded(model):
    return gm.Tokenizer.from_pretrained(NAMES[model])


def ours(model="bert"):
    """A copy, which a test may change."""
    return gm.Tokenizer(_loaded(model))


@functools.cache
def theirs(model="bert"):
    return transformers.AutoTokenizer.from_pretrained(NAMES[model])


def sentences(draw, count, most_words=14):
    return [" ".join(draw.choices(WORDS, k=draw.randint(0, most_words))) for _ in range(count)]


def plain(inputs):
    """With the type, and the shape, of each tensor."""
    return {name: _plain(value) for name, value in inputs.items()}


def _plain(value):
    if not hasattr(value, "dtype"):
        return value
    if value.dtype == object:
        return [row.reshape(-1).tolist() for row in value]
    return str(value.dtype), len(value), value.tolist()
