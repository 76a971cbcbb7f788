"""Summing over all DAGs."""
