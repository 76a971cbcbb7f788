"""Searching and sampling the structures of the general model."""
