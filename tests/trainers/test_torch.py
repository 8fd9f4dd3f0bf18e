import itertools

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler

import gristmill as gm
from tests.loader.stored import flat, numbered, numbers, sparse_table, store
from tests.trainers.lessons import clusters, falls

COLUMNS = (gm.stack("a", "b", "c"), gm.class_ids("kind"))


def fit(batches, epochs=4):
    torch.manual_seed(0)
    model, losses = torch.nn.Linear(3, 3), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    for _ in range(epochs):
        for x, y in batches:
            loss = torch.nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return losses


def test_a_plain_loop_and_a_data_loader_learn_alike():
    ds = clusters()
    losses = fit(ds.batches(16, columns=COLUMNS, format="torch", device="cpu"))
    assert falls(losses)
    dataset = ds.batches(16, columns=COLUMNS).as_torch_dataset()
    assert fit(DataLoader(dataset, batch_size=None, num_workers=2, persistent_workers=True)) == losses


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2},
        {"num_workers": 2, "persistent_workers": True, "shuffle": True},
        {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"},
    ],
)
def test_each_pass_of_a_data_loader_is_a_new_epoch_and_a_peek_is_not(options):
    ds = numbered(203)
    direct, dataset = ds.batches(4), ds.batches(4, format="torch").as_torch_dataset()
    loader = DataLoader(dataset, batch_size=None, **options)
    next(iter(loader))
    for _ in range(2):
        assert sorted(numbers(batch for batch in loader if len(loader) == 51)) == sorted(numbers(direct))
    list(itertools.islice(loader, 20))
    direct.set_epoch(3)
    assert sorted(numbers(loader)) == sorted(numbers(direct))
    dataset.set_epoch(0)
    assert sorted(numbers(loader)) == sorted(numbers(loader)) == sorted(numbers(ds.batches(4)))


def test_a_distributed_sampler_finds_batches_for_all_ranks(monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "3")
    datasets = [numbered(50).batches(4, distributed=True).as_torch_dataset() for _ in range(3)]
    loaders = [DataLoader(d, None, sampler=DistributedSampler(d, 3, rank)) for rank, d in enumerate(datasets)]
    first, second = ([flat(loader) for loader in loaders] for _ in range(2))
    assert first != second
    assert all(sorted(itertools.chain(*epoch)) == list(range(50)) for epoch in (first, second))


def test_whatever_a_transform_returns_reaches_the_device():
    def transform(batch, rng):
        return {"flipped": batch["n"][::-1], "pair": (torch.ones(2), ["text"])}

    (batch,) = numbered(3).batches(3, shuffle=False, format="torch", transform=transform)
    assert batch["flipped"].tolist() == [2, 1, 0]
    (batch,) = numbered(3).batches(3, format="torch", device="meta", transform=transform)
    assert batch["flipped"].is_meta and batch["pair"][0].is_meta and batch["pair"][1] == ["text"]
    with pytest.raises(gm.GristmillError, match="cannot use device='cuda:99'"):
        numbered(3).batches(3, format="torch", device="cuda:99")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_batches_reach_a_gpu_unchanged():
    ds = numbered(100_000)
    batches = list(ds.batches(512, format="torch", device="cuda"))
    assert batches[0]["n"].is_cuda and flat(batches) == flat(ds.batches(512))


def test_sparse_columns_become_sparse_tensors():
    ds = store(sparse_table([[{"indices": [4, 1], "values": [2, 3]}], []], sequences=True))
    [(kept,)], [(dense,)] = (ds.batches(2, columns=("s",), format="torch", sparse=sparse) for sparse in (True, False))
    assert kept.is_sparse and torch.equal(kept.to_dense(), dense) and dense.sum() == 5


def test_a_saved_tensor_holds_only_its_own_batch():
    ds = store({"input_ids": pa.array([[1, 2, 3]] * 5000)})
    assert {b["input_ids"].untyped_storage().nbytes() for b in ds.batches(10, format="torch")} == {np.prod([10, 3, 8])}
