"""Greedy interventional equivalence search (Hauser and Buehlmann 2012)."""
