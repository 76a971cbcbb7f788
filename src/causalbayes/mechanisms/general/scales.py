"""Rival scales, for measurements whose noise is far from Gaussian.

Each such scale gives other sure arrows, and the evidence cannot choose among scales that are all
wrong. The mean of their fits claims only what they share.
"""

from collections.abc import Callable

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.study.study import Study
from causalbayes.study.transforms import normal_scores

AS_GIVEN = "as given"
_POWERS = np.linspace(-1, 3, 17)
_MOST_ROWS = 20_000  # On which a power is chosen.


def rival_scales(study: Study) -> tuple[str, ...]:
    """Name the scales to fit on: the study's own, and others if its noise calls for them."""
    if not (study.in_memory and study.shape.misfit.any()):
        return (AS_GIVEN,)
    return AS_GIVEN, *(name for name in _SCALES if name.replace(" ", "_") != study.transform)


def on_scale(study: Study, scale: str) -> Study:
    """Bend each variable, and give it back its mean and its spread within conditions.

    Slopes on the new scale are then near those in the study's own units.
    """
    if scale == AS_GIVEN:
        return study
    rows, size = study.rows, len(study.variables)
    standard, center, unit = (part[..., :size] for part in rows.standardised)
    bent = np.where(study.shape.judged, _SCALES[scale](standard, rows.codes), standard)
    baseline = (study.design.is_control | ~study.design.is_control.any())[rows.codes]
    stretch = _spread(standard, rows.codes) / _spread(bent, rows.codes)
    matched = (bent - bent[baseline].mean(axis=0)) * stretch + standard[baseline].mean(axis=0)
    return study.with_values(center + unit * matched)


def _spread(values: Floats, codes: Ints) -> Floats:
    """Return each column's standard deviation within conditions, kept above zero."""
    sums = np.array([np.bincount(codes, column) for column in values.T])
    between = (sums**2 / np.bincount(codes)).sum(axis=1)
    within = np.maximum((values**2).sum(axis=0) - between, 0.0)
    return np.asarray(np.sqrt(within / len(values) + 1e-12 * values.var(axis=0) + 1e-300))


def _power_scale(values: Floats, codes: Ints) -> Floats:
    """Apply the power (Yeo and Johnson 2000) under which each column is most nearly Gaussian."""
    values, step = values - np.median(values, axis=0), len(values) // _MOST_ROWS + 1
    part, groups = values[::step], np.unique(codes[::step], return_inverse=True)[1]
    log_slope = (np.sign(part) * np.log1p(abs(part))).mean(axis=0)
    fits = [(k - 1) * log_slope - np.log(_spread(_bend(part, k), groups)) for k in _POWERS]
    return _bend(values, _POWERS[np.argmax(fits, axis=0)])


def _bend(values: Floats, power: float | Floats) -> Floats:
    from scipy.special import boxcox1p

    return np.asarray(
        np.sign(values) * boxcox1p(abs(values), np.where(values < 0, 2 - power, power))
    )


_SCALES: dict[str, Callable[[Floats, Ints], Floats]] = {
    "normal scores": lambda values, _: normal_scores(values),
    "fitted powers": _power_scale,
}
