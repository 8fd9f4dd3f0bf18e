"""Weights that even out overlapping categories.

A draw counts once in each category of its file, so each category has a part of all the counts. The weights make the
product of those parts as large as it can be. That is when they are equal, if the overlap allows it. Least squares would
starve some categories where it does not, and a linear program would put all the weight on a few files.
"""

from typing import NamedTuple

import numpy as np

from gristmill.errors import import_extra
from gristmill.sampling.categories import Membership

TOLERANCE = 1e-8  # The parts' geometric mean ends within this of the best possible.
FEWEST_STEPS, MOST_STEPS = 300, 30_000
MOST_WORK = 10**9  # Steps times pairs of a file and a category.
TINY = 1e-100  # Arithmetic is slow on the numbers nearest to 0.
BITS_KEPT = 20  # So that a last digit which differs between processors does not reach the draws.


class Balance(NamedTuple):
    """How near balancing came: the largest category's expected share over the smallest's. 1 is even."""

    column: str
    before: float
    after: float

    def __str__(self) -> str:
        return (
            f"Balanced on {self.column}: the largest category's expected share is {self.after:,.2f} times "
            f"the smallest's, from {self.before:,.2f}." + " Their overlap keeps them uneven." * (self.after >= 1.005)
        )


def balanced(column: str, members: Membership, given: np.ndarray) -> tuple[np.ndarray, Balance]:
    """Files with the same categories keep the proportions of their given weights."""
    sizes, drawable = np.bincount(members.file), np.flatnonzero(members.totals(given))
    sparse = import_extra("scipy.sparse", "hdf5")
    parts = sparse.csr_array((1 / sizes[members.file], (members.category, members.file)))[drawable]
    spread = parts.T
    amounts, floor = given / given.max() * sizes, TINY * (given > 0)
    for step in range(max(FEWEST_STEPS, min(MOST_STEPS, MOST_WORK // parts.nnz))):
        # Each file grows by how far its categories fall short, on average. Every such step raises the product.
        growth = spread @ (1 / (parts @ amounts))
        amounts = np.maximum(amounts * growth, floor)
        if step and growth[given > 0].max() < 1 + TOLERANCE:
            break
    mantissas, exponents = np.frexp(amounts / sizes)
    weights = np.ldexp(np.round(mantissas * 2**BITS_KEPT), exponents - BITS_KEPT)
    before, after = (members.totals(each)[drawable] for each in (given, weights))
    return weights, Balance(column, float(before.max() / before.min()), float(after.max() / after.min()))
