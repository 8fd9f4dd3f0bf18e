"""Formats that are text, and can be cut between records without being parsed."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Rows
from gristmill.flow.splits import SPLIT_BYTES
from gristmill.native.arrow_buffers import read_only
from gristmill.native.bytes import CR, LF
from gristmill.native.indexing import Bytes
from gristmill.sources import lines
from gristmill.sources.files import Blobs, File, codec_of, new_bytes, read_failure, read_up_to
from gristmill.sources.format import LARGEST_RECORD, TOO_LARGE, FileSplit, Format, UnclearStartError
from gristmill.sources.joining import Body, apart, joined
from gristmill.sources.whole_files import expanded

WINDOW_BYTES = 64 << 10
HEAD_BYTES = 1 << 20
# Past this offset ranges are larger, which keeps a huge file to fewer shards.
LARGER_RANGES_FROM = 2 << 30
LARGER_RANGE_BYTES = 2 * SPLIT_BYTES


class Footer(NamedTuple):
    """What a file has after its last record."""

    start: int
    skipped: int = 0  # Lines.
    problem: str = ""


class Parser(ABC):
    """Reads the records of one file, and knows whatever that file's first lines had to say."""

    key = ""  # Parsers with the same key give the same rows.
    enterable = True  # Whether `next_cut` works on data that starts in the middle of a record, and there is no footer.
    skipped = 0  # Lines above the records that it has left out unasked.

    def next_cut(self, data: Bytes, start: int) -> int | None:
        """The first place after `start` where a record is sure to begin."""
        return lines.next_line(data, start)

    def start_in(self, head: Bytes) -> int | None:
        """Where the records of another file begin, if it is plain to see that this parser suits that file too."""
        return None

    def footer(self, data: Bytes) -> Footer:
        return Footer(len(data))

    @abstractmethod
    def parse(self, data: Bytes, name: str) -> Rows:
        """Whole records, numbered by their line in `data`, from 1. Set `span` to the number of lines."""


