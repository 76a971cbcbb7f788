"""Figures. Each function takes and returns Matplotlib axes, and changes no global style."""

from causalbayes.plots.network import graph, graphs

__all__ = ["graph", "graphs"]
