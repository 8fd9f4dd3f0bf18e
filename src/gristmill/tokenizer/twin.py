"""To and from `transformers`, which does for us whatever is off the hot path, and is imported only for that."""

import sys
from typing import Any

import tokenizers

from gristmill.errors import GristmillError, import_extra
from gristmill.tokenizer.definition import ROLES, Definition
from gristmill.tokenizer.encoder import Encoder

# The attributes that both kinds of tokenizer keep, besides the special tokens.
SETTINGS = (
    "model_max_length",
    "model_input_names",
    "padding_side",
    "truncation_side",
    "split_special_tokens",
    "clean_up_tokenization_spaces",
    "chat_template",
)
EXTRA_TOKENS = "extra_special_tokens"


def loaded_base() -> type | None:
    """The class of its tokenizers, if the program has imported one that it could test for."""
    for module, name in ("tokenizers", "TokenizersBackend"), ("base", "PreTrainedTokenizerBase"):
        if found := getattr(sys.modules.get(f"transformers.tokenization_utils_{module}"), name, None):
            return found  # type: ignore[no-any-return]
    return None


def twin_of(encoder: Encoder) -> Any:
    """A tokenizer of `transformers` that gives the same ids."""
    definition = encoder.definition
    config = definition.config
    settings = {name: config[name] for name in SETTINGS if name in config} | encoder.settings._asdict()
    del settings["pad_token_id"]
    extra = config.get(EXTRA_TOKENS) or config.get("additional_special_tokens") or []
    library = definition.library_tokenizer()
    known = {token.content for token in library.get_added_tokens_decoder().values()}
    twin = import_extra("transformers", "transformers").TokenizersBackend(tokenizer_object=library, **settings)
    # Given to the constructor, a special token that is only in the vocabulary would become an added one.
    for role, (token, _) in encoder.special_tokens.items():
        setattr(twin, role, token)
    twin.extra_special_tokens = [token for token in _contents(extra) if token in known]
    twin.init_kwargs.update({name: getattr(twin, name) for name in SETTINGS if name != "chat_template"})
    return twin


def _contents(tokens: Any) -> list[str]:
    listed = tokens.values() if isinstance(tokens, dict) else tokens
    return [token["content"] if isinstance(token, dict) else token for token in listed]


def definition_of(existing: Any) -> Definition:
    """Of a tokenizer of `transformers` or of `tokenizers`, as it is now."""
    kind = type(existing).__name__
    if isinstance(existing, tokenizers.implementations.BaseTokenizer):
        existing = existing._tokenizer
    if isinstance(existing, tokenizers.Tokenizer):
        config: dict[str, Any] = {"split_special_tokens": existing.encode_special_tokens}
        if padding := existing.padding:
            config |= {"pad_token": padding["pad_token"], "padding_side": padding["direction"]}
        return Definition("tokenizer", _saved(existing), config)
    if not hasattr(existing, "backend_tokenizer"):
        is_name = isinstance(existing, str) or hasattr(existing, "__fspath__")
        raise GristmillError(
            "To load a tokenizer by its name or path, use gm.Tokenizer.from_pretrained."
            if is_name
            else f"This {kind} has no tokenizer.json. Pass a tokenizers.Tokenizer, or one of transformers that is_fast."
        )
    base: Any = loaded_base()
    if any(getattr(type(existing), name) is not getattr(base, name) for name in ("__call__", "_encode_plus")):
        raise GristmillError(f"{kind} does more with a text than its tokenizer.json says. Use it as it is.")
    config = {name: getattr(existing, name) for name in (*ROLES, *SETTINGS, EXTRA_TOKENS)}
    config["tokenizer_class"] = kind
    return Definition(str(existing.name_or_path) or kind, _saved(existing.backend_tokenizer), config)


def _saved(tokenizer: tokenizers.Tokenizer) -> str:
    """Without the truncation and padding that the last call left behind."""
    try:
        text = str(tokenizer.to_str())
    except Exception as error:  # The library raises nothing narrower.
        raise GristmillError(f"This tokenizer cannot be saved ({error}). Use it as it is.") from error
    if tokenizer.truncation or tokenizer.padding:
        return str(Definition("tokenizer", text, {}).library_tokenizer().to_str())
    return text
