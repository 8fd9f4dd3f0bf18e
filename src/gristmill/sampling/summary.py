"""How a plan's draws fall among the categories of one column."""

import html
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa
from rich.cells import cell_len

from gristmill.errors import import_extra, printable
from gristmill.sampling.balancing import Balance
from gristmill.sampling.categories import Membership

if TYPE_CHECKING:
    import pandas as pd

ROWS_SHOWN = 60
LONGEST_NAME = 60
BAR_WIDTH = 20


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

    def _rows(self) -> list[tuple[list[str], float]]:
        """Each with its cells and its bar's length from 0 to 1. A long table shows its two ends."""
        records = self.table.to_pylist()
        most = records[0]["draws"]
        rows = [
            ([_name(row["category"]), f"{row['files']:,}", f"{row['draws']:,}", _percent(row["share"])], row["draws"])
            for row in records
        ]
        if len(rows) > ROWS_SHOWN:
            half = ROWS_SHOWN // 2
            rows[half:-half] = [([f"... {len(rows) - ROWS_SHOWN:,} more, in .table", "", "", ""], 0)]
        return [(cells, draws / most) for cells, draws in rows]

    def __repr__(self) -> str:
        rows = [([_name(self.column), "files", "draws", "share"], 0.0), *self._rows()]
        widths = [max(cell_len(cells[place]) for cells, _ in rows) for place in range(4)]
        lines = []
        for (name, *figures), bar in rows:
            cells = [name + " " * (widths[0] - cell_len(name)), *map(str.rjust, figures, widths[1:])]
            lines.append("  ".join([*cells, "#" * round(bar * BAR_WIDTH)]).rstrip())
        return "\n".join([*lines, *map(printable, self.notes)])

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str], bar: str) -> str:
            sides = "left", "right", "right", "right"
            made = (
                f'<{tag} style="text-align:{s}">{html.escape(c)}</{tag}>' for s, c in zip(sides, cells, strict=True)
            )
            return f"<tr>{''.join(made)}<{tag}>{bar}</{tag}></tr>"

        head = line("th", [_name(self.column), "files", "draws", "share"], "")
        bar = '<div style="width:{:.1f}em;height:.8em;background:#4c78a8"></div>'
        body = "".join(line("td", cells, bar.format(10 * length)) for cells, length in self._rows())
        notes = "<br>".join(map(html.escape, self.notes))
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table><p>{notes}</p>"


def _name(category: object) -> str:
    text = "(none)" if category is None else printable(" ".join(str(category).split()))
    return text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - 3]}..."


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"
