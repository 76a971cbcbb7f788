"""The command line: options in, one call of the API, and text or files out."""

from causalbayes.cli.app import main

__all__ = ["main"]
