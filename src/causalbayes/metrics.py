"""How close a graph or a posterior is to a reference graph."""

from causalbayes.analysis.metrics import *  # noqa: F403
from causalbayes.analysis.metrics import __all__ as __all__
