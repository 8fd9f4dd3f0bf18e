import itertools

import pytest
import transformers

import gristmill as gm
from tests.trainers.hugging import arguments, bert, train
from tests.trainers.lessons import ROWS, VOCAB, counting, falls, labelled_tokens


@pytest.mark.parametrize("workers", [0, 2])
def test_trainer_learns_sees_each_row_once_an_epoch_and_resumes(tmp_path, workers):
    ds = labelled_tokens()
    options = {"dataloader_num_workers": workers, "dataloader_persistent_workers": workers > 0}
    seen, losses = train(ds.batches(8), tmp_path, save_strategy="steps", save_steps=13 + 2, **options)
    epochs = [seen[start : start + 13] for start in range(0, 4 * 13, 13)]
    assert falls(losses) and all(sorted(itertools.chain(*epoch)) == list(range(ROWS)) for epoch in epochs)
    assert len({str(sorted(epoch)) for epoch in epochs}) == 4
    assert train(ds.batches(8), tmp_path, resume=str(tmp_path / "checkpoint-30"), **options)[0] == seen[30:]


def test_trainer_predicts_every_row_in_order(tmp_path):
    ds = labelled_tokens()
    trainer = transformers.Trainer(bert(), arguments(tmp_path), **ds.batches(8).for_trainer())
    predicted = trainer.predict(ds.batches(8, shuffle=False).as_torch_dataset())
    assert predicted.predictions.shape == (ROWS, 2) and predicted.label_ids.tolist() == [r % 2 for r in range(ROWS)]


def test_a_causal_model_learns_the_next_token_and_not_the_one_after(tmp_path):
    transformers.set_seed(0)
    config = transformers.GPT2Config(vocab_size=VOCAB, n_embd=32, n_layer=1, n_head=1, bos_token_id=1, eos_token_id=1)
    model, ds = transformers.GPT2LMHeadModel(config), counting()
    transformers.Trainer(model, arguments(tmp_path), **ds.lm_batches(8, 12).for_trainer()).train()
    x, y = next(iter(ds.lm_batches(32, 12, format="torch")))
    assert (model.eval()(x).logits.argmax(-1) == y).float().mean() > 0.85


def test_trainer_cannot_batch_the_batches(tmp_path):
    with pytest.raises(gm.GristmillError, match="per_device_train_batch_size=1"):
        train(labelled_tokens().batches(8), tmp_path, per_device_train_batch_size=8)
