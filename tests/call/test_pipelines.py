import random

import pandas as pd
import pytest

import gristmill as gm
from tests.call.pairs import ours, sentences, theirs


@pytest.fixture
def questions(tmp_path):
    draw = random.Random(1)
    frame = pd.DataFrame({"context": sentences(draw, 60, 40), "n": range(60), "question": sentences(draw, 60, 3)})
    frame.to_parquet(tmp_path / "questions.parquet")
    return frame, gm.read(tmp_path / "questions.parquet")


def test_a_pair_becomes_one_row_with_type_ids(questions):
    frame, pipeline = questions
    dataset = pipeline.tokenize(ours(), "question", pair="context", max_length=32).build()
    wanted = theirs()([*frame.question], [*frame.context], max_length=32, truncation=True, padding=True)
    assert dataset.schema.names == ["n", "input_ids", "token_type_ids"]
    batch = next(iter(dataset.batches(60, shuffle=False)))
    assert {name: rows.tolist() for name, rows in batch.items()} == dict(wanted)
    whole = theirs()([*frame.question], [*frame.context])["input_ids"]
    assert dataset.counts["truncated"] == sum(len(row) > 32 for row in whole) > 0


@pytest.mark.parametrize("model", ["bert", "roberta"])
@pytest.mark.parametrize("columns", [["context"], ["question", "context"]])
def test_each_window_is_a_row_with_its_origin(questions, model, columns):
    frame, pipeline = questions
    pair = columns[1] if len(columns) == 2 else None
    dataset = pipeline.tokenize(ours(model), columns[0], pair=pair, max_length=40, overlap=5).build()
    options = {"max_length": 40, "stride": 5, "truncation": "only_second" if pair else True}
    wanted = theirs(model)(*(frame[name].tolist() for name in columns), return_overflowing_tokens=True, **options)
    table, samples = dataset.to_arrow().to_pydict(), wanted["overflow_to_sample_mapping"]
    assert len(dataset) > len(frame)
    assert (table["input_ids"], table["n"]) == (wanted["input_ids"], samples)
    assert table.get("token_type_ids") == (wanted.get("token_type_ids") if pair else None)
    assert [dataset.origin(row).record - 1 for row in range(len(dataset))] == samples
    assert not dataset.counts.get("truncated")


def test_windows_can_keep_their_text():
    rows = gm.from_data(["a b c", "d"]).tokenize(ours(), max_length=4, overlap=0, keep_text=True).head()
    assert [row["text"] for row in rows] == ["a b c", "a b c", "d"]


def test_a_pipeline_keeps_the_tokenizer_as_it_was_with_its_sides():
    tokenizer = ours()
    tokenizer.padding_side = tokenizer.truncation_side = "left"
    wanted = tokenizer(["a b c d", "e"], max_length=4, truncation=True, padding=True)["input_ids"]
    pipeline = gm.from_data(["a b c d", "e"]).tokenize(tokenizer, max_length=4)
    tokenizer.padding_side = tokenizer.truncation_side = "right"
    dataset = pipeline.build()
    assert next(iter(dataset.batches(2, shuffle=False)))["input_ids"].tolist() == wanted
    assert dataset.tokenizer.fingerprint != tokenizer.fingerprint == ours().fingerprint


def test_a_pipeline_takes_a_tokenizer_of_transformers():
    assert list(gm.from_data(["a b"]).tokenize(theirs()).head()[0]["input_ids"]) == theirs().encode("a b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overlap": 2}, "Pass max_length too"),
        ({"overlap": 6, "max_length": 8}, "below 6"),
        ({"pair": "Question"}, "both name"),
        ({"pair": "answer"}, "with pair="),
        ({"pair": "context", "overlap": 3, "max_length": 8}, "whole of its 'question', and one in questions.parquet"),
    ],
)
def test_options_that_cannot_work_say_why(questions, options, message):
    with pytest.raises(gm.GristmillError, match=message):
        questions[1].tokenize(ours(), "question", **options).build()
