"""Family scores that were computed elsewhere."""
