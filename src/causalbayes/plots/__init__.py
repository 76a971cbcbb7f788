"""Figures. Each function takes and returns Matplotlib axes, and changes no global style."""

from causalbayes.plots.decisions import effect, effects, experiments, prediction
from causalbayes.plots.heatmaps import edge_matrix, mechanism_change, responses, treatments
from causalbayes.plots.measurements import scatter
from causalbayes.plots.network import chains, graph, graphs

__all__ = [
    "chains",
    "edge_matrix",
    "effect",
    "effects",
    "experiments",
    "graph",
    "graphs",
    "mechanism_change",
    "prediction",
    "responses",
    "scatter",
    "treatments",
]