class RecordFormat(Format):
    may_enter: ClassVar[bool] = True  # False if none of its parsers is `enterable`.
    head_lines: ClassVar[int] = 0  # How many `parser_for` must see whole, however long they are.

    @abstractmethod
    def parser_for(self, head: Bytes, name: str, line: int) -> tuple[Parser, int]:
        """`head` is the file's start, after `line` skipped lines. Also returns where its records begin."""

    def blocks(self, file: File) -> Iterator[Rows]:
        return (chunk.parse().shifted(chunk.first or 0) for chunk in self._chunks(file))

    def splits(self, file: File) -> Iterator[FileSplit]:
        if self.may_enter and file.enterable and file.size and not codec_of(file.name) and not self.options.encoding:
            with file.open() as stream:
                parser, start, first = self._begin(_read_more(stream, HEAD_BYTES)[0], file.name)
            if parser.enterable and start < HEAD_BYTES:
                bounds = _range_bounds(start, file.size)
                yield from (ByteRange(self, parser, file, start, first, *span) for span in pairwise(bounds))
                return
        yield from self._chunks(file)

    def parse_small(self, blobs: Blobs) -> Rows:
        return self.concat(self.parse_each(blobs))

    def parse_each(self, blobs: Blobs) -> list[Rows]:
        """Neighbours that are laid out alike are parsed as one."""
        blobs = expanded(self, blobs)
        parts, files, parser = [Rows.failed(blobs.failures)], [], None
        for index, name in enumerate(blobs.names.to_pylist()):
            try:
                parser, start, first = self._begin(data := blobs[index], name, parser)
            except UnclearStartError as error:
                parts.append(self.damaged(name, error))
            else:
                files.append((parser, parser.footer(data[start:]), Body(name, data[start:], first), index))
        for _, group in groupby(files, lambda file: (file[0].key, file[0].skipped)):
            alike = list(group)
            rows = self._parse_joined(alike[0][0], [(footer, body) for _, footer, body, _ in alike])
            parts += (
                [self._parse_alone(blobs[index], body.name) for *_, body, index in alike] if rows is None else [rows]
            )
        return parts

    def _parse_joined(self, parser: Parser, files: list[tuple[Footer, Body]]) -> Rows | None:
        bodies = [body._replace(data=body.data[: footer.start]) for footer, body in files if footer.start]
        if len(bodies) < 2 or any(footer.problem for footer, _ in files):
            return None
        data, lines_before = joined(bodies)
        rows = apart(parser.parse(read_only(data), bodies[0].name), bodies, lines_before)
        skipped = sum(self.options.skip_rows + parser.skipped + footer.skipped for footer, _ in files)
        return rows and rows.counting(skipped_lines=skipped)

    def _parse_alone(self, data: Bytes, name: str) -> Rows:
        try:
            parser, start, first = self._begin(data, name)
        except UnclearStartError as error:
            return self.damaged(name, error)
        return _parse(parser, data[start:], name, self.options.skip_rows + parser.skipped, last=True).shifted(first)

    def _begin(self, head: Bytes, name: str, likely: Parser | None = None) -> tuple[Parser, int, int]:
        """The parser, where the records begin, and how many lines come before them."""
        start = len(codecs.BOM_UTF8) * (head[:3].tobytes() == codecs.BOM_UTF8)
        for _ in range(min(self.options.skip_rows, len(head))):
            start = lines.next_line(head, start) or len(head)
        if likely and (offset := likely.start_in(head[start:])) is not None:
            parser = likely
        else:
            parser, offset = self.parser_for(head[start:], name, self.options.skip_rows)
        return parser, start + offset, lines.count_lines(head[: start + offset]) if start + offset else 0

    def _chunks(self, file: File) -> Iterator["Chunk"]:
        with file.open() as stream:
            if self.options.encoding:
                stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), self.options.encoding, "utf-8")
            data, ended = _read_more(stream, SPLIT_BYTES + WINDOW_BYTES)
            needed = self.options.skip_rows + self.head_lines
            while needed and not ended and len(data) <= LARGEST_RECORD and lines.count_lines(data) < needed:
                data, ended = _read_more(stream, _growth(data), data)
            parser, start, first = self._begin(data, file.name)
            data, skipped = data[start:], self.options.skip_rows + parser.skipped
            while not ended or len(data) > SPLIT_BYTES + WINDOW_BYTES:
                cut = parser.next_cut(data, max(0, min(SPLIT_BYTES, len(data) - WINDOW_BYTES // 2)))
                if (cut or len(data)) > LARGEST_RECORD + SPLIT_BYTES:
                    raise GristmillError(f"{file.name}, after line {first:,}: {TOO_LARGE} Is a quote left open?")
                if cut is not None:
                    yield Chunk(self, parser, data[:cut], file.name, first, skipped, last=False)
                    first += lines.count_lines(data[:cut])
                    data, skipped = data[cut:], 0
                elif ended:
                    break
                wanted = SPLIT_BYTES + WINDOW_BYTES - len(data) if cut else _growth(data)
                if wanted > 0 and not ended:
                    data, ended = _read_more(stream, wanted, data)
            yield Chunk(self, parser, data, file.name, first, skipped, last=True)


def _growth(data: Bytes) -> int:
    return max(WINDOW_BYTES, min(len(data), LARGEST_RECORD + SPLIT_BYTES + 1 - len(data)))


def _parse(parser: Parser, data: Bytes, name: str, skipped: int, *, last: bool) -> Rows:
    footer = parser.footer(data) if last else Footer(len(data))
    rows = parser.parse(read_only(data[: footer.start]), name)
    if footer.problem:
        rows.failures.append(read_failure(name, footer.problem, lines.count_lines(data[:-1]) + 1))
    return rows.counting(skipped_lines=skipped + footer.skipped)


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

    retry_failures = False  # The same bytes would fail in the same way.

    def __init__(
        self, format: Format, parser: Parser, data: Bytes, name: str, first: int, skipped: int, *, last: bool
    ) -> None:
        super().__init__(format, key_of(parser.key, name, skipped, last, data.data), name, len(data), first)
        self._parser, self._data, self._skipped, self._last = parser, data, skipped, last

    def parse(self) -> Rows:
        return _parse(self._parser, self._data, self.label, self._skipped, last=self._last)


class ByteRange(FileSplit):
    """The records from the first cut in this range of a file to the first cut in a later one."""

    retry_failures = False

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
            left, count, last = self._cut_in(stream, self._start) or 0, 0, 0
            stream.seek(0)
            while left > 0 and len(data := _read_more(stream, min(left, SPLIT_BYTES))[0]):
                count += lines.count_lines(data) - (last == CR and data[0] == LF)
                left, last = left - len(data), int(data[-1])
        return count if self.first is None else self.first

    @property
    def position(self) -> int:
        return self._start
