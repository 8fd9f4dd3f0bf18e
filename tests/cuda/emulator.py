"""A pretend driver under the real numba-cuda, to show what its simulator cannot.

Kernels are typed, compiled and linked for a real GPU, but each launch runs their source on the CPU: compiled with
bounds checks, a thread at a time, in a random order. Streams do their work as late as they may, or at random, so a
missing wait gives wrong ids. Fresh memory holds rubbish, and freeing memory that queued work uses is an error.
"""

import collections
import ctypes
import functools
import itertools
import random
import types

import numba
import numpy as np
from cuda.bindings import driver as binding
from numba.cuda import dispatcher
from numba.cuda.cudadrv import driver

from gristmill.native import jit

CAPABILITY = 9, 0
TOTAL_BYTES = 1 << 31
TORCH_STREAM = 1


class Emulator:
    def __init__(self):
        self.capacity, self.eagerness = TOTAL_BYTES, 0.0
        self.uploaded = self.peak = 0
        self.kernels = {}  # With the parameters that the driver got last.
        self.device, self.pinned = {}, {}
        self._queues = collections.defaultdict(collections.deque)
        self._recorded = {}  # By event, its stream and the mark that was last put in it.
        self._handles, self._contexts, self._draw = itertools.count(16), [], random.Random(0)

    def install(self):
        driver.driver.is_initialized, driver.driver.initialization_error = True, None
        driver._logger = driver.make_logger()
        for name in dir(self):
            if name.startswith("cu"):
                setattr(driver.driver, name, getattr(self, name))
        context = types.SimpleNamespace(handle=binding.CUcontext(1))
        facts = {"compute_capability": CAPABILITY, "name": "emulator", "uuid": "0", "context": context}
        driver.ExperimentalDevice = lambda index: types.SimpleNamespace(device_id=index, set_current=list, **facts)
        driver.Context.create_module_image = lambda *_: _Module()
        passed = []
        dispatcher.launch = lambda _stream, _shape, _kernel, *parameters: passed.append(parameters)
        prepare = dispatcher._Kernel.launch

        def launch(kernel, arguments, grid, block, stream, shared):
            prepare(kernel, arguments, grid, block, stream, shared)
            self.kernels[kernel] = passed.pop()
            self._launch(kernel, *arguments, grid[0] * block[0], int(stream.handle))

        dispatcher._Kernel.launch = launch
        return self

    @property
    def in_use(self):
        return sum(map(len, self.device.values()))

    def queue(self, stream, work, *addresses):
        assert self._contexts, "No context is current."
        self._queues[int(stream)].append((work, addresses))
        while self._draw.random() < self.eagerness and (busy := [key for key, it in self._queues.items() if it]):
            self._step(self._draw.choice(busy))

    def _step(self, stream):
        self._queues[stream].popleft()[0]()

    def _reach(self, stream, mark):
        while not mark:
            self._step(stream)

    def _launch(self, kernel, threads, arguments, launched, stream):
        assert threads <= launched
        addresses = []
        on_host = self._on_host(arguments, addresses)
        order = np.random.default_rng(self._draw.getrandbits(32)).permutation(threads)
        self.queue(stream, lambda: _on_cpu(_body_of(kernel.entry_name))(order, on_host), *addresses)

    def _on_host(self, value, addresses):
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(self._on_host(item, addresses) for item in value)
        assert not isinstance(value, np.ndarray), "Numba would copy this there and back."
        if not hasattr(value, "gpu_data"):
            return value
        if not value.size:
            return np.empty(value.shape, value.dtype)
        addresses.append(value.device_ctypes_pointer.value)
        return _memory(self.device, addresses[-1], value.nbytes).view(value.dtype).reshape(value.shape)

    def _allocate(self, pool, size):
        block = np.full(size, 0xA5, np.uint8)
        pool[block.ctypes.data] = block
        return block.ctypes.data

    def _free(self, pool, address):
        end = address + len(pool[address])
        queued = (used for queue in self._queues.values() for _, addresses in queue for used in addresses)
        assert not any(address <= used < end for used in queued), "Queued work uses this memory."
        del pool[address]

    def cuMemAlloc(self, size):
        if self.in_use + size > self.capacity:
            raise driver.CudaAPIError(binding.CUresult.CUDA_ERROR_OUT_OF_MEMORY, "out of memory")
        self.peak = max(self.peak, self.in_use + size)
        return binding.CUdeviceptr(self._allocate(self.device, size))

    def cuMemFree(self, address):
        self._free(self.device, int(address))

    def cuMemHostAlloc(self, size, _):
        return self._allocate(self.pinned, size)

    def cuMemFreeHost(self, address):
        self._free(self.pinned, address)

    def cuMemGetInfo(self):
        return self.capacity - self.in_use, TOTAL_BYTES

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        is_pinned = any(start <= source < start + len(block) for start, block in self.pinned.items())
        data = _memory(self.pinned, source, size) if is_pinned else np.frombuffer(ctypes.string_at(source, size), "u1")
        self.uploaded += size
        self.queue(stream, functools.partial(np.copyto, _memory(self.device, target, size), data), target, source)

    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        self.queue(stream, lambda: ctypes.memmove(target, _memory(self.device, source, size).ctypes.data, size), source)

    def cuStreamCreate(self, _):
        return binding.CUstream(next(self._handles))

    def cuStreamSynchronize(self, stream):
        while self._queues[stream]:
            self._step(stream)

    def cuEventCreate(self, _):
        return binding.CUevent(next(self._handles))

    def cuEventRecord(self, event, stream):
        mark = []
        self._recorded[event] = int(stream), mark
        self.queue(stream, lambda: mark.append(True))

    def cuEventSynchronize(self, event):
        if event in self._recorded:
            self._reach(*self._recorded[event])

    def cuStreamWaitEvent(self, stream, event, _):
        if event in self._recorded:
            self.queue(stream, functools.partial(self._reach, *self._recorded[event]))

    def cuStreamDestroy(self, _):
        pass

    cuEventDestroy = cuStreamDestroy

    def cuDeviceGetCount(self):
        return 1

    def cuCtxGetDevice(self):
        return 0

    def cuCtxGetCurrent(self):
        return self._contexts[-1] if self._contexts else binding.CUcontext(0)

    def cuCtxPushCurrent(self, context):
        self._contexts.append(context)

    def cuCtxPopCurrent(self):
        return self._contexts.pop()


