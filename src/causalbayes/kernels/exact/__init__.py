"""Sums and maxima over all DAGs, by dynamic programming over subsets of the variables."""
