"""The Sachs measurements, and simulated studies whose truth is known."""

from causalbayes.datasets.flow_cytometry import Sachs, sachs
from causalbayes.datasets.simulation import Simulation, random_dag, simulate

__all__ = ["Sachs", "Simulation", "random_dag", "sachs", "simulate"]
