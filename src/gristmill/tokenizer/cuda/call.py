"""A call whose ids are made, cut, paired, padded and masked on the GPU. The host sees only how many there are."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gristmill.errors import GristmillError
from gristmill.native.indexing import edges_of
from gristmill.tokenizer.call import Call, torch
from gristmill.tokenizer.cuda.device import Gpu, open_gpu, too_big
from gristmill.tokenizer.cuda.kernels import fill_lane
from gristmill.tokenizer.cuda.reading import Reading, reader_of
from gristmill.tokenizer.encoder import Encoder, Plan
from gristmill.tokenizer.ragged import RaggedIds, id_type
from gristmill.tokenizer.rows import NO_TEXTS, Layout, lay_out
from gristmill.tokenizer.samples import Side
from gristmill.tokenizer.template import OFFSETS
from gristmill.tokenizer.windows import SAMPLE, START

WARP = 32
CELLS_PER_LANE = 8
ENOUGH_THREADS = 1 << 24


@contextlib.contextmanager
def cuda_call(encoder: Encoder, sides: list[Side], plan: Plan) -> Iterator[Call]:
    options = plan.options
    if options.is_split or OFFSETS in options.outputs:
        lacking = "is_split_into_words" if options.is_split else "return_offsets_mapping"
        raise GristmillError(f"The GPU path has no {lacking}. For that, use gm.Tokenizer(tokenizer, device='cpu').")
    gpu = open_gpu(encoder.device)
    if options.tensors == "pt":
        if not torch().cuda.is_available():
            raise GristmillError(
                "This torch cannot use the GPU. Install one built for CUDA, or pass return_tensors='np'."
            )
        if sides[0].size * options.pad_to * 8 * len(plan.template.slots.keys() & options.outputs) > gpu.total_bytes:
            raise too_big(gpu.name)
    with gpu.session(), contextlib.ExitStack() as held:
        yield _CudaCall(gpu, held, encoder, sides, plan)


class _CudaCall(Call):
    def __init__(self, gpu: Gpu, held: contextlib.ExitStack, encoder: Encoder, sides: list[Side], plan: Plan) -> None:
        self._gpu = gpu
        self._readings: list[Reading] = []
        self._arrays: list[Any] = []
        # In reverse order: wait for the kernels, and let go of their memory while the session can still free it.
        held.callback(self._readings.clear)
        held.callback(self._arrays.clear)
        held.callback(gpu.compute.synchronize)
        super().__init__(encoder, sides, plan)

    def _encode(self) -> Layout:
        gpu, plan, readings = self._gpu, self.plan, self._readings
        readings += [
            Reading(gpu, side.texts.spans, plan.limit, id_type(self.encoder.facts.size)) for side in self.sides
        ]
        reader_of(gpu).read(self.encoder.engine.tables, readings, plan.limit, plan.finds_longer)
        offsets = [edges_of(reading.counts) for reading in readings]
        whole = np.zeros(self.sides[0].size, np.bool_)
        layout = lay_out([RaggedIds(NO_TEXTS.values, bounds, whole) for bounds in offsets], plan.rule)
        for side, (reading, bounds) in enumerate(zip(readings, offsets, strict=True)):
            layout.windows[:, START + side] += (reading.starts - bounds)[layout.windows[:, SAMPLE]]
        self._arrays += [gpu.upload(layout.windows), gpu.upload(layout.bounds)]
        return layout

    def flat(self, name: str, dtype: Any = np.int64) -> NDArray[Any]:
        output = self._gpu.empty(int(self.layout.bounds[-1]), dtype)
        self._fill(name, output)
        flat: NDArray[Any] = self._gpu.download(output)
        return flat

    def _flat_tensor(self, name: str) -> Any:
        try:
            tensor = torch().empty(int(self.layout.bounds[-1]), dtype=torch().int64, device=self._gpu.name)
        except torch().OutOfMemoryError:
            raise too_big(self._gpu.name) from None
        # torch hands out memory that work still queued on its stream may be using.
        torch().cuda.current_stream(self._gpu.name).synchronize()
        self._fill(name, self._gpu.view(tensor))
        return tensor

    def _fill(self, name: str, output: Any) -> None:
        """Done on return, so the output is safe on any stream."""
        gpu, rows = self._gpu, len(self.samples)
        longest = int(np.diff(self.layout.bounds).max(initial=0))
        lanes = max(min(longest // CELLS_PER_LANE, ENOUGH_THREADS // max(rows, 1)) // WARP, 1) * WARP
        slots = gpu.upload(self.plan.template.slots[name])
        sources = self._readings[0].store.ids, self._readings[-1].store.ids
        pads_left = self.plan.options.pads_left
        gpu.launch(fill_lane, rows * lanes, lanes, *self._arrays, slots, self._pad(name), pads_left, *sources, output)
        gpu.compute.synchronize()
