"""Finding the controls that are not controls, before any model is fitted.

A condition that is not listed counts as a control, and a treatment that passes for one can reverse
arrows.
"""

import re
from collections.abc import Iterator

import numpy as np

from causalbayes.checks.profiles import FEWEST_ROWS, profiles
from causalbayes.common.arguments import listing
from causalbayes.common.findings import Finding
from causalbayes.mechanisms.coding.binding import as_modelled
from causalbayes.mechanisms.gaussian.options import BGe
from causalbayes.mechanisms.table.score import ScoreTable
from causalbayes.study.study import Study

_CONTROL_LABEL = re.compile(
    r"(?<![a-z])(control|ctrl|untreated|vehicle|dmso|mock|baseline|wt|ntc)(?![a-z])", re.IGNORECASE
)


def as_fitted[S: Study | ScoreTable](study: S) -> S | Study:
    """Make a treatment of unknown target of each unlisted control that surely differs."""
    if not isinstance(study, Study):
        return study
    odd = [name for name in _odd_controls(study) if name not in study.design.declared_controls]
    # Each one that goes may have hidden another, by widening the offsets between the controls.
    return as_fitted(study.with_design(study.design.demoting(odd))) if odd else study


def control_findings(study: Study) -> Iterator[Finding]:
    """Say which controls `as_fitted` made treatments, and which of those that remain differ."""
    if demoted := study.design.demoted:
        yield Finding(
            "control_as_treatment",
            f"The controls are not alike, so the fit takes {listing(study.controls)} as untreated, "
            f"and {listing(demoted)} as treated, with an unknown target.",
            "If that is wrong, list each true control in interventions, with None.",
        )
    if odd := _odd_controls(study):
        yield Finding(
            "unlike_controls",
            f"The controls are not alike: the rows in {listing(odd)} differ from those in "
            f"{listing([name for name in study.controls if name not in odd])}. A treatment that "
            "passes for a control can reverse arrows.",
            "If one is a treatment, list it in interventions, as Unknown() if its target is not "
            "known.",
        )


def _odd_controls(study: Study) -> list[str]:
    """Set aside the least credible control, until no two of the rest differ.

    First counts what the user said: a label such as "DMSO" (or, against it, "DMSO+drug"), and a
    declaration. Then whether most treatments are labelled as additions to it, as "medium+drug" is
    to "medium". Then the majority: how few others it differs from. Then how near it is to all
    other conditions, as a treatment is one step from the true control and two from another
    treatment. Last, its size.
    """
    if study.design.masked or len(study.controls) < 2:
        return []
    study = (as_modelled(study, BGe()) if study.has_gaps else study).sample
    complete = np.isfinite(study.rows.values).all(axis=1)
    counts = np.bincount(study.rows.codes, complete)
    controls = np.flatnonzero(study.design.is_control & (counts >= FEWEST_ROWS))
    if len(controls) < 2 or not (differ := profiles(study, controls, complete).differ()).any():
        return []
    witnesses = np.flatnonzero(counts >= FEWEST_ROWS)
    changes = profiles(study, witnesses, complete).changes(np.searchsorted(witnesses, controls))
    names = [study.conditions[row] for row in controls]
    treated = [name for name in study.conditions if name not in study.controls]

    def credibility(k: int) -> tuple[int, bool, bool, int, float, float, str]:
        own = names[k]
        declared = own in study.design.declared_controls
        added_to = any(_adds_to(own, name) for name in names)
        label = -1 if added_to else bool(_CONTROL_LABEL.search(own))
        is_base = 2 * sum(_adds_to(name, own) for name in treated) > max(len(treated), 2)
        return label, declared, is_base, -differ[k].sum(), -changes[k], counts[controls[k]], own

    odd = []
    while differ.any():
        odd.append(worst := min(np.flatnonzero(differ.any(axis=0)).tolist(), key=credibility))
        differ[worst] = differ[:, worst] = False
    return [names[k] for k in sorted(odd)]


def _adds_to(label: str, base: str) -> bool:
    return label.startswith((f"{base}+", f"{base} +"))
