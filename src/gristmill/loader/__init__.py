"""From a dataset to a trainer: order, collation and prefetch.

A *sample* is a row, or for a language model a window of tokens. A *sweep* is one pass over the samples, in an order
of its own. Sweeps laid end to end make the *timeline*, and an *epoch* is a stretch of it: one sweep by default. In
a *step* each rank takes one batch. A *group* is the batches that one thread makes in one go.
"""

from gristmill.loader.classes import class_ids, one_hot
from gristmill.loader.images import image
from gristmill.loader.loader import Loader
from gristmill.loader.outputs import row_index
from gristmill.loader.stacking import stack

__all__ = ["Loader", "class_ids", "image", "one_hot", "row_index", "stack"]
