"""Structural equation models in PyMC: builders, a sampler, and summaries of the draws."""

from causalbayes.models.bayesian_notears import acyclicity, notears
from causalbayes.models.comparison import Comparison, compare, compare_pair
from causalbayes.models.convergence import Diagnostics, diagnostics
from causalbayes.models.fitting import fit
from causalbayes.models.fixed_order import ordered
from causalbayes.models.generative import dag, do, pair
from causalbayes.models.graph_summaries import ChainGraphs, chain_graphs, edge_probability
from causalbayes.models.names import node_names
from causalbayes.models.pointwise import loo, with_log_likelihood
from causalbayes.models.shifts import changes
from causalbayes.models.variances import varsortability

__all__ = [
    "ChainGraphs",
    "Comparison",
    "Diagnostics",
    "acyclicity",
    "chain_graphs",
    "changes",
    "compare",
    "compare_pair",
    "dag",
    "diagnostics",
    "do",
    "edge_probability",
    "fit",
    "loo",
    "node_names",
    "notears",
    "ordered",
    "pair",
    "varsortability",
    "with_log_likelihood",
]
