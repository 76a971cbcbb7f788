"""What an engine knows of the data: a score for any child and parent set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.kernels.scores.categories import Categories
from causalbayes.kernels.scores.local import Model, local_score, score_sets
from causalbayes.kernels.scores.mechanisms import Mechanisms
from causalbayes.kernels.scores.regressions import Regressions, all_regression_scores
from causalbayes.kernels.scores.sets import masks_to_sets


@dataclass(frozen=True, eq=False)
class LocalScore:
    """A decomposable log score. Its methods release the GIL.

    Attributes
    ----------
    model
        What `kernels.scores.local.local_score` needs to score a family inside a kernel.
    size
        The number of variables.
    """

    model: Model
    size: int

    @property
    def is_cheap(self) -> bool:
        """Whether a family takes well under a microsecond, and `all_log_scores` far less."""
        return isinstance(self.model, Regressions)

    @property
    def is_linear(self) -> bool:
        """Whether parents act by adding up, so that needless ones do not hide the others."""
        return isinstance(self.model, Regressions | Mechanisms)

    @property
    def seconds_per_family(self) -> float:
        """A rough cost of scoring one of many families, from the model's shape alone."""
        if isinstance(self.model, Mechanisms):
            columns = len(self.model.ridge) - self.size / 2
            return 4e-6 + len(self.model.counts) * (1e-6 + 1e-9 * columns**3)
        if isinstance(self.model, Categories):
            return 5e-6 + 3e-8 * len(self.model.counts)
        return 1e-7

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
        if isinstance(self.model, Regressions):
            return all_regression_scores(self.model, int(child), candidates)
        places = masks_to_sets(np.arange(1 << len(candidates)))
        return self.set_log_scores(child, np.append(candidates, -1)[places])

    def dag_log_score(self, dag: Bools) -> float:
        """Sum the scores of a DAG's families."""
        return sum(
            self.log_score(child, np.flatnonzero(dag[:, child])) for child in range(self.size)
        )
