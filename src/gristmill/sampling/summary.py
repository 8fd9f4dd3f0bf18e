"""How a plan's draws fall among the categories of one column."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from gristmill.errors import import_extra
from gristmill.report.sections import LONGEST_CLASS, Section
from gristmill.report.terminal import section_lines
from gristmill.report.wording import one_line, percent, shortened
from gristmill.sampling.balancing import Balance
from gristmill.sampling.categories import Membership

if TYPE_CHECKING:
    import pandas as pd

ROWS_SHOWN = 60


@dataclass(frozen=True, repr=False)
class Summary:
    """`table` has a row for each category, the most drawn first: `category`, `files`, `draws` and `share`."""

    column: str
    table: pa.Table
    notes: tuple[str, ...]

    @classmethod
    def of(cls, column: str, members: Membership, draws: np.ndarray, balance: Balance | None) -> Self:
        """`draws` has a count for each file."""
        files, drawn = (members.totals(each).astype(np.int64) for each in (np.ones(len(draws)), draws))
        table = pa.table({"category": members.categories, "files": files, "draws": drawn, "share": drawn / draws.sum()})
        notes = [f"{draws.sum():,} draws from {np.count_nonzero(draws):,} of {len(draws):,} files."]
        if len(members.file) > len(draws):
            split = f" (the text is split at {members.separator!r})" if members.separator else ""
            notes.append(f"A file can be in several categories{split}, so shares add up to over 100%.")
        notes += [str(balance)] if balance else []
        return cls(column, table.take(np.argsort(-drawn, kind="stable")), tuple(notes))

    def to_pandas(self) -> "pd.DataFrame":
        import_extra("pandas")
        return self.table.to_pandas()

    def _section(self) -> Section:
        records = self.table.to_pylist()
        names = ["(none)" if row["category"] is None else str(row["category"]) for row in records]
        rows = [
            (shortened(name, LONGEST_CLASS), f"{row['files']:,}", f"{row['draws']:,}", percent(row["share"]))
            for name, row in zip(names, records, strict=True)
        ]
        header, bars = ("category", "files", "draws", "share"), [row["draws"] for row in records]
        return Section(f"Draws by {self.column}", header, rows, figures=3, bars=bars).cut(ROWS_SHOWN)

    def __repr__(self) -> str:
        return "\n".join([*section_lines(self._section()), *map(one_line, self.notes)])

    def _repr_html_(self) -> str:
        """With styles of its own, since a notebook has none for bars."""

        def line(tag: str, cells: Sequence[str], bar: int) -> str:
            name, *figures = (html.escape(one_line(cell)) for cell in cells)
            box = f'<div style="width:{10 * bar / max(section.bars):.1f}em;height:.8em;background:#4c78a8"></div>'
            rest = "".join(f"<{tag}>{cell}</{tag}>" for cell in (*figures, box))
            return f'<tr><{tag} style="text-align:left">{name}</{tag}>{rest}</tr>'

        section = self._section()
        head = line("th", [self.column, *section.header[1:]], 0)
        body = "".join(line("td", cells, bar) for cells, bar in zip(section.rows, section.bars, strict=True))
        notes = "<br>".join(map(html.escape, self.notes))
        table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{notes}</p></div>'
