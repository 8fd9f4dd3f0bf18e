"""The dataset card on the Hub. Gristmill keeps the list of files and one marked section; the rest is the user's."""

import re
from typing import Any

import pyarrow as pa
import yaml

from gristmill.errors import GristmillError
from gristmill.flow.types import type_name

FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
BEGIN, END = "<!-- gristmill: this section is rewritten by each upload -->", "<!-- gristmill: end -->"
OURS = "gristmill"  # The metadata that holds the rows of each split, and whether they are all there.
DEFAULT = "default"
COLUMNS_SHOWN = 100


class Card:
    def __init__(self, text: str, repo: str) -> None:
        text = text.replace("\r\n", "\n")
        match = FRONT_MATTER.match(text)
        self._body = text[match.end() :] if match else text
        try:
            self._metadata: dict[str, Any] = dict(yaml.safe_load((match and match[1]) or "") or {})
            configs = list(self._metadata.get("configs") or ())
            self._config = next((each for each in configs if each["config_name"] == DEFAULT), None)
            self._others = [each for each in configs if each is not self._config]
            self._files = _files_by_split((self._config or {}).get("data_files") or [])
            self._splits = {name: dict(facts) for name, facts in dict(self._metadata.get(OURS) or {}).items()}
        except (yaml.YAMLError, TypeError, ValueError, KeyError):
            raise GristmillError(f"The metadata in the README.md of {repo} is not valid. Mend it on the Hub.") from None

    def is_whole(self, split: str) -> bool:
        return split in self._files and bool(self._splits.get(split, {}).get("finished", True))

    def listing(self, split: str, paths: list[str], schema: pa.Schema, rows: int, *, finished: bool) -> str:
        """The card's text, with these files as the split."""
        files = [{"split": name, "path": each} for name, each in (self._files | {split: paths}).items()]
        splits = self._splits | {split: {"rows": rows, "finished": finished}}
        config = {**(self._config or {"config_name": DEFAULT}), "data_files": files}
        metadata = self._metadata | {"configs": [config, *self._others], OURS: splits}
        # `datasets` would check our rows against the sizes and features that it once noted here.
        infos = metadata.pop("dataset_info", None)
        infos = [each for each in (infos if isinstance(infos, list) else [infos]) if isinstance(each, dict)]
        if others := [each for each in infos if each.get("config_name", DEFAULT) != DEFAULT]:
            metadata["dataset_info"] = others
        before, begun, rest = self._body.partition(BEGIN)
        after = rest.partition(END)[2] if END in rest else rest or "\n"
        body = (before if begun else f"{before.rstrip()}\n\n".lstrip()) + _section(splits, schema) + after
        return f"---\n{yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)}---\n{body}"


def _files_by_split(files: Any) -> dict[str, Any]:
    if isinstance(files, str) or (files and isinstance(files[0], str)):
        return {"train": files}
    return {each["split"]: each["path"] for each in files}


def _section(splits: dict[str, dict[str, Any]], schema: pa.Schema) -> str:
    lines = [BEGIN, "Built with Gristmill. `datasets.load_dataset` reads the rows in their order.", ""]
    lines += ["| Split | Rows |", "|---|---|"]
    for name, facts in splits.items():
        lines.append(f"| {_plain(name)} | {_plain(facts.get('rows'))}{'' if facts.get('finished') else ' so far'} |")
    lines += ["", "| Column | Type |", "|---|---|"]
    lines += [f"| {_plain(field.name)} | {_plain(type_name(field.type))} |" for field in list(schema)[:COLUMNS_SHOWN]]
    lines += [f"| and {len(schema) - COLUMNS_SHOWN} more | |"] * (len(schema) > COLUMNS_SHOWN)
    return "\n".join([*lines, "", END])


def _plain(value: object) -> str:
    """Neither Markdown nor HTML."""
    return re.sub(r"[^\w ,-]|(?<![^\W_])_", lambda match: f"&#{ord(match[0])};", " ".join(str(value).split()))
