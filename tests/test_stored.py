"""Datasets that releases wrote. They are never rebuilt: whatever a release stored must open in every later one."""

from pathlib import Path

import numpy as np

import gristmill as gm

STORED = Path(__file__).parent / "stored"


def test_format_1_with_a_tokenizer_and_a_failure():
    dataset = gm.open(STORED / "format-1" / "wordpiece")
    dataset.verify()
    assert [list(row["input_ids"]) for row in dataset] == [[2, 4, 5, 6, 3], [2, 5, 1, 3]]
    np.testing.assert_array_equal(dataset[1]["grid"], np.full((2, 2), 2, np.float32), strict=True)
    assert (dataset[1]["label"], dataset.origin(1), dataset.failures["record"].to_pylist()) == ("b", (None, 2), [1])
    assert dataset.tokenizer.decode(dataset[0]["input_ids"], skip_special_tokens=True) == "the mills"
    (batch,) = dataset.batches(2, shuffle=False)
    assert batch["input_ids"][1].tolist() == [2, 5, 1, 3, 0]


def test_format_1_with_a_vocabulary():
    dataset = gm.open(STORED / "format-1" / "words")
    dataset.verify()
    assert list(dataset.sentences()) == [["the", "mill"], ["the", "grist"]]
    assert list(dataset.tokenizer.encode("the grist")) == list(dataset[1]["input_ids"])
