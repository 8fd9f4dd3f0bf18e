"""A test set chosen by hash, so that a document's rows stay together and new documents barely move the rest."""

import itertools
import math
import numbers

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError, check_column, check_count
from gristmill.flow.hashing import Hashes, hash_each, hash_values, key_of, mix
from gristmill.native.indexing import Array, Ints, edges_of
from gristmill.store.view import View


def split_view(view: View, test: float, stratify: str | None, by: str | None, seed: int) -> tuple[View, View]:
    wanted = _test_rows(test, len(view))
    salt = hash_each([key_of(check_count("seed", seed, 0)).encode()])
    ranks = np.concatenate([mix(hashes, salt) for hashes in _document_hashes(view, by)])
    if ranks.min() == ranks.max():
        raise GristmillError(
            f"All the rows have one {'origin' if by is None else repr(by)}, and a split keeps such rows together. "
            "Pass by= a column that tells them apart."
        )
    if stratify is None:
        chosen = _lowest(ranks, wanted)
    else:
        chosen = _lowest_in_each_class(ranks, np.concatenate(_column_hashes(view, stratify)), wanted)
    if not chosen.any():
        chosen = ranks == ranks.min()
    elif chosen.all():
        chosen = ranks != ranks.max()
    return view.select(np.flatnonzero(~chosen)), view.select(np.flatnonzero(chosen))


def _test_rows(test: object, rows: int) -> int:
    if rows < 2:
        raise GristmillError(f"A split needs at least two rows, and the dataset has {rows}.")
    if isinstance(test, numbers.Integral) and not isinstance(test, bool) and 0 < int(test) < rows:
        return int(test)
    if isinstance(test, numbers.Real) and 0 < float(test) < 1:
        return round(float(test) * rows)
    raise GristmillError(f"test must be a share between 0 and 1, or a number of rows below {rows:,}, not {test!r}.")


def _document_hashes(view: View, by: str | None) -> list[Hashes]:
    if by is not None and (by != "path" or by in view.schema.names):
        return _column_hashes(view, by)
    # A source whose records are pages or windows of a file says so.
    by_file = by is not None or "documents" in view.manifest.attachments
    return [mix(hash_values(o.names)[o.file], 0 if by_file else o.record) for o in view.origins()]


def _column_hashes(view: View, column: str) -> list[Hashes]:
    check_column(column, view.schema.names)
    return [_hash_repeating(chunk) for table in view.tables([column]) for chunk in table[0].chunks]


def _hash_repeating(values: pa.Array) -> Hashes:
    if not pa.types.is_large_string(values.type):
        return hash_values(values)
    encoded = values.dictionary_encode(null_encoding="encode")
    hashes: Hashes = hash_values(encoded.dictionary)[encoded.indices.to_numpy()]
    return hashes


def _lowest(ranks: Hashes, wanted: int) -> Array:
    """As near to `wanted` rows as can be chosen without parting equal ranks."""
    last = np.partition(ranks, max(0, wanted - 1))[max(0, wanted - 1)]
    without, including = ranks < last, ranks <= last
    chosen: Array = including if including.sum() - wanted <= wanted - without.sum() else without
    return chosen


def _lowest_in_each_class(ranks: Hashes, labels: Hashes, wanted: int) -> Array:
    # A document whose rows differ in class counts under its rarest.
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    rarity = sizes.argsort(kind="stable").argsort()[classes]
    documents, document = np.unique(ranks, return_inverse=True)
    rarest = np.full(len(documents), len(sizes))
    np.minimum.at(rarest, document, rarity)
    order: Ints = rarest[document].argsort(kind="stable")
    edges = np.unique(edges_of(np.bincount(rarest[document]))).tolist()
    chosen, taken = np.zeros(len(ranks), bool), 0
    for start, stop in itertools.pairwise(edges):  # The larger classes come last, and make up for rounding.
        rows, share = order[start:stop], wanted * (stop - start) / len(ranks)
        quota = min(max(round(wanted * stop / len(ranks)) - taken, math.floor(share)), math.ceil(share))
        chosen[rows] = picked = _lowest(ranks[rows], quota)
        taken += int(picked.sum())
    return chosen
