"""Datasets of many shards, and what a reader of the fake Hub would get."""

import io

import pyarrow.parquet as pq
import yaml

import gristmill as gm
from gristmill.flow.rows import Origins, Rows
from gristmill.flow.splits import Source, Split, Survey, content_key
from gristmill.flow.values import Converter

NAME = "me/papers"


class Shards(Source):
    """A shard for each list of texts."""

    def __init__(self, groups):
        self.groups = groups

    def describe(self):
        return "shards"

    def survey(self, context):
        return Survey(map(Group, self.groups), None)


class Group(Split):
    label, weight, first = "a group", 1, 0

    def __init__(self, texts):
        self.rows = Rows(Converter().from_columns({"text": texts}), Origins.in_memory(len(texts)))
        self.key = content_key(self.rows)

    def read(self):
        return self.rows


def pipeline_of(texts):
    return gm.Pipeline(Shards([[text] for text in texts]))


def dataset_of(texts, path=None):
    return pipeline_of(texts).build(path, workers=0, quiet=True)


def metadata(files):
    return yaml.safe_load(files.get("README.md", b"---\n{}\n---\n").decode().split("---\n")[1])


def rows(files, split="train"):
    listed = [each for config in metadata(files).get("configs", ())[:1] for each in config["data_files"]]
    paths = [path for each in listed if each["split"] == split for path in each["path"]]
    return [row for path in paths for row in pq.read_table(io.BytesIO(files[path])).to_pylist()]


def texts(files, split="train"):
    return [row["text"] for row in rows(files, split)]


def parts(files):
    return sorted(path for path in files if path.endswith(".gristmill.parquet"))
