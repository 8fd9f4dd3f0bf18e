"""A report as plain text."""

from collections.abc import Iterator

from rich.cells import cell_len

from gristmill.report.facts import Facts
from gristmill.report.sections import Section, sections_of
from gristmill.report.wording import one_line

BAR_WIDTH = 30
WIDEST_PADDED = 60  # One long cell does not push the other rows' cells away.


def report_text(facts: Facts) -> str:
    return "\n\n".join("\n".join(section_lines(each)) for each in sections_of(facts, most_rows=20, most_charts=8))


def section_lines(section: Section) -> Iterator[str]:
    yield one_line(section.title)
    rows = [list(map(one_line, row)) for row in (section.header, *section.rows) if row]
    widths = [min(WIDEST_PADDED, max(map(cell_len, cells))) for cells in zip(*rows, strict=True)]
    most = max(section.bars, default=0) or 1
    bars = ["", *("#" * -(-amount * BAR_WIDTH // most) for amount in section.bars)] + [""] * len(rows)
    for row, bar in zip(rows, bars, strict=False):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        texts = len(row) - section.figures
        cells = [cell + gaps[place] if place < texts else gaps[place] + cell for place, cell in enumerate(row)]
        yield "  ".join(["", *cells, bar]).rstrip()
    if section.note:
        yield f"  {one_line(section.note)}"
