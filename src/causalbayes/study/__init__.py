"""Measurements and their experimental design, checked once."""
