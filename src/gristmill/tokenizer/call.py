"""One call of a tokenizer: its texts, their ids and the layout of its rows, from which every output follows."""

import functools
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from gristmill.errors import GristmillError, import_extra
from gristmill.native.indexing import expand
from gristmill.native.lists import as_lists
from gristmill.tokenizer.aligning import Alignment
from gristmill.tokenizer.arrays import Integers
from gristmill.tokenizer.encoder import Encoder, Plan
from gristmill.tokenizer.options import LENGTH, SAMPLES
from gristmill.tokenizer.ragged import RaggedIds, id_type
from gristmill.tokenizer.rows import Layout, fill, lay_out
from gristmill.tokenizer.samples import Side
from gristmill.tokenizer.template import IDS, NOBODY, OFFSETS, PADDING, SIDES, WORDS
from gristmill.tokenizer.windows import LOST, NO_WINDOWS, RAGGED, SAMPLE, STRATEGIES

# The library holds about a hundred bytes for each token that it has encoded.
LIBRARY_SAMPLES, NEIGHBOURS = 1024, 64


def start_call(encoder: Encoder, sides: list[Side], plan: Plan) -> AbstractContextManager["Call"]:
    """On the encoder's device. A call on the GPU is of no use after its block."""
    if encoder.device == "cpu":
        return nullcontext(Call(encoder, sides, plan))
    from gristmill.tokenizer.cuda.call import cuda_call

    return cuda_call(encoder, sides, plan)


