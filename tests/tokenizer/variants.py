"""Real tokenizers, and ones made here for what no downloadable one shows."""

import functools
import itertools

from tokenizers import AddedToken

from tests.tokenizer.reference import BERT, library_of, load, ours_of

HUB_NAMES = {
    "bert": BERT,
    "bert-cased": "google-bert/bert-base-cased",
    "bert-multilingual": "google-bert/bert-base-multilingual-cased",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
}
ADDED = ["Covid", "covid-19", "<ent>", "New York", "ing", "é", "a.", ".b", "한", "[MASK]x", "e e", "😀", "tt", "1"]


def with_added_tokens(name, normalized=(False, True)):
    """Every mix of the options that an added token has."""
    library = library_of(load(HUB_NAMES[name]))
    mixes = itertools.cycle(itertools.product((False, True), (False, True), (False, True), normalized))
    names = "single_word", "lstrip", "rstrip", "normalized"
    library.add_tokens([AddedToken(content, **dict(zip(names, next(mixes), strict=True))) for content in ADDED])
    return ours_of(library)


VARIANTS = {
    **{name: functools.partial(load, hub_name) for name, hub_name in HUB_NAMES.items()},
    "bert-added": functools.partial(with_added_tokens, "bert"),
}
