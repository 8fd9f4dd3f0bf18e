"""The commands that look at or tidy a dataset."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gristmill
from gristmill.errors import printable

Folder = Annotated[Path, Argument(help="The dataset's folder.")]


def info(dataset: Folder) -> None:
    """Show a dataset's columns, recipe, size and counts."""
    from gristmill.report.summary import overview
    from gristmill.store.view import View

    print(printable(overview(View.open(dataset))))


def head(dataset: Folder, n: Annotated[int, Option("-n", min=0, help="How many rows.")] = 5) -> None:
    """Show the first rows, decoded, with their origins."""
    from gristmill.report.rows import rows_text

    print(printable(rows_text(gristmill.open(dataset), n)))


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
    print(f"Removed {count:,} files, {amount_text(size, 'bytes')}.")
