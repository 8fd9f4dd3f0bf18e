"""Formats that are text, and can be cut between records without being parsed."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Rows
from gristmill.flow.splits import SPLIT_BYTES
from gristmill.native.bytes import Bytes
from gristmill.sources import lines
from gristmill.sources.files import File, codec_of, new_bytes, read_up_to
from gristmill.sources.format import LARGEST_RECORD, TOO_LARGE, FileSplit, Format
from gristmill.sources.names import read_only

WINDOW_BYTES = 64 << 10
HEAD_BYTES = 1 << 20
# Past this offset ranges are larger, which keeps a huge file to fewer shards.
LARGER_RANGES_FROM = 2 << 30
LARGER_RANGE_BYTES = 4 * SPLIT_BYTES


class Parser(ABC):
    """Reads the records of one file, and knows whatever that file's first lines had to say."""

    key = ""
    skipped = 0  # Lines above the records that it has left out unasked.

    def next_cut(self, data: Bytes, start: int) -> int | None:
        """The first place after `start` where a record is sure to begin."""
        return lines.next_line(data, start)

    @abstractmethod
    def parse(self, data: Bytes, name: str) -> Rows:
        """Whole records, numbered by their line in `data`, from 1. Set `span` to the number of lines."""


class RecordFormat(Format):
    enterable = True  # Whether its parsers' `next_cut` works on data that starts in the middle of a record.

    @abstractmethod
    def parser_for(self, head: Bytes, name: str, line: int) -> tuple[Parser, int]:
        """`head` is the file's start, after `line` skipped lines. Also returns where its records begin."""

    def blocks(self, file: File) -> Iterator[Rows]:
        return (chunk.parse().shifted(chunk.first or 0) for chunk in self._chunks(file))

    def splits(self, file: File) -> Iterator[FileSplit]:
        if self.enterable and file.enterable and file.size and not codec_of(file.name) and not self.options.encoding:
            with file.open() as stream:
                parser, start, first = self._begin(_read_more(stream, HEAD_BYTES)[0], file.name)
            if start < HEAD_BYTES:
                bounds = _range_bounds(start, file.size)
                yield from (ByteRange(self, parser, file, start, first, *span) for span in pairwise(bounds))
                return
        yield from self._chunks(file)

    def _begin(self, head: Bytes, name: str) -> tuple[Parser, int, int]:
        """The parser, where the records begin, and how many lines come before them."""
        start = len(codecs.BOM_UTF8) * (head[:3].tobytes() == codecs.BOM_UTF8)
        for _ in range(self.options.skip_rows):
            start = lines.next_line(head, start) or len(head)
        parser, offset = self.parser_for(head[start:], name, self.options.skip_rows)
        return parser, start + offset, lines.count_lines(head[: start + offset])

    def _chunks(self, file: File) -> Iterator["Chunk"]:
        with file.open() as stream:
            if self.options.encoding:
                stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), self.options.encoding, "utf-8")
            small = not codec_of(file.name) and not self.options.encoding and 0 < file.size < SPLIT_BYTES
            data, ended = _read_more(stream, file.size + 1 if small else SPLIT_BYTES + WINDOW_BYTES)
            if small and not ended:  # It has grown.
                data, ended = _read_more(stream, SPLIT_BYTES, data)
            parser, start, first = self._begin(data, file.name)
            if start == len(data) and not ended:
                raise GristmillError(f"The lines to skip in {file.name} take more than 8 MB. Lower skip_rows=.")
            data, skipped = data[start:], self.options.skip_rows + parser.skipped
            while not ended:
                cut = parser.next_cut(data, min(SPLIT_BYTES, len(data) - WINDOW_BYTES // 2))
                if cut is not None:
                    yield Chunk(self, parser, data[:cut], file.name, first, skipped)
                    first += lines.count_lines(data[:cut])
                    data, skipped = data[cut:], 0
                elif len(data) > LARGEST_RECORD:
                    raise GristmillError(f"{file.name}, after line {first:,}: {TOO_LARGE} Is a quote left open?")
                wanted = SPLIT_BYTES + WINDOW_BYTES - len(data) if cut else min(len(data), LARGEST_RECORD // 4)
                data, ended = _read_more(stream, max(wanted, WINDOW_BYTES), data)
            yield Chunk(self, parser, data, file.name, first, skipped)


def _read_more(stream: Any, count: int, kept: Bytes | None = None) -> tuple[Bytes, bool]:
    """`kept` with up to `count` more bytes, and whether the stream has ended."""
    start = 0 if kept is None else len(kept)
    data = new_bytes(start + count)
    if kept is not None:
        data[:start] = kept
    got = read_up_to(stream, data[start:])
    return read_only(data[: start + got]), got < count


def _range_bounds(start: int, size: int) -> list[int]:
    bounds = [start]
    while bounds[-1] < size:
        bounds.append(min(size, _next_bound(bounds[-1])))
    return bounds


def _next_bound(offset: int) -> int:
    step = SPLIT_BYTES if offset < LARGER_RANGES_FROM else LARGER_RANGE_BYTES
    return offset - offset % step + step


class Chunk(FileSplit):
    """Whole records that a file's one reader has cut out, for a worker to parse."""

    def __init__(self, format: Format, parser: Parser, data: Bytes, name: str, first: int, skipped: int) -> None:
        super().__init__(format, key_of(parser.key, name, skipped, data.data), name, len(data), first)
        self._parser, self._data, self._skipped = parser, data, skipped

    def parse(self) -> Rows:
        return self._parser.parse(read_only(self._data), self.label).counting(skipped_lines=self._skipped)


class ByteRange(FileSplit):
    """The records from the first cut in this range of a file to the first cut in a later one."""

    def __init__(
        self, format: Format, parser: Parser, file: File, origin: int, skipped_lines: int, start: int, stop: int
    ) -> None:
        first = skipped_lines if start == origin else None
        super().__init__(format, key_of(file.key, start, stop), file.name, stop - start, first)
        self._parser, self._file, self._origin, self._start, self._stop = parser, file, origin, start, stop

    def parse(self) -> Rows:
        with self._file.open() as stream:
            start = stop = self._cut_in(stream, self._start)
            if start is not None:
                bound = self._stop
                while (stop := self._cut_in(stream, bound)) is None:
                    bound = _next_bound(bound)
                    if bound - start > LARGEST_RECORD + LARGER_RANGE_BYTES:
                        raise GristmillError(f"{self.label}, after byte {start:,}: {TOO_LARGE} Break it up.")
            stream.seek(start or 0)
            data, ended = _read_more(stream, (stop or 0) - (start or 0))
        if ended:
            raise GristmillError(f"{self.label} shrank during the build. Run it again once the file is still.")
        skipped = self.format.options.skip_rows * (self._start == self._origin)
        return self._parser.parse(data, self.label).counting(skipped_lines=skipped)

    def _cut_in(self, stream: Any, start: int) -> int | None:
        """The first cut that the range at `start` holds. Neighbours work it out alike, so they agree."""
        if start == self._origin or start >= self._file.size:
            return min(start, self._file.size)
        stream.seek(start)
        length = min(_next_bound(start), self._file.size) - start
        data, ended = np.empty(0, np.uint8), False
        while len(data) < length and not ended:
            data, ended = _read_more(stream, min(length - len(data), max(WINDOW_BYTES, 4 * len(data))), data)
            if (cut := self._parser.next_cut(data, 0)) is not None:
                return start + cut
        return None

    def sample(self) -> str:
        return self._file.sample(self._start)

    def find_first(self) -> int:
        with self._file.open() as stream:
            left, count = self._cut_in(stream, self._start) or 0, 0
            stream.seek(0)
            while left > 0 and len(data := _read_more(stream, min(left, SPLIT_BYTES))[0]):
                count, left = count + int(np.count_nonzero(data == ord("\n"))), left - len(data)
        return count if self.first is None else self.first

    @property
    def position(self) -> int:
        return self._start
