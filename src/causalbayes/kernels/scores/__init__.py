"""Kernels that score one variable given its parents."""
