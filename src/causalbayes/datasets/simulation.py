"""Linear structural equation models under interventions."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from causalbayes.common.arguments import (
    as_names,
    check_choice,
    check_count,
    check_number,
    check_type,
    default_names,
)
from causalbayes.common.arrays import Floats, Seed, edge_array
from causalbayes.common.display import Displayed, Summary, counted
from causalbayes.common.resources import require_memory
from causalbayes.errors import InputError
from causalbayes.graphs.edges import topological_order
from causalbayes.graphs.graph import Graph, GraphLike, as_graph
from causalbayes.study.design import Design
from causalbayes.study.interventions import (
    Activity,
    Description,
    Intervention,
    Perfect,
    Shift,
    Soft,
    Targeted,
    describe,
    read_description,
)
from causalbayes.study.study import Study

CONTROL = "control"

_KINDS = {"perfect": Perfect, "shift": Shift, "soft": Soft}
_SLOPE_AND_SPREAD: dict[type, tuple[float, float]] = {
    Perfect: (0, 1),
    Shift: (1, 1),
    Soft: (0.5, 2),
}
_NOISE: dict[str, Callable[[np.random.Generator, tuple[int, int]], Floats]] = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "student": lambda rng, shape: rng.standard_t(3, shape) / np.sqrt(3),
    "skewed": lambda rng, shape: rng.standard_exponential(shape) - 1,
}


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Displayed):
    """Simulated measurements, and the truth behind them.

    Attributes
    ----------
    data
        The variables and the column "condition". The untreated rows are labelled "control".
    graph, weights
        The true DAG, and its slopes in the controls by (cause, effect).
    interventions
        What each treatment did.
    """

    data: pd.DataFrame
    graph: Graph
    weights: xr.DataArray
    interventions: dict[str, tuple[Targeted, ...]]

    @property
    def targets(self) -> dict[str, list[str]]:
        """The variables at which each treatment was aimed, without what it did."""
        done = self.interventions.items()
        return {name: list(dict.fromkeys(i.target for i in items)) for name, items in done}

    @property
    def mask(self) -> pd.DataFrame:
        """True in the cells that a perfect intervention set."""
        design = Design(self.graph.variables, {CONTROL: (), **self.interventions})
        codes = pd.Index(design.conditions).get_indexer(self.data["condition"])
        return pd.DataFrame(design.targets(Perfect)[codes], self.data.index, list(design.variables))

    def study(self, *, declared: bool = False) -> Study:
        """Make a study that names each treatment's targets and, if `declared`, its true kind."""
        described: Mapping[str, Description] = self.interventions if declared else self.targets
        return Study(self.data, "condition", described)

    def _summary(self) -> Summary:
        title = (
            f"Simulation of {counted(len(self.graph.variables), 'variable')} with "
            f"{counted(int(self.graph.matrix.sum()), 'edge')}"
        )
        table = self.data["condition"].value_counts(sort=False).rename("rows").reset_index()
        table["truth"] = [describe(self.interventions.get(name, ())) for name in table["condition"]]
        return Summary(title, table=table)


def random_dag(
    variables: int | Iterable[str], *, degree: float = 2.0, random_seed: Seed = None
) -> Graph:
    """Draw an Erdos-Renyi DAG in a random causal order; `degree` is the mean number of neighbours.

    Examples
    --------
    >>> import causalbayes as cb
    >>> cb.datasets.random_dag(10, degree=3, random_seed=1).is_dag
    True
    """
    if isinstance(variables, Iterable):
        names = as_names(variables, "variables")
    else:
        names = default_names(check_count(variables, "variables"))
    size, rng = len(names), np.random.default_rng(random_seed)
    require_memory(11 * size**2, f"A graph on {size:,} variables", "Use fewer.")
    chance = check_number(degree, "degree", 0, closed=True) / max(size - 1, 1)
    place = rng.permutation(size)
    return Graph(names, (rng.random((size, size)) < chance) & (place[:, None] < place))


