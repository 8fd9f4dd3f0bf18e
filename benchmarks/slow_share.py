"""A read-only FUSE mount of a folder that answers each call late, as a network share does. Needs mfusepy and fuse."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

DELAY_SECONDS = 0.005


@contextlib.contextmanager
def mounted(folder: Path, at: Path) -> Iterator[Path]:
    """A new mount, so the kernel has nothing of it in its caches."""
    at.mkdir()
    server = subprocess.Popen([sys.executable, "-m", __name__, folder, at])
    try:
        while not at.is_mount():
            if server.poll() is not None:
                sys.exit("The FUSE mount was refused.")
            time.sleep(0.05)
        yield at
    finally:
        subprocess.run(["fusermount", "-uz", at], check=False)
        server.wait()


def serve(folder: Path, at: str) -> None:
    """From memory, so that the server takes as little as it can of the cores that it shares with the reader."""
    import mfusepy

    paths = {"/": folder} | {f"/{path.relative_to(folder)}": path for path in folder.rglob("*")}
    facts = {name: {"st_mode": path.stat().st_mode, "st_size": path.stat().st_size} for name, path in paths.items()}
    contents = {name: os.listdir(path) if path.is_dir() else path.read_bytes() for name, path in paths.items()}

    class Share(mfusepy.Operations):
        use_ns = True

        def getattr(self, path, fh=None):
            time.sleep(DELAY_SECONDS)
            if path not in facts:
                raise FileNotFoundError(2, path)
            return facts[path]

        def readdir(self, path, fh):
            time.sleep(DELAY_SECONDS)
            return [(name, facts[os.path.join(path, name)], 0) for name in contents[path]]

        def open(self, path, flags):
            time.sleep(DELAY_SECONDS)
            return 0

        def read(self, path, size, offset, fh):
            time.sleep(DELAY_SECONDS)
            return contents[path][offset : offset + size]

    mfusepy.FUSE(Share(), at, foreground=True, ro=True, sync_read=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.argv[2])
