"""Windows cut from HDF5 chunks, which libdeflate inflates. All without the GIL, which h5py would hold."""

import ctypes
import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from gristmill.native.bytes import append_bytes
from gristmill.native.indexing import Bytes, Ints
from gristmill.native.jit import inlined, kernel
from gristmill.native.vectors import I32, I64, Emitter, instruction


class Inflater(NamedTuple):
    """The addresses of libdeflate's functions."""

    allocate: int
    inflate: int
    free: int


class Layout(NamedTuple):
    rows: int  # In a chunk.
    row_bytes: int
    deflated: bool
    shuffled_bytes: int  # The size of a value, if each of its bytes is stored with those of the other values. Or 1.


class Chunks(NamedTuple):
    numbers: Ints  # Along the first axis, ascending.
    sizes: Ints
    packed: Bytes  # As they are stored, end to end.


@functools.cache
def find_inflater() -> Inflater | None:
    """From the `deflate` package. Calling it through Python would pass the GIL around for every small chunk."""
    try:
        library = ctypes.CDLL(import_module("deflate._deflate").__file__)
        names = "alloc_decompressor", "zlib_decompress", "free_decompressor"
        return Inflater(*(ctypes.cast(library[f"libdeflate_{name}"], ctypes.c_void_p).value or 0 for name in names))
    except (ImportError, OSError, AttributeError):
        return None


def _caller(result: Any) -> Callable[..., int]:
    def call(emit: Emitter, address: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [I64] * len(arguments))
        value = emit.builder.call(emit.builder.inttoptr(address, signature.as_pointer()), arguments)
        return I64(0) if isinstance(result, ir.VoidType) else emit.builder.zext(value, I64)

    return instruction(types.int64)(call)


_call_for_pointer, _call_for_status, _call = _caller(I64), _caller(I32), _caller(ir.VoidType())


@inlined
def _interleave(source: Bytes, target: Bytes, start: int, stop: int, width: int) -> None:
    count = np.uint64(len(target) // width)
    for value in range(np.uint64(start // width), np.uint64(stop // width)):
        for byte in range(np.uint64(width)):
            target[value * np.uint64(width) + byte] = source[byte * count + value]


@inlined
def _unshuffle(source: Bytes, target: Bytes, start: int, stop: int, width: int) -> None:
    """With a constant width, the loop becomes vector code."""
    if width == 4:
        _interleave(source, target, start, stop, 4)
    elif width == 2:
        _interleave(source, target, start, stop, 2)
    else:
        _interleave(source, target, start, stop, width)


@kernel
def cut_windows(
    inflater: Inflater, layout: Layout, chunks: Chunks, starts: Ints, length: int, out: Bytes, scratch: Bytes
) -> bool:
    """Fill in the parts of the windows that lie in these chunks. False if one cannot be inflated.

    `starts` are ascending rows, and `scratch` has the size of two chunks.
    """
    rows, row_bytes = layout.rows, layout.row_bytes
    size = rows * row_bytes
    inflated, unshuffled = scratch[:size], scratch[size:]
    state = _call_for_pointer(inflater.allocate) if layout.deflated else 0
    at = first = last = 0
    sound = True
    for i in range(len(chunks.numbers)):
        top, data = chunks.numbers[i] * rows, chunks.packed[at : at + chunks.sizes[i]]
        at += len(data)
        while starts[first] + length <= top:
            first += 1
        while last < len(starts) and starts[last] < top + rows:
            last += 1
        if layout.deflated:
            places = data.ctypes.data, inflated.ctypes.data
            sound = state != 0 and not _call_for_status(
                inflater.inflate, state, places[0], len(data), places[1], size, 0
            )
            data = inflated
        sound = sound and len(data) == size
        if not sound:
            break
        if layout.shuffled_bytes > 1:
            start, stop = max(starts[first] - top, 0), min(starts[last - 1] + length - top, rows)
            _unshuffle(data, unshuffled, start * row_bytes, stop * row_bytes, layout.shuffled_bytes)
            data = unshuffled
        for window in range(first, last):
            shift = starts[window] - top
            start, stop = max(shift, 0), min(shift + length, rows)
            append_bytes(out, (window * length + start - shift) * row_bytes, data, start * row_bytes, stop * row_bytes)
    if state:
        _call(inflater.free, state)
    return sound
