"""The Sachs measurements, and simulated studies whose truth is known."""

from causalbayes.datasets.flow_cytometry import Sachs, sachs
from causalbayes.datasets.screens import SimulatedScreen, simulate_screen
from causalbayes.datasets.simulation import Simulation, random_dag, simulate

__all__ = [
    "Sachs",
    "SimulatedScreen",
    "Simulation",
    "random_dag",
    "sachs",
    "simulate",
    "simulate_screen",
]
