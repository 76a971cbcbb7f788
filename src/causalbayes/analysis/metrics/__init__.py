"""How close a graph or a posterior is to a reference graph."""

from causalbayes.analysis.metrics.comparison import compare, compare_edges
from causalbayes.analysis.metrics.counts import expected_counts, expected_shd, precision_recall, shd
from causalbayes.analysis.metrics.distances import aid, sid
from causalbayes.analysis.metrics.ranking import aupr, auroc

__all__ = [
    "aid",
    "aupr",
    "auroc",
    "compare",
    "compare_edges",
    "expected_counts",
    "expected_shd",
    "precision_recall",
    "shd",
    "sid",
]
