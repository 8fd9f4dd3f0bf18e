"""Handing batches over to a framework."""

import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

from gristmill.errors import GristmillError, check_choice, import_extra

FORMATS = ("numpy", "torch", "jax")


class Format:
    """`convert` and `deliver` take one part of a batch, and pass on what is no array."""

    moves = False  # Whether `deliver` does anything.
    is_slow = False  # Whether `convert` has to run in the background.

    def convert(self, value: Any) -> Any:
        return value

    def convert_arrays(self, arrays: Iterable[Any]) -> Iterable[Any]:
        """Of arrays that are known to be contiguous and writable."""
        return map(self.convert, arrays)

    def deliver(self, value: Any) -> Any:
        """On the consumer's thread."""
        return value


class Arrays(Format):
    def convert_arrays(self, arrays: Iterable[Any]) -> Iterable[Any]:
        return arrays


def format_named(name: str, device: Any) -> Format:
    check_choice("format", name, FORMATS)
    if name == "numpy":
        if device is not None:
            raise GristmillError('NumPy arrays have no device. With device=, pass format="torch" or format="jax".')
        return Arrays()
    import_extra(name, "torch" if name == "torch" else None)
    made: Format = import_module(f"gristmill.loader.{name}_format").make(device)
    return made


def is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and isinstance(value, sparse.sparray)


def map_parts(function: Callable[[Any], Any], batch: Any) -> Any:
    """Through whatever dicts, tuples and lists a transform has made."""
    if isinstance(batch, dict):
        return {name: map_parts(function, part) for name, part in batch.items()}
    if isinstance(batch, tuple | list):
        return getattr(type(batch), "_make", type(batch))(map_parts(function, part) for part in batch)
    return function(batch)
