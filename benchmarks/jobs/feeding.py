"""Shuffled batches as torch tensors, from files in the page cache.

The clock covers making the loader and running it for some epochs. The outputs are compared on one more epoch,
through sums that do not depend on the order. The slow peers run only some batches.
"""

import functools
import itertools

import numpy as np

from benchmarks import corpus
from benchmarks.harness import DATA, Job
from benchmarks.jobs import tokenizing

FOLDER = DATA / "feeding"
BATCH = 64
LM_BATCH, SEQ_LEN = 32, 1024
FLOAT_ROWS, FLOAT_WIDTH = 100_000, 1500
IRIS_BATCH, IRIS_EPOCHS = 16, 3000
MEASURES = ["a", "b", "c", "d"]
EPOCHS = {"documents": 20, "sentences": 2, "text": 20, "floats": 10}
TIMED_BATCHES = 800


def build_tokens(name):
    """The same ids as a dataset of ours and as flat NumPy files."""
    import gristmill as gm

    if not (FOLDER / f"{name}-offsets.npy").exists():
        tokenizing.download("bert")
        texts = [text for part in corpus.CORPORA for text in corpus.documents(part)]
        if name == "sentences":
            texts = [sentence for text in texts for sentence in text.split(". ")]
        max_length = {"documents": 256, "sentences": 128, "text": None}[name]
        rows = gm.from_data(texts).tokenize(tokenizing.ours("bert"), max_length=max_length)
        ids = rows.build(FOLDER / name, quiet=True).to_arrow()["input_ids"].combine_chunks()
        np.save(FOLDER / f"{name}-ids.npy", np.pad(ids.values.to_numpy(), (0, SEQ_LEN)))
        np.save(FOLDER / f"{name}-offsets.npy", ids.offsets.to_numpy())


def mapped(name):
    """Without the memmap subclass, which slows indexing down."""
    return np.asarray(np.load(FOLDER / f"{name}.npy", mmap_mode="r"))


def timed(make, epochs, total):
    """`make()` returns something that gives a new epoch each time it is looped over."""

    def contender(run):
        list(itertools.islice(_with_one_torch_thread(make), 5))  # Imports and kernels.
        with run:
            loader = make()
            for _ in range(epochs):
                for _ in loader:
                    pass
        return np.sum([total(batch) for batch in loader], axis=0).tolist()

    return contender


def sampled(make, epochs, total, epoch_batches, summed=200):
    """For a slow peer: some batches, timed once it is running, and an estimate of an epoch's sums."""

    def contender(run):
        loader = _with_one_torch_thread(make)
        totals = [total(batch) for batch in itertools.islice(loader, summed)]
        batches = iter(loader)
        next(batches)
        run.share = TIMED_BATCHES / (epochs * epoch_batches())
        with run:
            for _ in range(TIMED_BATCHES):
                next(batches)
        return {"about": (np.mean(totals, axis=0) * epoch_batches()).tolist()}

    return contender


def _with_one_torch_thread(make):
    import torch

    torch.set_num_threads(1)
    return make()


def sums_agree(own, other, tolerance=0.0):
    if isinstance(other, dict):
        other, tolerance = other["about"], 0.05
    return other is None or np.allclose(own, other, rtol=tolerance)


class Epochs:
    """A hand-written loop: `gather` turns a slice of a permutation into a batch."""

    def __init__(self, count, batch_size, gather):
        self.count, self.batch_size, self.gather, self.rng = count, batch_size, gather, np.random.default_rng(0)

    def __iter__(self):
        order = self.rng.permutation(self.count)
        return (self.gather(order[start : start + self.batch_size]) for start in range(0, self.count, self.batch_size))


def ours(name, *arguments, method="batches", **options):
    import gristmill as gm

    return getattr(gm.open(FOLDER / name), method)(*arguments, format="torch", **options)


def as_inputs(ids, mask):
    import torch

    return {"input_ids": torch.from_numpy(ids), "attention_mask": torch.from_numpy(mask)}


def numpy_padded(name, windows):
    values, offsets = mapped(f"{name}-ids"), mapped(f"{name}-offsets")
    lengths, view = np.diff(offsets), np.lib.stride_tricks.sliding_window_view(values, 256)

    def gather(rows):
        sizes = lengths[rows]
        places = np.arange(sizes.max())
        mask = places < sizes[:, None]
        ids = view[offsets[rows], : len(places)] if windows else values.take(offsets[rows, None] + places)
        return as_inputs((ids * mask).astype(np.int64), mask.astype(np.int64))

    return Epochs(len(lengths), BATCH, gather)


