"""The model of a graph with loops or hidden causes, in which each row is an equilibrium.

The hidden causes are integrated out. A loop adds the Jacobian, n log |det(I - W)|.
"""

from dataclasses import dataclass

import networkx as nx
import numpy as np
import pymc as pm
import pytensor.tensor as pt

from causalbayes.graphs.graph import Graph
from causalbayes.models import ops, parts
from causalbayes.models.blueprint import Blueprint, build
from causalbayes.models.ops import Tensor
from causalbayes.models.parts import Data
from causalbayes.models.states import MechanismStates
from causalbayes.models.system import Arrays, System

_LOADING_SCALE = 2.5  # In units of the variable's own noise.


def equilibrium_model(system: System, graph: Graph, states: MechanismStates) -> pm.Model:
    """Build it, with one hidden cause for each largest group whose pairs are all bidirected."""
    cliques = nx.find_cliques(nx.from_numpy_array(graph.bidirected))
    groups = sorted(sorted(clique) for clique in cliques if len(clique) > 1)
    arrays = system.arrays() | parts.structural_arrays(system) | parts.jacobian_arrays(system)
    arrays |= parts.whitening_arrays(system, arrays["slope_scale"])
    arrays["size"] = np.array([len(system.variables)])
    coords = system.coords()
    if groups:
        arrays |= _hidden_arrays(system, groups, states)
        coords["hidden"] = [", ".join(system.variables[j] for j in group) for group in groups]
        coords["loading_id"] = np.arange(len(arrays["loading_scale"]))

    def with_record(data: Data) -> None:
        define(data)
        pm.modelcontext(None).register_data_var(pt.constant(1, name="has_jacobian"))

    define = _Equilibrium(len(groups))
    return build(system, Blueprint(define, arrays, coords, target_accept=0.9), with_record)


@dataclass(frozen=True)
class _Equilibrium:
    hidden: int

    def __call__(self, data: Data) -> None:
        sigma, slopes = parts.noise_scales(data), parts.whitened_slopes(data)
        if self.hidden:
            # The rows fix the total noise far better than its parts, so that is what is sampled.
            free = pm.Normal("loading_relative", 0.0, data["loading_scale"], dims="loading_id")
            padded, relative = pt.concatenate([free, np.zeros(1)]), []
            for number in range(self.hidden):
                signed, folded = padded[data["loading_of"][number]], data["folded"][number]
                relative.append(signed + folded * (pt.abs(signed) - signed))
            sigma = sigma / pt.sqrt(1 + sum(loadings**2 for loadings in relative))
        levels = parts.free_levels(data)[data["intercept_of"]]
        parts.report(data, slopes, levels, sigma)
        parts.structural_likelihood(data, slopes, levels, sigma)
        edges = slopes, data["cause"], data["effect"], data["size"]
        pm.Potential("jacobian", ops.log_jacobian(*edges, data["regimes"], data["regime_rows"]))
        if self.hidden:
            _hidden_causes(data, slopes, levels, sigma, relative)


def _hidden_arrays(system: System, groups: list[list[int]], states: MechanismStates) -> Arrays:
    """Give each equation a loading on each of its variable's hidden causes, unless it is set."""
    terms, size = system.equations, len(system.variables)
    affected = np.array([np.isin(np.arange(size), group) for group in groups]).T
    loaded = np.zeros((len(terms.equation_labels), len(groups)), dtype=bool)
    loaded[terms.equation_of] = affected & ~states.perfect[:, :, None]
    keys, folded = np.arange(loaded.size).reshape(loaded.shape), np.zeros(loaded.shape)
    for number, (first, *others) in enumerate(groups):
        # Rows fix only the product of two loadings. One parameter spares the sampler that ridge.
        if len(others) == 1:
            keys[first, number], folded[first, number] = keys[others[0], number], 1.0
    distinct = np.unique(keys[loaded])
    table, starts = system.stacked(compress=True)
    return {
        # One past the last loading stands for zero.
        "loading_of": np.where(loaded, np.searchsorted(distinct, keys), len(distinct)).T,
        "folded": folded.T,
        "loading_scale": np.full(len(distinct), _LOADING_SCALE),
        "first_child": affected.T * (affected.T.cumsum(axis=1) == 1.0) * 1.0,
        "products": np.array([block.T @ block for block in np.split(table, starts[1:-1])]),
        "cause_column": np.eye(table.shape[1])[terms.cause],
        "effect_column": np.eye(size, table.shape[1]),
        "one_column": np.eye(table.shape[1])[-1],
        "term_effects": np.eye(size)[:, terms.effect],
    }


def _hidden_causes(
    data: Data, slopes: Tensor, levels: Tensor, sigma: Tensor, relative: list[Tensor]
) -> None:
    """Add what the loadings add to the density of independent noise, and report them.

    Each cause is an update of rank one (Sherman and Morrison). All is by (condition, variable).
    """
    sigma, density, reported = sigma[data["noise_of"]], 0.0, []
    updates: list[tuple[Tensor, Tensor]] = []
    for number, by_equation in enumerate(relative):
        solved = loadings = by_equation[data["noise_of"]]
        for earlier, pivot in updates:
            solved = solved - earlier * ((earlier * loadings).sum(axis=1) / pivot)[:, None]
        pivot = 1 + (solved * loadings).sum(axis=1)
        updates.append((solved, pivot))
        # The residuals' weighted sum, as a combination of the table's columns.
        weights = solved / sigma
        by_term = (weights @ data["term_effects"]) * slopes * data["active"]
        constant = (by_term * data["cause_anchors"]).sum(axis=1)
        constant -= (weights * (data["effect_anchors"] + levels)).sum(axis=1)
        sums = weights @ data["effect_column"] - by_term @ data["cause_column"]
        sums += constant[:, None] * data["one_column"]
        squares = ((data["products"] * sums[:, None]).sum(axis=2) * sums).sum(axis=1)
        density += (squares / pivot - data["counts"] * pt.log(pivot)).sum() / 2
        # A hidden cause and its negative are one model, so the report fixes the sign.
        is_negative = (loadings * data["first_child"][number]).sum() < 0
        reported.append(loadings * sigma * data["unit"] * (1 - 2 * is_negative))
    pm.Potential("hidden_causes", density)
    dims = "condition", "hidden", "effect"
    pm.Deterministic("condition_loading", pt.stack(reported, axis=1), dims=dims)
