"""BERT batches from a CSV file of any size: `python bert_comments.py comments.csv data/comments`."""

import sys

import gristmill as gm

source, folder = sys.argv[1:]
comments = gm.read(source).tokenize("google-bert/bert-base-uncased", column="comment", max_length=256).build(folder)

rows = 0
for batch in comments.batches(64, format="torch"):
    rows += len(batch["input_ids"])  # model(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"])
print(f"An epoch of {rows:,} comments")
