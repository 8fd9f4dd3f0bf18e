"""The public tokenizer."""

import contextlib
import json
import os
from itertools import filterfalse
from typing import Any, Self

import numpy as np

from gristmill.errors import GristmillError
from gristmill.tokenizer.call import start_call
from gristmill.tokenizer.cuda import device_name
from gristmill.tokenizer.decoding import decode_rows, listed
from gristmill.tokenizer.definition import ROLES, Definition, find_definition
from gristmill.tokenizer.encoder import SPLITS_SPECIAL, Encoder
from gristmill.tokenizer.families import TRANSLATORS, family
from gristmill.tokenizer.inputs import Inputs
from gristmill.tokenizer.options import check_keywords
from gristmill.tokenizer.plain import MOST_TEXTS, plain_inputs
from gristmill.tokenizer.ragged import RaggedIds
from gristmill.tokenizer.samples import Side, as_sides, paired
from gristmill.tokenizer.template import IDS
from gristmill.tokenizer.texts import as_texts
from gristmill.tokenizer.twin import SETTINGS, definition_of, loaded_base, twin_of

SHORT_TEXT = 64  # Characters. The library is through with fewer before a call of ours has begun.
ONLY_IDS = {"return_attention_mask": False, "return_token_type_ids": False}
# Private, but the pipelines of `transformers` use them.
BORROWED = ("_tokenizer", "_convert_id_to_token")


class NeedsTransformers(GristmillError, AttributeError):
    pass


def _special_token(role: str) -> Any:
    def choose(self: "Tokenizer", token: Any) -> None:
        if token is not None and self._token_id(str(token)) is None:
            raise GristmillError(
                f"{self.name_or_path} has no token {str(token)!r}. "
                f"Add it: tokenizer.add_special_tokens({{{role!r}: {str(token)!r}}})"
            )
        self._configure(role, None if token is None else str(token))

    return property(lambda self: self._encoder.special_tokens.get(role, (None, None))[0], choose)


def _special_id(role: str) -> Any:
    def choose(self: "Tokenizer", token_id: int | None) -> None:
        token = None if token_id is None else self.convert_ids_to_tokens(token_id)
        if token is None and token_id is not None:
            raise GristmillError(f"{self.name_or_path} has no token {token_id}. Choose an id below {len(self):,}.")
        setattr(self, role, token)

    return property(lambda self: self._encoder.special_tokens.get(role, (None, None))[1], choose)


def _setting(name: str) -> Any:
    def get(self: "Tokenizer") -> Any:
        return getattr(self._encoder.settings, name, self._encoder.definition.config.get(name))

    return property(get, lambda self, value: self._configure(name, value))


