"""The text that dagitty reads (Textor et al. 2016)."""

import re
from collections.abc import Mapping

from causalbayes.common.arguments import locate
from causalbayes.errors import InputError
from causalbayes.graphs.edges import Edge


def to_dagitty(
    variables: tuple[str, ...],
    covariates: tuple[str, ...],
    edges: Mapping[str, list[Edge]],
    roles: Mapping[str, str | None],
    slopes: Mapping[Edge, float],
) -> str:
    """Write edges, which are listed by their symbol. `roles` names the exposure and the outcome."""
    marks = dict.fromkeys(variables, "") | dict.fromkeys(covariates, " [adjusted]")
    for role, name in roles.items():
        if name is not None:
            marks[variables[locate(name, variables, role)]] = f" [{role}]"
    lines = [f"{_name(name)}{mark}" for name, mark in marks.items()]
    lines += [f"{_name(one)} -> {_name(name)}" for one in covariates for name in variables]
    for symbol, pairs in edges.items():
        for pair in pairs:
            size = f' [beta="{slopes[pair]:.4g}"]' if symbol == "->" and pair in slopes else ""
            lines.append(f"{_name(pair[0])} {symbol} {_name(pair[1])}{size}")
    return "\n".join([f"{'pdag' if edges['--'] else 'dag'} {{", *lines, "}", ""])


def _name(name: str) -> str:
    if re.search(r"[\x00-\x1f\x7f]|\\$", name) or name == "graph":
        raise InputError(f"dagitty cannot spell the name {name!r}. Rename that column.")
    if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        return name
    return '"' + name.replace('"', '\\"') + '"'
