"""The T-cell signalling data of Sachs, Perez, Pe'er, Lauffenburger and Nolan (2005)."""

from dataclasses import dataclass
from importlib.resources import files

import numpy as np
import pandas as pd

from causalbayes.common.display import Displayed, Summary
from causalbayes.graphs.graph import Graph

_MOLECULES = ("raf", "mek", "plc", "pip2", "pip3", "erk", "akt", "pka", "pkc", "p38", "jnk")

# The file holds the conditions as consecutive blocks: name, cells, target, reagent.
_CONDITIONS = (
    ("cd3_cd28", 853, None, None),
    ("cd3_cd28+icam2", 902, None, None),
    ("cd3_cd28+aktinhib", 911, "akt", "inhibitor"),
    ("cd3_cd28+g0076", 723, "pkc", "inhibitor"),
    ("cd3_cd28+psitect", 810, "pip2", "inhibitor"),
    ("cd3_cd28+u0126", 799, "mek", "inhibitor"),
    ("cd3_cd28+ly", 848, "pip3", "inhibitor"),
    ("pma", 913, "pkc", "activator"),
    ("b2camp", 707, "pka", "activator"),
)

# Each published graph, as the children of each molecule.
_REFERENCES = {
    "cmu20": {
        "raf": "mek", "mek": "erk", "erk": "akt", "plc": "pip2 pkc", "pip2": "pkc",
        "pip3": "plc pip2 akt", "pka": "raf mek erk akt p38 jnk", "pkc": "raf mek pka p38 jnk",
    },
    "consensus18": {
        "raf": "mek", "mek": "erk", "plc": "pip2 pkc", "pip2": "pkc", "pip3": "plc pip2 akt",
        "pka": "raf mek erk akt p38 jnk", "pkc": "raf mek p38 jnk",
    },
    "sachs_reconstructed17": {
        "raf": "mek", "mek": "erk", "erk": "akt", "plc": "pip2 pip3", "pip3": "pip2",
        "pka": "raf mek erk akt p38 jnk", "pkc": "raf mek pka p38 jnk",
    },
    "eaton_murphy2007": {
        "mek": "raf", "erk": "akt pka", "plc": "pip2 pip3 pkc", "pip2": "pip3", "jnk": "p38",
        "pka": "mek akt pkc jnk", "pkc": "mek p38 jnk",
    },
    "mooij_heskes2013": {
        "mek": "raf erk", "pip2": "plc", "pip3": "pip2", "akt": "erk",
        "pka": "mek akt p38 jnk", "pkc": "raf mek plc pip2 akt pka p38 jnk",
    },
}  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Sachs(Displayed):
    """Eleven signalling molecules in 7,466 single cells, under nine conditions.

    Attributes
    ----------
    data
        log(intensity + 10) of each molecule, and the column "condition".
    raw
        The same table with the intensities as measured.
    targets
        The molecule at which each of the seven reagents is aimed, by condition.
    kinds
        "inhibitor" or "activator", by condition.
    references
        Published graphs: "cmu20" and "consensus18" summarise the literature;
        "sachs_reconstructed17", "eaton_murphy2007" and "mooij_heskes2013" were estimated from
        these cells.
    """

    data: pd.DataFrame
    raw: pd.DataFrame
    targets: dict[str, str]
    kinds: dict[str, str]
    references: dict[str, Graph]

    def _summary(self) -> Summary:
        table = pd.DataFrame(_CONDITIONS, columns=["condition", "cells", "target", "kind"])
        lines = [f"Molecules: {', '.join(_MOLECULES)}", f"References: {', '.join(_REFERENCES)}"]
        return Summary("Sachs et al. (2005), Science 308:523", lines, table=table.fillna(""))


def sachs() -> Sachs:
    """Load the flow cytometry data of Sachs et al. (2005). Nothing is downloaded.

    Examples
    --------
    >>> import causalbayes as cb
    >>> sachs = cb.datasets.sachs()
    >>> sachs.data.shape, sachs.targets["cd3_cd28+u0126"]
    ((7466, 12), 'mek')
    """
    with files("causalbayes_data").joinpath("sachs", "measurements.csv").open("rb") as file:
        intensities = pd.read_csv(file, header=0, names=_MOLECULES)
    names, cells, _, _ = zip(*_CONDITIONS, strict=True)
    condition = np.repeat(names, cells)
    return Sachs(
        data=pd.DataFrame(np.log(intensities + 10)).assign(condition=condition),
        raw=intensities.assign(condition=condition),
        targets={name: target for name, _, target, _ in _CONDITIONS if target},
        kinds={name: kind for name, _, _, kind in _CONDITIONS if kind},
        references={name: _graph(children) for name, children in _REFERENCES.items()},
    )


def _graph(children: dict[str, str]) -> Graph:
    edges = [(cause, effect) for cause, effects in children.items() for effect in effects.split()]
    return Graph.from_edges(edges, _MOLECULES)
