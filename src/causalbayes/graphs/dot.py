"""Graphviz's DOT language."""

from collections.abc import Iterable, Mapping

from causalbayes.graphs.edges import Edge


def to_dot(variables: Iterable[str], edges: Mapping[Edge, Mapping[str, str]]) -> str:
    """Write a digraph whose edges carry the given attributes."""
    lines = [f"  {_quote(name)};" for name in variables]
    for (cause, effect), attributes in edges.items():
        style = ", ".join(f"{key}={_quote(value)}" for key, value in attributes.items())
        lines.append(f"  {_quote(cause)} -> {_quote(effect)}{f' [{style}]' if style else ''};")
    return "\n".join(["digraph {", *lines, "}", ""])


def _quote(text: str) -> str:
    # Graphviz expands backslash escapes and HTML entities even inside quotes.
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'
