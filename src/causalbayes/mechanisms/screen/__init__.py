"""The screen model: guides, doses, shared factors and the prior of an edge."""
