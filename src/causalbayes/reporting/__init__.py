"""One HTML file that explains a fit to someone who does not code."""
