"""The posterior over DAGs, and over what each treatment did."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from causalbayes.common.arguments import check_count, check_number
from causalbayes.common.arrays import Bools, Floats, Seed, edge_array
from causalbayes.common.display import Displayed, Summary, counted
from causalbayes.common.files import FilePath
from causalbayes.common.resources import require_memory
from causalbayes.engines.base import GraphDistribution, draw_rows
from causalbayes.engines.exact.normaliser import log_prior_total
from causalbayes.engines.mcmc.diagnostics import Diagnostics
from causalbayes.engines.mcmc.result import SampledGraphs
from causalbayes.errors import UnavailableError
from causalbayes.graphs.dot import to_dot
from causalbayes.graphs.equivalence import essential_given, fixed_directions
from causalbayes.graphs.graph import Graph
from causalbayes.kernels.ancestors import count_ancestors
from causalbayes.mechanisms.base import STATES, BoundScore
from causalbayes.mechanisms.choice import Score
from causalbayes.mechanisms.prior import StructurePrior
from causalbayes.posterior.summaries import edge_table, one_row_a_pair, summary_matrix
from causalbayes.posterior.treatments import state_posterior, treatment_table
from causalbayes.study.design import Design
from causalbayes.study.transforms import Transform

if TYPE_CHECKING:
    import networkx as nx

# Identifiability is judged on this many DAGs, or on as many as fill this many matrix cells.
_CLASS_DRAWS, _CLASS_CELLS = 1000, 50_000_000


@dataclass(frozen=True, eq=False, repr=False)
class GraphPosterior(Displayed):
    """The result of `discover`. It holds statistics and results.

    Attributes
    ----------
    design, transform, covariates
        As in the study.
    score, bound
        The score's options, and the score with the study's statistics. None for a `ScoreTable`.
        A loaded `BDeu` fit has no `bound`, as its statistics would give away the rows.
    prior
        The graph prior, with the knowledge.
    graphs
        The engine's answer.
    cautions
        The ways in which the data disagreed with the assumptions.

    Examples
    --------
    >>> import causalbayes as cb
    >>> pair = cb.Graph.from_edges([("x", "y")])
    >>> sim = cb.datasets.simulate(pair, interventions={"drug": cb.Shift("y")}, random_seed=1)
    >>> post = cb.discover(sim.study())
    >>> print(post.best_graph())
    x -> y
    """

    design: Design
    prior: StructurePrior
    graphs: GraphDistribution
    score: Score | None = None
    bound: BoundScore | None = None
    transform: Transform = None
    covariates: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the nodes."""
        return self.design.variables

    @property
    def method(self) -> str:
        """The engine that ran: "exact" or "mcmc"."""
        return self.graphs.method

    @property
    def converged(self) -> bool:
        """False if the sampler stopped before its chains agreed. An exact fit has no chains."""
        return not isinstance(self.graphs, SampledGraphs) or self.graphs.converged

    @property
    def diagnostics(self) -> Diagnostics:
        """The Monte Carlo error of each edge, and other signs of whether the chains agree."""
        if not isinstance(self.graphs, SampledGraphs):
            raise UnavailableError(
                'An exact fit has no chains, and no Monte Carlo error. Fit with method="mcmc" to '
                "sample."
            )
        return Diagnostics(self.variables, self.graphs)

    @property
    def edge_probability(self) -> xr.DataArray:
        """The probability of each arrow, by (cause, effect)."""
        return edge_array(self.graphs.edge_probability.copy(), self.variables, "edge_probability")

    @cached_property
    def log_evidence(self) -> float:
        """The log marginal likelihood over all DAGs; for a table, its log total weight."""
        if self.graphs.log_total is None:
            raise UnavailableError(
                'log_evidence needs the exact engine. Fit with method="exact", on fewer variables '
                "if need be."
            )
        return self.graphs.log_total - (0.0 if self.score is None else log_prior_total(self.prior))

    @property
    def mechanism_states(self) -> xr.DataArray:
        """P(unchanged, shifted, soft or perfect), by (condition, variable, state)."""
        labels = {"condition": self.design.conditions, "variable": self.variables, "state": STATES}
        coords = {dim: list(names) for dim, names in labels.items()}
        return xr.DataArray(self._states.copy(), coords, name="mechanism_states")

    @property
    def mechanism_change(self) -> xr.DataArray:
        """The probability that a variable's equation differs from the controls' in a condition."""
        unchanged = self.mechanism_states.sel(state="unchanged", drop=True)
        return (1 - unchanged).rename("mechanism_change")

    def treatments(self, threshold: float = 0.5) -> pd.DataFrame:
        """Tabulate what each treatment did.

        A row gives the probability of no_effect, shift, soft and perfect on one target, and in
        also_changed the other variables that changed with a probability above `threshold`. A
        treatment with no declared target is listed with its likeliest one.
        """
        return treatment_table(self.design, self._states, _probability(threshold))

    def edges(self, threshold: float = 0.05) -> pd.DataFrame:
        """Tabulate the arrows with at least this probability, the likeliest first.

        `reverse` is the probability of the opposite arrow, and `adjacency` that of either. Where
        `identifiable` is False, more rows from this design would not settle the direction. A
        sampled fit adds the columns of its `diagnostics`, and whether the run `converged`.
        """
        probability = self.graphs.edge_probability
        table = edge_table(self.variables, probability, self._identifiable, _probability(threshold))
        return self.diagnostics.beside(table) if isinstance(self.graphs, SampledGraphs) else table

    def sample_graphs(self, draws: int = 1000, *, random_seed: Seed = None) -> xr.DataArray:
        """Draw DAGs, as Booleans by (draw, cause, effect).

        An exact fit gives independent draws. A sampled fit picks at random among its chains' draws,
        and repeats none until it has used them all.
        """
        rows = self.graphs.draw(self._affordable(draws), np.random.default_rng(random_seed))
        return edge_array(self.graphs.families.matrices(rows), self.variables, "graph")

    def ancestor_probability(self, draws: int = 4000, *, random_seed: Seed = 0) -> xr.DataArray:
        """Estimate, from draws, the probability of a directed path from cause to effect."""
        rows = draw_rows(self.graphs, draws, random_seed)
        share = count_ancestors(self.graphs.families.sets, rows) / draws
        return edge_array(share, self.variables, "ancestor_probability")

    def best_dag(self) -> Graph:
        """Return the DAG of greatest weight; one of them, where equivalent DAGs tie."""
        return Graph(self.variables, self._best)

    def best_graph(self) -> Graph:
        """Return the best DAG's essential graph, given the changes that the data support."""
        return Graph(self.variables, essential_given(self._best, self._fixed))

    def summary_graph(self, threshold: float = 0.5) -> Graph:
        """Join the pairs that are adjacent with more than this probability.

        An edge is directed if it is identifiable and one direction holds 80% of the pair's
        probability. The arrows never form a cycle: the weakest of one stays undirected.
        """
        matrix = summary_matrix(
            self.graphs.edge_probability, self._identifiable, _probability(threshold)
        )
        return Graph(self.variables, matrix)

    def to_networkx(self, threshold: float = 0.05) -> nx.DiGraph:
        """Export the arrows of `edges`, with its other columns as attributes."""
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_nodes_from(self.variables)
        for edge in self.edges(threshold).to_dict("records"):
            graph.add_edge(edge.pop("cause"), edge.pop("effect"), **edge)
        return graph

    def to_dot(self, threshold: float = 0.05) -> str:
        """Export the arrows of `edges` to Graphviz; those that are not identifiable are dashed."""
        styles = {
            (edge.cause, edge.effect): {
                "label": f"{edge.probability:.2f}",
                "penwidth": f"{0.5 + 2.5 * edge.probability:.2f}",
                "style": "solid" if edge.identifiable else "dashed",
            }
            for edge in self.edges(threshold).itertuples()
        }
        return to_dot(self.variables, styles)

    def to_datatree(self, draws: int = 1000, *, random_seed: Seed = None) -> xr.DataTree:
        """Return draws for ArviZ: "edge" by (chain, draw, cause, effect), and "edge_count".

        A sampled fit gives at most this many in all, evenly spaced along each of its chains.
        """
        if isinstance(self.graphs, SampledGraphs):
            chains = map(self.graphs.families.matrices, self.graphs.spaced(self._affordable(draws)))
            parts = [edge_array(chain, self.variables, "graph") for chain in chains]
        else:
            parts = [self.sample_graphs(draws, random_seed=random_seed)]
        edge = xr.concat(parts, "chain").astype(np.int8)
        edge = edge.assign_coords({dim: np.arange(edge.sizes[dim]) for dim in ("chain", "draw")})
        posterior = xr.Dataset({"edge": edge, "edge_count": edge.sum(["cause", "effect"])})
        return xr.DataTree.from_dict({"posterior": posterior})

    def save(self, path: FilePath) -> None:
        """Write a netCDF file for `load`. If writing fails, an earlier file stays whole."""
        from causalbayes.posterior.storage import save

        save(self, path)

    def _affordable(self, draws: int) -> int:
        count, size = check_count(draws, "draws"), len(self.variables)
        require_memory(count * size * (3 * size + 24), f"Drawing {count:,} graphs", "Draw fewer.")
        return count

    @cached_property
    def _states(self) -> Floats:
        if self.bound is None:
            raise UnavailableError(
                "A ScoreTable says nothing of conditions or mechanisms. Fit a Study instead."
            )
        return state_posterior(self.bound, self.graphs.families)

    @cached_property
    def _best(self) -> Bools:
        return self.graphs.best()

    @cached_property
    def _fixed(self) -> Bools:
        """The arrows that knowledge or a probable change of mechanism tells from their reverse."""
        changed = None
        if not self.design.is_control.all():  # Any change; and a change beyond a shift.
            at_most = self._states.cumsum(axis=2)
            changed = np.vstack([at_most[:, :, 0], at_most[:, :, 1]]) < 0.5
        return fixed_directions(len(self.variables), changed, self.prior.constraints)

    @cached_property
    def _identifiable(self) -> Bools:
        """The pairs that are directed in the essential graphs of most DAGs that join them."""
        draws = min(_CLASS_DRAWS, max(_CLASS_CELLS // len(self.variables) ** 2, 10))
        classes = essential_given(self.sample_graphs(draws, random_seed=0).to_numpy(), self._fixed)
        both = (classes & classes.transpose(0, 2, 1)).sum(axis=0)
        either = classes.sum(axis=0)
        return np.asarray(self._fixed | self._fixed.T | (either + either.T > 3 * both))

    def _summary(self) -> Summary:
        title = f"Posterior over DAGs on {counted(len(self.variables), 'variable')} ({self.method})"
        pairs = one_row_a_pair(self.edges())
        likely = pairs[pairs["adjacency"] > 0.5]
        lines = [
            f"{self.graphs.edge_probability.sum():.1f} edges expected; "
            f"{len(likely)} likely, of which {(~likely['identifiable']).sum()} have a direction "
            "that this design cannot identify"
        ]
        if isinstance(self.graphs, SampledGraphs):
            lines.append(self.diagnostics.verdict)
            pairs = pairs.drop(columns=["r_hat", "ess", "gap", "converged"])
        return Summary(title, lines, self.cautions, pairs[pairs["adjacency"] >= 0.2])


def _probability(threshold: float) -> float:
    return check_number(threshold, "threshold", 0, 1, closed=True)
