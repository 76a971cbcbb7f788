"""Weighing rival descriptions of what the treatments did."""
