"""What an engine knows of the data: a score for any child and parent set."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.kernels.scores.local import Model, local_score, score_sets
from causalbayes.kernels.scores.sets import masks_to_sets
from causalbayes.mechanisms.prior import StructurePrior


@dataclass(frozen=True, eq=False)
class LocalScore:
    """A decomposable log score. Its methods release the GIL.

    Attributes
    ----------
    model
        What `kernels.scores.local.local_score` needs to score a family inside a kernel.
    size
        The number of variables.
    seconds_per_family
        A rough cost of scoring one of many families, from the model's shape alone.
    is_linear
        Whether parents act by adding up, so that needless ones do not hide the others.
    score_subsets
        For a model whose families take well under a microsecond: a function that does the work of
        `all_log_scores` in far less.
    listed
        Each variable's parent sets, padded with -1, if no others have any weight.
    surrogate
        For a costly model: a function of it and a DAG's parents that returns a cheap model, or
        None. Near that DAG the two should rank parent sets alike.
    """

    model: Model
    size: int
    seconds_per_family: float = 1e-7
    is_linear: bool = False
    score_subsets: Callable[[Any, int, Ints], Floats] | None = None
    listed: Sequence[Ints] | None = None
    surrogate: Callable[[Any, Sequence[Sequence[int]]], Model | None] | None = None

    @property
    def is_cheap(self) -> bool:
        """Whether scoring a family costs no more than looking it up."""
        return self.score_subsets is not None

    def log_score(self, child: int, parents: Sequence[int] | Ints) -> float:
        """Score one family."""
        return local_score(self.model, int(child), np.array(parents, dtype=np.int64))

    def log_scores(self, child: int, masks: Ints) -> Floats:
        """Score parent sets given as bit masks."""
        return self.set_log_scores(child, masks_to_sets(masks))

    def set_log_scores(self, child: int, sets: Ints) -> Floats:
        """Score parent sets given as rows of positions, padded with -1."""
        return score_sets(self.model, int(child), np.ascontiguousarray(sets))

    def all_log_scores(self, child: int, candidates: Ints) -> Floats:
        """Score every subset of the candidates; bit i of a position selects ``candidates[i]``."""
        if self.score_subsets is not None:
            return self.score_subsets(self.model, int(child), candidates)
        places = masks_to_sets(np.arange(1 << len(candidates)))
        return self.set_log_scores(child, np.append(candidates, -1)[places])

    def weigh_listed(self, prior: StructurePrior) -> Iterator[tuple[Ints, Floats]]:
        """Yield each variable's `listed` sets that the prior allows, and their log weights."""
        for child, sets in enumerate(self.listed or ()):
            weights = self.set_log_scores(child, sets) + prior.set_log_weights(child, sets)
            yield sets[np.isfinite(weights)], weights[np.isfinite(weights)]

    def dag_log_score(self, dag: Bools) -> float:
        """Sum the scores of a DAG's families."""
        return sum(
            self.log_score(child, np.flatnonzero(dag[:, child])) for child in range(self.size)
        )