class _Module:
    initialized, kernel = True, None

    def get_function(self, _):
        self.module = self
        return self


def _memory(pool, address, size):
    for start, block in list(pool.items()):
        if start <= address and address + size <= start + len(block):
            return block[address - start :][:size]
    raise AssertionError("This is outside every allocation.")


def _body_of(entry_name):
    from gristmill.tokenizer.cuda import kernels

    [body] = [body for name, body in vars(kernels).items() if f"{len(name)}{name}B" in entry_name]
    return body


@functools.cache
def _on_cpu(body):
    assert numba.config.BOUNDSCHECK

    @jit.kernel
    def run_threads(order, arguments):
        for thread in order:
            body(thread, *arguments)

    return run_threads


class Torch:
    """The little of torch that the GPU path uses. Its memory comes with a write of its own still queued."""

    int64 = np.int64

    class OutOfMemoryError(RuntimeError):
        pass

    def __init__(self, emulator):
        self._emulator, self.cuda = emulator, self

    def is_available(self):
        return True

    def current_stream(self, _):
        return self

    def synchronize(self):
        self._emulator.cuStreamSynchronize(TORCH_STREAM)

    def as_tensor(self, array, device):
        return array

    def empty(self, size, dtype, device):
        assert device == "cuda:0"
        try:
            address = int(self._emulator.cuMemAlloc(8 * size + 1))
        except driver.CudaAPIError:
            raise self.OutOfMemoryError from None
        tensor = _memory(self._emulator.device, address, 8 * size).view(dtype).view(_Tensor)
        tensor.__cuda_array_interface__ = {"shape": (size,), "typestr": "<i8", "data": (address, False), "version": 2}
        self._emulator.queue(TORCH_STREAM, lambda: tensor.fill(-7))
        return tensor


class _Tensor(np.ndarray):
    pass
