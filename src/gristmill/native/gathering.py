"""Kernels that copy scattered rows out of mapped Arrow buffers.

A *chunk* is one record batch. `bases[chunk]` is the address of a buffer in it, from `arrow_buffers`, and row i of a
gather is item `indices[i]` of chunk `chunks[i]`. Offsets are checked where they are read, so that a damaged file
cannot lead a copy outside its buffer.
"""

import mmap
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from gristmill.native.indexing import Array, Ints
from gristmill.native.jit import inlined, kernel
from gristmill.native.vectors import I1, I64, Emitter, instruction, prefetch_address

CACHE_LINE = 64
ROWS_AHEAD = 8  # How far ahead of a copy its source is prefetched.
PREFETCHED_WHOLE = 3000  # Bytes. A longer copy is faster when only its pages are looked up ahead.
GUESSES = 8
COLUMNS_AT_ONCE = CACHE_LINE // 4
NOTHING_WRONG = -1
PAGE = mmap.PAGESIZE
WILL_NEED = getattr(mmap, "MADV_WILLNEED", None)

_madvise = types.ExternalFunction("madvise", types.intc(types.intp, types.intp, types.intc))


@instruction(types.int64)
def _load(emit: Emitter, like: Any, address: Any, index: Any) -> Any:
    """An item of the array at this address, whose integers are of the same type as those of `like`."""
    dtype = like[0].dtype
    return emit.context.cast(emit.builder, _item_at(emit, dtype, address, index), dtype, types.int64)


@instruction(types.float32)
def _load_float(emit: Emitter, like: Any, address: Any, index: Any) -> Any:
    """Like `_load`, for any number. Booleans are bits, as Arrow stores them."""
    dtype, builder = like[0].dtype, emit.builder
    if dtype == types.boolean:
        value = builder.trunc(_bit_at(emit, address, index), I1)
    else:
        value = _item_at(emit, dtype, address, index)
    return emit.context.cast(builder, value, dtype, types.float32)


def _item_at(emit: Emitter, dtype: Any, address: Any, index: Any) -> Any:
    array = emit.builder.inttoptr(address, emit.context.get_data_type(dtype).as_pointer())
    return emit.builder.load(emit.builder.gep(array, [index]), align=1)


def _bit_at(emit: Emitter, address: Any, index: Any) -> Any:
    builder = emit.builder
    byte = builder.zext(_item_at(emit, types.uint8, address, builder.lshr(index, I64(3))), I64)
    return builder.and_(builder.lshr(byte, builder.and_(index, I64(7))), I64(1))


_load_bit = instruction(types.int64)(_bit_at)


@instruction(types.void)
def _copy(emit: Emitter, target: Any, source: Any, size: Any) -> None:
    to, start = (emit.builder.inttoptr(address, cgutils.voidptr_t) for address in (target, source))
    cgutils.raw_memcpy(emit.builder, to, start, size, 1)


@inlined
def _prefetch_start(address: int, size: int) -> None:
    if size > PREFETCHED_WHOLE:
        prefetch_address(address)
        prefetch_address(address + size - 1)
    else:
        for line in range(address & -CACHE_LINE, address + size, CACHE_LINE):
            prefetch_address(line)


@inlined
def _address(array: Array) -> Any:
    return np.int64(array.ctypes.data)


@inlined
def _prefetch_ahead(bases: Ints, chunks: Ints, starts: Ints, lengths: Ints, size: int, row: int) -> None:
    ahead = min(row + ROWS_AHEAD, len(chunks) - 1)
    _prefetch_start(bases[chunks[ahead]] + size * starts[ahead], size * lengths[ahead])


@kernel
def locate(rows: Ints, starts: Ints, stops: Ints, guide: Ints, shift: int, chunks: Ints, indices: Ints) -> bool:
    """Whether every row is in one of the chunks. `guide[row >> shift]` is a chunk that is not past the row."""
    found = True
    for i in range(len(rows)):
        chunk = guide[rows[i] >> shift]
        while stops[chunk] <= rows[i]:
            chunk += 1
        chunks[i], indices[i] = chunk, rows[i] - starts[chunk]
        found &= indices[i] >= 0
    return found


@kernel
def read_spans(bases: Ints, limits: Ints, chunks: Ints, indices: Ints, starts: Ints, lengths: Ints) -> int:
    """Where lists start among their values, and how long they are. Returns a chunk with impossible offsets."""
    for i in range(len(chunks)):
        ahead = min(i + 4 * ROWS_AHEAD, len(chunks) - 1)
        prefetch_address(bases[chunks[ahead]] + 8 * indices[ahead])
        start, stop = _load(starts, bases[chunks[i]], indices[i]), _load(starts, bases[chunks[i]], indices[i] + 1)
        if not 0 <= start <= stop <= limits[chunks[i]]:
            return int(chunks[i])
        starts[i], lengths[i] = start, stop - start
    return NOTHING_WRONG


@kernel
def copy_items(bases: Ints, chunks: Ints, indices: Ints, size: int, out: Array) -> None:
    """One item of `size` bytes for each row."""
    for i in range(len(chunks)):
        ahead = min(i + (ROWS_AHEAD if size > CACHE_LINE else 4 * ROWS_AHEAD), len(chunks) - 1)
        _prefetch_start(bases[chunks[ahead]] + size * indices[ahead], size)
        target, source = _address(out) + size * i, bases[chunks[i]] + size * indices[i]
        if size == 8:  # A constant size compiles to one move.
            _copy(target, source, 8)
        elif size == 4:
            _copy(target, source, 4)
        else:
            _copy(target, source, size)


