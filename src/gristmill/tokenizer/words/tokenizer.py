"""The public word tokenizer."""

import json
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError, check_choice, check_count
from gristmill.tokenizer.arrays import Integers
from gristmill.tokenizer.ragged import RaggedIds
from gristmill.tokenizer.texts import as_texts, to_arrow
from gristmill.tokenizer.words.counts import WordCounts
from gristmill.tokenizer.words.documents import Documents, as_documents, call_split, number_documents
from gristmill.tokenizer.words.packed import Packed, pack
from gristmill.tokenizer.words.splitting import SPLITS
from gristmill.tokenizer.words.vocabulary import NO_ID, RowShape, Vocabulary

Split = Callable[[str], Any]
SETTINGS = "split", "lowercase", "min_count", "max_size", "unknown", "padding", "start", "version"


@dataclass(frozen=True)
class AbsentSplit:
    """Stands for a user's function in a saved tokenizer, since code is never stored."""

    name: str

    def __call__(self, text: str = "") -> Any:
        raise GristmillError(
            f"This tokenizer splits with the function {self.name}, and a dataset stores no code. "
            f"Give it the function again: tokenizer.with_split({self.name})."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Words:
    """A word tokenizer. A build learns its vocabulary, and leaves the fitted one as `ds.tokenizer`.

    Args:
        split: "whitespace", as `str.split`; "punctuation", which also makes each mark a word; a function from a
            text to its words; or None, for documents that are lists of words already.
        lowercase: As `str.lower`.
        min_count: Rarer words are unknown.
        max_size: The most ids, special tokens included. The commonest words get them.
        unknown: Stands for words that have no id. With None they are left out.
        padding: Fills the short rows of a batch.
        start: Begins each row.
        version: Stands for the code of a `split` function, as for any step.
    """

    split: str | Split | None = "whitespace"
    lowercase: bool = False
    min_count: int = 1
    max_size: int | None = None
    _: KW_ONLY
    unknown: str | None = "<unk>"
    padding: str | None = "<pad>"
    start: str | None = "<bos>"
    version: str | int | None = None
    _vocabulary: Vocabulary | None = field(default=None)

    def __post_init__(self) -> None:
        if not callable(self.split):
            check_choice("split, if it is not a function,", self.split, SPLITS)
        check_choice("lowercase", self.lowercase, (False, True))
        special = self.special_tokens
        if not all(isinstance(token, str) for token in special) or len(set(special)) < len(special):
            raise GristmillError(f"unknown, padding and start must each be None or a str of its own, not {special}.")
        object.__setattr__(self, "lowercase", bool(self.lowercase))
        object.__setattr__(self, "min_count", check_count("min_count", self.min_count, 0))
        if self.max_size is not None:
            object.__setattr__(self, "max_size", check_count("max_size", self.max_size, len(special) + 1))

    def __repr__(self) -> str:
        if self.is_fitted:
            return f"<Words: {len(self):,} ids, split by {self.split_name}>"
        changed = [name for name in SETTINGS if getattr(self, name) != getattr(Words, name)]
        values = {**vars(self), "split": self.split_name}
        return f"Words({', '.join(f'{name}={values[name]!r}' for name in changed)})"

    @property
    def split_name(self) -> str | None:
        if isinstance(self.split, AbsentSplit):
            return self.split.name
        return getattr(self.split, "__name__", type(self.split).__name__) if callable(self.split) else self.split

    def with_split(self, split: Split) -> Self:
        """This tokenizer with the function that it was fitted with, which a dataset cannot store."""
        return replace(self, split=split)

    @property
    def special_tokens(self) -> list[str]:
        """They have the first ids."""
        return [token for token in (self.unknown, self.padding, self.start) if token is not None]

    def _id_of(self, token: str | None) -> int | None:
        return None if token is None else self.special_tokens.index(token)

    @property
    def unk_token_id(self) -> int | None:
        return self._id_of(self.unknown)

    @property
    def pad_token_id(self) -> int | None:
        return self._id_of(self.padding)

    @property
    def bos_token_id(self) -> int | None:
        return self._id_of(self.start)

    def fitted_to(self, words: Packed, counts: Integers) -> Self:
        """With the vocabulary that these distinct words get. A special token must have the count 0, or be absent."""
        special = self.special_tokens
        most = None if self.max_size is None else self.max_size - len(special)
        ranked = WordCounts.of(words, counts, self.min_count, most).to_arrow()
        listed = pa.concat_arrays([pa.array(special, pa.large_string()), *ranked["word"].chunks])
        counts = np.concatenate([np.zeros(len(special), np.int64), ranked["count"].to_numpy()])
        return replace(self, _vocabulary=Vocabulary(listed, counts))

    @property
    def is_fitted(self) -> bool:
        return self._vocabulary is not None

    @property
    def vocabulary(self) -> Vocabulary:
        if self._vocabulary is None:
            raise GristmillError(
                "This gm.Words has no vocabulary yet. Build a dataset with it, and use the fitted one: ds.tokenizer."
            )
        return self._vocabulary

    @property
    def vocab(self) -> list[str]:
        """The words by id."""
        return self.vocabulary.listed

    @property
    def counts(self) -> WordCounts:
        """How often each word of the vocabulary occurred in the corpus that it was learnt from."""
        first = len(self.special_tokens)
        return WordCounts(self.vocabulary.words[first:], self.vocabulary.counts[first:])

    def __len__(self) -> int:
        return len(self.vocabulary.words)

    def __bool__(self) -> bool:
        return True

    def documents(self, data: Any) -> Documents:
        """From texts, or from lists of words. A `split` function must have been called already."""
        documents = as_documents(data, None if callable(self.split) else self.split, self.lowercase)
        return documents if isinstance(self.split, str) else documents._replace(sentences=0)

    def row_shape(self, max_length: int | None, overlap: int | None, add_special_tokens: bool) -> RowShape:
        start_id = self.bos_token_id if add_special_tokens else None
        if max_length is None:
            if overlap is not None:
                raise GristmillError("overlap= needs max_length=, the length of a window.")
            return RowShape(start_id)
        taken = start_id is not None
        return RowShape(start_id, check_count("max_length", max_length, taken + (overlap or 0) + 1) - taken, overlap)

    def encode_batch(self, texts: Any, *, max_length: int | None = None, add_special_tokens: bool = True) -> RaggedIds:
        """A row of ids for each text or list of words. `max_length` counts the start token."""
        vocabulary, shape = self.vocabulary, self.row_shape(max_length, None, add_special_tokens)
        if callable(self.split):
            texts = [texts] if isinstance(texts, str) else texts.to_pylist() if hasattr(texts, "to_pylist") else texts
            texts = [call_split(self.split, text) for text in texts]
        numbers, offsets = number_documents(vocabulary.table, self.documents(texts), learn=False)
        return vocabulary.rows(numbers, offsets, vocabulary.ids_by_number(self.unk_token_id), shape)[0]

    def encode(self, text: str | list[str], *, add_special_tokens: bool = True) -> list[int]:
        return self.encode_batch([text], add_special_tokens=add_special_tokens).tolist()[0]

    def decode(self, ids: Any, skip_special_tokens: bool = False) -> str:
        """The words, joined by spaces."""
        skipped = self.special_tokens if skip_special_tokens else ()
        return " ".join(word for word in self.convert_ids_to_tokens(ids) if word not in skipped)

    def convert_ids_to_tokens(self, ids: Any) -> list[str]:
        vocab, flat = self.vocab, np.asarray(ids.tolist() if hasattr(ids, "tolist") else ids).reshape(-1)
        for outside in flat[(flat < 0) | (flat >= len(vocab))]:
            raise GristmillError(f"There is no id {outside} in a vocabulary of {len(vocab):,}. Are these its ids?")
        return [vocab[index] for index in flat.tolist()]

    def convert_tokens_to_ids(self, tokens: str | list[str]) -> Any:
        """An unknown word gives `unk_token_id`."""
        found = self.vocabulary.table.find(pack(to_arrow(as_texts(tokens)))).astype(np.int64) - 1
        ids = [self.unk_token_id if index == NO_ID else index for index in found.tolist()]
        return ids[0] if isinstance(tokens, str) else ids

    def settings(self) -> dict[str, Any]:
        """As JSON values."""
        split = {"function": self.split_name} if callable(self.split) else self.split
        return {**{name: getattr(self, name) for name in SETTINGS}, "split": split}

    def to_texts(self) -> dict[str, str]:
        """The JSON that a dataset keeps: `vocab` is the list of words, and `words` is all else."""
        words = {"settings": self.settings(), "counts": self.vocabulary.counts.tolist()}
        return {"vocab": json.dumps(self.vocab, ensure_ascii=False), "words": json.dumps(words)}

    @classmethod
    def from_texts(cls, vocab: str, words: str) -> Self:
        saved = json.loads(words)
        if isinstance(split := saved["settings"]["split"], dict):
            saved["settings"]["split"] = AbsentSplit(split["function"])
        vocabulary = Vocabulary(pa.array(json.loads(vocab), pa.large_string()), np.array(saved["counts"], np.int64))
        return cls(**saved["settings"], _vocabulary=vocabulary)
