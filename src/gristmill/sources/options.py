"""The options of `gm.read`."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from gristmill.errors import GristmillError, check_choice, check_count


@dataclass(frozen=True)
class Options:
    format: str | None = None
    pattern: str | None = None
    unit: str | None = None
    encoding: str | None = None
    columns: Sequence[str] | None = None
    names: Sequence[str] | None = None
    types: Mapping[str, Any] | None = None
    skip_rows: int = 0
    labels: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    quoted: bool | None = None
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)  # May hold secrets.

    def __post_init__(self) -> None:
        check_count("skip_rows", self.skip_rows, 0)
        check_choice("labels", self.labels, (None, "folder"))
        check_choice("decimal", self.decimal, (None, ".", ","))
        check_choice("quoted", self.quoted, (None, True, False))
        if self.header is not None and not isinstance(self.header, bool):  # For pandas, header=0 means True.
            raise GristmillError(f"header must be True or False, not {self.header!r}. For a title, use skip_rows=.")
        if self.types is not None and not isinstance(self.types, Mapping):
            raise GristmillError(f'types must be a dict such as {{"zip": "string"}}, not {self.types!r}.')
        if self.delimiter is not None and (len(str(self.delimiter).encode()) != 1 or self.delimiter in '"\r\n'):
            raise GristmillError(f"delimiter must be one ASCII character, such as ';', not {self.delimiter!r}.")
        for name in ("columns", "names"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, [value] if isinstance(value, str) else [str(item) for item in value])
        try:
            codec = codecs.lookup(self.encoding or "utf-8").name
        except LookupError:
            raise GristmillError(f'There is no encoding {self.encoding!r}. Try "cp1252" or "utf-16".') from None
        object.__setattr__(self, "encoding", None if codec in ("utf-8", "utf-8-sig") else codec)

    def given(self, *, but: Iterable[str] = ()) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.repr and each.name not in but}
        return {name: value for name, value in values.items() if value or value is False}
