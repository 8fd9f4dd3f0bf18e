"""Batches as PyTorch tensors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from gristmill.errors import GristmillError
from gristmill.loader.formats import Format, is_sparse


def make(device: Any) -> Format:
    if device is None:
        return CpuTensors()
    try:
        found = torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise GristmillError(f"PyTorch cannot use device={device!r} ({error}). Choose another, or none.") from None
    return CpuTensors() if found.type == "cpu" else TensorsOnDevice(found)


class Tensors(Format):
    def convert(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            flags = value.flags
            return torch.from_numpy(value if flags.c_contiguous and flags.writeable else value.copy())
        if is_sparse(value):
            coo = value.tocoo()
            return torch.sparse_coo_tensor(np.stack(coo.coords), coo.data, coo.shape, check_invariants=False).coalesce()
        return value


class CpuTensors(Tensors):
    def convert_arrays(self, arrays: Iterable[Any]) -> Iterable[Any]:
        return map(torch.from_numpy, arrays)


class TensorsOnDevice(Tensors):
    """Pinned in the background. The copy is queued on the consumer's own stream, so it needs no other ordering."""

    moves = is_slow = True

    def __init__(self, device: Any) -> None:
        self._device = device

    def convert(self, value: Any) -> Any:
        value = super().convert(value)
        if self._device.type == "cuda" and isinstance(value, torch.Tensor) and value.is_cpu and not value.is_sparse:
            with torch.cuda.device(self._device):  # Or this thread would open a context on the first GPU.
                return value.pin_memory()
        return value

    def deliver(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.to(self._device, non_blocking=self._device.type == "cuda")
        return value
