import sys
from importlib import import_module

import pytest

SMALL = {"SPLIT_BYTES": 2048, "WINDOW_BYTES": 256, "MEAN_RUN_COST": 4096, "MOST_RUN_COST": 8192}
SMALL |= {"LARGEST_GROUP_READ_WHOLE": 8192, "COLUMN_BYTES": 1}
READERS = "gristmill.sources.", "gristmill.flow.splits"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shrink(monkeypatch):
    """Set a size in every module of the readers that has it."""
    for name in "file_source", "formats.csv", "formats.json", "formats.parquet", "formats.numpy", "formats.text":
        import_module(f"gristmill.sources.{name}")

    def set_sizes(**sizes):
        for module in [module for name, module in sys.modules.items() if name.startswith(READERS)]:
            for name in sizes.keys() & vars(module).keys():
                monkeypatch.setattr(module, name, sizes[name])

    return set_sizes


@pytest.fixture
def small_splits(shrink):
    """Files of a few kB are then cut as those of many MB are."""
    shrink(**SMALL)
