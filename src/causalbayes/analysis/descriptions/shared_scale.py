"""Rival descriptions on one coding of their table, without which evidences would not compare."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from causalbayes.errors import DataError
from causalbayes.mechanisms.base import BoundScore, Score
from causalbayes.mechanisms.coding.binding import codings_for
from causalbayes.mechanisms.coding.codings import Coding, carried_over
from causalbayes.mechanisms.coding.columns import ColumnScore
from causalbayes.mechanisms.gaussian.score import GaussianScore
from causalbayes.study.study import Study


def shared_codings(rivals: Sequence[Study], score: Score) -> list[Coding]:
    """Code each as the one with most conditions is, with levels as recorded; or not, if plain."""
    finest = max(rivals, key=lambda study: len(study.conditions))
    found = codings_for(finest, score)
    if not found or (coding := found[0]).is_plain:
        return []
    if not coding.complete.all():
        raise DataError(
            "Descriptions are weighed on all rows, and some conditions lack a variable.",
            code="never_together",
            remedy="Leave out those conditions or those variables.",
        )
    if all(_laid_out_alike(study, finest) for study in rivals):
        return [coding] * len(rivals)
    is_reordered = any(study.variables != finest.variables for study in rivals)
    if any(study.has_gaps or not study.in_memory for study in rivals) or (
        is_reordered and len(coding.owners) > len(coding.readings)
    ):
        raise DataError(
            "The rivals of this table must have their rows, columns and conditions in one order.",
            remedy="Derive each with study.with_interventions.",
        )
    return [carried_over(coding, finest.variables, study) for study in rivals]


def bind_rivals(
    rivals: Sequence[Study], score: Score, codings: Sequence[Coding]
) -> list[BoundScore]:
    """Bind them to those codings, on one centre and scale."""
    if not codings:
        return score.bind_rivals(rivals)
    pairs = list(zip(rivals, codings, strict=True))
    bounds = score.bind_rivals([coding.view(study, len(coding.owners)) for study, coding in pairs])
    return [
        ColumnScore(study.design, cast(GaussianScore, bound), coding.owners)
        if len(coding.owners) > len(coding.readings)
        else bound
        for (study, coding), bound in zip(pairs, bounds, strict=True)
    ]


def _laid_out_alike(one: Study, other: Study) -> bool:
    rows, other_rows = one.sample.measured, other.sample.measured
    return (
        (one.variables, one.covariates) == (other.variables, other.covariates)
        and np.array_equal(rows.codes, other_rows.codes)
        and np.array_equal(rows.values, other_rows.values, equal_nan=True)
    )
