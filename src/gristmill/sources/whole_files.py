"""For formats that take small files whole."""

from typing import Any

import pyarrow.compute as pc
from isal import igzip

from gristmill.errors import GristmillError
from gristmill.native.indexing import Bytes
from gristmill.sources.files import Blobs, File, Files, codec_of
from gristmill.sources.format import DAMAGE, LARGEST_RECORD, TOO_LARGE, Format

MOST_GZIP_RATIO = 1032
COMPRESSED = r"(?i)\.(gz|bz2|xz|zst)$"


def refuse_huge(files: Files) -> None:
    if files.sizes.max(initial=0) > LARGEST_RECORD:
        name = files.file(int(files.sizes.argmax())).name
        raise GristmillError(f'{name}: {TOO_LARGE} Use a smaller unit=, or format="path" and read it in a step.')


def expanded(format: Format, blobs: Blobs) -> Blobs:
    """Decompressed, and in UTF-8 if an encoding was given."""
    encoding = format.options.encoding
    if not encoding and not pc.any(pc.match_substring_regex(blobs.names, COMPRESSED)).as_py():
        return blobs
    files = list(blobs.files())

    def content(index: int) -> Any:
        try:
            if len(data := _decompressed(files[index], blobs[index])) > LARGEST_RECORD:
                return TOO_LARGE
            return data.decode(encoding).encode() if encoding else data
        except DAMAGE as error:
            return format.damaged("", error).failures[0].error

    return Blobs.gather([file.name for file in files], content, blobs.failures)


def _decompressed(file: File, packed: Bytes) -> bytes | bytearray:
    """It stops once it is past the largest record."""
    if codec_of(file.name) == "gz" and file.size * MOST_GZIP_RATIO < LARGEST_RECORD:
        # Opening a stream takes longer than a small file does.
        return bytes(igzip.decompress(packed.tobytes()))  # type: ignore[no-untyped-call]
    with file.open() as stream:
        data = bytearray()
        while len(data) <= LARGEST_RECORD and (more := stream.read(1 << 18)):
            data += more
    return data
