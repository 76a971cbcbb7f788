"""Choosing an engine and running it, with checked arguments and no cautions."""

from causalbayes.common.arrays import Seed
from causalbayes.errors import InputError
from causalbayes.inference.exact import exact_graphs, table_graphs
from causalbayes.posterior.posterior import GraphPosterior
from causalbayes.scores.choice import Score
from causalbayes.scores.prior import StructurePrior
from causalbayes.scores.table import ScoreTable
from causalbayes.study.design import OBSERVED, Design
from causalbayes.study.study import Study

METHODS = ("auto", "exact")


def fit_study(
    study: Study, score: Score, prior: StructurePrior, method: str, random_seed: Seed, threads: int
) -> GraphPosterior:
    """Fit a study."""
    bound = score.bind(study)
    graphs = exact_graphs(bound, prior, threads)
    return GraphPosterior(
        study.design, prior, graphs, score, bound, study.transform, study.covariates
    )


def fit_table(
    table: ScoreTable, prior: StructurePrior, method: str, random_seed: Seed, threads: int
) -> GraphPosterior:
    """Fit a score table."""
    design = Design(table.variables, {OBSERVED: ()})
    return GraphPosterior(design, prior, table_graphs(table, prior, threads))


def refit(
    posterior: GraphPosterior, study: Study, random_seed: Seed = None, threads: int = 1
) -> GraphPosterior:
    """Fit other rows of the same variables with a posterior's score, prior and engine."""
    if posterior.score is None or study.variables != posterior.variables:
        raise InputError(
            "The posterior was not fitted to a study of these variables, in this order."
        )
    return fit_study(
        study, posterior.score, posterior.prior, posterior.method, random_seed, threads
    )
