"""Edges and graphs, read from the draws of the slopes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from causalbayes.api.log_score import log_score
from causalbayes.common.arguments import check_number, listing
from causalbayes.common.display import Displayed, Summary, counted
from causalbayes.common.findings import Cautioned, Finding
from causalbayes.errors import InputError, UnavailableError
from causalbayes.graphs.edges import find_cycle
from causalbayes.graphs.equivalence import essential_given
from causalbayes.graphs.graph import Graph
from causalbayes.mechanisms.base import Score
from causalbayes.models.convergence import MAX_R_HAT, disagreement, require_agreement
from causalbayes.models.groups import group
from causalbayes.models.variances import varsortability
from causalbayes.study.interventions import Aimed, Perfect, Shift, Soft
from causalbayes.study.study import Study, Table, as_study

_ONE_SIDED = 0.9  # The lead in probability over its reverse at which the chains "keep" an arrow.
_CYCLE = Finding(
    "cyclic_graph", "A graph with a cycle has no score.", "A larger penalty removes cycles."
)


def edge_probability(
    idata: xr.DataTree, *, min_effect: float = 0.1, by_chain: bool = False
) -> xr.DataArray:
    """Return, by (cause, effect), the probability that a slope is large enough to matter.

    It reads "W_standard", so it does not depend on the units of the data.

    Parameters
    ----------
    min_effect
        The least slope that counts, in standard deviations of the effect for one of the cause.
    by_chain
        True keeps the chains apart. `notears` chains cannot be read otherwise if they disagree, or
        if they all keep a direction whose reverse fits just as well.

    Examples
    --------
    >>> import causalbayes as cb
    >>> cells = cb.datasets.sachs().data.iloc[:853, :11]
    >>> idata = cb.models.fit(cb.models.pair(cells, "raf", "mek"), random_seed=1)
    >>> cb.models.edge_probability(idata).to_numpy().tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    posterior = group(idata, "posterior", "W_standard")
    matters = abs(posterior["W_standard"]) > check_number(min_effect, "min_effect", 0)
    probability = matters.mean("draw" if by_chain else ("chain", "draw")).rename("edge_probability")
    if not by_chain and posterior.sizes["chain"] > 1:
        require_agreement(posterior)
        if arrows := _arbitrary_arrows(idata, probability):
            raise UnavailableError(
                f"{arrows} Read the chains with cb.models.chain_graphs or by_chain=True, and use "
                "cb.discover for probabilities of directions."
            )
    return probability


@dataclass(frozen=True, eq=False, repr=False)
class ChainGraphs(Cautioned, Displayed):
    """What each chain of a fit found.

    Attributes
    ----------
    edge_probability
        By (chain, cause, effect).
    graphs
        Each chain's likely edges. A two-cycle is a loop of two arrows.
    table
        By chain: its number of `edges` and `two_cycles`; its mean `h`; the share of its arrows that
        point to the larger variance (`rising`); and, if the graph is a DAG, its `log_score` and a
        `class` number that equivalent DAGs share.
    r_hat
        The largest R-hat of the slopes and scales.
    findings
        What limits the result; `cautions` gives their texts.
    """

    edge_probability: xr.DataArray
    graphs: tuple[Graph, ...]
    table: pd.DataFrame
    r_hat: float
    findings: tuple[Finding, ...]

    @property
    def caution(self) -> str:
        """Why the chains may not be pooled; empty if they may."""
        return " ".join(str(found) for found in self.findings if found != _CYCLE)

    def pooled(self) -> xr.DataArray:
        """Average `edge_probability` over the chains, unless `caution` forbids it."""
        if self.caution:
            raise InputError(f"{self.caution} Score each of its graphs on its own.")
        return self.edge_probability.mean("chain")

    @property
    def agree(self) -> bool:
        """Whether the chains describe one distribution."""
        return self.r_hat <= MAX_R_HAT

    def _summary(self) -> Summary:
        title = (
            f"{counted(len(self.graphs), 'chain')} found "
            f"{counted(len(set(self.graphs)), 'graph')}; R-hat {self.r_hat:.2f}"
        )
        lines = [
            f"Chain {chain}: {graph}"
            for chain, graph in zip(self.table.index, self.graphs, strict=True)
        ]
        return Summary(title, lines, self.cautions, self.table.reset_index())


