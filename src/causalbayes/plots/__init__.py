"""Figures. Each function takes and returns Matplotlib axes, and changes no global style."""

from causalbayes.plots.decisions import effect, effects, experiments, prediction
from causalbayes.plots.doses import dose_response
from causalbayes.plots.heatmaps import edge_matrix, mechanism_change, responses, treatments
from causalbayes.plots.measurements import scatter
from causalbayes.plots.network import chains, graph, graphs
from causalbayes.plots.screens import guides, neighbourhood, regulators, response_map

__all__ = [
    "chains",
    "dose_response",
    "edge_matrix",
    "effect",
    "effects",
    "experiments",
    "graph",
    "graphs",
    "guides",
    "mechanism_change",
    "neighbourhood",
    "prediction",
    "regulators",
    "response_map",
    "responses",
    "scatter",
    "treatments",
]
