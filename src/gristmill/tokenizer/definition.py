"""Everything that defines a tokenizer, and where to find it: a file, a folder or the Hugging Face Hub."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers

from gristmill.errors import GristmillError
from gristmill.tokenizer import hub

ROLES = ("unk_token", "sep_token", "pad_token", "cls_token", "mask_token", "bos_token", "eos_token")


class Definition(NamedTuple):
    name_or_path: str
    tokenizer_json: str  # The text of a tokenizer.json.
    config: dict[str, Any]  # What tokenizer_config.json and special_tokens_map.json say.

    def library_tokenizer(self) -> tokenizers.Tokenizer:
        """A new tokenizer of the reference library, which neither truncates nor pads."""
        try:
            tokenizer: tokenizers.Tokenizer = tokenizers.Tokenizer.from_str(self.tokenizer_json)
        except Exception as error:  # The library raises nothing narrower.
            raise GristmillError(
                f"{self.name_or_path} holds no valid tokenizer.json ({error}). Download or save it again."
            ) from error
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = bool(self.config.get("split_special_tokens"))
        return tokenizer

    def configured(self, changes: Mapping[str, Any]) -> "Definition":
        return self._replace(config={**self.config, **changes})

    def named_token(self, role: str) -> str | None:
        """The token that the config gives for one of ROLES."""
        token = self.config.get(role)
        return token["content"] if isinstance(token, dict) else token


def find_definition(
    name_or_path: str | os.PathLike[str],
    revision: str | None = None,
    do_lower_case: bool | None = None,
    add_prefix_space: bool | None = None,
) -> Definition:
    name = os.fspath(name_or_path)
    files = _find_files(name, revision)
    config = _read_json(files.get("special_tokens_map.json"))
    config |= {key: value for key, value in _read_json(files.get("tokenizer_config.json")).items() if value is not None}
    if "chat_template.jinja" in files:
        config["chat_template"] = _read_text(files["chat_template.jinja"])
    if do_lower_case is not None:
        config["do_lower_case"] = do_lower_case
    if "tokenizer.json" not in files:
        return _from_vocabulary(Definition(name, "", config), files)
    definition = Definition(name, _read_text(files["tokenizer.json"]), config)
    if add_prefix_space is not None:
        definition = _with_prefix_space(definition, add_prefix_space)
    return definition if do_lower_case is None else _with_case(definition, do_lower_case)


def _find_files(name: str, revision: str | None) -> Mapping[str, Path]:
    path = Path(name).expanduser()
    if os.path.isfile(path):
        standard_name = "vocab.txt" if path.suffix == ".txt" else "tokenizer.json"
        companions = _files_in(path.parent, hub.COMPANIONS) if path.name == standard_name else {}
        return {standard_name: path, **companions}
    if os.path.isdir(path):
        if files := _files_in(path, hub.VOCABULARIES):
            return files | _files_in(path, hub.COMPANIONS)
        raise GristmillError(f"The folder {name} has no tokenizer.json or vocab.txt. Name a folder that has one.")
    if path.suffix in (".json", ".txt") or not hub.is_valid_name(name):
        raise GristmillError(
            f"There is no tokenizer at {name!r}. Give a folder, a tokenizer.json, a vocab.txt, "
            "or a name on the Hugging Face Hub such as 'bert-base-uncased'."
        )
    return hub.fetch(name, revision)


def _files_in(folder: Path, names: tuple[str, ...]) -> dict[str, Path]:
    return {name: folder / name for name in names if (folder / name).is_file()}


def _read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise GristmillError(f"Cannot read {path} ({error}). Name a tokenizer.json or a vocab.txt in UTF-8.") from error


def _read_json(path: Path | None) -> dict[str, Any]:
    try:
        return {**json.loads(_read_text(path))} if path else {}
    except (ValueError, TypeError) as error:
        raise GristmillError(f"{path} is not a JSON object ({error}). Download or save it again.") from error


def _with_case(definition: Definition, lowercase: bool) -> Definition:
    tokenizer = definition.library_tokenizer()
    if isinstance(tokenizer.normalizer, tokenizers.normalizers.BertNormalizer):
        if tokenizer.normalizer.lowercase != lowercase:
            tokenizer.normalizer.lowercase = lowercase
            return definition._replace(tokenizer_json=tokenizer.to_str())
    elif lowercase != (tokenizer.normalizer is not None and tokenizer.normalizer.normalize_str("A").endswith("a")):
        raise GristmillError(f"do_lower_case applies to BERT tokenizers, not {definition.name_or_path}. Leave it out.")
    return definition


def _with_prefix_space(definition: Definition, adds: bool) -> Definition:
    """It concerns byte-level tokenizers only, and scripts pass it to any."""
    tokenizer = definition.library_tokenizer()
    if not isinstance(tokenizer.pre_tokenizer, tokenizers.pre_tokenizers.ByteLevel):
        return definition
    tokenizer.pre_tokenizer.add_prefix_space = adds
    if isinstance(tokenizer.post_processor, tokenizers.processors.RobertaProcessing):
        tokenizer.post_processor.add_prefix_space = adds
    return definition._replace(tokenizer_json=tokenizer.to_str())


def _from_vocabulary(definition: Definition, files: Mapping[str, Path]) -> Definition:
    """BERT's tokenizer around a vocab.txt."""
    lines = _read_text(files["vocab.txt"]).removesuffix("\n").split("\n")
    vocabulary = {line.removesuffix("\r"): index for index, line in enumerate(lines)}
    named = {role: definition.named_token(role) or f"[{role.removesuffix('_token').upper()}]" for role in ROLES}
    unk, sep, cls = (named[role] for role in ("unk_token", "sep_token", "cls_token"))
    if missing := [token for token in (unk, sep, cls) if token not in vocabulary]:
        raise GristmillError(
            f"{files['vocab.txt']} lacks {', '.join(missing)}, so it is no BERT vocabulary. Name a tokenizer.json."
        )
    config = definition.config
    is_cased = any(token.isalpha() and token.isascii() and not token.islower() for token in vocabulary)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token=unk))
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer(
        handle_chinese_chars=config.get("tokenize_chinese_chars", True),
        strip_accents=config.get("strip_accents"),
        lowercase=config.get("do_lower_case", not is_cased),
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = tokenizers.processors.BertProcessing((sep, vocabulary[sep]), (cls, vocabulary[cls]))
    tokenizer.decoder = tokenizers.decoders.WordPiece()
    tokenizer.add_special_tokens([token for token in named.values() if token in vocabulary])
    listed = {index: {"content": token} for token, index in _read_json(files.get("added_tokens.json")).items()}
    listed |= {int(index): token for index, token in config.get("added_tokens_decoder", {}).items()}
    tokenizer.add_tokens([tokenizers.AddedToken(**listed[index]) for index in sorted(listed)])
    return definition._replace(tokenizer_json=tokenizer.to_str())
