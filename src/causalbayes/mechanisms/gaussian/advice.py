"""Which transform would bring a study closer to the model."""

import numpy as np

from causalbayes.study.study import Study
from causalbayes.study.transforms import Transform

_TRIAL_ROWS = 600
_ROWS_A_CONDITION = 20
_HELPS = 0.5  # The share of the distance from Gaussian that may remain.


def helpful_transform(study: Study) -> Transform:
    """Try the transforms on evenly spaced rows, and return the one that helps, if any.

    The log keeps effects interpretable, so it wins wherever it is enough.
    """
    if study.transform == "normal_scores":
        return None
    rows = len(study.rows.codes)
    wanted = max(_TRIAL_ROWS, _ROWS_A_CONDITION * len(study.conditions))
    sample = study.take(np.linspace(0, rows - 1, min(rows, wanted)).astype(np.int64))
    # Among many variables, the noise of those that fit would drown the few that do not.
    worst = study.shape.misfit if study.shape.misfit.any() else slice(None)
    distances: dict[Transform, float] = {None: _HELPS * study.shape.distance[worst].mean()}
    if study.transform is None and study.rows.values.min() > 0:
        logged = sample.transformed("log").shape
        distances["log"] = logged.distance[worst].mean()
        if distances["log"] < distances[None] and not logged.misfit.any():
            return "log"
    distances["normal_scores"] = sample.transformed("normal_scores").shape.distance[worst].mean()
    return min(distances, key=distances.__getitem__)
