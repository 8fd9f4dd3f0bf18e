import errno
import os

import numpy as np
import pytest

from gristmill.native import uncached
from gristmill.store.files import synced


@pytest.mark.parametrize("sizes", [[], [5], [4096], [0, 8192, 1], [3, 50_000, 16_381, 7]])
@pytest.mark.parametrize("refused", [False, True])
def test_the_bytes_are_the_same_past_the_cache(tmp_path, monkeypatch, sizes, refused):
    write, refusals = os.write, [OSError(errno.EINVAL, "")] * refused

    def fussy_write(descriptor, data):
        if refusals:
            raise refusals.pop()
        return write(descriptor, data[:8192])

    monkeypatch.setattr(uncached, "BUFFER_BYTES", 16_384)
    monkeypatch.setattr(os, "write", fussy_write)
    parts = [np.random.default_rng(size).bytes(size) for size in sizes]
    with synced(tmp_path / "file", cached=False) as file:
        for part in parts:
            file.write(part)
    assert (tmp_path / "file").read_bytes() == b"".join(parts)