class Tokenizer:
    """Turns texts into the ids that Hugging Face `tokenizers` gives, on all cores. Threads may share one.

    It stands in for a tokenizer of `transformers`, and borrows from one each method that it does not have itself.
    """

    is_fast = True
    unk_token, sep_token, pad_token, cls_token, mask_token, bos_token, eos_token = map(_special_token, ROLES)
    unk_token_id, sep_token_id, pad_token_id, cls_token_id, mask_token_id, bos_token_id, eos_token_id = map(
        _special_id, ROLES
    )
    model_max_length, model_input_names = _setting("model_max_length"), _setting("model_input_names")
    padding_side, truncation_side = _setting("padding_side"), _setting("truncation_side")
    split_special_tokens, chat_template = _setting(SPLITS_SPECIAL), _setting("chat_template")
    clean_up_tokenization_spaces = _setting("clean_up_tokenization_spaces")

    _encoder: Encoder
    _twin: Any = None

    def __init__(self, existing: Any, *, device: Any = None) -> None:
        """From a tokenizer of `transformers` or `tokenizers`, as it is now: later changes to that one do not show."""
        if not isinstance(existing, Tokenizer):
            definition = existing if isinstance(existing, Definition) else definition_of(existing)
            self._encoder = Encoder(definition, device_name(device))
        elif device is None:
            self._encoder = existing._encoder
        else:
            self._encoder = Encoder(existing._encoder.definition, device_name(device), existing._encoder)

    @classmethod
    def from_pretrained(
        cls,
        name_or_path: str | os.PathLike[str],
        *,
        device: Any = None,
        revision: str | None = None,
        do_lower_case: bool | None = None,
        add_prefix_space: bool | None = None,
        use_fast: bool = True,
        **settings: Any,
    ) -> Self:
        """Load from a name on the Hugging Face Hub, a folder, a tokenizer.json or a vocab.txt.

        `settings` set the attributes of the same names, such as `padding_side` or `pad_token`.
        """
        check_keywords(settings, (*SETTINGS, *ROLES, "device", "revision", "do_lower_case", "add_prefix_space"))
        tokenizer = cls(find_definition(name_or_path, revision, do_lower_case, add_prefix_space), device=device)
        for name, value in settings.items():
            setattr(tokenizer, name, value)
        return tokenizer

    @classmethod
    def from_json(cls, text: str, device: str | None = None) -> Self:
        """Restore what `to_json` gave."""
        try:
            definition = Definition(**json.loads(text))
        except (ValueError, TypeError) as error:
            raise GristmillError(
                "This text did not come from Tokenizer.to_json. Load a tokenizer.json with Tokenizer.from_pretrained."
            ) from error
        return cls(definition, device=device)

    def to_json(self) -> str:
        """All that is needed to restore this tokenizer offline."""
        return json.dumps(self._encoder.definition._asdict(), sort_keys=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_json, (self.to_json(), self.device)

    def __copy__(self) -> Self:
        return type(self)(self)

    def __deepcopy__(self, _: Any) -> Self:
        return type(self)(self)

    @property
    def fingerprint(self) -> str:
        """Changes when the ids or the special tokens could. The name and the device play no part."""
        return self._encoder.fingerprint

    @property
    def name_or_path(self) -> str:
        return self._encoder.definition.name_or_path

    @property
    def device(self) -> str:
        return self._encoder.device

    @property
    def _engine(self) -> Any:
        return self._encoder.engine

    def __len__(self) -> int:
        return int(self._encoder.facts.size)

    def __repr__(self) -> str:
        where = "" if self.device == "cpu" else f" on {self.device}"
        return f"<Tokenizer {self.name_or_path!r}: {len(self):,} tokens{where}>"

    def encode_batch(
        self, texts: Any, pairs: Any = None, *, max_length: int | None = None, add_special_tokens: bool = True
    ) -> RaggedIds:
        """A row of ids for each text. `max_length` counts the special tokens, and the rest of a text is not read."""
        encoder, keywords = self._encoder, {"max_length": max_length, "add_special_tokens": add_special_tokens}
        plan = encoder.plan(1 if pairs is None else 2, keywords)
        if pairs is None and not plan.options.keeps_end and encoder.device == "cpu":
            ids: RaggedIds = encoder.engine.encode(as_texts(texts), plan.limit, plan.frame)
            return ids
        first = Side(as_texts(texts))
        with start_call(encoder, [first] if pairs is None else paired(first, Side(as_texts(pairs))), plan) as call:
            return call.ragged_ids()

    def __call__(
        self,
        text: Any = None,
        text_pair: Any = None,
        text_target: Any = None,
        text_pair_target: Any = None,
        **options: Any,
    ) -> Inputs:
        """A model's inputs, as a tokenizer of `transformers` gives them for the same arguments.

        The options are add_special_tokens, padding, truncation, max_length, stride, is_split_into_words,
        pad_to_multiple_of, padding_side, split_special_tokens, return_tensors, return_token_type_ids,
        return_attention_mask, return_overflowing_tokens, return_special_tokens_mask, return_offsets_mapping and
        return_length.
        """
        if text_target is not None:
            return self._with_labels(text, text_pair, text_target, text_pair_target, options)
        if text is None:
            raise GristmillError("There is nothing to tokenize. Pass text or text_target.")
        encoder = self._encoder
        if SPLITS_SPECIAL in options and options.pop(SPLITS_SPECIAL) == (
            not encoder.definition.config.get(SPLITS_SPECIAL)
        ):
            encoder = encoder.opposite
        sides, is_batch = as_sides(text, text_pair, options.get("is_split_into_words", False))
        plan = encoder.plan(len(sides), options)
        if plan.is_plain and len(sides[0].texts.spans) <= MOST_TEXTS:
            inputs = plain_inputs(encoder, sides[0].texts, plan)
            inputs._call = encoder, sides, plan
        else:
            with start_call(encoder, sides, plan) as call:
                inputs = Inputs(call.outputs(is_batch))
            inputs._call = call if encoder.device == "cpu" else None
        return inputs

    def _with_labels(self, text: Any, pair: Any, target: Any, target_pair: Any, options: dict[str, Any]) -> Inputs:
        self._check_not_translator("text_target")
        target_length = options.pop("max_target_length", None)
        targets = self(target, target_pair, **options | ({"max_length": target_length} if target_length else {}))
        if text is None:
            return targets
        inputs = self(text, pair, **options)
        inputs["labels"] = targets[IDS]
        return inputs

    def _check_not_translator(self, what: str) -> None:
        if family(self._encoder.definition).startswith(TRANSLATORS):
            raise GristmillError(
                f"The special tokens of {self.name_or_path} depend on the language, so it takes no {what} here. "
                "Wrap one for each language: gm.Tokenizer(AutoTokenizer.from_pretrained(name, src_lang=language))"
            )

    def batch_encode_plus(self, batch_text_or_text_pairs: Any, **options: Any) -> Inputs:
        """The call under its name of `transformers` 4, where `pad_to_max_length=True` pads and truncates."""
        return self(batch_text_or_text_pairs, **options)

    def encode_plus(self, text: Any, text_pair: Any = None, **options: Any) -> Inputs:
        return self(text, text_pair, **options)

    def encode(self, text: Any, text_pair: Any = None, **options: Any) -> Any:
        return self(text, text_pair, **options | ONLY_IDS)[IDS]

    def tokenize(self, text: Any, pair: Any = None, add_special_tokens: bool = False, **options: Any) -> list[str]:
        if isinstance(text, str) and len(text) < SHORT_TEXT and pair is None and not options:
            with self._encoder.library() as library, contextlib.suppress(TypeError):  # For a lone surrogate.
                library.no_truncation()
                return list(library.encode(text, add_special_tokens=add_special_tokens).tokens)
        return self(text, pair, add_special_tokens=add_special_tokens, **options | ONLY_IDS).tokens()

    def decode(
        self, token_ids: Any, skip_special_tokens: bool = False, clean_up_tokenization_spaces: bool | None = None
    ) -> Any:
        """The text of a row of ids, or a list of texts for several rows."""
        ids = listed(token_ids)
        is_batch = bool(ids) and isinstance(ids[0], list)
        texts = decode_rows(
            self._encoder, ids if is_batch else [ids], skip_special_tokens, clean_up_tokenization_spaces
        )
        return texts if is_batch else texts[0]

    def batch_decode(
        self, sequences: Any, skip_special_tokens: bool = False, clean_up_tokenization_spaces: bool | None = None
    ) -> list[str]:
        ids = listed(sequences)
        texts = self.decode(ids, skip_special_tokens, clean_up_tokenization_spaces) if ids else []
        return [texts] if isinstance(texts, str) else texts

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        skipped = set(self.all_special_ids) if skip_special_tokens else set()
        with self._encoder.library() as library:
            if isinstance(ids, int | np.integer):
                return library.id_to_token(int(ids))
            return list(map(library.id_to_token, filterfalse(skipped.__contains__, listed(ids))))

    def convert_tokens_to_ids(self, tokens: Any) -> Any:
        if isinstance(tokens, str):
            return self.convert_tokens_to_ids([tokens])[0]
        with self._encoder.library() as library:
            find, unknown = library.token_to_id, self.unk_token_id
            ids = [find(token) if isinstance(token, str) else self.convert_tokens_to_ids(token) for token in tokens]
        return [unknown if token_id is None else token_id for token_id in ids] if None in ids else ids

    def _token_id(self, token: str) -> Any:
        with self._encoder.library() as library:
            return library.token_to_id(token)

    def get_vocab(self) -> dict[str, int]:
        with self._encoder.library() as library:
            return dict(library.get_vocab())

    @property
    def vocab_size(self) -> int:
        """Without the tokens that were added to the vocabulary. `len` counts them too."""
        with self._encoder.library() as library:
            return int(library.get_vocab_size(with_added_tokens=False))

    def add_tokens(self, *arguments: Any, **options: Any) -> int:
        return int(self._change(lambda twin: twin.add_tokens(*arguments, **options)))

    def add_special_tokens(self, *arguments: Any, **options: Any) -> int:
        return int(self._change(lambda twin: twin.add_special_tokens(*arguments, **options)))

    def _configure(self, name: str, value: Any) -> None:
        self._encoder, self._twin = self._encoder.configured({name: value}), None

    def _change(self, change: Any) -> Any:
        """Let `transformers` make a change, and take over the result."""
        twin, before = self._borrowed(), self._encoder.definition
        self._twin = None
        result, after = change(twin), definition_of(twin)
        config = after.config | {"tokenizer_class": family(before)}
        self._encoder = Encoder(before._replace(tokenizer_json=after.tokenizer_json).configured(config), self.device)
        return result

    def _borrowed(self) -> Any:
        if self._twin is None:
            self._twin = twin_of(self._encoder)
        return self._twin

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name not in BORROWED:
            raise AttributeError(name)
        try:
            twin = self._borrowed()
        except GristmillError as error:
            raise NeedsTransformers(f"A tokenizer has no {name!r} of its own. {error}") from None
        return getattr(twin, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("src_lang", "tgt_lang"):
            self._check_not_translator(name)
        if name in ("add_bos_token", "add_eos_token", "extra_special_tokens"):
            self._change(lambda twin: setattr(twin, name, value))
        else:
            object.__setattr__(self, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` tries after the real type. `Trainer` pads batches only for a tokenizer that it knows."""
        return loaded_base() or type(self)
