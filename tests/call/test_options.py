import copy
import gc
import itertools
import pickle
import random
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from gristmill import GristmillError
from tests.call.pairs import NAMES, ours, plain, sentences, theirs

GRID = {
    "add_special_tokens": [True, True, False],
    "padding": [False, True, "longest", "max_length", "do_not_pad"],
    "truncation": [None, False, True, "longest_first", "only_first", "only_second", "do_not_truncate"],
    "max_length": [None, 11, 12, 16, 24, 31],
    "stride": [0, 1, 3],
    "pad_to_multiple_of": [None, None, None, 4],
    "padding_side": [None, "left", "right"],
    "return_tensors": [None, None, "np", "pt"],
    "return_token_type_ids": [None, True, False],
    "return_attention_mask": [None, True, False],
    "return_overflowing_tokens": [False, True],
    "return_special_tokens_mask": [False, True],
    "return_offsets_mapping": [False, True],
    "return_length": [False, True],
    "is_split_into_words": [False, False, True],
    "split_special_tokens": [False] * 9 + [True],
}


def arguments(draw, is_split):
    count = draw.choice((1, 2, 5))
    sides = [sentences(draw, count, draw.choice((2, 6, 20))) for _ in range(draw.choice((1, 2)))]
    sides[0][0] += draw.choice((" a", " [SEP] </s><|endoftext|> b"))
    sides = [[text.split() for text in side] for side in sides] if is_split else sides
    form = draw.choice(("one", "zipped", "batch", "batch"))
    if form == "one":
        return [side[0] for side in sides]
    return [list(zip(*sides, strict=True))] if form == "zipped" and len(sides) == 2 else sides


