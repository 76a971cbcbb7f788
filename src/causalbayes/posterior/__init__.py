"""The posterior over graphs, and its storage."""
