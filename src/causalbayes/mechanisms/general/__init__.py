"""Linear equations with loops, hidden causes, and drift between conditions."""
