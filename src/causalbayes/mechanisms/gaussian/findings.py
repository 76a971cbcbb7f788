"""Whether the noise is far from Gaussian, and which transform would bring it closer."""

from collections.abc import Iterator

import numpy as np

from causalbayes.common.arguments import listing
from causalbayes.common.findings import Finding
from causalbayes.study.study import Study
from causalbayes.study.transforms import Scale, stated

_TRIAL_ROWS = 600
_ROWS_A_CONDITION = 20
_HELPS = 0.5  # The share of the distance from Gaussian that may remain.


def misshapen_noise(study: Study) -> Iterator[Finding]:
    """Name the variables whose noise is skewed or heavy-tailed."""
    shape = study.shape
    if shape.misfit.any():
        names = [study.variables[node] for node in np.flatnonzero(shape.misfit)]
        yield noise_finding(
            f"The noise of {listing(names)} is far from Gaussian (skewness up to "
            f"{abs(shape.skewness).max():.1f}, excess kurtosis up to {shape.kurtosis.max():.1f}), "
            "so arrows may be wrong and their probabilities too sure.",
            helpful_transform(study.sample),
        )


def noise_finding(seen: str, better: Scale) -> Finding:
    """Add to a fault of the noise the transform that mends it, or that there is none."""
    if better is None:
        advice = "No transform helps. Keep the arrows that survive causalbayes.bag."
        return Finding("noise", seen, advice)
    advice = f'Use transform="{better}", which brings the noise closer to Gaussian.'
    return Finding(f"noise_{better}", seen, advice)


def helpful_transform(study: Study) -> Scale:
    """Try the transforms on evenly spaced rows, and return the one that helps, if any.

    The log keeps effects interpretable, so it wins wherever it is enough.
    """
    if study.transform == "normal_scores" or study.recipe.recoded:
        return None
    rows = len(study.rows.codes)
    wanted = max(_TRIAL_ROWS, _ROWS_A_CONDITION * len(study.conditions))
    sample = study.take(np.linspace(0, rows - 1, min(rows, wanted)).astype(np.int64))
    # Among many variables, the noise of those that fit would drown the few that do not.
    worst = study.shape.misfit if study.shape.misfit.any() else slice(None)
    distances: dict[Scale, float] = {None: _HELPS * study.shape.distance[worst].mean()}
    if not stated(study.transform) and study.rows.values.min() > 0:
        logged = sample.transformed("log").shape
        distances["log"] = logged.distance[worst].mean()
        if distances["log"] < distances[None] and not logged.misfit.any():
            return "log"
    distances["normal_scores"] = sample.transformed("normal_scores").shape.distance[worst].mean()
    return min(distances, key=distances.__getitem__)
