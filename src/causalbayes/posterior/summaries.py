"""Tables and graphs that summarise edge probabilities."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from causalbayes.common.arrays import Bools, Floats

_DECIDED = 0.8  # The share of a pair's probability that one direction needs to be an arrow.
_DIGITS = 9  # Probabilities that differ only by rounding are ordered by name.


def edge_table(
    variables: Sequence[str], probability: Floats, identifiable: Bools, threshold: float
) -> pd.DataFrame:
    """List the edges with at least this probability, the likeliest pairs first."""
    causes, effects = np.nonzero((probability >= threshold) & ~np.eye(len(variables), dtype=bool))
    names = np.array(variables, dtype=object)
    forward, reverse = probability[causes, effects], probability[effects, causes]
    table = pd.DataFrame(
        {
            "cause": names[causes],
            "effect": names[effects],
            "probability": forward,
            "reverse": reverse,
            "adjacency": np.minimum(forward + reverse, 1.0),
            "identifiable": identifiable[causes, effects],
        }
    )
    keys = ["probability", "adjacency", "cause", "effect"]
    order = table.round(_DIGITS).sort_values(keys, ascending=[False, False, True, True]).index
    return table.loc[order].reset_index(drop=True)


def one_row_a_pair(table: pd.DataFrame) -> pd.DataFrame:
    """Keep only the likelier direction of each pair in an edge table."""
    ends = np.sort(table[["cause", "effect"]].to_numpy(), axis=1)
    return table[~pd.DataFrame(ends).duplicated().to_numpy()]


def summary_matrix(probability: Floats, identifiable: Bools, threshold: float) -> Bools:
    """Join the likely pairs, and direct them, surest first, unless that would close a cycle."""
    adjacency = probability + probability.T
    graph = adjacency > threshold
    decided = graph & identifiable & (probability >= _DECIDED * adjacency)
    reaches = np.eye(len(graph), dtype=bool)
    for cause, effect in np.argwhere(decided)[np.argsort(-probability[decided], kind="stable")]:
        if not reaches[effect, cause]:
            graph[effect, cause] = False
            reaches[reaches[:, cause]] |= reaches[effect]
    return graph
