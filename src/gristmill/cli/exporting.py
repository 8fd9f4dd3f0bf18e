"""`gristmill export`."""

from typing import Annotated

from typer import Argument, Option

import gristmill
from gristmill.cli.building import listed
from gristmill.cli.inspecting import Folder
from gristmill.errors import counted, printable


def export(
    dataset: Folder,
    path: Annotated[str, Argument(help="A .parquet, .jsonl, .ctf, .txt or .npy file. Add .gz or .zst to pack text.")],
    format: Annotated[str | None, Option(help="parquet, jsonl, ctf, text or npy, if the name does not tell.")] = None,
    columns: Annotated[str | None, Option(help="Write only these columns: a,b,c.")] = None,
) -> None:
    """Write a dataset's rows as one file for another tool."""
    from gristmill.runner.reporter import amount_text

    opened = gristmill.open(dataset)
    size = opened.export(path, format=format, columns=listed(columns)).stat().st_size
    print(printable(f"Wrote {counted(len(opened), 'row')} to {path}, {amount_text(size, 'bytes')}."))
