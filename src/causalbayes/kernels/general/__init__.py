"""The general model: graphs with loops and hidden causes, their evidence, and a sampler."""
