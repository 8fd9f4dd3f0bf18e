"""The public tokenizer."""

import functools
import json
import os
from typing import Any, Self

import numpy as np
import tokenizers
import xxhash

from gristmill.errors import GristmillError, check_choice, check_count, import_extra
from gristmill.tokenizer.cutting import NO_LIMIT
from gristmill.tokenizer.definition import Definition, find_definition
from gristmill.tokenizer.preparing import prepare
from gristmill.tokenizer.ragged import RaggedIds
from gristmill.tokenizer.rows import longest_row, pad_rows
from gristmill.tokenizer.texts import as_texts

NO_FRAME = np.empty(0, np.uint32), np.empty(0, np.uint32)


def _special_id(role: str) -> Any:
    return property(lambda self: self._facts.special_tokens.get(role, (None, None))[1], doc="None if there is none.")


class Tokenizer:
    """Turns texts into the ids that Hugging Face `tokenizers` gives, on all cores. Threads may share one."""

    pad_token_id: int | None = _special_id("pad_token")
    unk_token_id: int | None = _special_id("unk_token")
    sep_token_id: int | None = _special_id("sep_token")
    cls_token_id: int | None = _special_id("cls_token")
    mask_token_id: int | None = _special_id("mask_token")
    bos_token_id: int | None = _special_id("bos_token")
    eos_token_id: int | None = _special_id("eos_token")

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._facts, self._engine = prepare(definition)
        self._frame = np.array(self._facts.before, np.uint32), np.array(self._facts.after, np.uint32)

    @classmethod
    def from_pretrained(
        cls, name_or_path: str | os.PathLike[str], *, revision: str | None = None, do_lower_case: bool | None = None
    ) -> Self:
        """Load from a name on the Hugging Face Hub, a folder, a tokenizer.json or a vocab.txt."""
        return cls(find_definition(name_or_path, revision, do_lower_case))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Restore what `to_json` gave."""
        try:
            definition = Definition(**json.loads(text))
        except (ValueError, TypeError) as error:
            raise GristmillError(
                "This text did not come from Tokenizer.to_json. Load a tokenizer.json with Tokenizer.from_pretrained."
            ) from error
        return cls(definition)

    def to_json(self) -> str:
        """All that is needed to restore this tokenizer offline."""
        return json.dumps(self._definition._asdict(), sort_keys=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_json, (self.to_json(),)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes when the ids or the special tokens could. The name plays no part."""
        special_tokens = json.dumps(self._facts.special_tokens, sort_keys=True)
        return xxhash.xxh3_128_hexdigest((special_tokens + self._definition.tokenizer_json).encode())

    @property
    def name_or_path(self) -> str:
        return self._definition.name_or_path

    def __len__(self) -> int:
        return self._facts.size

    def __repr__(self) -> str:
        return f"<Tokenizer {self.name_or_path!r}: {len(self):,} tokens>"

    def encode_batch(self, texts: Any, *, max_length: int | None = None, add_special_tokens: bool = True) -> RaggedIds:
        """A row of ids for each text. `max_length` counts the special tokens, and the rest of a text is not read."""
        before, after = frame = self._frame if add_special_tokens else NO_FRAME
        limit = NO_LIMIT
        if max_length is not None:
            special = len(before) + len(after)
            limit = min(check_count("max_length", max_length) - special, NO_LIMIT)
            if limit < 1:
                raise GristmillError(
                    f"max_length={max_length} leaves no room for text, since {self.name_or_path} adds {special} "
                    f"special tokens to each row. Use at least {special + 1}."
                )
        return self._engine.encode(as_texts(texts), limit, frame)

    def __call__(
        self,
        text: Any,
        *,
        max_length: int | None = None,
        truncation: bool | None = None,
        padding: bool | str = False,
        return_tensors: str | None = None,
        add_special_tokens: bool = True,
    ) -> dict[str, Any]:
        """A model's inputs, as a `transformers` tokenizer gives them: lists, or tensors for "np" and "pt"."""
        check_choice("truncation", truncation, (None, False, True))
        check_choice("padding", padding, (False, True, "longest", "max_length"))
        check_choice("return_tensors", return_tensors, (None, "np", "pt"))
        if truncation is None:
            truncation = max_length is not None and not padding
        if max_length is None and (truncation or padding == "max_length"):
            max_length = self._model_max_length()
        rows = self.encode_batch(
            text, max_length=max_length if truncation else None, add_special_tokens=add_special_tokens
        )
        width = longest_row(rows)
        if padding == "max_length":
            if width > check_count("max_length", max_length):
                raise GristmillError(f"A text has {width} tokens, more than max_length. Pass truncation=True.")
            width = check_count("max_length", max_length)
        needs_padding = len(rows.values) < len(rows) * width
        if needs_padding and not padding:
            if return_tensors:
                raise GristmillError("Rows of different lengths make no tensor. Pass padding=True.")
            ids = rows.tolist()
            return self._inputs(ids, [[0] * len(row) for row in ids], [[1] * len(row) for row in ids])
        if needs_padding and self.pad_token_id is None:
            raise GristmillError(f"{self.name_or_path} has no padding token. Use encode_batch, which does not pad.")
        padded, mask = pad_rows(rows, width, self.pad_token_id or 0)
        inputs = self._inputs(padded, np.zeros(padded.shape, np.int64), mask)
        if return_tensors == "pt":
            from_numpy = import_extra("torch", "torch").from_numpy
            return {name: from_numpy(array) for name, array in inputs.items()}
        if return_tensors == "np":
            return inputs
        return {name: (array[0] if isinstance(text, str) else array).tolist() for name, array in inputs.items()}

    def _inputs(self, ids: Any, type_ids: Any, mask: Any) -> dict[str, Any]:
        if self._facts.has_type_ids:
            return {"input_ids": ids, "token_type_ids": type_ids, "attention_mask": mask}
        return {"input_ids": ids, "attention_mask": mask}

    def _model_max_length(self) -> int:
        length = self._definition.config.get("model_max_length", NO_LIMIT)
        if length >= NO_LIMIT:
            raise GristmillError(f"{self.name_or_path} states no length of its own. Pass max_length.")
        return int(length)

    def decode(self, ids: Any, skip_special_tokens: bool = False) -> str:
        ids = np.asarray(ids.tolist() if hasattr(ids, "tolist") else ids).reshape(-1).tolist()
        return str(self._library.decode(ids, skip_special_tokens=skip_special_tokens))

    @functools.cached_property
    def _library(self) -> tokenizers.Tokenizer:
        return self._definition.library_tokenizer()
