"""Perturbation screens: their cells, their guides and the shifts that they caused."""
