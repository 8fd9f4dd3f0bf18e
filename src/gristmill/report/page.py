"""A report as HTML. The plots are boxes that CSS sizes, so the page needs no script, picture or network."""

import datetime
import html
from collections.abc import Sequence
from pathlib import PurePath

import gristmill
from gristmill.report.facts import Facts
from gristmill.report.sections import Section, sections_of
from gristmill.report.wording import one_line

STYLE = """
:root { color-scheme: light dark; --line: #8884; --faint: light-dark(#59636e, #9198a1); --bar: #4c78a8; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; margin: 0; } h2 { font-size: 1.1rem; margin: 1.8rem 0 .4rem; }
h1, h2, td, p { overflow-wrap: anywhere; }
p, th, summary, .plot { color: var(--faint); } p { margin: .3rem 0; }
section { break-inside: avoid; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem 1rem .2rem 0; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top; }
th { font-weight: normal; white-space: nowrap; } tbody th { width: 7rem; } td { min-width: 4rem; }
.figure { text-align: right; white-space: nowrap; width: 1%; } .bar { width: 45%; vertical-align: middle; }
.bar div { height: .8rem; } .bar div, .box { background: var(--bar); print-color-adjust: exact; }
.plot { display: flex; gap: 2px; font-size: 11px; text-align: center; margin: .6rem 0; overflow-x: auto; }
.plot > div { flex: 1; min-width: 2.4rem; max-width: 8rem; }
.stack { height: 10rem; display: flex; flex-direction: column; justify-content: end; border-bottom: 1px solid; }
summary { cursor: pointer; font-size: 13px; }
"""
HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
"""
PLOT_HEIGHT = 8.8  # In rem. The rest of a stack holds its count.


def report_page(facts: Facts) -> str:
    title = _text(PurePath(facts["path"]).name)
    when = datetime.datetime.now(datetime.UTC)
    body = "\n".join(map(_section, sections_of(facts, most_rows=200, most_charts=50)))
    return (
        f"{HEAD}<title>{title}</title>\n<style>{STYLE}</style>\n<h1>{title}</h1>\n"
        f"<p>Reported by Gristmill {gristmill.__version__} on {when:%Y-%m-%d at %H:%M} UTC.</p>\n{body}\n</html>\n"
    )


def short_form(outline: Facts) -> str:
    """For a notebook, which styles tables itself, and which would take dollar signs for mathematics."""
    sections = sections_of(outline, most_rows=12, most_charts=0)
    tables = "".join(f"<div><b>{_text(section.title)}</b>{_table(section)}</div>" for section in sections)
    return f'<div class="tex2jax_ignore mathjax_ignore" style="display:flex;flex-wrap:wrap;gap:0 2em">{tables}</div>'


def _text(text: str) -> str:
    return html.escape(one_line(text))


def _section(section: Section) -> str:
    note = f"<p>{_text(section.note)}</p>" if section.note else ""
    body = _table(section)
    if section.is_histogram:
        body = f"{_plot(section)}<details><summary>As a table</summary>{body}</details>"
    return f"<section><h2>{_text(section.title)}</h2>{note}{body}</section>"


def _table(section: Section) -> str:
    def line(cells: Sequence[str], tags: Sequence[str], bar: str) -> str:
        kinds = [""] * (len(cells) - section.figures) + [' class="figure"'] * section.figures
        made = (f"<{t}{kind}><bdi>{_text(cell)}</bdi></{t}>" for t, kind, cell in zip(tags, kinds, cells, strict=True))
        return f"<tr>{''.join(made)}{bar}</tr>"

    most, columns = max(section.bars, default=0) or 1, len(section.header)
    bars = [f'<td class="bar"><div style="width:{amount / most:.2%}"></div></td>' for amount in section.bars]
    tags = ["td"] * columns or ["th", "td"]
    head = f"<thead>{line(section.header, ['th'] * columns, '<th></th>' * bool(bars))}</thead>" if columns else ""
    body = "".join(line(row, tags, bars[place] if bars else "") for place, row in enumerate(section.rows))
    return f"<table>{head}<tbody>{body}</tbody></table>"


def _plot(section: Section) -> str:
    most, columns = max(section.bars), []
    for (span, count, _), amount in zip(section.rows, section.bars, strict=True):
        box = f'<div class="box" style="height:max({int(amount > 0)}px,{PLOT_HEIGHT * amount / most:.2f}rem)"></div>'
        columns.append(f'<div><div class="stack">{_text(count)}{box}</div>{_text(span)}</div>')
    unit, noun, _ = map(_text, section.header)
    return f'<div class="plot" role="img" aria-label="A histogram of {noun} by {unit}">{"".join(columns)}</div>'
