"""The lines that end a build."""

from gristmill.errors import counted
from gristmill.flow.types import type_name
from gristmill.runner.reporter import amount_text, duration_text
from gristmill.runner.stage_run import Tally
from gristmill.store.tokens import IDS, token_count
from gristmill.store.view import View

COLUMNS_SHOWN = 12
WORDING = {
    "dropped": "inputs gave no rows",
    "failed": "failed and left out (see ds.failures)",
    "unknown_words": "words outside the vocabulary",
    "hidden_files": "hidden files left out",
    "other_files": "other files left out",
    "unmatched_files": "files not matching the pattern",
    "repeated_files": "files listed twice and read once",
}


def counts_text(view: View) -> str:
    counts = ({"empty": 0, "truncated": 0} if IDS in view.schema.names else {}) | view.manifest.counts
    return ", ".join(f"{count:,} {WORDING.get(name, name.replace('_', ' '))}" for name, count in counts.items())


def build_summary(view: View, name: str, tally: Tally, seconds: float) -> str:
    tokens = f", {counted(token_count(view), 'token')}" if IDS in view.schema.names else ""
    size = amount_text(sum(entry.size for entry in view.manifest.shards), "bytes")
    columns = [f"{field.name} ({type_name(field.type)})" for field in view.schema]
    more = f" and {len(columns) - COLUMNS_SHOWN:,} more" if len(columns) > COLUMNS_SHOWN else ""
    reused = f"reused {tally.shards_reused:,} of {counted(tally.shards_reused + tally.shards_made, 'shard')}"
    if tally.units_adopted:
        reused += f", and {counted(tally.units_adopted, 'finished input')} of the others"
    lines = [
        f"Built {name} in {duration_text(seconds)}: {counted(len(view), 'row')}{tokens}, {size}.",
        f"  Columns: {', '.join(columns[:COLUMNS_SHOWN]) or 'none'}{more}",
        f"  {'; '.join(filter(None, [counts_text(view), reused]))}",
    ]
    return "\n".join(lines)
