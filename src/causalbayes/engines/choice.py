"""Choosing a DAG engine, and running it."""

from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from causalbayes.common.arrays import Seed
from causalbayes.engines.base import GraphDistribution
from causalbayes.engines.exact.listing import exact_seconds
from causalbayes.engines.exact.result import ExactGraphs
from causalbayes.engines.exact.run import exact_graphs
from causalbayes.engines.mcmc.options import MCMC
from causalbayes.engines.mcmc.problem import Problem
from causalbayes.engines.mcmc.result import SampledGraphs
from causalbayes.engines.mcmc.run import run_sampler
from causalbayes.errors import TooLargeError
from causalbayes.mechanisms.base import BoundScore
from causalbayes.mechanisms.prior import StructurePrior

ENGINES: dict[str, type[GraphDistribution]] = {"exact": ExactGraphs, "mcmc": SampledGraphs}

# "auto" sums exactly below this estimate. It is for one thread, so every machine chooses alike.
_EXACT_SECONDS = 30.0

type Method = str | MCMC


class Running(NamedTuple):
    """How to run an engine. Only the seed changes the answer."""

    random_seed: Seed
    threads: int = 1
    executor: Executor | None = None
    progressbar: bool = False


def run_engine(
    score: BoundScore, prior: StructurePrior, method: Method, running: Running
) -> GraphDistribution:
    """Sum over DAGs or sample them, as `discover` describes."""
    random_seed, threads, executor, progressbar = running
    if method == "exact":
        return exact_graphs(score, prior, threads)
    if method == "auto" and exact_seconds(score.component(0), prior, 1) < _EXACT_SECONDS:
        with suppress(TooLargeError):  # Tens of millions of rows can pass its range of numbers.
            return exact_graphs(score, prior, threads)
    options = method if isinstance(method, MCMC) else MCMC()
    options = replace(options, executor=options.executor or executor)
    sample = run_sampler(Problem.of_score(score, prior), options, random_seed, threads, progressbar)
    return SampledGraphs.of(sample, options)
