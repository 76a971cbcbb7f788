"""Greedy interventional equivalence search."""
