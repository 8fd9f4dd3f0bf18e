"""`gristmill word2vec`, and the options of `gm.Words` that it shares with `gristmill build`."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import gristmill
from gristmill.errors import GristmillError

Split = Annotated[str | None, Option(help="Where words end: whitespace (the default) or punctuation.")]
Lowercase = Annotated[bool, Option("--lowercase", help="Put words in lower case.")]
MaxSize = Annotated[int | None, Option(help="Keep only this many of the commonest words.")]


def word2vec(
    source: Annotated[list[str], Argument(help="A file, folder, glob or URL; or several; or a dataset.")],
    out: Annotated[str, Argument(help="The vectors' file: binary if it ends in .bin, and else text.")],
    vector_size: Annotated[int, Option(help="The dimensions of a vector.")] = 100,
    window: Annotated[int, Option(help="How far a word's context reaches on each side, at most.")] = 5,
    min_count: Annotated[int, Option(help="Rarer words are left out.")] = 5,
    sg: Annotated[int, Option(help="0 for CBOW, 1 for skip-gram.")] = 0,
    negative: Annotated[int, Option(help="Negative samples for each prediction.")] = 5,
    sample: Annotated[float, Option(help="Words more common than this share are thinned out. 0 keeps all.")] = 1e-3,
    alpha: Annotated[float, Option(help="The learning rate at the start.")] = 0.025,
    min_alpha: Annotated[float, Option(help="The learning rate at the end.")] = 1e-4,
    ns_exponent: Annotated[float, Option(help="Negatives are drawn by their count to this power.")] = 0.75,
    epochs: Annotated[int, Option(help="Passes over the corpus.")] = 5,
    seed: Annotated[int, Option(help="With --workers 1, the same seed gives the same vectors.")] = 1,
    workers: Annotated[int | None, Option(help="How many to run. The default keeps all cores busy.")] = None,
    split: Split = None,
    lowercase: Lowercase = False,
    max_size: MaxSize = None,
    column: Annotated[str, Option(help="The column of a table that holds the documents.")] = "text",
    format: Annotated[str | None, Option(help="The files' format, if their extension does not tell it.")] = None,
    pattern: Annotated[str | None, Option(help="Read only the files that match, such as '*.txt'.")] = None,
    unit: Annotated[str | None, Option(help="What a document is: line, paragraph or file.")] = None,
    encoding: Annotated[str | None, Option(help="The text's encoding, if it is not UTF-8.")] = None,
    checkpoint: Annotated[str | None, Option(help="A folder from which the same command resumes.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace OUT if it exists.")] = False,
    quiet: Annotated[bool, Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Train word vectors, and save them in word2vec's format."""
    _check_output(Path(out).expanduser(), overwrite)
    paths = source[0] if len(source) == 1 else source
    reading: dict[str, Any] = {"format": format, "pattern": pattern, "unit": unit, "encoding": encoding}
    is_plain = isinstance(paths, str) and not any(reading.values())
    words = gristmill.Words(split or "whitespace", lowercase, max_size=max_size, unknown=None, padding=None, start=None)
    vectors = gristmill.word2vec(
        paths if is_plain else gristmill.read(paths, **reading),
        vector_size=vector_size,
        window=window,
        min_count=min_count,
        sg=sg,
        negative=negative,
        sample=sample,
        alpha=alpha,
        min_alpha=min_alpha,
        ns_exponent=ns_exponent,
        epochs=epochs,
        seed=seed,
        workers=workers,
        tokenizer=words if split or lowercase or max_size else None,
        column=column,
        checkpoint=checkpoint,
        quiet=quiet,
    )
    vectors.save(out)


def _check_output(out: Path, overwrite: bool) -> None:
    """Before hours of training. With a glob and no OUT, the last file of the corpus would be taken for it."""
    if out.is_dir() or not os.access(out.parent, os.W_OK):
        raise GristmillError(f"Cannot write the file {out}. Name a file in a folder that exists and can be written to.")
    if out.exists() and not overwrite:
        raise GristmillError(
            f"{out} exists, and the last argument is the file to write. To replace it, add --overwrite."
        )
