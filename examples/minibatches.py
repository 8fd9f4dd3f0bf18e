"""A classifier trained on a CSV file without a header: `python minibatches.py iris.csv`."""

import sys

import numpy as np

import gristmill as gm

measures = ["sepal_length", "sepal_width", "petal_length", "petal_width"]
flowers = gm.read(sys.argv[1], names=[*measures, "species"]).build()
train, test = flowers.split(test=0.2, stratify="species")
columns = gm.stack(*measures), gm.one_hot("species")

weights = np.zeros((len(measures), len(flowers.classes("species"))))
for x, y in train.batches(16, columns=columns, epoch_size=max(len(train), 20_000)):
    odds = np.exp(x @ weights)
    weights -= 0.005 * x.T @ (odds / odds.sum(axis=1, keepdims=True) - y)

right = sum(((x @ weights).argmax(axis=1) == y.argmax(axis=1)).sum() for x, y in test.batches(4096, columns=columns))
print(f"Accuracy: {right / len(test):.0%}")