class Call:
    def __init__(self, encoder: Encoder, sides: list[Side], plan: Plan) -> None:
        self.encoder, self.sides, self.plan = encoder, sides, plan
        self.layout = self._encode()

    def _encode(self) -> Layout:
        self._encoded = by_sample = self.encoder.encode_sides(self.sides, self.plan)
        if self.plan.options.is_split:
            by_sample = [_joined(words, side) for words, side in zip(self._encoded, self.sides, strict=True)]
        self._ids = [ids.values for ids in by_sample]
        return lay_out(by_sample, self.plan.rule)

    @property
    def samples(self) -> Integers:
        """For each row, the sample that it is of."""
        return self.layout.windows[:, SAMPLE]

    def flat(self, name: str, dtype: Any = np.int64) -> NDArray[Any]:
        """One of a template's outputs, with its rows end to end."""
        template, layout = self.plan.template, self.layout
        cells = layout.bounds[-1] * 2 if name == OFFSETS else layout.bounds[-1]
        if name in template.all_zero:
            return np.zeros(cells, dtype)
        output = np.empty(cells, dtype)
        sources = self._offsets if name == OFFSETS else self._words if name == WORDS else self._ids
        if sources is not None:
            fill(layout, template.slots[name], self._pad(name), self.plan.options.pads_left, sources, output)
        if name == OFFSETS:
            self._ask_library_for_offsets(output)
        return output

    def _pad(self, name: str) -> int:
        return self.encoder.settings.pad_token_id or 0 if name == IDS else PADDING[name]

    def _flat_tensor(self, name: str) -> Any:
        return torch().from_numpy(self.flat(name))

    def ragged_ids(self) -> RaggedIds:
        lost = self.layout.windows[:, LOST].astype(np.bool_) & (self.plan.rule.stride == NO_WINDOWS)
        return RaggedIds(self.flat(IDS, id_type(self.encoder.facts.size)), self.layout.bounds, lost)

    def outputs(self, is_batch: bool) -> dict[str, Any]:
        options, (windows, bounds, width) = self.plan.options, self.layout
        if options.tensors == "pt" and width == RAGGED:
            raise ragged_error(options.pad_to > 0)
        is_flat = not (is_batch or options.tensors or SAMPLES in options.outputs)
        outputs: dict[str, Any] = {}
        for name in options.outputs:
            if name in (LENGTH, SAMPLES):
                column = np.diff(bounds) if name == LENGTH else self.samples.copy()
                if options.tensors == "pt":
                    column = torch().as_tensor(column, device=self.encoder.device)
                outputs[name] = column if options.tensors else column.tolist()
            elif not options.tensors:
                rows = as_lists(self.flat(name, np.uint32), bounds, paired=name == OFFSETS)
                outputs[name] = rows[0] if is_flat else rows
            elif width == RAGGED:
                values = self.flat(name).reshape(-1, 2) if name == OFFSETS else self.flat(name)
                outputs[name] = np.fromiter(np.split(values, bounds[1:-1]), object)
            else:
                flat = self._flat_tensor(name) if options.tensors == "pt" else self.flat(name)
                outputs[name] = flat.reshape((len(windows), width, 2) if name == OFFSETS else (len(windows), width))
        return outputs

    def labels(self, name: str, row: int) -> list[int | None]:
        """The WORDS or the SIDES of a row's tokens."""
        row = range(len(self.samples))[row]
        is_found = name != WORDS or self.plan.options.is_split
        if not is_found and self._unsure_of_words[self.samples[row]]:
            return list(self.encoding(row).word_ids)
        flat = self._flat_words if name == WORDS else self._flat_sides
        start, end = self.layout.bounds[row : row + 2]
        return [None if label == NOBODY else label for label in flat[start:end].tolist()]

    def tokens(self, row: int) -> list[str]:
        """Where a token's place is sure, it is spelt as in the vocabulary. Unigram's unknown ones keep their text."""
        row = range(len(self.samples))[row]
        if not self._unsure[self.samples[row]]:
            start, end = self.layout.bounds[row : row + 2]
            with self.encoder.library() as library:
                tokens: list[Any] = list(map(library.id_to_token, ids := self._flat_ids[start:end].tolist()))
            if None not in tokens and self.encoder.unknown_id not in ids:
                return tokens
        return list(self.encoding(row).tokens)

    @functools.cached_property
    def _flat_ids(self) -> Integers:
        return self.flat(IDS)

    @functools.cached_property
    def _flat_words(self) -> Integers:
        return self.flat(WORDS)

    @functools.cached_property
    def _flat_sides(self) -> Integers:
        return self.flat(SIDES)

    @functools.cached_property
    def _alignments(self) -> list[Alignment]:
        """Empty if the model has none."""
        found = (self.encoder.align(side.texts, ids) for side, ids in zip(self.sides, self._encoded, strict=True))
        return [alignment for alignment in found if alignment]

    @property
    def _offsets(self) -> list[Integers] | None:
        return [alignment.offsets for alignment in self._alignments] or None

    @property
    def _words(self) -> list[Integers] | None:
        if self.plan.options.is_split:
            return [_word_numbers(words, side) for words, side in zip(self._encoded, self.sides, strict=True)]
        return [alignment.words for alignment in self._word_alignments] or None

    @functools.cached_property
    def _word_alignments(self) -> list[Alignment]:
        found = zip(self.sides, self._encoded, self._alignments, strict=False)
        return [self.encoder.with_words(side.texts, ids, alignment) for side, ids, alignment in found]

    @functools.cached_property
    def _unsure_of_words(self) -> NDArray[np.bool_]:
        return self._unsure_by(self._word_alignments)

    @functools.cached_property
    def _unsure(self) -> NDArray[np.bool_]:
        """For each sample, whether only the library knows where its tokens lie."""
        return self._unsure_by(self._alignments)

    def _unsure_by(self, alignments: list[Alignment]) -> NDArray[np.bool_]:
        if len(alignments) == 1 and self.sides[0].firsts is None:
            return alignments[0].unsure
        unsure = np.full(self.sides[0].size, not alignments)
        for alignment, side in zip(alignments, self.sides, strict=False):
            texts = np.flatnonzero(alignment.unsure)
            unsure[texts if side.firsts is None else np.searchsorted(side.firsts, texts, "right") - 1] = True
        return unsure

    def _ask_library_for_offsets(self, output: Integers) -> None:
        if not len(unsure := self._unsure.nonzero()[0]):
            return
        ends, rows = 2 * self.layout.bounds, iter(np.flatnonzero(self._unsure[self.samples]).tolist())
        for first in range(0, len(unsure), LIBRARY_SAMPLES):
            for encoding, row in zip(self._encodings(unsure[first : first + LIBRARY_SAMPLES]), rows, strict=False):
                output[ends[row] : ends[row + 1]] = [end for span in encoding.offsets for end in span]

    def encoding(self, row: int) -> tokenizers.Encoding:
        """The library's own account of a row. Rows are mostly asked for in order, so its neighbours come with it."""
        row = range(len(self.samples))[row]
        first_row, known = self._last_encoded
        if not 0 <= row - first_row < len(known):
            first = self.samples[row] // NEIGHBOURS * NEIGHBOURS
            known = self._encodings(np.arange(first, min(first + NEIGHBOURS, self.sides[0].size)))
            first_row = int(np.searchsorted(self.samples, first))
            self._last_encoded = first_row, known
        return known[row - first_row]

    _last_encoded: tuple[int, list[tokenizers.Encoding]] = 0, []

    @functools.cached_property
    def encodings(self) -> list[tokenizers.Encoding]:
        return self._encodings(np.arange(self.sides[0].size))

    def _encodings(self, samples: Integers) -> list[tokenizers.Encoding]:
        """For every row of these samples."""
        options, rule = self.plan.options, self.plan.rule
        strings = [side.strings(samples) for side in self.sides]
        with self.encoder.library() as library:
            library.no_truncation()
            if options.max_length is not None:
                direction = "left" if options.keeps_end else "right"
                library.enable_truncation(
                    options.max_length,
                    stride=max(rule.stride, 0),
                    strategy=STRATEGIES[rule.strategy],
                    direction=direction,
                )
            inputs = strings[0] if len(strings) == 1 else list(zip(*strings, strict=True))
            how = {"is_pretokenized": options.is_split, "add_special_tokens": options.framed}
            rows = (
                library.encode_batch(inputs, **how)
                if len(inputs) != 1
                else [library.encode(*(s[0] for s in strings), **how)]
            )
        if rule.stride != NO_WINDOWS:
            rows = [window for row in rows for window in (row, *row.overflowing)]
        if options.pad_to:
            token, token_id = self.encoder.special_tokens["pad_token"]
            for row in rows:
                row.pad(
                    self._padded_width,
                    direction="left" if options.pads_left else "right",
                    pad_id=token_id,
                    pad_token=token,
                )
        return list(rows)

    @functools.cached_property
    def _padded_width(self) -> int:
        return int(np.diff(self.layout.bounds).min())


def ragged_error(is_padded: bool) -> GristmillError:
    if is_padded:
        return GristmillError(
            "A text has more tokens than max_length, so the rows make no tensor. Pass truncation=True."
        )
    return GristmillError("Rows of different lengths make no tensor. Pass padding=True.")


@functools.cache
def torch() -> Any:
    return import_extra("torch", "torch")


def _joined(words: RaggedIds, side: Side) -> RaggedIds:
    return RaggedIds(words.values, words.offsets[side.firsts], np.zeros(side.size, np.bool_))


def _word_numbers(words: RaggedIds, side: Side) -> Integers:
    """For each token, the number of its word within its sample."""
    firsts: Any = side.firsts
    numbers = expand(0, np.diff(firsts))
    return np.repeat(numbers.astype(np.uint32), np.diff(words.offsets))
