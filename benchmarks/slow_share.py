"""A read-only FUSE mount of a flat folder that answers each call late, as a network share does. Linux only.

It speaks the kernel's protocol itself, from memory and on one thread. With libfuse, a thread for each waiting call
takes more of the cores than the reader does.
"""

import collections
import contextlib
import errno
import os
import select
import socket
import stat
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

DELAY_SECONDS = 0.005
CACHE_SECONDS = 1  # How long the kernel may trust a name and its attributes. This is libfuse's default.

LOOKUP, FORGET, GETATTR, OPEN, READ, RELEASE, INIT = 1, 2, 3, 14, 15, 18, 26
OPENDIR, READDIR, RELEASEDIR, INTERRUPT, BATCH_FORGET = 27, 28, 29, 36, 42
PARALLEL_LOOKUPS = 1 << 18
ROOT, FIRST_FILE = 1, 2
HEADER_BYTES = 40


@contextlib.contextmanager
def mounted(folder: Path, at: Path) -> Iterator[Path]:
    """A new mount, so the kernel has nothing of it in its caches."""
    at.mkdir()
    server = subprocess.Popen([sys.executable, "-m", __name__, folder, at], stdout=subprocess.PIPE)
    if not server.stdout.readline():
        sys.exit("The FUSE mount was refused.")
    try:
        yield at
    finally:
        subprocess.run(["fusermount", "-uz", at], check=True)
        server.wait()


class Share:
    def __init__(self, folder: Path) -> None:
        self._names = os.listdir(os.fsencode(folder))
        self._nodes = {name + b"\0": node for node, name in enumerate(self._names, FIRST_FILE)}
        self._contents = [b""] * FIRST_FILE + [(folder / os.fsdecode(name)).read_bytes() for name in self._names]

    def answer(self, call: int, node: int, body: bytes) -> bytes | int:
        """The reply, or an errno."""
        if call == LOOKUP:
            if (found := self._nodes.get(body)) is None:
                return errno.ENOENT
            return struct.pack("Q8xQQ8x", found, CACHE_SECONDS, CACHE_SECONDS) + self._facts(found)
        if call == GETATTR:
            return struct.pack("Q8x", CACHE_SECONDS) + self._facts(node)
        if call in (READ, READDIR):
            offset, size = struct.unpack_from("8xQI", body)
            return self._contents[node][offset : offset + size] if call == READ else self._entries(offset, size)
        if call == INIT:  # Version 7.26, with room for many calls at once.
            return struct.pack("IIIIHHI40x", 7, 26, 1 << 17, PARALLEL_LOOKUPS, 4096, 4096, 4096)
        return {OPEN: bytes(16), OPENDIR: bytes(16), RELEASE: b"", RELEASEDIR: b""}.get(call, errno.ENOSYS)

    def _facts(self, node: int) -> bytes:
        mode = stat.S_IFDIR | 0o555 if node == ROOT else stat.S_IFREG | 0o444
        return struct.pack("QQ44xII20x", node, len(self._contents[node]), mode, 1)

    def _entries(self, first: int, room: int) -> bytes:
        entries = bytearray()
        for index in range(first, len(self._names)):
            name = self._names[index]
            entry = struct.pack("QQII", index + FIRST_FILE, index + 1, len(name), stat.S_IFREG >> 12)
            entry += name + bytes(-len(name) % 8)
            if len(entries) + len(entry) > room:
                break
            entries += entry
        return bytes(entries)


def serve(share: Share, at: str) -> None:
    ours, theirs = socket.socketpair()
    environment = {**os.environ, "_FUSE_COMMFD": str(theirs.fileno())}
    subprocess.run(["fusermount", "-o", "ro", at], env=environment, pass_fds=[theirs.fileno()], check=True)
    [device] = socket.recv_fds(ours, 1, 1)[1]
    print("mounted", flush=True)
    due: collections.deque[tuple[float, bytes]] = collections.deque()
    buffer = bytearray(1 << 16)
    with contextlib.suppress(OSError):  # It has been unmounted.
        while True:
            if select.select([device], [], [], max(0, due[0][0] - time.monotonic()) if due else None)[0]:
                size = os.readv(device, [buffer])
                call, number, node = struct.unpack_from("4xIQQ", buffer)
                if call not in (FORGET, BATCH_FORGET, INTERRUPT):
                    reply = share.answer(call, node, bytes(buffer[HEADER_BYTES:size]))
                    error, reply = (-reply, b"") if isinstance(reply, int) else (0, reply)
                    due.append(
                        (time.monotonic() + DELAY_SECONDS, struct.pack("IiQ", 16 + len(reply), error, number) + reply)
                    )
            while due and due[0][0] <= time.monotonic():
                os.write(device, due.popleft()[1])


if __name__ == "__main__":
    serve(Share(Path(sys.argv[1])), sys.argv[2])
