"""Files whose every value tells its file and its place."""

import h5py
import numpy as np

SPAN = 100_000


def signal(number, rows):
    return np.arange(rows, dtype=np.float32) + number * SPAN


def write(path, options=None, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **(options or {}))
    return path


def write_signals(folder, count=4, rows=3000, **options):
    """`0.h5`, `1.h5` and so on, each with `signal` and `target`."""
    for number in range(count):
        values = signal(number, rows)
        write(folder / f"{number}.h5", options, signal=values, target=(values % 7).astype(np.int8))
    return folder


def built(pipeline, path=None, **options):
    return pipeline.build(path, quiet=True, **options)


def by_draw(dataset):
    return dataset.to_arrow().sort_by("draw").to_pylist()
