"""Kernels of the screen model."""
