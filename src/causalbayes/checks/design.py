"""Designs that can be fitted, but cannot answer what they are asked."""

from collections.abc import Iterator

import numpy as np

from causalbayes.common.arguments import listing
from causalbayes.common.arrays import Bools
from causalbayes.common.findings import Finding
from causalbayes.study.gaps import unmeasured
from causalbayes.study.interventions import Aimed, Unknown
from causalbayes.study.study import Study

_NO_SPREAD, _NO_GAP = 1e-10, 1e-5  # A variance and a distance, in standard units.
_FEWEST_TIED, _FEW_LEVELS = 10, 5


def design_flaws(study: Study, given: Study) -> Iterator[Finding]:
    """Yield each flaw of a study as modelled, which may lack conditions of the one given."""
    design = study.design
    conditions = design.conditions
    left_open = (
        isinstance(item, Aimed | Unknown)
        for items in study.interventions.values()
        for item in items
    )
    if given.controls and not study.controls:
        lacking = unmeasured(given.measured)[given.design.is_control].any(axis=0)
        yield Finding(
            "incomplete_controls",
            "No control has values of all the variables (there are none of "
            f"{listing(np.array(given.variables)[lacking].tolist())}), so the graph, the effects "
            "and the baseline of predictions rest on the treated rows.",
            "Leave out what was not measured in the controls.",
        )
    elif not study.controls and any(left_open):
        yield Finding(
            "no_controls",
            "No condition is a control, so a treatment can be compared only with the others, and "
            "no rows show the untreated levels.",
            "Add untreated rows, under a label that has no target.",
        )
    if confounded := [conditions[row] for row in np.flatnonzero(_confounded(study))]:
        yield Finding(
            "confounded_covariates",
            f"The covariates ({listing(study.covariates)}) set {listing(confounded)} apart from "
            "the controls, so a shift there cannot be told from their effect.",
            "Run controls in the same batches, or leave out the covariate that follows the "
            "treatments.",
        )
    yield from tied_ranks(study)


def coded_levels(study: Study) -> Iterator[Finding]:
    """Say so if the measurements look like the codes of categories, for a linear method."""
    if study.levels is None:
        columns = study.sample.rows.standardised[0][:, : len(study.variables)].T
        parts = (part for column in columns for part in (column[:100], column))  # Short is quick.
        if columns.shape[1] // 4 > _FEW_LEVELS and all(
            len(np.unique(part)) <= _FEW_LEVELS for part in parts
        ):
            yield Finding(
                "coded_levels",
                f"No variable has more than {_FEW_LEVELS} distinct values, yet they are read as "
                "measurements, so a link that is not monotone is missed.",
                'If the numbers code levels, pass table.astype("category").',
            )


def tied_ranks(study: Study) -> Iterator[Finding]:
    """Say so if normal scores have lost how far a treatment moved its target."""
    design, variables = study.design, study.variables
    if study.transform == "normal_scores":
        statistics = study.statistics
        tied = statistics.constant[:, : len(variables)] & design.targets()
        tied[statistics.counts < _FEWEST_TIED] = False
        if held := [variables[node] for node in np.flatnonzero(tied.any(axis=0))]:
            yield Finding(
                "tied_ranks",
                f"A treatment holds {listing(held)} at one value. Normal scores keep its rank and "
                "lose how far it was moved, which can reverse the arrows around it.",
                'Compare with a fit on the raw scale or with transform="log".',
            )


def _confounded(study: Study) -> Bools:
    """Mark the treatments whose contrast with the controls is also one of the covariates.

    That is so if their means differ along a combination of covariates that never varies within a
    treatment or among the controls.
    """
    treated = ~study.design.is_control
    if not study.covariates or treated.all() or study.design.masked:
        return np.zeros_like(treated)
    size, groups = len(study.variables), np.cumsum(treated) * treated
    pooled = study.statistics.merged(groups)
    within = pooled.scatter[:, size:, size:].sum(axis=0) / pooled.counts.sum()
    variances, directions = np.linalg.eigh(within)
    gaps = (pooled.means[groups, size:] - pooled.means[0, size:]) @ directions
    return np.asarray((abs(gaps[:, variances < _NO_SPREAD]) > _NO_GAP).any(axis=1))