@kernel
def stack_numbers(
    like: Array, validity: Ints, bases: Ints, places: Ints, chunks: Ints, indices: Ints, missing: float, out: Array
) -> bool:
    """Columns of the type of `like` go to `out[:, places]`. Returns whether `missing` had to stand in for a null.

    `validity` and `bases` have a row for each chunk, with an address for each column.
    """
    any_missing = False
    for first in range(0, len(places), COLUMNS_AT_ONCE):
        for i in range(len(chunks)):
            bitmaps, data, index, row = validity[chunks[i]], bases[chunks[i]], indices[i], out[i]
            for column in range(np.uint64(first), np.uint64(min(first + COLUMNS_AT_ONCE, len(places)))):
                value = _load_float(like, data[column], index)
                if bitmaps[column] and not _load_bit(bitmaps[column], index):
                    value, any_missing = np.float32(missing), True
                row[np.uint64(places[column])] = value
    return any_missing


@kernel
def copy_spans(bases: Ints, chunks: Ints, starts: Ints, lengths: Ints, size: int, out: Array) -> None:
    """`lengths[i]` items of `size` bytes for each row, end to end."""
    target = _address(out)
    for i in range(len(chunks)):
        _prefetch_ahead(bases, chunks, starts, lengths, size, i)
        _copy(target, bases[chunks[i]] + size * starts[i], size * lengths[i])
        target += size * lengths[i]


@kernel
def request_spans(bases: Ints, chunks: Ints, starts: Ints, lengths: Ints, size: int) -> None:
    """Have the disk fetch just these bytes, all at once. A page fault would wait, and read far more around them."""
    for i in range(len(chunks)):
        address = bases[chunks[i]] + size * starts[i]
        _madvise(address & -PAGE, address % PAGE + size * lengths[i], WILL_NEED)


@kernel
def pad_spans(
    bases: Ints, chunks: Ints, starts: Ints, lengths: Ints, size: int, cuts: Ints, widths: Ints, out: Array
) -> None:
    """Like `copy_spans`, but each row is filled up with zeros to the width of its batch."""
    at = 0
    for batch in range(len(widths)):
        for i in range(cuts[batch], cuts[batch + 1]):
            _prefetch_ahead(bases, chunks, starts, lengths, size, i)
            _copy(_address(out) + at, bases[chunks[i]] + size * starts[i], size * lengths[i])
            for k in range(size * lengths[i], size * widths[batch]):
                out[np.uint64(at + k)] = 0
            at += size * widths[batch]


@kernel
def join_lists(
    offset_bases: Ints,
    bases: Ints,
    limits: Ints,
    chunks: Ints,
    indices: Ints,
    counts: Ints,
    skips: Ints,
    takes: Ints,
    separator: int,
    out: Array,
) -> int:
    """Stretches of text, end to end. Returns a chunk with impossible offsets.

    Stretch i is cut from the `counts[i]` lists that begin at `indices[i]`, each followed by the separator unless
    that is negative. It leaves out their first `skips[i]` items, and takes the next `takes[i]`.
    """
    gap, size, at = int(separator >= 0), out.itemsize, 0
    for i in range(len(chunks)):
        far, near = min(i + 2 * ROWS_AHEAD, len(chunks) - 1), min(i + ROWS_AHEAD // 2, len(chunks) - 1)
        prefetch_address(offset_bases[chunks[far]] + 8 * indices[far])
        guess = _load(counts, offset_bases[chunks[near]], indices[near]) + skips[near]  # It ignores separators.
        _prefetch_start(bases[chunks[near]] + size * guess, size * takes[near])
        chunk, end = chunks[i], at + takes[i]
        offsets = offset_bases[chunk] + 8 * indices[i]
        row, skip = _list_at(counts, offsets, counts[i], gap, skips[i])
        while at < end:
            if row == counts[i]:
                return int(chunk)
            start, stop = _load(counts, offsets, row), _load(counts, offsets, row + 1)
            if skip < 0 or not 0 <= start <= stop <= limits[chunk]:
                return int(chunk)
            count = max(0, min(stop - start - skip, end - at))
            _copy(_address(out) + size * at, bases[chunk] + size * (start + skip), size * count)
            at += count
            if gap and at < end:
                out[at] = separator
                at += 1
            row, skip = row + 1, 0
    return NOTHING_WRONG


@inlined
def _list_at(like: Ints, offsets: int, count: int, gap: int, place: int) -> tuple[int, int]:
    """The list that holds this place in the joined text, and the place within it."""
    if not place:
        return 0, 0
    low, high, first, probes = 0, count, _load(like, offsets, 0), 0
    below, above = 0, _load(like, offsets, count) - first + gap * count
    while high - low > 1:
        # Each probe misses the cache. Guessing by the mean length takes few, and halving bounds the worst case.
        share = (place - below) / max(1, above - below) if probes < GUESSES else 0.5
        middle = max(low + 1, min(high - 1, low + int(share * (high - low))))
        start, probes = _load(like, offsets, middle) - first + gap * middle, probes + 1
        if start <= place:
            low, below = middle, start
        else:
            high, above = middle, start
    return low, place - below
