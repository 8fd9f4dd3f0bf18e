"""Whole batches for the `Trainer` of `transformers`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from transformers import TrainerCallback

from gristmill.errors import GristmillError
from gristmill.loader.formats import map_parts
from gristmill.loader.torch_dataset import BatchDataset
from gristmill.loader.torch_format import Tensors

ROUNDING = 1e-9


def trainer_arguments(dataset: BatchDataset, *, language_model: bool) -> dict[str, Any]:
    return {"train_dataset": dataset, "data_collator": Unwrap(language_model), "callbacks": [SetEpoch(dataset)]}


@dataclass
class Unwrap:
    language_model: bool

    def __call__(self, items: list[Any]) -> Any:
        _check_size(len(items))
        batch = map_parts(Tensors().convert, items[0])
        if isinstance(batch, Mapping):
            return batch
        if not self.language_model:
            raise GristmillError("Trainer passes a batch's parts by name. Make columns= a dict or a list, not a tuple.")
        return {"input_ids": batch[0], "labels": batch[0]}  # Causal models shift the labels themselves.


class SetEpoch(TrainerCallback):  # type: ignore[misc]
    """Trainer does not reliably tell a dataset the epoch, above all on resuming."""

    def __init__(self, dataset: BatchDataset) -> None:
        self._dataset = dataset

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        _check_size(args.train_batch_size)

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._dataset.set_epoch(int((state.epoch or 0) + ROUNDING))


def _check_size(size: int) -> None:
    if size != 1:
        raise GristmillError(
            f"Trainer asks for {size} items at a time, but each is already a whole batch. In TrainingArguments, set "
            "per_device_train_batch_size=1 and per_device_eval_batch_size=1. For several GPUs, launch with torchrun."
        )
