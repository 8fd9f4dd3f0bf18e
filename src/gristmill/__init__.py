"""Turn raw data of any size into training batches."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gristmill.errors import GristmillError as GristmillError

if TYPE_CHECKING:
    from gristmill.dataset import Dataset as Dataset
    from gristmill.dataset import open as open
    from gristmill.embeddings.counting import count_words as count_words
    from gristmill.embeddings.training import word2vec as word2vec
    from gristmill.embeddings.vectors import WordVectors as WordVectors
    from gristmill.loader import Loader as Loader
    from gristmill.loader import class_ids as class_ids
    from gristmill.loader import image as image
    from gristmill.loader import one_hot as one_hot
    from gristmill.loader import row_index as row_index
    from gristmill.loader import stack as stack
    from gristmill.pipeline import Pipeline as Pipeline
    from gristmill.pipeline import from_data as from_data
    from gristmill.pipeline import read as read
    from gristmill.runner.failures import BuildError as BuildError
    from gristmill.sampling.plans import Plan as Plan
    from gristmill.sampling.plans import plan as plan
    from gristmill.tokenizer import Tokenizer as Tokenizer
    from gristmill.tokenizer.words import Words as Words

__version__ = "0.1.0"

# Names load on first use, so that `gristmill --help` does not wait for Numba and Arrow.
_HOMES = {
    "Dataset": "dataset",
    "Tokenizer": "tokenizer",
    "Words": "tokenizer.words",
    "count_words": "embeddings.counting",
    "word2vec": "embeddings.training",
    "WordVectors": "embeddings.vectors",
    "open": "dataset",
    "Loader": "loader",
    "class_ids": "loader",
    "image": "loader",
    "one_hot": "loader",
    "row_index": "loader",
    "stack": "loader",
    "BuildError": "runner.failures",
    "Pipeline": "pipeline",
    "from_data": "pipeline",
    "read": "pipeline",
    "plan": "sampling.plans",
    "Plan": "sampling.plans",
}

__all__ = ["GristmillError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gristmill' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"gristmill.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
