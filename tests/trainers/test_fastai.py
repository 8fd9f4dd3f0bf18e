from importlib import import_module

import pytest

import gristmill as gm
from tests.trainers.lessons import falls

pytest.importorskip("fastai")
fastai = import_module("fastai.text.all")  # An installation that lacks a part is a failure, not a skip.

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"]
TINY = {"emb_sz": 16, "n_hid": 16, "n_layers": 1}


@pytest.fixture(scope="module")
def sides():
    texts = [" ".join(WORDS[row % 5 :]) for row in range(300)]
    rows = gm.from_data({"text": texts, "label": ["long" if row % 5 == 0 else "short" for row in range(300)]})
    return rows.tokenize(gm.Words()).build().split()


def test_fastai_trains_a_language_model(sides, tmp_path):
    fastai.set_seed(0)
    loaders = fastai.DataLoaders(*(ds.lm_batches(8, 10, stateful=True, format="torch") for ds in sides), path=tmp_path)
    assert type(loaders.vocab) is list and set(WORDS) < set(loaders.vocab)
    config = fastai.awd_lstm_lm_config | TINY
    learner = fastai.language_model_learner(loaders, fastai.AWD_LSTM, config=config, pretrained=False, drop_mult=0.1)
    learner.fit(3, 0.03)
    assert falls(learner.recorder.losses) and learner.validate()[0] < 1


def test_fastai_trains_a_classifier(sides, tmp_path):
    fastai.set_seed(0)
    columns = ("input_ids", gm.class_ids("label"))
    loaders = fastai.DataLoaders(*(ds.batches(20, columns=columns, format="torch") for ds in sides), path=tmp_path)
    config, loss = fastai.awd_lstm_clas_config | TINY, fastai.CrossEntropyLossFlat()
    learner = fastai.text_classifier_learner(loaders, fastai.AWD_LSTM, config=config, pretrained=False, loss_func=loss)
    learner.fit(4, 0.01)
    assert loaders.c == 2 and falls(learner.recorder.losses)
