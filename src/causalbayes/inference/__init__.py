"""Entry points that join a study, a score and an engine."""
