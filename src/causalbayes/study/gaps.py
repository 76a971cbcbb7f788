"""Missing cells: which tables can be completed, and a stand-in that the table's checks can read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from causalbayes.common.arguments import listing
from causalbayes.common.arrays import Bools
from causalbayes.errors import DataError
from causalbayes.study.rows import Rows

_FEWEST_TOGETHER = 3  # Any two rows lie on a line.


def unmeasured(rows: Rows) -> Bools:
    """Mark by (condition, variable) where every cell is missing."""
    if not rows.has_gaps:
        return np.zeros((rows.codes.max() + 1, rows.values.shape[1]), dtype=bool)
    return np.asarray(pd.DataFrame(np.isnan(rows.values)).groupby(rows.codes).all())


def require_overlap(rows: Rows, variables: Sequence[str]) -> None:
    """Refuse a table that says nothing of some pair of variables."""
    if not rows.has_gaps:
        return
    lacking = unmeasured(rows)
    if lacking.any(axis=1).all():
        raise DataError(
            "No condition has values of all the variables, as some have none of "
            f"{listing(np.array(variables)[lacking.any(axis=0)].tolist())}.",
            code="never_together",
            remedy="Choose with variables= those that the controls have.",
        )
    seen = ~np.isnan(rows.values[~lacking.any(axis=1)[rows.codes]])
    together = seen.T.astype(np.float32) @ seen
    if together.min() < min(_FEWEST_TOGETHER, len(seen)):
        scarce = int(together.diagonal().argmin())
        pair = [*divmod(int(together.argmin()), len(together))]
        pair = [scarce] if together[scarce, scarce] < _FEWEST_TOGETHER else pair
        raise DataError(
            f"Only {together[pair[0], pair[-1]]:.0f} rows have a value in "
            f"{' and in '.join(repr(variables[node]) for node in pair)}, so nothing shows "
            f"{'how the two are related' if len(pair) > 1 else 'what it is related to'}.",
            code="never_together",
            remedy="Leave one out with variables=." if len(pair) > 1 else "Drop it.",
        )


def filled(rows: Rows) -> Rows:
    """Put in each gap the median of its condition, or else of its column."""
    if not rows.has_gaps:
        return rows
    table, size = pd.DataFrame(rows.joined), rows.values.shape[1]
    table = table.fillna(table.groupby(rows.codes).transform("median")).fillna(table.median())
    cells = np.asfortranarray(table)
    return replace(rows, values=cells[:, :size], covariates=cells[:, size:])
