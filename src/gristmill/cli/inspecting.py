"""The commands that look at or tidy a dataset."""

import contextlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gristmill
from gristmill.errors import GristmillError, counted, printable

Folder = Annotated[Path, Argument(help="The dataset's folder.")]
FolderOrPlan = Annotated[Path, Argument(help="A dataset's folder, or a saved plan.")]


def info(
    dataset: FolderOrPlan,
    as_json: Annotated[bool, Option("--json", help="Print every figure as JSON.")] = False,
    html: Annotated[Path | None, Option(help="Write the report to this file, as one self-contained page.")] = None,
) -> None:
    """Show columns, recipe, sizes, lengths, classes and failures."""
    import json

    from gristmill.report.facts import dataset_facts, plan_facts
    from gristmill.report.page import report_page
    from gristmill.report.terminal import report_text
    from gristmill.store.files import replacing
    from gristmill.store.view import View

    if html is not None and html.suffix.lower() not in (".html", ".htm"):
        raise GristmillError(f"--html takes the name of the page to write, such as report.html, not {html}.")
    if _is_plan(dataset):
        facts = plan_facts(gristmill.Plan.load(dataset)) | {"path": str(dataset.absolute())}
    else:
        facts = dataset_facts(View.open(dataset))
    if html is not None:
        with replacing(html.expanduser()) as file:
            file.write(report_page(facts).encode())
    if as_json:
        print(json.dumps(facts, indent=1, default=str))
    else:
        print(report_text(facts) if html is None else printable(f"Wrote {html}."))


def head(dataset: FolderOrPlan, n: Annotated[int, Option("-n", min=0, help="How many rows.")] = 5) -> None:
    """Show the first rows, decoded, with their origins."""
    from gristmill.report.rows import draw_lines, row_lines

    lines = draw_lines(gristmill.Plan.load(dataset), n) if _is_plan(dataset) else row_lines(gristmill.open(dataset), n)
    for line in lines:
        print(line)


def _is_plan(path: Path) -> bool:
    """Any other file is more likely data that has not been built, and the dataset's error says how to."""
    with contextlib.suppress(OSError), path.expanduser().open("rb") as file:
        return file.read(4) == b"PAR1"
    return False


def verify(dataset: Folder) -> None:
    """Check every byte of a dataset against its checksums."""
    from gristmill.dataset import verify

    verify(dataset)
    print(printable(f"{dataset} is intact."))


def clean(
    dataset: Folder,
    everything: Annotated[
        bool, Option("--all", help="Also remove the work that lets a build resume or skip steps.")
    ] = False,
) -> None:
    """Remove the files of earlier builds that the dataset no longer uses."""
    from gristmill.runner.reporter import amount_text
    from gristmill.store.folder import clean

    count, size = clean(dataset, everything=everything)
    print(f"Removed {counted(count, 'file')}, {amount_text(size, 'bytes')}.")
