"""From tables and options to `Knowledge`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import causalbayes as cb
from causalbayes.cli.options import KnowledgeOptions
from causalbayes.cli.studies import read_small_table, split_names
from causalbayes.common.arguments import listing
from causalbayes.errors import FileFormatError, InputError
from causalbayes.graphs.edges import Edge
from causalbayes.study.reading.labels import spelled_as

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}


def load_knowledge(known: KnowledgeOptions, variables: Sequence[str]) -> cb.Knowledge:
    """Gather the statements of all tables and options."""
    tiers = [cb.Tier(split_names([text], variables, "--tier")) for text in known.tier or ()]
    edges: dict[str, Any] = {
        "required": [_pair(text, variables, "--require") for text in known.require or ()],
        "forbidden": [_pair(text, variables, "--forbid") for text in known.forbid or ()],
        "allowed": [],
    }
    beliefs: dict[Edge, float] = {}
    for path in known.knowledge or ():
        table = read_small_table(path)
        if {"variable", "tier"} <= set(table.columns):
            if tiers:
                raise InputError(f"{path}: tiers are given twice. Keep them in one place.")
            tiers = _tiers(table, path, variables)
        elif {"cause", "effect", "status"} <= set(table.columns):
            for row, cause, effect, status in table[["cause", "effect", "status"]].itertuples():
                edge = spelled_as(cause, variables), spelled_as(effect, variables)
                if status.casefold() in edges:
                    edges[status.casefold()].append(edge)
                    continue
                belief = _number(status, path, row, "required, forbidden, allowed or ")
                if beliefs.setdefault(edge, belief) != belief:
                    raise FileFormatError(
                        f"{path}: row {row} gives another belief in {cause!r} -> {effect!r}. "
                        "Keep one."
                    )
        else:
            raise FileFormatError(
                f"{path} has the columns {listing(table.columns)}. A table of tiers needs variable "
                "and tier, and one of edges needs cause, effect and status."
            )
    return cb.Knowledge(tiers=tiers, beliefs=beliefs, **{k: v for k, v in edges.items() if v})


def _pair(text: str, variables: Sequence[str], option: str) -> Edge:
    names = split_names([text], variables, option)
    if len(names) != 2:
        raise InputError(f"{option} {text!r} is not an edge. Write CAUSE,EFFECT.")
    return names[0], names[1]


def _tiers(table: pd.DataFrame, path: Path, variables: Sequence[str]) -> list[cb.Tier]:
    stages = [_number(text, path, row) for row, text in table["tier"].items()]
    tiers = []
    for stage, members in table.groupby(pd.Series(stages, table.index)):
        sealed = {_FLAGS.get(text.casefold()) for text in members.get("no_edges_within", [""])}
        if sealed not in ({True}, {False}):
            raise FileFormatError(
                f"{path}: no_edges_within must be 1 for all of tier {stage:g}, or 0 for all."
            )
        names = [spelled_as(name, variables) for name in members["variable"]]
        tiers.append(cb.Tier(names, edges_within=not sealed.pop()))
    return tiers


def _number(text: str, path: Path, row: int, alternatives: str = "") -> float:
    try:
        return float(text)
    except ValueError:
        raise FileFormatError(
            f"{path}: row {row} holds {text!r}. Write {alternatives}a number."
        ) from None
