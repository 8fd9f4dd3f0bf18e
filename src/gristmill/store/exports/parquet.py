"""Parquet, with every column's type."""

from typing import BinaryIO

import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.store.exports.job import Job
from gristmill.store.parquet import write_parquet


def write(job: Job, file: BinaryIO) -> None:
    try:
        write_parquet(job.tables(job.schema.names), job.schema, file)
    except pa.ArrowNotImplementedError as error:
        raise GristmillError(f"Parquet cannot hold one of the columns ({error}). Leave it out with columns=.") from None
