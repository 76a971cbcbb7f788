"""One entry point to every family score, chosen by the type of the model when a caller compiles."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.jit import kernel
from causalbayes.kernels.scores.categories import Categories, category_score
from causalbayes.kernels.scores.listed import Listed, listed_score
from causalbayes.kernels.scores.mechanisms import Mechanisms
from causalbayes.kernels.scores.regressions import Regressions, regression_score
from causalbayes.kernels.scores.states import summed_score

type Model = Categories | Listed | Regressions | Mechanisms

_SCORES: dict[type, Callable[..., float]] = {
    Categories: category_score,
    Listed: listed_score,
    Regressions: regression_score,
    Mechanisms: summed_score,
}


def local_score(model: Model, child: int, parents: Ints) -> float:
    """Return the log score of a child given its parents, a contiguous array in any order."""
    return _SCORES[type(model)](model, child, parents)


@overload(local_score)  # type: ignore[untyped-decorator]
def _compile_local_score(model, child, parents) -> Any:  # type: ignore[no-untyped-def]
    # Numba wants the two signatures to be equal, annotations included.
    score = _SCORES[model.instance_class]
    return lambda model, child, parents: score(model, child, parents)


@kernel
def score_sets(model: Model, child: int, sets: Ints) -> Floats:
    """Score each row of (sets, largest size), where -1 pads the smaller sets."""
    scores = np.empty(len(sets))
    for row in range(len(sets)):
        size = 0
        while size < sets.shape[1] and sets[row, size] >= 0:
            size += 1
        scores[row] = local_score(model, child, sets[row, :size])
    return scores
