import itertools
import random

import pytest
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from gristmill.tokenizer.probing import text_of
from tests.tokenizer.reference import (
    ATOMS,
    assert_exact_on_tricky_texts,
    assert_same_ids,
    code_points,
    each_in,
    library_of,
    ours_of,
    runs_on_kernels,
)
from tests.tokenizer.variants import VARIANTS


def small_unigram(entries, normalizer=None, splitter=None):
    library = Tokenizer(models.Unigram([("<unk>", 0.0), *entries], 0))
    library.normalizer = normalizer
    library.pre_tokenizer = splitter or pre_tokenizers.Metaspace()
    return library


def spelling_t5(points):
    """T5's character map with a token for each character, so that no difference hides in an unknown token."""
    characters = dict.fromkeys("▁" + text_of(points) + "".join(ATOMS))
    ours = ours_of(
        small_unigram([(character, -1.0) for character in characters], library_of(VARIANTS["t5"]()).normalizer)
    )
    assert runs_on_kernels(ours)
    return ours


@pytest.mark.parametrize(
    "template",
    [
        "@\u0301 ª@ ",  # It begins a cluster, or ends one.
        "@ª\u0301 @\u0340\u0301 ",  # What follows begins a cluster, or not.
        "@\u200d™\u0301 ©@\u200d™\u0301 ",  # Pictures.
        "@\u094d\u0958\u0301 क@\u0958\u0301 क\u094d@\u0958\u0301 ",  # Conjuncts.
    ],
)
def test_the_character_map_sees_the_reference_s_grapheme_clusters(template):
    assert_same_ids(spelling_t5(code_points()[:0x3400]), each_in(template, code_points()))


def test_every_short_string_of_the_kinds_in_a_cluster():
    kinds = " \r\ne™ª\u0301\u0340\u200d\u094d\u0958\u0600\u0903"
    strings = ["".join(string) + "\u0301" for string in itertools.product(kinds, repeat=4)]
    assert_same_ids(spelling_t5(code_points()[:0x3400]), strings)


@pytest.mark.parametrize("seed", range(4))
def test_ties_and_unknown_tokens_go_as_in_the_reference(seed):
    draw = random.Random(seed)
    tokens = ["".join(letters) for size in range(1, 4) for letters in itertools.product("▁abx", repeat=size)]
    entries = [(token, draw.choice((-1.0, -2.0, -0.1, -0.2, -0.3, -30.0))) for token in draw.choices(tokens, k=50)]
    ours = ours_of(small_unigram([*entries, ("y<unk>", -99.0)]))
    assert runs_on_kernels(ours)
    assert_same_ids(ours, ["".join(draw.choices([*" ▁aabbxy", "<unk>"], k=size % 30)) for size in range(2000)])


@pytest.mark.parametrize("scheme", ["always", "never"])
@pytest.mark.parametrize("drops_whitespace", [False, True])
@pytest.mark.parametrize("squeezes", [False, True])
def test_other_treatments_of_spaces_are_exact(scheme, drops_whitespace, squeezes):
    splitters = [pre_tokenizers.WhitespaceSplit()] * drops_whitespace + [
        pre_tokenizers.Metaspace(prepend_scheme=scheme)
    ]
    steps = [normalizers.Strip(left=False), normalizers.Replace(Regex(" {2,}"), " ")] * squeezes
    entries = [(prefix + atom, -1.0) for atom in ["", *ATOMS] for prefix in ("", "▁")][1:]
    library = small_unigram(entries, normalizers.Sequence(steps), pre_tokenizers.Sequence(splitters))
    assert_exact_on_tricky_texts(ours_of(library), 1000)