def pad(rows):
    lengths = np.array([len(row) for row in rows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = np.concatenate(rows)
    return ids, mask.astype(np.int64)


def data_loader(dataset, batch_size, workers, **options):
    from torch.utils.data import DataLoader

    return DataLoader(dataset, batch_size, shuffle=True, num_workers=workers, persistent_workers=workers > 0, **options)


def datasets_padded(name, workers):
    import datasets

    shards = sorted((FOLDER / name / "shards").iterdir())
    rows = datasets.concatenate_datasets([datasets.Dataset.from_file(str(shard)) for shard in shards])
    collate = lambda rows: as_inputs(*pad([row["input_ids"] for row in rows]))  # noqa: E731
    return data_loader(rows.with_format("numpy"), BATCH, workers, collate_fn=collate)


class Lists:
    def __init__(self, name):
        self.values, self.offsets = mapped(f"{name}-ids"), mapped(f"{name}-offsets")

    def __len__(self):
        return len(self.offsets) - 1

    def __getitem__(self, row):
        return self.values[self.offsets[row] : self.offsets[row + 1]]


def grain_padded(name):
    import grain

    batches = grain.MapDataset.source(Lists(name)).shuffle(seed=0).batch(BATCH, batch_fn=pad)
    # For data in memory its threads only slow it down.
    options = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
    return batches.map(lambda batch: as_inputs(*batch)).to_iter_dataset(options)


def padded_job(name):
    def total(batch):
        return [len(batch["input_ids"]), int(batch["attention_mask"].sum()), int(batch["input_ids"].sum())]

    def rows():
        return len(mapped(f"{name}-offsets")) - 1

    def whole(make, *arguments):
        return timed(functools.partial(make, name, *arguments), EPOCHS[name], total)

    def slow(make, *arguments):
        return sampled(functools.partial(make, name, *arguments), EPOCHS[name], total, lambda: rows() / BATCH)

    peers = {
        "numpy index matrix": whole(numpy_padded, False),
        "numpy sliding windows": whole(numpy_padded, True),
        "grain": slow(grain_padded),
        **{f"datasets, {n} workers": slow(datasets_padded, n) for n in (0, 2)},
    }
    prepare, amount = functools.partial(build_tokens, name), lambda: (EPOCHS[name] * rows(), "rows")
    return Job(f"feed-{name}", whole(ours, BATCH), peers, prepare, sums_agree, amount)


def window_count():
    return (int(mapped("text-offsets")[-1]) - 1) // SEQ_LEN


def memmap_loop():
    import torch

    text = mapped("text-ids")

    def gather(windows):
        starts = (windows * SEQ_LEN).tolist()
        return [
            torch.from_numpy(np.stack([text[i + k : i + k + SEQ_LEN] for i in starts], dtype=np.int64)) for k in (0, 1)
        ]

    return Epochs(window_count(), LM_BATCH, gather)


def numpy_windows():
    import torch

    view = np.lib.stride_tricks.sliding_window_view(mapped("text-ids"), SEQ_LEN + 1)[::SEQ_LEN]

    def gather(windows):
        ids = view[windows]
        return torch.from_numpy(ids[:, :-1].astype(np.int64)), torch.from_numpy(ids[:, 1:].astype(np.int64))

    return Epochs(window_count(), LM_BATCH, gather)


def build_text():
    build_tokens("text")
    if not (FOLDER / "litdata" / "index.json").exists():
        from litdata.streaming import Cache, TokensLoader

        (FOLDER / "litdata").mkdir(exist_ok=True)
        cache = Cache(str(FOLDER / "litdata"), chunk_bytes="64MB", item_loader=TokensLoader())
        lists = Lists("text")
        for row in range(len(lists)):
            cache[row] = np.array(lists[row])
        cache.done()
        cache.merge()


def litdata_windows(workers):
    import litdata
    import torch

    def collate(rows):
        ids = np.stack(rows)
        return torch.from_numpy(ids[:, :-1].astype(np.int64)), torch.from_numpy(ids[:, 1:].astype(np.int64))

    windows = litdata.StreamingDataset(
        str(FOLDER / "litdata"), item_loader=litdata.TokensLoader(block_size=SEQ_LEN + 1), shuffle=True
    )
    return litdata.StreamingDataLoader(windows, batch_size=LM_BATCH, num_workers=workers, collate_fn=collate)


def memcpy(run):
    """As many bytes as the batches hold, from memory into one batch's buffer."""
    source = np.ones((window_count() // LM_BATCH, 2 * LM_BATCH * SEQ_LEN), np.int64)
    target = source[0].copy()
    with run:
        for _, batch in itertools.product(range(EPOCHS["text"]), source):
            target[:] = batch


def text_job():
    def total(batch):
        return [batch[0].numel(), int(batch[1].sum())]

    def contender(make):
        return timed(make, EPOCHS["text"], total)

    def slow(make, workers):
        # It shuffles within one chunk at a time, so only a whole epoch has the usual sums.
        batches = lambda: window_count() / LM_BATCH  # noqa: E731
        return sampled(functools.partial(make, workers), EPOCHS["text"], total, batches, summed=None)

    peers = {
        "memmap loop": contender(memmap_loop),
        "numpy sliding windows": contender(numpy_windows),
        **{f"litdata, {n} workers": slow(litdata_windows, n) for n in (0, 2)},
        "memcpy": memcpy,
    }
    return Job(
        "feed-lm",
        contender(functools.partial(ours, "text", LM_BATCH, SEQ_LEN, method="lm_batches")),
        peers,
        build_text,
        # Each cuts the text at other places, and leaves out another remainder.
        agree=functools.partial(sums_agree, tolerance=0.005),
        amount=lambda: (EPOCHS["text"] * window_count() * SEQ_LEN * 16 / 1e9, "GB"),
    )


def build_arrays():
    import gristmill as gm

    if not (FOLDER / "floats.npy").exists():
        floats = np.random.default_rng(0).integers(0, 100, (FLOAT_ROWS, FLOAT_WIDTH), np.uint8).astype(np.float32)
        gm.from_data({"x": floats}).build(FOLDER / "floats", quiet=True)
        iris = {**dict(zip(MEASURES, floats[:150].T, strict=False)), "species": np.repeat(["x", "y", "z"], 50)}
        gm.from_data(iris).build(FOLDER / "iris", quiet=True)
        np.save(FOLDER / "floats.npy", floats)


def fancy_indexing(arrays, batch_size):
    import torch

    return Epochs(len(arrays[0]), batch_size, lambda rows: [torch.from_numpy(array[rows]) for array in arrays])


def tensor_loader(arrays, batch_size):
    import torch

    return data_loader(torch.utils.data.TensorDataset(*map(torch.tensor, arrays)), batch_size, 0)


def our_iris():
    import gristmill as gm

    return ours("iris", IRIS_BATCH, columns=(gm.stack(*MEASURES), gm.one_hot("species")))


def array_job(name, make, arrays, batch_size, epochs):
    def total(batch):
        return [float(part.double().sum()) for part in batch]

    peers = {"numpy fancy indexing": timed(lambda: fancy_indexing(arrays(), batch_size), epochs, total)}
    if name == "iris":
        peers["DataLoader"] = timed(lambda: tensor_loader(arrays(), batch_size), epochs, total)
    amount = lambda: (epochs * len(arrays()[0]), "rows")  # noqa: E731
    return Job(f"feed-{name}", timed(make, epochs, total), peers, build_arrays, amount=amount)


def iris_arrays():
    return [mapped("floats")[:150, :4].copy(), np.eye(3, dtype=np.float32).repeat(50, axis=0)]


JOBS = [
    padded_job("documents"),
    padded_job("sentences"),
    text_job(),
    array_job(
        "floats", lambda: ours("floats", BATCH, columns=("x",)), lambda: [mapped("floats")], BATCH, EPOCHS["floats"]
    ),
    array_job("iris", our_iris, iris_arrays, IRIS_BATCH, IRIS_EPOCHS),
]


def padding(name, **size):
    masks = [(batch["attention_mask"].sum(), batch["attention_mask"].numel()) for batch in ours(name, **size)]
    tokens, places = np.sum(masks, axis=0)
    return 1 - tokens / places


if __name__ == "__main__":
    for name in ("documents", "sentences"):
        build_tokens(name)
        plain, budget = padding(name, batch_size=BATCH), padding(name, max_tokens=4096)
        print(f"{name}: {plain:.2%} padding in batches of {BATCH}, {budget:.2%} with max_tokens=4096")