def chain_graphs(
    idata: xr.DataTree,
    study: Study | Table,
    *,
    threshold: float = 0.5,
    min_effect: float = 0.1,
    score: Score | None = None,
) -> ChainGraphs:
    """Summarise each chain on its own, as a fit of `notears` calls for.

    Parameters
    ----------
    study
        The data on which to score each chain's graph.
    threshold
        A chain's graph holds the edges whose probability in that chain is above this.
    min_effect
        As for `edge_probability`.
    score
        As for `cb.log_score`; the default is BGe.

    Examples
    --------
    >>> import causalbayes as cb
    >>> cells = cb.datasets.sachs().data.iloc[:853][["raf", "mek"]]
    >>> model = cb.models.notears(cells, start=["raf", "mek"])
    >>> print(cb.models.chain_graphs(cb.models.fit(model, random_seed=1), cells).graphs[0])
    raf -> mek
    """
    study, posterior = as_study(study), group(idata, "posterior")
    probability = edge_probability(idata, min_effect=min_effect, by_chain=True)
    names = tuple(probability["effect"].to_numpy().tolist())
    if set(names) != set(study.variables):
        raise InputError(
            f"study has the variables {listing(study.variables)}, but the fit has "
            f"{listing(names)}. Pass the study that the model was built from."
        )
    likely = probability.to_numpy() > check_number(threshold, "threshold", 0, 1)
    graphs = tuple(Graph.from_matrices(names, matrix) for matrix in likely)
    marks = study.design.targets((Aimed, Perfect, Shift, Soft))
    targets = [np.array(study.variables)[row].tolist() for row in marks]
    dags = [graph for graph in dict.fromkeys(graphs) if graph.is_dag]
    scores = {graph: log_score(study, graph, score=score) for graph in dags}
    essentials = [graph.essential_graph(targets) for graph in dags]
    classes = dict(zip(dags, map(list(dict.fromkeys(essentials)).index, essentials), strict=True))
    two_way = likely & likely.mT
    rising = [
        varsortability(study, graph, paths=False) if one_way.any() else None
        for graph, one_way in zip(graphs, likely & ~two_way, strict=True)
    ]
    table = {
        "edges": likely.sum(axis=(1, 2)),
        "two_cycles": two_way.sum(axis=(1, 2)) // 2,
        "h": posterior["h"].mean("draw").to_numpy() if "h" in posterior else 0.0,
        "rising": pd.array(rising, dtype="Float64"),
        "log_score": pd.array([scores.get(graph) for graph in graphs], dtype="Float64"),
        "class": pd.array([classes.get(graph) for graph in graphs], dtype="Int64"),
    }
    frame = pd.DataFrame(table, posterior.indexes["chain"])
    findings = []
    if (r_hat := disagreement(posterior)) > MAX_R_HAT:
        text = "The chains disagree, and their shares are not probabilities."
        findings.append(Finding("unconverged_chains", text))
    elif text := _arbitrary_arrows(idata, probability.mean("chain")):
        findings.append(Finding("arbitrary_direction", text))
    if not all(graph.is_dag for graph in graphs):
        findings.append(_CYCLE)
    return ChainGraphs(probability, graphs, frame, r_hat, tuple(findings))


def _arbitrary_arrows(idata: xr.DataTree, probability: xr.DataArray) -> str:
    """Describe the arrows that `notears` chains keep only because they cannot reach the reverse.

    Four chains that each pick a side at random all pick the same one in one fit of eight.
    """
    record = idata.children.get("constant_data")
    if record is None or "settled" not in record or probability.dims != ("cause", "effect"):
        return ""
    chance, names = probability.to_numpy(), probability["effect"].to_numpy()
    if not np.array_equal(probability["cause"], names) or find_cycle(chance > 0.5):
        return ""
    reversible = essential_given(chance > 0.5, record["settled"].to_numpy()).T
    kept = np.argwhere(reversible & (chance - chance.T > _ONE_SIDED))
    if not len(kept):
        return ""
    return (
        f"The chains all keep {listing(f'{names[i]} -> {names[j]}' for i, j in kept)}, but a DAG "
        "with the reverse fits just as well, so their agreement is no evidence of direction."
    )
