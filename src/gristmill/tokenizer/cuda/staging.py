"""Text on its way up: cut into chunks, copied to pinned memory by all cores, and sent while the GPU is busy."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gristmill.errors import GristmillError
from gristmill.native.indexing import edges_of
from gristmill.native.jit import kernel
from gristmill.native.strings import COPY_SLACK, ENCODING, LENGTH, Spans, slice_spans
from gristmill.native.threads import parallel_map, thread_count
from gristmill.tokenizer.arrays import Bytes, Integers
from gristmill.tokenizer.cuda.device import Gpu
from gristmill.tokenizer.cuda.kernels import FIRST_TILE, ROW, START, TILE_BYTES, Chunk
from gristmill.tokenizer.cutting import NO_LIMIT, end_of_task, next_cut
from gristmill.tokenizer.texts import copy_rows

CHUNK_UNITS = 1 << 24  # A tile for each thread that the biggest GPUs run at once.
MOST_PIECE_UNITS = 1 << 26
TASK_BYTES = 1 << 19
ROWS_PER_TASK = 1 << 14


def most_bytes(spans: Spans) -> Integers:
    return spans[:, LENGTH] * np.minimum(spans[:, ENCODING] + 1, 4)


def cuts_after(spans: Spans, positions: Integers, cuts: Bytes) -> Integers:
    """For each text, the first cut after its position, or else its end."""
    found = positions.copy()
    parts = [slice(first, first + ROWS_PER_TASK) for first in range(0, len(spans), ROWS_PER_TASK)]
    parallel_map(lambda task: _move_to_cuts(spans[parts[task]], found[parts[task]], cuts), len(parts))
    return found


@kernel
def _move_to_cuts(spans: Spans, positions: Integers, cuts: Bytes) -> None:
    for row in range(len(spans)):
        positions[row] = next_cut(spans, row, positions[row], spans[row, LENGTH], cuts)


def chunks_of(spans: Spans, rows: Integers, cuts: Bytes) -> Iterator[tuple[Spans, Integers]]:
    """Pieces, and the row of each. A long text is spread over chunks."""
    first = position = 0
    while first < len(spans):
        last, last_position, _ = end_of_task(spans, first, position, CHUNK_UNITS, NO_LIMIT, cuts)
        taken = slice(first, last + (last_position > 0))
        stops = spans[taken, LENGTH].copy()
        starts = np.zeros_like(stops)
        starts[0], stops[-1] = position, last_position or stops[-1]
        if (stops - starts).max() > MOST_PIECE_UNITS:
            raise GristmillError(
                f"Text {rows[taken][(stops - starts).argmax()]} runs for tens of megabytes without a space or a "
                "punctuation mark, which is too long for the GPU. Check that it is text, or leave out device."
            )
        yield slice_spans(spans[taken], starts, stops), rows[taken]
        first, position = last, last_position


class Growing:
    """An array that is kept between uses, and replaced when it is too small."""

    def __init__(self, gpu: Gpu, allocate: Callable[[Any, Any], Any], dtype: Any, *row_shape: int) -> None:
        self._gpu, self._allocate, self._dtype, self._row_shape = gpu, allocate, dtype, row_shape
        self._array: Any = ()

    def at_least(self, size: int) -> Any:
        if len(self._array) < size:
            self._gpu.compute.synchronize()  # A kernel may be using the old one.
            self._array = ()
            self._array = self._allocate((size + size // 4, *self._row_shape), self._dtype)
        return self._array


class Slot:
    """The buffers of one chunk, on both sides of the bus. Two take turns."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._text, self._pieces = Growing(gpu, gpu.pinned, np.uint8), Growing(gpu, gpu.pinned, np.int32, 3)
        self._device_text, self._device_pieces = Growing(gpu, gpu.empty, np.uint8), Growing(gpu, gpu.empty, np.int32, 3)
        self._uploaded, self._consumed = gpu.event(), gpu.event()

    def upload(self, spans: Spans, rows: Integers, growth: int) -> tuple[Chunk, int, int]:
        """The chunk, its bytes and its tiles. What is queued on `compute` from now on waits for it."""
        gpu, count = self._gpu, len(spans)
        self._consumed.synchronize()
        regions, sizes = self._stage(spans)
        pieces = self._pieces.at_least(count + 1)[: count + 1]
        pieces[0], pieces[:-1, ROW] = 0, rows
        pieces[1:, START], pieces[1:, FIRST_TILE] = np.cumsum(sizes), np.cumsum(-(-sizes // TILE_BYTES))
        size, tiles = int(pieces[-1, START]), int(pieces[-1, FIRST_TILE])

        text = self._device_text.at_least(size * (1 + growth) if growth > 1 else size)
        device_pieces, at = self._device_pieces.at_least(count + 1), 0
        for region in regions:
            text[at : at + len(region)].copy_to_device(region, stream=gpu.transfer)
            at += len(region)
        device_pieces[: count + 1].copy_to_device(pieces, stream=gpu.transfer)
        self._uploaded.record(gpu.transfer)
        self._uploaded.wait(gpu.compute)
        return Chunk(text, device_pieces, count), size, tiles

    def release(self) -> None:
        """Once what is queued now has run, the buffers may be filled again."""
        self._consumed.record(self._gpu.compute)

    def _stage(self, spans: Spans) -> tuple[list[Bytes], Integers]:
        """As UTF-8, whose size is not known beforehand: a region for each thread, and the size of each piece."""
        ends = edges_of(most_bytes(spans))
        tasks = min(int(ends[-1]) // TASK_BYTES + 1, thread_count())
        firsts = np.unique([*np.searchsorted(ends, np.arange(tasks) * ends[-1] // tasks), len(spans)])
        text, sizes = self._text.at_least(int(ends[-1]) + tasks * COPY_SLACK), np.empty(len(spans), np.int64)

        def copy(task: int) -> Any:
            first, last = firsts[task : task + 2]
            region, offsets = text[ends[first] + task * COPY_SLACK :], np.zeros(last - first + 1, np.int64)
            copy_rows(spans[first:last], region, offsets)
            sizes[first:last] = np.diff(offsets)
            return region[: offsets[-1]]

        return parallel_map(copy, len(firsts) - 1), sizes
