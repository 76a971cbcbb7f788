"""The real data sets of the scoreboard, and what is known of their graphs.

A loader says only what the source says of the experiment: which columns were measured, and what
each condition was aimed at. It chooses no scale, covariate or kind of intervention.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

import causalbayes as cb


@dataclass(frozen=True, eq=False)
class Experiment:
    """A table with a column "condition", and the list of targets of each treated condition."""

    table: pd.DataFrame
    targets: dict = field(default_factory=dict)

    @property
    def values(self):
        return self.table.drop(columns="condition")

    @property
    def is_control(self):
        return ~self.table["condition"].isin(list(self.targets))

    def study(self):
        return cb.Study(self.table, "condition", self.targets)

    def subset(self, rows):
        table = self.table[rows]
        kept = set(table["condition"])
        return Experiment(table, {c: aims for c, aims in self.targets.items() if c in kept})

    def halves(self):
        """Deal out the controls row by row, and the treatments target by target."""
        condition = self.table["condition"]
        groups = {c: c if cb.Unknown() in aims else str(aims) for c, aims in self.targets.items()}
        turn = {group: k for k, group in enumerate(sorted(set(groups.values())))}
        shuffled = np.random.default_rng(0).permutation(len(condition))
        side = np.where(self.is_control, shuffled, condition.map(groups).map(turn)) % 2
        return self.subset(side == 0), self.subset(side == 1)


@dataclass(frozen=True)
class DataSet:
    """Experiments with their references, and two parts to compare; either may be empty.

    A reference is a table by (cause, effect): 1 where an arrow is right, 0 where it is wrong, and
    NaN where nobody knows. `is_graph` is False if 1 means only that the arrow is possible.
    """

    judged: list
    halves: tuple
    is_graph: bool = True


def read(folder, drop=()):
    treated = pd.read_csv(folder / "conditions.csv").query("kind != 'none'")
    table = pd.read_csv(min(folder.glob("data.csv*"), default=folder / "data.csv"))
    table = table.drop(columns=list(drop))
    targets = {
        condition: list(dict.fromkeys(aim if aim in table else cb.Unknown() for aim in aims))
        for condition, aims in treated.groupby("condition")["target"]
    }
    return Experiment(table, targets)


def graph_reference(experiment, edges):
    names, edges = experiment.values.columns, set(edges)
    return pd.DataFrame([[float((a, b) in edges) for b in names] for a in names], names, names)


def read_edges(folder):
    edges = pd.read_csv(folder / "reference_edges.csv")
    return list(zip(edges["source"], edges["target"], strict=True))


def light_tunnel(root):
    whole = read(root / "light_tunnel")
    reference = graph_reference(whole, read_edges(root / "light_tunnel"))
    return DataSet([(whole, reference)], whole.halves())


def light_tunnel_without_red(root):
    whole = read(root / "light_tunnel")
    kept = whole.subset(~whole.table["condition"].map(lambda c: whole.targets.get(c) == ["red"]))
    hidden = Experiment(kept.table.drop(columns="red"), kept.targets)
    return DataSet([(hidden, graph_reference(hidden, read_edges(root / "light_tunnel")))], ())


def sachs_reference(experiment):
    graph = cb.datasets.sachs().references["sachs_reconstructed17"]
    return graph_reference(experiment, graph.directed_edges)


def sachs(root):
    shipped, raw = cb.datasets.sachs(), read(root / "sachs14")
    usual = Experiment(shipped.data, {name: [aim] for name, aim in shipped.targets.items()})
    # The scale on which the package ships the usual conditions.
    logs = np.log(raw.values + 10).assign(condition=raw.table["condition"])
    icam = Experiment(logs, raw.targets).subset(logs["condition"].str.contains("icam2"))
    return DataSet([(usual, sachs_reference(usual))], (usual, icam))


def sachs_discrete(root):
    table = pd.read_csv(root / "sachs" / "discrete_interventional.txt", sep=r"\s+")
    table = table.rename(columns=str.lower).rename(columns={"plcg": "plc"})
    condition = np.array(["control", *table.columns])[table.pop("int")]
    targets = {name: [name] for name in table if name in condition}
    whole = Experiment(table.astype("category").assign(condition=condition), targets)
    return DataSet([(whole, sachs_reference(whole))], whole.halves())


def without_reference(name, drop, root):
    return DataSet([], read(root / name, drop).halves())


def korkut_melanoma(root):
    # The columns that the drugs are said to aim at hold doses, not measurements.
    doses = pd.read_csv(root / "korkut_melanoma" / "doses.csv").columns.drop("condition")
    return without_reference("korkut_melanoma", doses, root)


def with_tiers(name, root):
    whole, tiers = read(root / name), pd.read_csv(root / name / "tiers.csv", index_col="variable")
    names = whole.values.columns
    tier, unlinked = tiers.reindex(names)[["tier", "no_edges_within"]].to_numpy(float).T
    later = tier - tier[:, None]
    wrong = (later < 0) | ((later == 0) & (unlinked == 1))
    reference = pd.DataFrame(np.select([later > 0, wrong], [1, 0], np.nan), names, names)
    return DataSet([(whole, reference)], whole.halves(), is_graph=False)


def tuebingen_pairs(root):
    table = read(root / "tuebingen_pairs").table
    edges = pd.read_csv(root / "tuebingen_pairs" / "reference_edges.csv")
    pairs = [Experiment(table[table["pair"] == k].drop(columns="pair")) for k in edges["pair"]]
    arrows = zip(pairs, read_edges(root / "tuebingen_pairs"), strict=True)
    return DataSet([(pair, graph_reference(pair, [arrow])) for pair, arrow in arrows], ())


_BOOKKEEPING = ("guide", "replicate", "total_counts")
_TIERED = ("airfoil-self-noise", "auto-mpg", "abalone", "adult", "pima", "student")
LOADERS = {
    "light_tunnel": light_tunnel,
    "light_tunnel_without_red": light_tunnel_without_red,
    "sachs": sachs,
    "sachs_discrete": sachs_discrete,
    "sahin_erbb": partial(without_reference, "sahin_erbb", ()),
    "dixit24": partial(without_reference, "dixit24", ()),
    "frangieh61_coculture": partial(without_reference, "frangieh61_coculture", ()),
    "korkut_melanoma": korkut_melanoma,
    "papalexi299": partial(without_reference, "papalexi299", _BOOKKEEPING),
    "tuebingen_pairs": tuebingen_pairs,
    **{name: partial(with_tiers, name) for name in _TIERED},
}
