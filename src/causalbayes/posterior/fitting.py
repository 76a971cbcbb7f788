"""Choosing an engine and running it, with no cautions about the data."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from causalbayes.common.arguments import check_choice
from causalbayes.common.arrays import Seed
from causalbayes.engines.base import GraphDistribution
from causalbayes.engines.exact.listing import exact_seconds
from causalbayes.engines.exact.run import exact_graphs, table_graphs
from causalbayes.engines.exact.solve import estimated_seconds, is_feasible, require_feasible
from causalbayes.engines.mcmc.options import MCMC
from causalbayes.engines.mcmc.problem import Problem, require_size
from causalbayes.engines.mcmc.result import SampledGraphs
from causalbayes.engines.mcmc.run import run_sampler
from causalbayes.errors import InputError, TooLargeError
from causalbayes.graphs.knowledge import Knowledge
from causalbayes.mechanisms.choice import Score, choose_score
from causalbayes.mechanisms.prior import Prior, StructurePrior, structure_prior
from causalbayes.mechanisms.table.score import ScoreTable
from causalbayes.posterior.posterior import GraphPosterior
from causalbayes.study.design import OBSERVED, Design
from causalbayes.study.interventions import Perfect
from causalbayes.study.study import Study, Table, as_study

METHODS = ("auto", "exact", "mcmc")

# "auto" sums exactly below this estimate. It is for one thread, so every machine chooses alike.
_EXACT_SECONDS = 30.0

type Method = str | MCMC


def check_method(method: Method) -> None:
    """Refuse a `method` argument that names no engine."""
    if not isinstance(method, MCMC):
        check_choice(method, METHODS, "method")


def check_inputs(
    study: Study | Table | ScoreTable,
    score: Score | None,
    prior: Prior,
    knowledge: Knowledge | None,
    max_parents: int | None,
) -> tuple[Study | ScoreTable, Score | None, StructurePrior]:
    """Check the arguments that say what to fit. Only a table has None for its score."""
    if isinstance(study, np.ndarray | pd.DataFrame) and study.ndim == 2:
        require_size(study.shape[1])  # Before the checks of the columns, which take p^2 steps.
    source = study if isinstance(study, ScoreTable) else as_study(study)
    require_size(len(source.variables))
    if isinstance(source, ScoreTable):
        source.refuse_score(score)
    chosen = choose_score(source, score) if isinstance(source, Study) else None
    weights = structure_prior(
        source.variables, prior, knowledge, max_parents, weigh_sizes=chosen is not None
    )
    if isinstance(source, Study):
        # No row speaks of the causes of a variable that is always set, so the prior would guess.
        weights = weights.with_roots(source.design.targets(Perfect).all(axis=0))
    return source, chosen, weights


def fit_study(
    study: Study,
    score: Score,
    prior: StructurePrior,
    method: Method,
    random_seed: Seed,
    threads: int,
    progressbar: bool = False,
) -> GraphPosterior:
    """Fit a study."""
    if method == "exact":  # Binding the score takes seconds on thousands of variables.
        require_feasible(prior.size, count_orders=prior.count_orders, threads=threads)
    bound = score.bind(study)
    graphs: GraphDistribution | None = None
    if method == "exact":
        graphs = exact_graphs(bound, prior, threads)
    elif method == "auto" and exact_seconds(bound.component(0), prior, 1) < _EXACT_SECONDS:
        with suppress(TooLargeError):  # Tens of millions of rows can pass its range of numbers.
            graphs = exact_graphs(bound, prior, threads)
    if graphs is None:
        graphs = _sample(Problem.of_score(bound, prior), method, random_seed, threads, progressbar)
    return _flagged(
        GraphPosterior(study.design, prior, graphs, score, bound, study.transform, study.covariates)
    )


def fit_table(
    table: ScoreTable,
    prior: StructurePrior,
    method: Method,
    random_seed: Seed,
    threads: int,
    progressbar: bool = False,
) -> GraphPosterior:
    """Fit a score table."""
    size, sets, orders = prior.size, sum(map(len, table.sets)), prior.count_orders
    graphs: GraphDistribution
    if method == "exact" or (
        method == "auto"
        and is_feasible(size, sets, count_orders=orders)
        and estimated_seconds(size, sets, count_orders=orders) < _EXACT_SECONDS
    ):
        graphs = table_graphs(table, prior, threads)
    else:
        graphs = _sample(Problem.of_table(table, prior), method, random_seed, threads, progressbar)
    return _flagged(GraphPosterior(Design(table.variables, {OBSERVED: ()}), prior, graphs))


def refit(
    posterior: GraphPosterior, study: Study, random_seed: Seed = None, threads: int = 1
) -> GraphPosterior:
    """Fit other rows of the same variables with a posterior's score, prior and engine."""
    if posterior.score is None or study.variables != posterior.variables:
        raise InputError(
            "The posterior was not fitted to a study of these variables, in this order."
        )
    graphs = posterior.graphs
    method = graphs.options if isinstance(graphs, SampledGraphs) else posterior.method
    return fit_study(study, posterior.score, posterior.prior, method, random_seed, threads)


def _sample(
    problem: Problem, method: Method, random_seed: Seed, threads: int, progressbar: bool
) -> SampledGraphs:
    options = method if isinstance(method, MCMC) else MCMC()
    sample = run_sampler(problem, options, random_seed, threads, progressbar)
    return SampledGraphs.of(sample, options)


def _flagged(posterior: GraphPosterior) -> GraphPosterior:
    if posterior.converged:
        return posterior
    return replace(posterior, cautions=(posterior.diagnostics.caution,))
