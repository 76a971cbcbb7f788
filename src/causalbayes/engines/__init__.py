"""Algorithms that turn family scores into graphs and probabilities."""
