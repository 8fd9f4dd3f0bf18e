"""One column as a NumPy file. Sequences are laid end to end, and token ids are joined as `lm_batches` joins them."""

from typing import Any, BinaryIO

import numpy as np

from gristmill.errors import GristmillError
from gristmill.flow.arrays import first_missing, form_of
from gristmill.flow.types import is_list, type_name
from gristmill.store.exports.job import Job, Piece
from gristmill.store.refusing import refuse_row
from gristmill.store.tokens import IDS, tokens_of


def write(job: Job, file: BinaryIO) -> None:
    field = job.one_column(".npy", IDS)
    form = form_of(field)
    if form is None or form.sparse or form.padded_axes > 1:
        raise GristmillError(
            f"A .npy file holds numbers, or arrays of one shape, but {field.name!r} holds {type_name(field.type)}. "
            "Tokenize the dataset, or choose another column with columns= (--columns)."
        )
    shape, dtype = form.item_shape, form.dtype
    separator = tokens_of(job.view).separator_id if field.name == IDS and form.shape == (None,) else None

    def convert(piece: Piece) -> Any:
        values = column = piece.rows.column(0)
        if (row := first_missing(column)) is not None:
            problem = f"has a missing value in the column {field.name!r}"
            refuse_row(job.view, piece.first + row, problem, "Fill it with .map, or .filter it out.")
        while is_list(values.type):
            values = values.flatten()
        flat = values.to_numpy(zero_copy_only=False)
        if separator is not None:
            flat = np.insert(flat, column.value_lengths().to_numpy().cumsum(), separator)
        return flat.data

    def write_header(count: int) -> None:
        """NumPy leaves room in a header for the first axis to grow."""
        header = {"descr": dtype.str, "fortran_order": False, "shape": (count, *shape)}
        np.lib.format.write_array_header_1_0(file, header)

    write_header(0)
    start = file.tell()
    job.write_pieces(file, [field.name], convert)
    count = (file.tell() - start) // (dtype.itemsize * int(np.prod(shape)) or 1)
    file.seek(0)
    write_header(count)
