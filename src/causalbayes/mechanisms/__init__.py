"""Models of how each variable arises from its causes, one in each folder."""
