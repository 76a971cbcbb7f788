"""Questions asked of a fitted posterior."""
