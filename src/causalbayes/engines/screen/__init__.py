"""Message passing for the screen model."""
