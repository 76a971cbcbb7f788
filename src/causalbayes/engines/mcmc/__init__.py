"""Sampling DAGs: chains that run in rounds, with a new plan of moves for each round."""
