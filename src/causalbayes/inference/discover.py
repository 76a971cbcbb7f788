"""From a study to the posterior over DAGs."""

import warnings
from dataclasses import replace
from typing import Literal

from causalbayes.common.arguments import check_choice
from causalbayes.common.arrays import Seed
from causalbayes.common.resources import thread_count
from causalbayes.errors import ModelWarning
from causalbayes.graphs.knowledge import Knowledge
from causalbayes.inference.cautions import find_cautions
from causalbayes.inference.fitting import METHODS, fit_study, fit_table
from causalbayes.posterior.posterior import GraphPosterior
from causalbayes.scores.choice import Score, choose_score
from causalbayes.scores.prior import Prior, structure_prior
from causalbayes.scores.table import ScoreTable
from causalbayes.study.study import Study, Table, as_study


def discover(
    study: Study | Table | ScoreTable,
    *,
    score: Score | None = None,
    knowledge: Knowledge | None = None,
    prior: Prior = "sparse",
    max_parents: int | None = None,
    method: Literal["auto", "exact", "mcmc"] = "auto",
    random_seed: Seed = None,
    threads: int | None = None,
) -> GraphPosterior:
    """Infer which variable drives which, and what each treatment did.

    Where the data disagree with an assumption, a `ModelWarning` says so, and the result keeps the
    text in `cautions`.

    Parameters
    ----------
    study
        A `Study`; a DataFrame or 2-D array of observations; or a `ScoreTable`.
    score
        The default is ``BGe()``.
    knowledge
        Required, forbidden and likely edges.
    prior
        The weight of a parent set of size k: 4^-k / C(p - 1, k) for "sparse" (`Sparse` sets the
        ratio), 1 / C(p - 1, k) for "fair", and 1 for "uniform". "order" is "fair" with each DAG
        counted once for each of its topological orders, so equivalent DAGs do not tie. A
        `ScoreTable` brings its own weights, and there only "order" makes a difference.
    max_parents
        A cap on each variable's parents. One below the truth reverses arrows, so there is none
        by default.
    method
        "exact" sums over all DAGs, and "mcmc" samples them. "auto" chooses by cost.
    random_seed
        For the sampler. The exact engine draws nothing.
    threads
        The default is one for each core.

    Examples
    --------
    >>> import causalbayes as cb
    >>> sim = cb.datasets.simulate(5, interventions=5, random_seed=1)
    >>> post = cb.discover(sim.study())
    >>> post.best_graph() == sim.graph
    True
    """
    check_choice(method, METHODS, "method")
    workers = thread_count(threads)
    if isinstance(study, ScoreTable):
        study.refuse_score(score)
        weights = structure_prior(study.variables, prior, knowledge, max_parents, weigh_sizes=False)
        checked, posterior = None, fit_table(study, weights, method, random_seed, workers)
    else:
        checked = as_study(study)
        weights = structure_prior(checked.variables, prior, knowledge, max_parents)
        chosen = choose_score(checked, score)
        posterior = fit_study(checked, chosen, weights, method, random_seed, workers)
    cautions = tuple(find_cautions(posterior, checked))
    for caution in cautions:
        warnings.warn(caution, ModelWarning, stacklevel=2)
    return replace(posterior, cautions=posterior.cautions + cautions)
