"""Writing past the page cache, for bulk that nobody is about to read.

Filling the cache can cost more than the disk does, above all on a virtual machine, and it pushes out the input.
"""

import contextlib
import errno
import fcntl
import os

import numpy as np
import pyarrow as pa

ALIGNMENT = 4096
BUFFER_BYTES = 4 << 20


class UncachedWriter:
    """Over an empty file. Where the system or the file system cannot do it, these are ordinary writes."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._flags = descriptor, fcntl.fcntl(descriptor, fcntl.F_GETFL)
        memory = np.frombuffer(pa.allocate_buffer(BUFFER_BYTES + ALIGNMENT), np.uint8)
        self._buffer = memory[-memory.ctypes.data % ALIGNMENT :][:BUFFER_BYTES]
        self._filled = 0
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_SETFL, self._flags | getattr(os, "O_DIRECT", 0))

    def write(self, data: bytes) -> None:
        left = np.frombuffer(data, np.uint8)
        while len(left):
            count = min(len(left), BUFFER_BYTES - self._filled)
            self._buffer[self._filled : self._filled + count] = left[:count]
            self._filled, left = self._filled + count, left[count:]
            if self._filled == BUFFER_BYTES:
                self._write(self._buffer)
                self._filled = 0

    def finish(self) -> None:
        whole = self._filled - self._filled % ALIGNMENT
        self._write(self._buffer[:whole])
        self._use_cache()
        self._write(self._buffer[whole : self._filled])

    def _use_cache(self) -> None:
        fcntl.fcntl(self._descriptor, fcntl.F_SETFL, self._flags)

    def _write(self, data: np.ndarray) -> None:
        while len(data):
            try:
                count = os.write(self._descriptor, data.data)
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                self._use_cache()
                count = os.write(self._descriptor, data.data)
            data = data[count:]
