"""One of the two processes of test_ranks.py."""

import json
import sys
from pathlib import Path

import torch
from torch import distributed

import gristmill as gm
from tests.trainers.hugging import bert, train
from tests.trainers.lessons import row_numbers


def plain(loader):
    model, seen, losses = torch.nn.parallel.DistributedDataParallel(bert()), [], []
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(4):
        for batch in loader:
            loss = model(**batch).loss
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            seen.append(row_numbers(batch["input_ids"]))
            losses.append(loss.item())
    return seen, losses


if __name__ == "__main__":
    ds, folder = gm.open(sys.argv[1]), Path(sys.argv[2])
    rank = int(sys.argv[3])
    distributed.init_process_group("gloo", init_method=(folder / "meeting").as_uri(), rank=rank, world_size=2)
    options = {"ddp_backend": "gloo", "ddp_find_unused_parameters": False}
    results = {
        "plain": plain(ds.batches(4, format="torch", distributed=True)),
        "budget": plain(ds.batches(max_tokens=20, format="torch", distributed=True)),
        "trainer": train(ds.batches(6), folder, save_strategy="steps", save_steps=21, **options),
    }
    distributed.barrier()
    results["resumed"] = train(ds.batches(6), folder, resume=str(folder / "checkpoint-21"), **options)
    (folder / f"{rank}.json").write_text(json.dumps(results))
    distributed.destroy_process_group()
