"""Graphs, their equivalence classes, and background knowledge."""
