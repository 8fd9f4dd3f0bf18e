"""`gristmill build`."""

import contextlib
import shlex
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

import gristmill
from gristmill.cli.pushing import Public
from gristmill.cli.vectors import Lowercase, MaxSize, Split
from gristmill.errors import GristmillError, import_extra

SECONDS_TO_CONNECT = 15


def build(
    paths: Annotated[
        list[str], Argument(metavar="SOURCE... OUT", help="Files, folders, globs or URLs; then the dataset's folder.")
    ],
    tokenizer: Annotated[
        str | None, Option(help="A name on the Hugging Face Hub, a folder, a file, or 'words'.")
    ] = None,
    column: Annotated[str, Option(help="The column to tokenize.")] = "text",
    max_length: Annotated[int | None, Option(help="Cut each row at this many tokens.")] = None,
    pair: Annotated[str | None, Option(help="A second column of text, tokenized with the first as a pair.")] = None,
    overlap: Annotated[int | None, Option(help="Cut windows of --max-length that share this many tokens.")] = None,
    device: Annotated[str | None, Option(help="'cuda' tokenizes on the GPU.")] = None,
    add_special_tokens: Annotated[bool, Option(help="Add tokens such as [CLS] and [SEP].")] = True,
    keep_text: Annotated[bool, Option("--keep-text", help="Keep the text beside its ids.")] = False,
    split: Split = None,
    lowercase: Lowercase = False,
    min_count: Annotated[int, Option(help="Rarer words are unknown.")] = 1,
    max_size: MaxSize = None,
    format: Annotated[str | None, Option(help="The files' format, if their extension does not tell it.")] = None,
    pattern: Annotated[str | None, Option(help="Read only the files that match, such as '*.txt'.")] = None,
    unit: Annotated[str | None, Option(help="What a row is: line, paragraph, page or file.")] = None,
    encoding: Annotated[str | None, Option(help="The text's encoding, if it is not UTF-8.")] = None,
    columns: Annotated[str | None, Option(help="Read only these columns: a,b,c.")] = None,
    names: Annotated[str | None, Option(help="The columns of a table without a header: a,b,c.")] = None,
    types: Annotated[str | None, Option(help="Column types: zip=string,price=float32.")] = None,
    skip_rows: Annotated[int, Option(help="Skip this many lines at the start of each file.")] = 0,
    labels: Annotated[str | None, Option(help="'folder' adds each file's folder as the column label.")] = None,
    header: Annotated[bool | None, Option(help="Whether a table's first row names its columns.")] = None,
    delimiter: Annotated[str | None, Option(help="What stands between a table's cells; 'tab' for a tab.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark of a table's numbers: '.' or ','.")] = None,
    quoted: Annotated[bool | None, Option(help="--no-quoted if a table's quotes are plain text.")] = None,
    workers: Annotated[int | None, Option(help="How many to run. The default keeps all cores busy.")] = None,
    cluster: Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")] = None,
    on_error: Annotated[str, Option(help="'skip' completes the dataset without the inputs that fail.")] = "raise",
    push_to: Annotated[str | None, Option(help="Upload rows to this Hub repository as they are finished.")] = None,
    push_every: Annotated[float, Option(help="The seconds between uploads.")] = 600,
    public: Public = False,
    quiet: Annotated[bool, Option("--quiet", help="Show no progress and no summary.")] = False,
) -> None:
    """Make a dataset from files, or resume making it."""
    *source, out = paths
    if not source:
        raise GristmillError(f"Name a folder for the dataset too: gristmill build {shlex.quote(out)} data/out")

    from gristmill.flow.without_pandas import keep_arrow_from_importing_pandas

    keep_arrow_from_importing_pandas()
    pipeline = gristmill.read(
        source[0] if len(source) == 1 else source,
        format=format,
        pattern=pattern,
        unit=unit,
        encoding=encoding,
        columns=listed(columns),
        names=listed(names),
        types=_types(types),
        skip_rows=skip_rows,
        labels=labels,
        header=header,
        delimiter="\t" if delimiter in ("tab", r"\t") else delimiter,
        decimal=decimal,
        quoted=quoted,
    )
    words = None
    if tokenizer == "words":
        if device not in (None, "cpu"):
            raise GristmillError("--tokenizer words runs on the CPU only. Leave out --device.")
        words = gristmill.Words(split or "whitespace", lowercase, min_count, max_size)
    elif split or lowercase or min_count != 1 or max_size is not None:
        raise GristmillError("--split, --lowercase, --min-count and --max-size need --tokenizer words. Add it.")
    if tokenizer is None:
        if column != "text" or keep_text or not add_special_tokens or {max_length, pair, overlap, device} != {None}:
            raise GristmillError("The options for tokenizing need a tokenizer. Add one: --tokenizer bert-base-uncased.")
    else:
        pipeline = pipeline.tokenize(
            gristmill.Tokenizer.from_pretrained(tokenizer, device=device) if words is None else words,
            column,
            pair=pair,
            max_length=max_length,
            overlap=overlap,
            add_special_tokens=add_special_tokens,
            keep_text=keep_text,
        )
    with _connected(cluster) as client:
        pipeline.build(
            out,
            workers=workers,
            executor=client,
            on_error=on_error,
            quiet=quiet,
            push_to=push_to,
            push_every=push_every,
            private=not public,
        )


def listed(text: str | None) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.split(",")]


def _types(text: str | None) -> dict[str, str] | None:
    pairs = [item.rpartition("=") for item in listed(text) or ()]
    if not all(name for name, _, _ in pairs):
        raise GristmillError(f"--types takes pairs such as zip=string,price=float32, not {text!r}.")
    return {name: kind for name, _, kind in pairs} or None


@contextlib.contextmanager
def _connected(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        client = import_extra("distributed", "dask").Client(address, timeout=SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise GristmillError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None
    with client:
        yield client
