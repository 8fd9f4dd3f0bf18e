"""The `gristmill` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
from typing import Annotated

import typer

import gristmill
from gristmill.cli import building, exporting, inspecting, pushing, vectors
from gristmill.errors import GristmillError, printable

INTERRUPTED = 130

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    building.build,
    vectors.word2vec,
    inspecting.info,
    inspecting.head,
    inspecting.verify,
    inspecting.clean,
    exporting.export,
    pushing.push,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(gristmill.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Turn raw data of any size into training batches."""


def main() -> None:
    try:
        app(prog_name="gristmill")
    except GristmillError as error:
        sys.exit(f"Error: {printable(str(error))}")
    except SystemExit as stop:
        if stop.code != INTERRUPTED:
            raise
        print("Interrupted. Run the same command to go on from here.", file=sys.stderr, flush=True)
        os._exit(INTERRUPTED)  # A normal exit would wait for threads that are deep in a kernel.
