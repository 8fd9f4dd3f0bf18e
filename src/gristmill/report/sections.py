"""Facts put into words and tables, which a terminal, a page or a notebook then shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gristmill.errors import counted
from gristmill.report.facts import Facts
from gristmill.report.summary import WORDING
from gristmill.report.wording import percent, shortened
from gristmill.runner.reporter import amount_text

LONGEST_CLASS = 60


@dataclass(frozen=True)
class Section:
    """Its texts are plain: whoever shows them escapes them."""

    title: str
    header: Sequence[str]  # None of them, for a list of names and values.
    rows: Sequence[Sequence[str]]
    note: str = ""
    figures: int = 0  # How many of the last columns hold numbers.
    bars: Sequence[int] = ()  # An amount for each row.
    is_histogram: bool = False

    def cut(self, most_rows: int) -> "Section":
        """A long table keeps its two ends."""
        if len(self.rows) <= most_rows or self.is_histogram or not self.header:
            return self
        half, left_out = most_rows // 2, [f"... {len(self.rows) - most_rows:,} more", *[""] * (len(self.header) - 1)]
        bars = self.bars and [*self.bars[:half], 0, *self.bars[-half:]]
        rows = [*self.rows[:half], left_out, *self.rows[-half:]]
        return Section(self.title, self.header, rows, self.note, self.figures, bars)


def sections_of(facts: Facts, *, most_rows: int, most_charts: int) -> list[Section]:
    """Of an outline, or of all the facts."""
    charts = list(_charts(facts))
    more = f"{counted(len(charts) - most_charts, 'more chart')} can be had from --json." * (len(charts) > most_charts)
    pairs = _dataset_pairs(facts) if facts["kind"] == "dataset" else _plan_pairs(facts)
    sections = [
        Section(facts["kind"].title(), (), [pair for pair in pairs if pair[1]]),
        *_recipe(facts),
        _columns(facts["columns"], more),
        *charts[:most_charts],
        *_failures(facts),
    ]
    return [section.cut(most_rows) for section in sections]


def _dataset_pairs(facts: Facts) -> Iterator[tuple[str, str]]:
    is_split = facts["rows"] < facts["rows_of_whole"]
    yield "Folder", facts["path"]
    yield "Rows", f"{facts['rows']:,}" + f", split from {facts['rows_of_whole']:,}" * is_split
    yield (
        "Size",
        f"{amount_text(facts['bytes'], 'bytes')} in {counted(facts['shards'], 'shard')}" + ", shared" * is_split,
    )
    counts = dict(facts["counts"])
    if tokens := facts.get("tokens"):
        size = tokens["vocab_size"]
        yield "Tokens", f"{tokens['count']:,}" + (f", from a vocabulary of {size:,}" if size else "")
        yield "Truncated", _part(tokens["truncated_rows"], "row", tokens["truncated_share"])
        yield "Unknown", _part(tokens["unknown"], "token", tokens["unknown_share"])
        counts.pop("truncated", None)
    if failures := facts.get("failures"):
        yield "Failures", f"{counted(failures['count'], 'input')} left out" if failures["count"] else "none"
        counts.pop("failed", None)
    yield "Counted", ", ".join(f"{n:,} {WORDING.get(name, name.replace('_', ' '))}" for name, n in counts.items())
    yield "Source root", facts["root"] or ""
    yield "Identity", facts["identity"]


def _part(count: int | None, noun: str, share: float | None) -> str:
    return "" if count is None else counted(count, noun) + (f" ({percent(share)})" if share else "")


def _plan_pairs(facts: Facts) -> Iterator[tuple[str, str]]:
    drawn = f", of which {facts['files_drawn']:,} are drawn" if "files_drawn" in facts else ""
    yield "File", facts.get("path", "")
    yield "Draws", f"{facts['draws']:,}"
    yield "Files", f"{facts['files']:,}{drawn}"
    yield "Root", facts["root"]
    yield "Seed", str(facts["seed"])
    yield "Balance", facts["balance"]["text"] if facts["balance"] else ""


def _recipe(facts: Facts) -> Iterator[Section]:
    if "source" in facts:
        steps = [(s["step"], s["fingerprint"]) for s in facts["steps"]]
        yield Section("Recipe", ("step", "fingerprint"), [(facts["source"], ""), *steps])


def _columns(columns: list[Facts], note: str) -> Section:
    if not any(column.get("missing") for column in columns):
        return Section("Columns", ("name", "type"), [(column["name"], column["type"]) for column in columns], note)
    rows = [(column["name"], column["type"], f"{column['missing']:,}") for column in columns]
    return Section("Columns", ("name", "type", "missing"), rows, note, figures=1)


def _charts(facts: Facts) -> Iterator[Section]:
    # Where few are shown, these are the ones to show.
    first = ("input_ids", "label", "labels", (facts.get("balance") or {}).get("column"))
    for column in sorted(facts["columns"], key=lambda column: column["name"] not in first):
        name = column["name"]
        if lengths := column.get("lengths"):
            yield _histogram(f"Lengths of {name}", lengths["unit"], "rows", lengths)
        if classes := column.get("classes"):
            ratio = classes[0]["count"] / classes[-1]["count"]
            note = f"{len(classes):,} in all. The largest is {ratio:,.1f} times the smallest."
            yield _shares(f"Classes of {name}", ("value", "count"), classes, note if len(classes) > 1 else "")
        if categories := column.get("categories"):
            overlap = sum(each["draws"] for each in categories) > facts["draws"]
            note = "A file can be in several categories, so shares add up to over 100%." * overlap
            yield _shares(f"Draws by {name}", ("category", "files", "draws"), categories, note)
    if "draws_per_file" in facts:
        yield _histogram("Draws from each file", "draws", "files", facts["draws_per_file"])
        yield _shares("Most drawn files", ("path", "draws"), facts["most_drawn"], "")


def _histogram(title: str, unit: str, noun: str, spread: Facts) -> Section:
    counts = [each["count"] for each in spread["histogram"]]
    spans = [f"{each['from']:,}" + f"-{each['to']:,}" * (each["to"] > each["from"]) for each in spread["histogram"]]
    rows = [(span, f"{count:,}", percent(count / sum(counts))) for span, count in zip(spans, counts, strict=True)]
    note = "From {min:,} to {max:,} {unit}. Median {median:,}, mean {mean:,.1f}, 99th percentile {p99:,}."
    return Section(title, (unit, noun, "share"), rows, note.format(**spread | {"unit": unit}), 2, counts, True)


def _shares(title: str, keys: Sequence[str], records: list[Facts], note: str) -> Section:
    """The first key names a record, and the last sizes its bar."""
    rows = [(_name(each[keys[0]]), *(f"{each[key]:,}" for key in keys[1:]), percent(each["share"])) for each in records]
    return Section(title, (*keys, "share"), rows, note, len(keys), [each[keys[-1]] for each in records])


def _name(value: Any) -> str:
    if value is None:
        return "(none)"
    text = str(value)
    return shortened(text if text and text == text.strip() else repr(text), LONGEST_CLASS)


def _failures(facts: Facts) -> Iterator[Section]:
    if (failures := facts.get("failures")) and failures["count"]:
        note = ", ".join(f"{count:,} in {step}" for step, count in failures["by_step"].items()) + "."
        note += " These are the first; ds.failures has them all." * (failures["count"] > len(failures["first"]))
        rows = [(each["origin"], each["step"], shortened(each["error"], 300)) for each in failures["first"]]
        yield Section("Failures", ("origin", "step", "error"), rows, note)
