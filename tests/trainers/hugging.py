"""A tiny BERT under `Trainer`."""

import torch
import transformers

from tests.trainers.lessons import VOCAB, row_numbers


def bert():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    steady = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    return transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=VOCAB, **sizes, **steady))


def arguments(folder, **options):
    usual = {"per_device_train_batch_size": 1, "per_device_eval_batch_size": 1, "num_train_epochs": 4}
    quiet = {"logging_steps": 1, "report_to": [], "disable_tqdm": True, "save_strategy": "no", "use_cpu": True}
    return transformers.TrainingArguments(str(folder), learning_rate=0.02, **(usual | quiet | options))


def train(loader, folder, resume=None, **options):
    """The rows of each step, and the losses."""
    model, seen = bert(), []
    model.register_forward_pre_hook(lambda _, __, batch: seen.append(row_numbers(batch["input_ids"])), with_kwargs=True)
    trainer = transformers.Trainer(model, arguments(folder, **options), **loader.for_trainer())
    trainer.train(resume_from_checkpoint=resume)
    return seen, [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
