"""All that touches numba-cuda: finding the GPU, its memory and streams, and compiling and launching kernels."""

import contextlib
import functools
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
import xxhash
from numba import cuda
from numba.cuda.cudadrv import driver, nvvm

from gristmill.errors import GristmillError
from gristmill.native import disk_cache
from gristmill.native.source_stamp import source_stamp

BLOCK_THREADS = 128
FEWEST_BLOCKS = 128  # Numba warns of smaller grids. Threads with nothing to do cost nothing.
OUT_OF_MEMORY = 2

_opening = threading.Lock()
_opened: dict[str, "Gpu"] = {}


def open_gpu(name: str) -> "Gpu":
    """One for each "cuda:N", for the life of the process."""
    if any(gpu.process != os.getpid() for gpu in _opened.values()):
        raise GristmillError(
            "CUDA does not work in a process that was forked after it started. Tokenize in the main process "
            "(num_workers=0, and no num_proc), or use the 'spawn' start method."
        )
    with _opening:
        if name not in _opened:
            _check_present(name)
            _opened[name] = Gpu(name)
        return _opened[name]


def _check_present(name: str) -> None:
    if not cuda.is_available():
        problem = str(cuda.cuda_error() or "")
        if "NO_DEVICE" in problem:
            cause = "The NVIDIA driver finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
        elif "cannot be found" in problem:
            cause = "No NVIDIA driver is installed. Install one for CUDA 13 (in a container, pass --gpus all)"
        elif problem:
            cause = f"The NVIDIA driver does not start ({' '.join(problem.split())}). Check nvidia-smi"
        else:
            cause = 'CUDA\'s compiler, NVVM, is missing. Run: pip install ".[cuda]" in your Gristmill checkout'
        raise GristmillError(f"Cannot tokenize on {name}. {cause}; or leave out device.")
    if int(name.partition(":")[2]) >= len(cuda.gpus):
        raise GristmillError(f"There is no {name}. The GPUs here are cuda:0 to cuda:{len(cuda.gpus) - 1}.")


def too_big(name: str) -> GristmillError:
    return GristmillError(
        f"These texts and their tensors do not fit in the memory of {name}. Tokenize fewer at a time, or store them "
        "with gm.from_data(texts).tokenize(tokenizer).build() and take batches from that."
    )


class Gpu:
    """Use it only inside `session`. Work is queued on `compute` unless a stream is named."""

    def __init__(self, name: str) -> None:
        self.name, self.process = name, os.getpid()
        self._index, self._lock = int(name.partition(":")[2]), threading.Lock()
        if self._index == 0 and cuda.gpus.current is None:
            cuda.select_device(0)  # It stays current, so that Numba can free our buffers at exit.
        with cuda.gpus[self._index]:
            self.compute, self.transfer = cuda.stream(), cuda.stream()
            self.total_bytes = cuda.current_context().get_memory_info().total

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        """One at a time. When it ends nothing is running, and the memory that nobody holds is the driver's again."""
        with self._lock, cuda.gpus[self._index]:
            try:
                yield
            finally:
                self.transfer.synchronize()
                self.compute.synchronize()
                # Numba would sit on up to a fifth of the GPU. The simulator and other allocators have no such list.
                getattr(getattr(cuda.current_context(), "memory_manager", None), "deallocations", []).clear()

    def empty(self, shape: Any, dtype: Any) -> Any:
        for is_last_try in False, True:
            try:
                return cuda.device_array(shape, dtype)
            except driver.CudaAPIError as error:
                if error.code != OUT_OF_MEMORY:
                    raise
            if not is_last_try and (torch := sys.modules.get("torch")):
                torch.cuda.empty_cache()
        raise too_big(self.name)

    def upload(self, value: Any) -> Any:
        """An array, or a NamedTuple with each array in it replaced. The driver has read the original on return."""
        if isinstance(value, tuple):
            return type(value)(*map(self.upload, value))
        if not isinstance(value, np.ndarray):
            return value
        array = self.empty(value.shape, value.dtype)
        if value.size:
            array.copy_to_device(np.ascontiguousarray(value), stream=self.compute)
        return array

    def download(self, array: Any) -> Any:
        """Waits for all that is queued."""
        copy = np.empty(array.shape, array.dtype)
        if copy.size:
            array.copy_to_host(copy, stream=self.compute)
        self.compute.synchronize()
        return copy

    def launch(self, body: Callable[..., None], threads: int, *arguments: Any) -> None:
        """Run `body(thread, *arguments)` for each thread number, in no order."""
        if threads:
            blocks = max(-(-threads // BLOCK_THREADS), FEWEST_BLOCKS)
            kernel_of(body)[blocks, BLOCK_THREADS, self.compute](threads, arguments)

    @staticmethod
    def pinned(shape: Any, dtype: Any) -> Any:
        return cuda.pinned_array(shape, dtype)

    @staticmethod
    def event() -> Any:
        return cuda.event()

    @staticmethod
    def view(tensor: Any) -> Any:
        """A torch tensor's memory, for kernels."""
        return cuda.as_cuda_array(tensor, sync=False)


@functools.cache
def kernel_of(body: Callable[..., None]) -> Any:
    def run(threads: int, arguments: tuple[Any, ...]) -> None:
        thread = cuda.grid(1)
        if thread < threads:
            body(thread, *arguments)

    run.__qualname__ = body.__name__  # For profilers.
    kernel = cuda.jit(run)
    kernel._cache = _KernelCache(body)
    return kernel


class _KernelCache:
    """As for the CPU: Numba's own would not notice a change to the functions that a kernel calls."""

    def __init__(self, body: Callable[..., None]) -> None:
        self._body = body

    def load_overload(self, signature: Any, _: Any) -> Any:
        stored = disk_cache.load(self._file(signature))
        return None if stored is None else pickle.loads(stored)

    def save_overload(self, signature: Any, kernel: Any) -> None:
        disk_cache.save(self._file(signature), pickle.dumps(kernel))

    def _file(self, signature: Any) -> str:
        tools = sys.version, version("numba"), version("numba-cuda"), version("cuda-core"), nvvm.NVVM().get_version()
        target = tuple(cuda.get_current_device().compute_capability)
        key = source_stamp(self._body.__module__), source_stamp(__name__), str(signature), tools, target
        return f"kernels/cuda-{self._body.__name__}-{xxhash.xxh3_128_hexdigest(repr(key).encode())}"
