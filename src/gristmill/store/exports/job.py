"""What every format's writer is given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.native.prefetch import ahead
from gristmill.native.threads import thread_count
from gristmill.store.shard import DamagedShardError, is_intact
from gristmill.store.view import View

PIECE_BYTES = 1 << 20  # As text it is several times this, and should stay in the processor's cache.
LEAST_PIECE_ROWS = 256  # Of a table of many narrow columns, each of which costs several calls.
MOST_THREADS = 8


class Piece(NamedTuple):
    first: int  # Its first row's position in the view.
    rows: pa.RecordBatch


@dataclass(frozen=True)
class Job:
    view: View
    chosen: list[str] | None  # The columns, if the user named any.
    classes: Callable[[str], list[Any]]
    tokenizer: Callable[[], Any]
    codec: Callable[[], pa.Codec] | None

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([self.view.schema.field(name) for name in self.chosen or self.view.schema.names])

    def one_column(self, format: str, *usual: str) -> pa.Field:
        """The column that the user named, or the first of the usual ones, or the only one."""
        names = self.chosen or [name for name in usual if name in self.view.schema.names][:1] or self.view.schema.names
        if len(names) > 1:
            raise GristmillError(f"A {format} file holds one column. Choose from {names} with columns= (--columns).")
        return self.view.schema.field(names[0])

    def tables(self, columns: list[str]) -> Iterator[pa.Table]:
        """Damage must not pass into a file that has no checksum to show it."""
        for shard, table in enumerate(self.view.tables(columns)):
            if not is_intact(self.view.path(shard), trust_seal=True):
                raise DamagedShardError(self.view.path(shard), "its checksum does not match")
            yield table

    def pieces(self, columns: list[str]) -> Iterator[Piece]:
        first = 0
        for table in self.tables(columns):
            step = table.num_rows * PIECE_BYTES // (table.nbytes + 1)
            for rows in table.to_batches(max(1, step, min(LEAST_PIECE_ROWS, step * len(columns)))):
                if rows.num_rows:
                    yield Piece(first, rows)
                first += rows.num_rows

    def write_pieces(self, file: BinaryIO, columns: list[str], convert: Callable[[Piece], Any]) -> None:
        """`convert` gives a piece's bytes, on any thread. Compressed pieces, end to end, are a valid stream."""

        def encode(piece: Piece) -> Any:
            return convert(piece) if self.codec is None else self.codec().compress(convert(piece))

        for data in ahead(encode, self.pieces(columns), min(thread_count(), MOST_THREADS)):
            file.write(data)
