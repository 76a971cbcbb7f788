"""Pseudo-bulk sums of a sparse matrix."""

import numpy as np
from numpy.typing import NDArray

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.jit import kernel

UNCHOSEN, IGNORED = -1, -2  # A column that counts only towards a cell's total; one that does not.


@kernel
def add_rows(
    starts: Ints,
    columns: NDArray[np.int32],
    values: Floats,
    rows: Ints,
    groups: Ints,
    places: Ints,
    sums: Floats,
    totals: Floats,
) -> bool:
    """Add some rows of a CSR matrix to their groups' sums, in one step for each stored value.

    `rows`, `groups` and `totals` have an entry for each row that is read. `places` gives each
    column's position in `sums`, which is (groups, chosen columns). Returns whether every value was
    a count.
    """
    whole = True
    for cell in range(len(rows)):
        group, total = sums[groups[cell]], 0.0
        for entry in range(starts[rows[cell]], starts[rows[cell] + 1]):
            place, value = places[columns[entry]], values[entry]
            if place != IGNORED:
                total += value
                whole &= value == np.floor(abs(value))
            if place >= 0:
                group[place] += value
        totals[cell] += total
    return whole