def simulate(
    graph: GraphLike | int | Iterable[str] = 10,
    *,
    degree: float = 2.0,
    rows: int = 200,
    interventions: Mapping[str, Description] | int = 0,
    kind: Literal["perfect", "shift", "soft"] = "perfect",
    treated_rows: int | None = None,
    strength: float = 2.0,
    noise: Literal["normal", "student", "skewed"] = "normal",
    random_seed: Seed = None,
) -> Simulation:
    """Simulate a linear model with slopes of size 0.5 to 1.5, either sign, and unit noise.

    Parameters
    ----------
    graph
        The DAG or its edges; or the number or names of the variables, for a `random_dag` of this
        `degree`.
    rows, treated_rows
        The rows of the control, and of each treatment (by default as many).
    interventions
        What each treatment does, as in `Study`; or a number of treatments, which go through the
        variables in a random order. `Perfect` cuts the target from its causes, `Shift` keeps them,
        and `Soft` halves its slopes and doubles its noise; each adds `strength` to its intercept.
        `Activity` halves the slopes out of the target, or zeroes them if blocked.
    kind
        What a treatment does where `interventions` does not say.
    noise
        "student" has three degrees of freedom, and "skewed" is exponential.

    Examples
    --------
    >>> import causalbayes as cb
    >>> sim = cb.datasets.simulate(4, interventions={"drug": cb.Shift("x2")}, random_seed=1)
    >>> sim.data.shape, sim.targets
    ((400, 5), {'drug': ['x2']})
    """
    check_choice(kind, _KINDS, "kind")
    check_choice(noise, _NOISE, "noise")
    check_number(strength, "strength")
    rows = check_count(rows, "rows", 0)
    treated_rows = check_count(rows if treated_rows is None else treated_rows, "treated_rows")
    rng = np.random.default_rng(random_seed)
    dag = _dag(graph, degree, rng)
    dag.require_dag("simulate")
    check_count(len(dag.variables), "The number of variables")
    names = as_names([*dag.variables, "condition"], "variables")[:-1]
    shape = dag.matrix.shape
    weights = np.where(dag.matrix, rng.uniform(0.5, 1.5, shape) * rng.choice([-1, 1], shape), 0)
    treatments = _treatments(interventions, _KINDS[kind], names, rng)

    counts = [rows] + [treated_rows] * len(treatments)
    check_count(sum(counts), "The number of rows")
    require_memory(32 * sum(counts) * len(names), f"Simulating {sum(counts):,} rows", "Use fewer.")
    values = np.asfortranarray(_NOISE[noise](rng, (sum(counts), len(names))))
    incoming, outgoing = np.ones_like(values), np.ones_like(values)
    for end, done in zip(np.cumsum(counts)[1:], treatments.values(), strict=True):
        for item in done:
            cells = slice(end - treated_rows, end), names.index(item.target)
            if isinstance(item, Activity):
                outgoing[cells] = 0.0 if item.blocked else 0.5
            else:
                incoming[cells], spread = _SLOPE_AND_SPREAD[type(item)]
                values[cells] = spread * values[cells] + strength
    for node in topological_order(dag.matrix):
        parents = np.flatnonzero(dag.matrix[:, node])
        signals = values[:, parents] * outgoing[:, parents]
        values[:, node] += incoming[:, node] * (signals @ weights[parents, node])

    data = pd.DataFrame(values, columns=list(names))
    data["condition"] = np.repeat([CONTROL, *treatments], counts)
    return Simulation(data, dag, edge_array(weights, names, "weight"), treatments)


def _dag(graph: Any, degree: float, rng: np.random.Generator) -> Graph:
    given = list(graph) if isinstance(graph, Iterator) else graph
    if (
        isinstance(given, Graph | pd.DataFrame)
        or hasattr(given, "is_directed")
        or (isinstance(given, Iterable) and any(np.ndim(item) for item in given))
    ):
        return as_graph(given)
    return random_dag(given, degree=degree, random_seed=rng)


def _treatments(
    interventions: Any, kind: type[Targeted], names: tuple[str, ...], rng: np.random.Generator
) -> dict[str, tuple[Targeted, ...]]:
    if isinstance(interventions, Integral):
        count = check_count(interventions, "interventions", 0)
        targets = np.resize(rng.permutation(len(names)), count)
        return {f"t{number}": (kind(names[node]),) for number, node in enumerate(targets)}
    check_type(interventions, Mapping, "interventions")
    as_names([CONTROL, *interventions], "The control and the treatments")

    def definite(item: Intervention) -> Targeted:
        if not isinstance(item, Targeted):
            raise InputError("simulate must know each target. Replace Unknown() with a name.")
        return item if isinstance(item, Perfect | Shift | Soft | Activity) else kind(item.target)

    return {
        str(name): tuple(map(definite, read_description(done, names, f"interventions[{name!r}]")))
        for name, done in interventions.items()
    }
