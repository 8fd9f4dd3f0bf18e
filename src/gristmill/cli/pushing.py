"""`gristmill push`."""

from typing import Annotated

from typer import Argument, Option

import gristmill
from gristmill.cli.inspecting import Folder

Public = Annotated[bool, Option("--public", help="Let everyone see it. Without this, a public repository is refused.")]


def push(
    dataset: Folder,
    repo: Annotated[str, Argument(help="The repository, such as me/papers. It is created if need be.")],
    public: Public = False,
    split: Annotated[str, Option(help="The split that these rows become.")] = "train",
    quiet: Annotated[bool, Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Upload a dataset to the Hugging Face Hub, as Parquet. An upload that was cut short resumes."""
    gristmill.open(dataset).push_to_hub(repo, private=not public, split=split, quiet=quiet)
