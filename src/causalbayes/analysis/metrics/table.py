"""Several methods side by side."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from causalbayes.analysis.metrics.counts import expected_counts, expected_shd, precision_recall, shd
from causalbayes.analysis.metrics.distances import aid, sid
from causalbayes.analysis.metrics.estimates import Estimate, pair_up
from causalbayes.analysis.metrics.ranking import aupr, auroc
from causalbayes.common.arguments import check_number, check_type
from causalbayes.errors import InputError
from causalbayes.graphs.graph import GraphLike, Targets, target_matrix


def compare(
    estimates: Mapping[str, Estimate],
    reference: GraphLike,
    *,
    targets: Targets | None = None,
    threshold: float = 0.5,
    distances: bool = False,
) -> pd.DataFrame:
    """Score several methods against one reference, with a row for each.

    A measure that does not apply is NaN: those that need an acyclic graph when one has a cycle,
    and all but `auroc` and `aupr` for scores that are not probabilities.

    Parameters
    ----------
    estimates
        By name: posteriors, results of `gies`, graphs, or matrices of probabilities or scores.
    targets
        The variables intervened on in each condition, for the column essential_shd.
    threshold
        The probability above which a pair counts as adjacent, for shd, precision and recall.
    distances
        Add `aid` and `sid`, which need the extra ``causalbayes[distances]``.

    Examples
    --------
    >>> import causalbayes as cb
    >>> guesses = {"short": [("a", "b")], "turned": [("b", "a"), ("b", "c")]}
    >>> cb.metrics.compare(guesses, [("a", "b"), ("b", "c")])[["shd", "essential_shd", "reversed"]]
            shd  essential_shd  reversed
    method
    short     1              1       0.0
    turned    1              0       1.0
    """
    check_type(estimates, Mapping, "estimates")
    check_number(threshold, "threshold", 0, 1, closed=True)
    rows = []
    for name, estimate in estimates.items():
        try:
            rows.append(_row(estimate, reference, targets, threshold, distances))
        except InputError as error:
            raise type(error)(f"estimates[{name!r}]: {error}") from None
    table = pd.DataFrame(rows, pd.Index(list(estimates), name="method", tupleize_cols=False))
    return table[list(max(rows, key=len, default=()))]


def _row(
    estimate: Estimate,
    reference: GraphLike,
    targets: Targets | None,
    threshold: float,
    distances: bool,
) -> dict[str, float]:
    pair = pair_up(estimate, reference)
    both = pair.values if pair.posterior is None else pair.posterior, pair.reference
    ranking = {"auroc": auroc(*both), "aupr": aupr(*both)}
    if not pair.is_probability:
        return ranking
    if targets is not None:
        target_matrix(targets, pair.reference.variables)  # A misspelt target is an error, not NaN.

    def if_defined(measure: Callable[..., float], **options: Any) -> float:
        try:
            return measure(*both, threshold=threshold, **options)
        except InputError:
            return math.nan

    return {
        "shd": shd(*both, threshold=threshold),
        "essential_shd": if_defined(shd, essential=True, targets=targets),
        "expected_shd": expected_shd(*both),
        **expected_counts(*both),
        **precision_recall(*both, threshold=threshold),
        **ranking,
        **({"aid": if_defined(aid), "sid": if_defined(sid)} if distances else {}),
    }
