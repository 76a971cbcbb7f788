"""Whether one DAG's equations hold in every condition, as GIES assumes."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from causalbayes.common.arguments import listing
from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.common.display import some
from causalbayes.common.findings import Finding
from causalbayes.study.design import Design
from causalbayes.study.residuals import Shape

_FALSE_ALARMS = 1e-3  # For the whole study.
_CLIP = 3.0  # In standard deviations, so that an outlier is not a change.


def equation_findings(values: Floats, codes: Ints, design: Design, dag: Bools) -> Iterator[Finding]:
    """Test each variable's residual, over the rows where it was not set, for its mean and shape.

    A treatment that was not perfect, a side effect and a batch all leave a residual whose mean
    differs between conditions.
    """
    free, counts, names = ~design.targets(), np.bincount(codes), np.array(design.variables)
    gaps, moments = np.zeros(free.shape), np.zeros((2, len(names)))
    for child in range(len(names)):
        rows = np.flatnonzero(free[:, child][codes])
        columns = values.T[np.r_[child, np.flatnonzero(dag[:, child])]].take(rows, axis=1)
        columns -= columns.mean(axis=1, keepdims=True)
        gram = columns @ columns.T
        residual = columns[0] - np.linalg.lstsq(gram[1:, 1:], gram[1:, 0])[0] @ columns[1:]
        residual /= max(residual.std(), np.finfo(float).tiny)
        squares = residual * residual
        moments[:, child] = squares @ residual / len(rows), squares @ squares / len(rows) - 3
        clipped = residual.clip(-_CLIP, _CLIP)
        gaps[:, child] = np.bincount(codes[rows], clipped - clipped.mean(), len(counts))
    gaps = abs(gaps) / np.sqrt(counts)[:, None]
    if (moved := gaps > -ndtri(_FALSE_ALARMS / 2 / free.sum())).any():
        worst = sorted(np.argwhere(moved).tolist(), key=lambda cell: -gaps[*cell])
        yield Finding(
            "not_invariant",
            "An equation changes where its variable is no target: "
            f"{some(f'{names[node]} in {design.conditions[row]!r}' for row, node in worst)}. "
            "So some arrows are likely wrong. The cause may be a treatment that is not perfect, a "
            "side effect, a batch, or a search that stopped at a local optimum.",
            "Use discover, which lets the data say what each treatment did.",
        )
    fewest = int((counts @ free).min())
    misfit = Shape(moments[0], moments[1], (6 / fewest) ** 0.5, (24 / fewest) ** 0.5, False).misfit
    if misfit.any():
        yield Finding(
            "noise_in_search",
            f"The noise of {listing(names[misfit].tolist())} is far from Gaussian, so arrows may "
            "be wrong.",
            "Use discover, which says whether a transform would help.",
        )
