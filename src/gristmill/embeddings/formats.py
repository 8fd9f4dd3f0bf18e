"""word2vec's two formats. Both begin with a line of two numbers, the words and the dimensions. Then each word is
followed by a space and its vector: in decimals, or in little-endian float32.
"""

import bz2
import contextlib
import gzip
import itertools
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gristmill.errors import GristmillError
from gristmill.native.float_texts import joined_floats
from gristmill.store.files import replacing

COMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}
UNWRITABLE = re.compile(r"[ \n\r\ud800-\udfff]|^$")
HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\d{1,12})\s+(\d{1,6})\s*")
CELLS_AT_ONCE = 1 << 18
FLOAT32 = np.dtype("<f4")
LONGEST_HEADER, BYTES_SNIFFED = 100, 1 << 12
NOT_IN_TEXT = re.compile(rb"[^\t\r\n -~]")


def _compressed(file: BinaryIO, path: Path) -> Any:
    compressor = COMPRESSORS.get(path.suffix.lower())
    return compressor(file, file.mode) if compressor else contextlib.nullcontext(file)


def write(path: Path, words: list[str], vectors: Any, binary: bool | None) -> None:
    for word in filter(UNWRITABLE.search, words):
        raise GristmillError(
            f"word2vec's formats cannot hold the word {word!r}, since spaces and line ends divide their fields. "
            "Change such words in `.words` (gensim's phrases use '_'), or save with .to_gensim().save(path)."
        )
    if binary is None:
        binary = ".bin" in (suffix.lower() for suffix in path.suffixes[-2:])
    step = CELLS_AT_ONCE // vectors.shape[1] + 1
    with replacing(path) as raw, _compressed(raw, path) as file:
        file.write(b"%d %d\n" % vectors.shape)
        for first in range(0, len(words), step):
            block = np.ascontiguousarray(vectors[first : first + step], FLOAT32)
            rows = map(bytes, block) if binary else _decimals(block)
            file.write(
                b"".join(
                    b"%s %s\n" % (w.encode(), row) for w, row in zip(words[first : first + step], rows, strict=True)
                )
            )


def _decimals(block: Any) -> list[bytes]:
    """The shortest that give the same float32."""
    rows = joined_floats(block.reshape(-1), np.arange(0, block.size + 1, block.shape[1]), " ")
    return list(rows.view(pa.large_binary()).to_pylist())


def read(path: Path, binary: bool | None) -> tuple[list[str], Any]:
    words: list[str] = []
    try:
        with path.open("rb") as raw, _compressed(raw, path) as file:
            if not (header := HEADER.fullmatch(file.readline(LONGEST_HEADER))) or not int(header[2]):
                raise ValueError("its first line is not the number of words and of dimensions")
            count, size = map(int, header.groups())
            if binary is None:
                start = file.tell()
                binary = _is_binary(file.read(BYTES_SNIFFED + 32 * size), size)
                file.seek(start)
            vectors = np.empty((count, size), np.float32)
            for word, vector in (_binary_rows if binary else _text_rows)(file, size):
                if len(words) == count:
                    raise ValueError(f"its first line promises only {count:,} words")
                vectors[len(words)] = vector
                words.append(word.decode())
            if len(words) < count:
                raise ValueError(f"its first line promises {count:,} words")
    except OSError as error:
        raise GristmillError(f"Cannot read {path}: {error.strerror or error}. Check the path and its ending.") from None
    except (ValueError, EOFError, MemoryError, zlib.error) as error:
        raise GristmillError(
            f"{path} is not in word2vec's format, or is damaged: after {len(words):,} words, {error}. "
            "Save it again; gensim's KeyedVectors reads other formats."
        ) from None
    return words, vectors


def _is_binary(head: bytes, size: int) -> bool:
    """The bytes that would be the first binary vector are not the start of a line of decimals."""
    after_word = head.lstrip(b"\r\n").partition(b" ")[2]
    line = after_word.partition(b"\n")[0]
    return bool(NOT_IN_TEXT.search(line)) or (
        len(line.split()) != size and bool(NOT_IN_TEXT.search(after_word[: 4 * size]))
    )


def _text_rows(file: BinaryIO, size: int) -> Iterator[tuple[bytes, Any]]:
    lines = filter(None, map(bytes.rstrip, file))
    while block := [line.partition(b" ") for line in itertools.islice(lines, CELLS_AT_ONCE // size + 1)]:
        cells = pc.ascii_split_whitespace(pa.array([numbers.lstrip() for *_, numbers in block], pa.string()))
        for row in np.flatnonzero(cells.value_lengths().to_numpy() != size):
            raise ValueError(f"{block[row][0].decode()!r} has {len(cells[row])} numbers, not {size}")
        yield from zip(
            (word for word, *_ in block), cells.flatten().cast(pa.float32()).to_numpy().reshape(-1, size), strict=True
        )


def _binary_rows(file: BinaryIO, size: int) -> Iterator[tuple[bytes, Any]]:
    data, at = b"", 0
    while more := file.read(max(4 * CELLS_AT_ONCE, len(data) - at)):
        data, at = data[at:] + more, 0
        while 0 <= (space := data.find(b" ", at)) < len(data) - 4 * size:
            yield data[at:space].lstrip(b"\n"), np.frombuffer(data, FLOAT32, size, space + 1)
            at = space + 1 + 4 * size
    if data[at:].strip():
        raise ValueError("it ends in the middle of one")
