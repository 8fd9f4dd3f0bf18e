"""Listing, stat and reading of many files through libc, without the GIL. For Linux and macOS.

Paths are relative to an open folder. They lie end to end in one buffer, each followed by a NUL.
"""

import os
import sys

import numpy as np
from numba import types

from gristmill.native.bytes import append_bytes
from gristmill.native.indexing import Bytes, Ints
from gristmill.native.jit import inlined, kernel
from gristmill.native.vectors import I8, I64, Emitter, instruction, load_word

# The `d_type` of a folder's entry, which is also the top four bits of `st_mode`.
UNKNOWN, FOLDER, FILE, LINK = 0, 4, 8, 10
SLASH = ord("/")
LONGEST_NAME = 1024
STAT_BYTES = 256
FOR_READING = os.O_RDONLY | os.O_CLOEXEC | os.O_NONBLOCK
FOR_LISTING = FOR_READING | os.O_DIRECTORY

# By symbol name, since a ctypes pointer would keep the machine code out of the cache.
_int, _address = types.intc, types.intp
_openat = types.ExternalFunction("openat", _int(_int, _address, _int))
_read = types.ExternalFunction("read", _address(_int, _address, _address))
_close = types.ExternalFunction("close", _int(_int))
_fdopendir = types.ExternalFunction("fdopendir", _address(_int))
_readdir = types.ExternalFunction("readdir", _address(_address))
_closedir = types.ExternalFunction("closedir", _int(_address))

if sys.platform == "darwin":
    ENTRY_KIND, ENTRY_NAME, STAT_MODE, STAT_SIZE, STAT_MTIME = 20, 21, 4, 96, 48
    _errno = types.ExternalFunction("__error", types.CPointer(_int)())
    _fstatat = types.ExternalFunction("fstatat", _int(_int, _address, _address, _int))

    @inlined
    def _stat(root: int, path: int, result: int) -> int:
        return int(_fstatat(np.intc(root), path, result, np.intc(0)))
else:  # `statx`, unlike `stat`, has one layout on every processor.
    ENTRY_KIND, ENTRY_NAME, STAT_MODE, STAT_SIZE, STAT_MTIME = 18, 19, 28, 40, 112
    TYPE_SIZE_AND_MTIME = 0x241
    _errno = types.ExternalFunction("__errno_location", types.CPointer(_int)())
    _statx = types.ExternalFunction("statx", _int(_int, _address, _int, _int, _address))

    @inlined
    def _stat(root: int, path: int, result: int) -> int:
        return int(_statx(np.intc(root), path, np.intc(0), np.intc(TYPE_SIZE_AND_MTIME), result))


@instruction(types.int64)
def _byte_at(emit: Emitter, address: object) -> object:
    return emit.builder.zext(emit.builder.load(emit.builder.inttoptr(address, I8.as_pointer())), I64)


@inlined
def _address_of(data: Bytes, at: int) -> int:
    return int(np.intp(data.ctypes.data) + at)


@kernel
def list_folders(
    root: int, folders: Bytes, starts: Ints, stream: int, paths: Bytes, ends: Ints, kinds: Bytes
) -> tuple[int, int, int, int]:
    """Write the entries of folders, each given as "." or "a/b", until no more fit. `ends[0]` is 0.

    Returns how many entries were written, how many folders were finished, the `stream` with which to go on in the
    next one (0 to open it), and the errno that stopped it.
    """
    count = 0
    for folder in range(len(starts) - 1):
        start, stop = starts[folder], starts[folder + 1] - 1
        if not stream:
            descriptor = _openat(np.intc(root), _address_of(folders, start), np.intc(FOR_LISTING))
            stream = _fdopendir(descriptor) if descriptor >= 0 else 0
        if not stream:
            return count, folder, 0, _errno()[0]
        is_root = stop - start == 1 and folders[start] == ord(".")
        while True:
            at = ends[count]
            if count == len(kinds) or at + stop - start + LONGEST_NAME + 2 > len(paths):
                return count, folder, stream, 0
            _errno()[0] = 0
            entry = _readdir(stream)
            if not entry:
                break
            if not is_root:
                at = append_bytes(paths, at, folders, start, stop) + 1
                paths[at - 1] = SLASH
            length = dots = 0
            while _byte_at(entry + ENTRY_NAME + length):
                paths[at + length] = _byte_at(entry + ENTRY_NAME + length)
                dots += paths[at + length] == ord(".")
                length += 1
            if length > 2 or dots < length:
                paths[at + length] = 0
                kinds[count] = _byte_at(entry + ENTRY_KIND)
                count += 1
                ends[count] = at + length + 1
        error = _errno()[0]
        _closedir(stream)
        stream = 0
        if error:
            return count, folder, 0, error
    return count, len(starts) - 1, 0, 0


@kernel
def stat_paths(root: int, paths: Bytes, starts: Ints, kinds: Bytes, sizes: Ints, mtimes: Ints, scratch: Bytes) -> None:
    """Follows links. What cannot be reached is UNKNOWN."""
    for i in range(len(kinds)):
        kinds[i] = UNKNOWN
        sizes[i] = mtimes[i] = 0
        if _stat(root, _address_of(paths, starts[i]), _address_of(scratch, 0)) == 0:
            kinds[i] = scratch[STAT_MODE + 1] >> 4
            sizes[i] = load_word(scratch, STAT_SIZE)
            nanoseconds = np.int64(load_word(scratch, STAT_MTIME + 8)) & 0xFFFFFFFF
            mtimes[i] = np.int64(load_word(scratch, STAT_MTIME)) * 1_000_000_000 + nanoseconds


@kernel
def read_files(root: int, paths: Bytes, starts: Ints, data: Bytes, offsets: Ints, got: Ints) -> None:
    """Read file i to `data[offsets[i]:]`, and set `got[i]` to its length, or -1.

    One byte more than expected is asked for, to see in the same call whether a file has grown. So `data` needs a
    spare byte, and a file that has grown spoils the one after it.
    """
    for i in range(len(got)):
        descriptor = _openat(np.intc(root), _address_of(paths, starts[i]), np.intc(FOR_READING))
        got[i] = -1
        if descriptor >= 0:
            got[i] = _read(descriptor, _address_of(data, offsets[i]), offsets[i + 1] - offsets[i] + 1)
            _close(descriptor)
