"""Checking the arguments that say what to fit."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from causalbayes.engines.mcmc.problem import require_size
from causalbayes.graphs.knowledge import Knowledge
from causalbayes.mechanisms.base import Score
from causalbayes.mechanisms.choice import choose_score
from causalbayes.mechanisms.prior import Prior, StructurePrior, structure_prior
from causalbayes.mechanisms.table.score import ScoreTable
from causalbayes.study.interventions import Perfect
from causalbayes.study.study import Study, Table, as_study


class Inputs(NamedTuple):
    """What is fitted, with which score, under which prior."""

    source: Study | ScoreTable
    score: Score
    prior: StructurePrior


def as_source(study: Study | Table | ScoreTable) -> Study | ScoreTable:
    """Take a bare table as observations under one condition."""
    return study if isinstance(study, ScoreTable) else as_study(study)


def check_inputs(
    study: Study | Table | ScoreTable,
    score: Score | None,
    prior: Prior,
    knowledge: Knowledge | None,
    max_parents: int | None,
) -> Inputs:
    """Check the arguments, and lay out the prior."""
    if isinstance(study, np.ndarray | pd.DataFrame) and study.ndim == 2:
        require_size(study.shape[1])  # Before the checks of the columns, which take p^2 steps.
    source = as_source(study)
    require_size(len(source.variables))
    chosen = choose_score(source, score)
    weights = structure_prior(
        source.variables, prior, knowledge, max_parents, weigh_sizes=chosen.reads_rows
    )
    if isinstance(source, ScoreTable):
        source.require_allowed(weights)
    # No row speaks of the causes of a variable that is always set, so the prior would guess.
    return Inputs(source, chosen, weights.with_roots(source.design.targets(Perfect).all(axis=0)))
