"""Reading several streams at once, so that a folder of compressed files is decompressed on many cores."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed

from gristmill.flow.splits import Split


def interleaved(pieces: Iterable[tuple[int, Split | Iterator[Split]]], at_once: int) -> Iterator[tuple[int, Split]]:
    """Each split with its piece's number. One piece's splits keep their order; with one at once, all do."""
    reading: dict[Future[Split | None], tuple[int, Iterator[Split]]] = {}

    def until_no_more_than(count: int) -> Iterator[tuple[int, Split]]:
        while len(reading) > count:
            future = next(as_completed(reading))
            number, splits = reading.pop(future)
            if (split := future.result()) is not None:
                yield number, split
                reading[pool.submit(next, splits, None)] = number, splits

    pool = ThreadPoolExecutor(at_once, "gristmill-reader")
    try:
        for number, piece in pieces:
            if isinstance(piece, Split):
                yield number, piece
            elif at_once == 1:
                yield from ((number, split) for split in piece)
            else:
                reading[pool.submit(next, piece, None)] = number, piece
                yield from until_no_more_than(at_once - 1)
        yield from until_no_more_than(0)
    finally:
        pool.shutdown(wait=False)
