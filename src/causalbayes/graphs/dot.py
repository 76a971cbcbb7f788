"""Graphviz's DOT language."""

import re
from collections.abc import Iterable, Mapping, Sequence

from causalbayes.graphs.digraph import Attributes, to_networkx
from causalbayes.graphs.edges import Edge

_DOT_STYLES = {
    "hidden": {"label": "hidden", "style": "dashed", "color": "grey50"},
    "covariate": {"shape": "box", "color": "grey50"},
}


def to_dot(
    variables: Sequence[str],
    edges: Mapping[Edge, Attributes],
    *,
    hidden: Mapping[Edge, Attributes] | None = None,
    covariates: Iterable[str] = (),
) -> str:
    """Write what `to_networkx` builds as DOT text."""
    graph = to_networkx(variables, edges, hidden=hidden, covariates=covariates)
    lines = []
    for name, attributes in graph.nodes(data=True):
        # Graphviz would expand the escapes and entities in such a name as it drew it.
        label = {"label": name} if {"&", "\\"} & set(name) else {}
        style = _DOT_STYLES.get(attributes.get("role"), {})
        lines.append(_statement([name], label | attributes | style))
    for cause, effect, attributes in graph.edges(data=True):
        grey = {"color": "grey50"} if "role" in graph.nodes[cause] else {}
        lines.append(_statement([cause, effect], attributes | grey))
    if any("label=" in line for line in lines[: len(graph)]):
        lines.insert(0, r'  node [label="\N"];')  # pygraphviz would leave the other nodes blank.
    return "\n".join(["digraph {", *lines, "}", ""])


def _statement(nodes: Iterable[str], attributes: Attributes) -> str:
    style = ", ".join(f"{key}={_text(str(value))}" for key, value in attributes.items())
    return f"  {' -> '.join(map(_name, nodes))}{f' [{style}]' if style else ''};"


def _name(name: str) -> str:
    # DOT cannot spell an unpaired backslash before a quote or a line's end, so it gets a space.
    name = re.sub(r'(?<!\\)((?:\\\\)*\\)(?=["\n]|\Z)', r"\1 ", name)
    return '"' + name.replace('"', '\\"') + '"'


def _text(text: str) -> str:
    return _name(text.replace("\\", "\\\\").replace("&", "&amp;"))
