"""What a call returns: a dict with the methods of `transformers.BatchEncoding`."""

from typing import Any, NamedTuple, Self

import tokenizers

from gristmill.errors import GristmillError
from gristmill.tokenizer.call import Call
from gristmill.tokenizer.template import SIDES, WORDS


class Span(NamedTuple):
    start: int
    end: int


def _lookup(name: str, *, by_side: bool = False, is_span: bool = False) -> Any:
    """A method that takes an index, or a row and an index, and asks that row's `tokenizers.Encoding`."""
    keyword = f"{name.partition('_')[0]}_index"

    def look_up(self: "Inputs", first: int, index: int | None = None, sequence_index: int = 0, **named: int) -> Any:
        index = named.pop(keyword, index)
        if named:
            raise TypeError(f"{name}() takes no argument {next(iter(named))!r}")
        row, index = (0, first) if index is None else (first, index)
        method = getattr(self[row], name)
        found = method(index, sequence_index) if by_side else method(index)
        return Span(*found) if is_span and found is not None else found

    return look_up


class Inputs(dict[Any, Any]):
    """A model's inputs by name. `inputs[i]` is row i as a `tokenizers.Encoding`."""

    _call: Call | tuple[Any, ...] | None = None  # Or its arguments, until somebody asks about a row.
    is_fast = True

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __missing__(self, key: Any) -> Any:
        if isinstance(key, str):
            raise KeyError(key)
        return self.encodings[key] if isinstance(key, slice) else self._source().encoding(key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Inputs, (dict(self),)

    def __copy__(self) -> "Inputs":
        copied = Inputs(self)
        copied._call = self._call
        return copied

    def _source(self) -> Call:
        if self._call is None:
            raise GristmillError(
                "These inputs no longer know their texts: they were pickled, or made on the GPU. "
                "Ask for words, tokens and offsets on what a tokenizer on the CPU returns."
            )
        if isinstance(self._call, tuple):
            self._call = Call(*self._call)
        return self._call

    @property
    def data(self) -> Self:
        return self

    @property
    def encodings(self) -> list[tokenizers.Encoding]:
        return self._source().encodings

    @property
    def n_sequences(self) -> int:
        return len(self._source().sides)

    def to(self, device: Any, *, non_blocking: bool = False) -> Self:
        """Move the torch tensors."""
        for name, value in self.items():
            if hasattr(value, "to"):
                self[name] = value.to(device=device, non_blocking=non_blocking)
        return self

    def word_ids(self, batch_index: int = 0) -> list[int | None]:
        """For each token of a row, the number of its word; None for special tokens and padding."""
        return self._source().labels(WORDS, batch_index)

    def sequence_ids(self, batch_index: int = 0) -> list[int | None]:
        """For each token of a row, 0 or 1 for its text; None for special tokens and padding."""
        return self._source().labels(SIDES, batch_index)

    def tokens(self, batch_index: int = 0) -> list[str]:
        return self._source().tokens(batch_index)

    token_to_sequence = _lookup("token_to_sequence")
    token_to_word = _lookup("token_to_word")
    token_to_chars = _lookup("token_to_chars", is_span=True)
    word_to_tokens = _lookup("word_to_tokens", by_side=True, is_span=True)
    word_to_chars = _lookup("word_to_chars", by_side=True, is_span=True)
    char_to_token = _lookup("char_to_token", by_side=True)
    char_to_word = _lookup("char_to_word", by_side=True)
