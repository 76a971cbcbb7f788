"""The calls that fit: each checks its arguments, and joins a model to an engine."""
