import numpy as np
import pytest
import torch

from gristmill import GristmillError
from tests.tokenizer.reference import BERT, library_of, load, tricky_texts


@pytest.mark.parametrize("padding", [False, True, "max_length"])
@pytest.mark.parametrize("count", [1, 20_000])
def test_the_call_truncates_and_pads_like_the_reference(padding, count):
    ours, library = load(BERT), library_of(load(BERT))
    texts = tricky_texts(ours, count, most_atoms=6)
    library.enable_truncation(20)
    if padding:
        library.enable_padding(length=20 if padding == "max_length" else None)
    rows = library.encode_batch_fast(texts)
    assert dict(ours(texts, max_length=20, truncation=True, padding=padding)) == {
        "input_ids": [row.ids for row in rows],
        "token_type_ids": [row.type_ids for row in rows],
        "attention_mask": [row.attention_mask for row in rows],
    }


def test_one_string_gives_a_flat_list_or_a_tensor_of_one_row():
    assert load(BERT)("a b")["input_ids"] == [101, 1037, 1038, 102]
    for kind, dtype in ("np", np.dtype("int64")), ("pt", torch.int64):
        assert {(value.shape, value.dtype) for value in load(BERT)("a b", return_tensors=kind).values()} == {
            ((1, 4), dtype)
        }


def test_truncation_defaults_to_the_model_s_length():
    assert len(load(BERT)("a " * 600, truncation=True)["input_ids"]) == 512


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"return_tensors": "np"}, "Pass padding=True"),
        ({"padding": "max_length", "max_length": 4, "return_tensors": "np"}, "Pass truncation=True"),
        ({"padding": "left"}, "padding must be one of"),
    ],
)
def test_options_that_make_no_tensor_are_explained(options, message):
    with pytest.raises(GristmillError, match=message):
        load(BERT)(["a", "a b c d"], **options)
