"""What there is to say about a dataset or a plan, as the JSON values that `gristmill info --json` prints."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from gristmill.flow.types import is_list, type_name
from gristmill.report.tallies import MOST_CLASSES, Tallies, length_unit
from gristmill.store.shard import Shard
from gristmill.store.tokens import IDS, tokens_of
from gristmill.store.view import View

if TYPE_CHECKING:
    from gristmill.sampling.plans import Plan

Facts = dict[str, Any]

BINS = 16
FAILURES_LISTED = 20
KEEPING_ROWS = ("map(", "select(")
TOKENIZING = ("tokenize(", "count words")


def dataset_outline(view: View) -> Facts:
    """What is known without reading a row."""
    manifest = view.manifest
    return {
        "kind": "dataset",
        "path": str(view.folder),
        "identity": manifest.identity,
        "rows": len(view),
        "rows_of_whole": int(view.starts[-1]),
        "bytes": sum(entry.size for entry in manifest.shards),
        "shards": len(manifest.shards),
        "source": manifest.source,
        "root": manifest.root,
        "steps": [{"step": s["step"], "fingerprint": s["key"], "version": s["version"]} for s in manifest.steps],
        "counts": manifest.counts,
        "columns": _columns(view.schema),
    }


def dataset_facts(view: View) -> Facts:
    """Of a whole dataset."""
    facts, tallies = dataset_outline(view), Tallies(view)
    for field, column in zip(view.schema, facts["columns"], strict=True):
        column["missing"] = tallies.missing[field.name]
        if lengths := tallies.lengths.get(field.name):
            column["lengths"] = {"unit": length_unit(field), **distribution(lengths)}
        if classes := tallies.classes.get(field.name):
            ranked = sorted(classes.items(), key=lambda item: (-item[1], item[0]))
            total = classes.total()
            column["classes"] = [{"value": value, "count": count, "share": count / total} for value, count in ranked]
    return facts | {"tokens": _tokens(view, tallies), "failures": _failures(view)}


def _columns(schema: pa.Schema) -> list[Facts]:
    return [{"name": field.name, "type": type_name(field.type)} for field in schema]


def _tokens(view: View, tallies: Tallies) -> Facts | None:
    if IDS not in tallies.lengths:
        return None
    count = sum(length * rows for length, rows in tallies.lengths[IDS].items())
    unknown = None if tallies.unknown_id is None else tallies.unknown
    # Rows are counted as truncated when they are tokenized. An earlier build may have done that, and a later step
    # may have changed their number.
    steps = [step["step"] for step in view.manifest.steps]
    later = list(itertools.takewhile(lambda step: not step.startswith(TOKENIZING), reversed(steps)))
    truncated = view.manifest.counts.get("truncated", 0) if len(later) < len(steps) else None
    same_rows = all(step.startswith(KEEPING_ROWS) for step in later)
    return {
        "count": count,
        "vocab_size": tokens_of(view).vocab_size,
        "unknown": unknown,
        "unknown_share": _share(unknown, count),
        "truncated_rows": truncated,
        "truncated_share": _share(truncated, len(view)) if same_rows else None,
    }


def _share(part: int | None, whole: int) -> float | None:
    return None if part is None or not whole else part / whole


def _failures(view: View) -> Facts:
    by_step, first = Counter[str](), list[Facts]()
    for entry in (entry for entry in view.manifest.shards if entry.failures):
        failures = Shard.open(view.folder / entry.file).failures(entry.first)
        by_step.update(failure.step for failure in failures)
        listed = failures[: FAILURES_LISTED - len(first)]
        first += ({"origin": str(each.origin), "step": each.step, "error": each.error} for each in listed)
    return {"count": by_step.total(), "by_step": dict(by_step), "first": first}


def distribution(counts: Mapping[int, int]) -> Facts:
    """`counts` says how often each whole number occurs."""
    values, weights = np.array(sorted(counts.items()), np.int64).T
    below = weights.cumsum()
    median, p99 = values[below.searchsorted([below[-1] * 0.5, below[-1] * 0.99])].tolist()
    least, most = int(values[0]), int(values[-1])
    if most - least > BINS * (median - least + 2):  # Equal bins would put half of them in the first.
        edges = [0, *(1 << power for power in range(most.bit_length() + 1))][least.bit_length() :]
    else:
        width = _round_up((most - least + 1) / BINS)
        edges = list(range(least // width * width, most + width + 1, width))
    totals = np.bincount(np.searchsorted(edges, values, "right") - 1, weights).astype(np.int64).tolist()
    histogram = [
        {"from": max(start, least), "to": min(stop - 1, most), "count": count}
        for start, stop, count in zip(edges, edges[1:], totals, strict=False)
    ]
    mean = float(values @ weights / below[-1])
    return {"min": least, "median": median, "mean": mean, "p99": p99, "max": most, "histogram": histogram}


def _round_up(width: float) -> int:
    power = 10 ** max(0, math.floor(math.log10(width)))
    return int(next(step * power for step in (1, 2, 5, 10) if step * power >= width))


def plan_outline(plan: "Plan") -> Facts:
    return {
        "kind": "plan",
        "draws": len(plan),
        "files": plan.files.num_rows,
        "seed": plan.seed,
        "root": str(plan.root),
        "balance": plan.balance and {**plan.balance._asdict(), "text": str(plan.balance)},
        "columns": _columns(plan.files.schema),
    }


def plan_facts(plan: "Plan") -> Facts:
    facts, by_file = plan_outline(plan), plan.summary("path").table
    draws = by_file["draws"].to_numpy()
    for field, column in zip(plan.files.schema, facts["columns"], strict=True):
        column["missing"] = plan.files[field.name].null_count
        if (categories := _categories(plan, field)) is not None:
            column["categories"] = categories
    return facts | {
        "files_drawn": int(np.count_nonzero(draws)),
        "draws_per_file": distribution(Counter(draws.tolist())),
        "most_drawn": by_file.slice(0, 10)
        .select(["category", "draws", "share"])
        .rename_columns({"category": "path"})
        .to_pylist(),
    }


def _categories(plan: "Plan", field: pa.Field) -> list[Facts] | None:
    balanced = plan.balance is not None and plan.balance.column == field.name
    kind = field.type.value_type if is_list(field.type) else field.type
    if not balanced and (field.name == "path" or pa.types.is_floating(kind) or pa.types.is_nested(kind)):
        return None
    table = plan.summary(field.name).table
    return list(table.to_pylist()) if balanced or table.num_rows <= MOST_CLASSES else None
