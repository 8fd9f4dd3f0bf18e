"""A tokenizer's files from the Hugging Face Hub, without a round trip when its cache has them."""

import contextlib
import re
from pathlib import Path

from gristmill.errors import GristmillError

VOCABULARIES = ("tokenizer.json", "vocab.txt")
COMPANIONS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja")


def is_valid_name(name: str) -> bool:
    return bool(re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name, re.ASCII))


def fetch(name: str, revision: str | None) -> dict[str, Path]:
    """By file name: one of VOCABULARIES, and those of COMPANIONS that the repository has."""
    from huggingface_hub import try_to_load_from_cache

    # Each answer is a path, None when the cache cannot tell, or a marker for a file known to be absent.
    known = {file: try_to_load_from_cache(name, file, revision=revision) for file in VOCABULARIES + COMPANIONS}
    files = {file: Path(path) for file, path in known.items() if isinstance(path, str)}
    has_vocabulary = bool(files.keys() & VOCABULARIES)
    if has_vocabulary and known["tokenizer.json"] and known["tokenizer_config.json"]:
        return files
    try:
        files |= _download_vocabulary(name, revision)
        for file in COMPANIONS:
            with contextlib.suppress(FileNotFoundError):
                files[file] = _download(name, file, revision)
    except GristmillError:
        if not has_vocabulary:  # Offline, the part that another program left in the cache will do.
            raise
    return files


def _download_vocabulary(name: str, revision: str | None) -> dict[str, Path]:
    for file in VOCABULARIES:
        with contextlib.suppress(FileNotFoundError):
            return {file: _download(name, file, revision)}
    at_revision = f" at revision {revision!r}" if revision else ""
    raise GristmillError(
        f"Found no tokenizer {name!r}{at_revision}: it is no file or folder here, and the Hugging Face Hub has no "
        "tokenizer.json or vocab.txt under that name. Check the spelling. If it is private or gated, run: hf auth login"
    )


def _download(name: str, file: str, revision: str | None) -> Path:
    """Raises FileNotFoundError when the Hub answers that it will not give the file."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

    try:
        # Without a network this fails at once, where the download would retry for half a minute.
        with contextlib.suppress(errors.HfHubHTTPError):
            get_hf_file_metadata(hf_hub_url(name, file, revision=revision))
        return Path(hf_hub_download(name, file, revision=revision))
    except errors.HFValidationError as error:
        raise FileNotFoundError(file) from error
    except Exception as error:  # The errors of the Hub's HTTP client share no base with its own.
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if response is not None and response.status_code in (401, 403, 404):
            raise FileNotFoundError(file) from error
        reason = str(error.__cause__ or error).partition("\n")[0]
        raise GristmillError(
            f"Cannot download the tokenizer {name!r} from the Hugging Face Hub, and it is not in the Hub's cache "
            f"({reason}). Check the network and HF_HUB_OFFLINE, or give the path of a tokenizer.json."
        ) from error