@pytest.mark.filterwarnings("ignore:.*max_length")
@pytest.mark.parametrize("model", ["bert", "mpnet", "gpt2", "roberta", "t5"])
def test_every_mix_of_options_gives_what_transformers_gives(model):
    mine, reference, draw = ours(model), theirs.__wrapped__(model), random.Random(model)
    mine.pad_token = reference.pad_token = reference.pad_token or reference.eos_token
    compared = 0
    for turn in range(600):
        if turn % 150 == 0:
            mine.padding_side = reference.padding_side = ("right", "left")[turn // 300]
            mine.truncation_side = reference.truncation_side = ("right", "left")[turn // 150 % 2]
        options = {name: draw.choice(values) for name, values in GRID.items()}
        if turn % 3 == 0:  # Few calls ask for anything else, and they go another way.
            options |= {name: values[0] for name, values in GRID.items() if name.startswith(("return_", "is_"))}
            options["return_tensors"] = draw.choice(("np", "pt"))
        options["stride"] *= options["return_overflowing_tokens"]
        texts = arguments(draw, options["is_split_into_words"])
        try:
            wanted = reference(*texts, **options)
        except BaseException as error:  # A stride that is too long makes it panic.
            if isinstance(error, KeyboardInterrupt):
                raise
            with pytest.raises(GristmillError):
                mine(*texts, **options)
            continue
        got = mine(*texts, **options)
        assert list(plain(got).items()) == list(plain(wanted).items()), (texts, options)
        for row, method in itertools.product({0, len(wanted.encodings) - 1}, ("word_ids", "sequence_ids", "tokens")):
            assert getattr(got, method)(row) == getattr(wanted, method)(row), (texts, options, method)
        compared += 1
    assert compared > 350


@pytest.mark.parametrize("model", NAMES)
def test_the_defaults_are_those_of_transformers(model):
    mine, reference = ours(model), theirs(model)
    names = "model_max_length", "model_input_names", "padding_side", "vocab_size", "pad_token_id", "mask_token"
    assert [getattr(mine, name) for name in names] == [getattr(reference, name) for name in names]
    assert len(mine) == len(reference)
    assert mine("a " * 2000, "b", truncation=True) == dict(reference("a " * 2000, "b", truncation=True))


@pytest.mark.parametrize("budget", [6, 7])
def test_the_odd_token_of_a_pair_goes_to_the_longer_text_however_long_both_are(budget):
    lengths = list(itertools.product((0, 3, 4, 7, 8, 28, 29, 120, 121), repeat=2))
    first, second = (["a " * pair[side] for pair in lengths] for side in (0, 1))
    wanted = theirs()(first, second, max_length=budget + 3, truncation=True)
    assert ours()(first, second, max_length=budget + 3, truncation=True) == dict(wanted)
    rows = ours().encode_batch(first, second, max_length=budget + 3)
    assert rows.tolist() == wanted["input_ids"]
    assert rows.truncated.tolist() == [sum(pair) > budget for pair in lengths]


@pytest.mark.parametrize("tensors", [None, "np"])
def test_a_batch_that_takes_several_threads(tensors):
    draw = random.Random(0)
    texts = sentences(draw, 1500, 3), sentences(draw, 1500, 40)
    options = {"max_length": 64, "truncation": "only_second", "padding": "max_length", "stride": 8}
    options |= {"return_overflowing_tokens": True, "return_offsets_mapping": True, "return_tensors": tensors}
    got, wanted = ours()(*texts, **options), theirs()(*texts, **options)
    assert plain(got) == plain(wanted)
    assert all(got.tokens(row) == wanted.tokens(row) for row in (*range(300), -1, 5))


def test_the_call_that_transformers_5_broke_pads_and_truncates():
    comments = pd.Series(["short", "long " * 900, None]).values
    inputs = ours().batch_encode_plus(comments, add_special_tokens=True, pad_to_max_length=True, max_length=256)
    wanted = theirs()(["short", "long " * 900, ""], padding="max_length", truncation=True, max_length=256)
    assert inputs == dict(wanted)
    assert ours().encode_plus("a", "b c", pad_to_max_length=True) == dict(theirs()("a", "b c"))


def test_pairs_and_words_come_in_any_container():
    frame = pd.DataFrame({"a": ["one two", "three"], "b": ["four", "five six"]})
    wanted = dict(theirs()([*frame.a], [*frame.b]))
    assert ours()(frame.a, frame.b.values) == ours()(frame.values) == ours()(iter(frame.a), pa.array(frame.b)) == wanted
    words = frame.a.str.split()
    for column in words, pa.array(words), words.map(np.array):
        assert ours()(column, is_split_into_words=True) == dict(theirs()([*frame.a]))


def test_targets_become_labels():
    options = {"text_target": ["ein Haus ist hier", "ja"], "max_length": 5, "truncation": True, "padding": True}
    assert ours("t5")(["a house", "yes"], **options) == dict(theirs("t5")(["a house", "yes"], **options))
    assert ours("t5")(**options) == dict(theirs("t5")(**options))


def test_an_empty_batch_gives_empty_outputs():
    assert ours()([], return_offsets_mapping=True)["offset_mapping"] == []
    assert ours()([], [], padding="max_length", max_length=8, return_tensors="pt")["input_ids"].shape == (0, 8)


def test_the_result_answers_like_a_batch_encoding():
    texts, options = (["Unaffable people", "a"], ["b c", "so unaffable"]), {"padding": True, "return_tensors": "pt"}
    got, wanted = ours()(*texts, **options), theirs()(*texts, **options)
    for name in (
        "token_to_sequence",
        "token_to_word",
        "token_to_chars",
        "word_to_tokens",
        "char_to_token",
        "char_to_word",
    ):
        assert getattr(got, name)(1) == getattr(wanted, name)(1)
        assert getattr(got, name)(1, 0) == getattr(wanted, name)(1, 0)
    assert got.word_to_chars(1, word_index=1, sequence_index=1).end == 12
    assert [row.offsets for row in (*got.encodings, got[-1])] == [
        row.offsets for row in (*wanted.encodings, wanted[-1])
    ]
    assert (got.n_sequences, copy.copy(got).word_ids(1)) == (2, wanted.word_ids(1))
    restored = pickle.loads(pickle.dumps(got))
    assert torch.equal(restored.input_ids, wanted.input_ids)
    assert got.to("meta").attention_mask.device.type == "meta"
    with pytest.raises(GristmillError, match="pickled"):
        restored.word_ids()


def test_lists_are_the_caller_s_own_and_leave_no_reference_behind():
    texts = ["the " * 300] * 50
    first, second = ours()(texts)["input_ids"][:2]
    number = first.pop(1)
    assert len(second) == len(first) + 1
    gc.collect()
    before = sys.getrefcount(number)
    ours()(texts, return_offsets_mapping=True, padding="max_length", max_length=2000)
    assert sys.getrefcount(number) == before


@pytest.mark.parametrize("model", ["bert", "roberta", "t5"])
def test_decoding_gives_what_transformers_gives(model):
    mine, reference = ours(model), theirs(model)
    ids = reference(["I do n't know , it 's ' ok ' .", "Café 😀"], padding=True, return_tensors="pt")["input_ids"]
    for skips, cleans in itertools.product((False, True), (None, False, True)):
        options = {"skip_special_tokens": skips, "clean_up_tokenization_spaces": cleans}
        for given in ids, ids.numpy(), list(ids), ids[0], ids[0].tolist(), list(ids[0]), ids[0, 1], []:
            assert mine.decode(given, **options) == reference.decode(given, **options)
        assert mine.batch_decode(ids, **options) == reference.batch_decode(ids, **options)
        assert mine.convert_ids_to_tokens(ids[1], skips) == reference.convert_ids_to_tokens(ids[1], skips)
    tokens = mine.tokenize("Unaffable 😀")
    assert tokens == reference.tokenize("Unaffable 😀")
    assert mine.convert_tokens_to_ids([*tokens, "nosuchtoken"]) == reference.convert_tokens_to_ids(
        [*tokens, "nosuchtoken"]
    )
    with pytest.raises(GristmillError, match="replace -100"):
        mine.decode([5, -100])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"return_tensors": "pt"}, "Pass padding=True"),
        ({"padding": "max_length", "max_length": 4, "return_tensors": "pt"}, "Pass truncation=True"),
        ({"padding": "left"}, "padding must be one of"),
        ({"padding": ["left"]}, "padding must be one of"),
        ({"max_len": 5}, "no option 'max_len'. Did you mean max_length"),
        ({"max_length": 2}, "leaves no room"),
        ({"max_length": 5, "stride": 3, "return_overflowing_tokens": True}, "stride. below 3"),
        ({"text_pair": ["b", "b"], "max_length": 6, "truncation": "only_second"}, "first text of sample 1 fills"),
        ({"text_pair": ["b"]}, "Pass as many of each"),
        ({"text_pair": "b"}, "text_pair must be one too"),
        ({"text": [["a", "b", "c"]]}, "is_split_into_words=True"),
        ({"text": "a b", "is_split_into_words": True}, "Split it first"),
        ({"text": None}, "nothing to tokenize"),
    ],
)
def test_a_call_that_cannot_work_says_why(options, message):
    with pytest.raises(GristmillError, match=message):
        ours()(**{"text": ["a", "a b c d"], **options})
