"""The sampler and the order search."""
