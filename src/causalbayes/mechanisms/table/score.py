"""Family scores that were computed elsewhere."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from causalbayes.common.arguments import as_names, check_type, listing, locate
from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.common.display import Displayed, Summary, counted
from causalbayes.common.files import FilePath
from causalbayes.errors import FileFormatError, InputError, KnowledgeError
from causalbayes.kernels.scores.listed import Listed, family_keys
from causalbayes.mechanisms.base import BoundScore, Score
from causalbayes.mechanisms.local import LocalScore
from causalbayes.mechanisms.prior import StructurePrior
from causalbayes.mechanisms.table import jkl
from causalbayes.study.design import OBSERVED, Design

type Entries = Mapping[Iterable[str], float] | Iterable[tuple[Iterable[str], float]]


class ScoreTable(Displayed):
    """Log weights of parent sets, used as given. A set that is not listed has weight zero.

    Parameters
    ----------
    scores
        For each variable, a mapping from a tuple of parents to its log weight.

    Examples
    --------
    >>> import causalbayes as cb
    >>> table = cb.ScoreTable({"a": {(): 0.0}, "b": {(): -1.0, ("a",): 2.0}})
    >>> cb.log_score(table, [("a", "b")])
    2.0
    """

    variables: tuple[str, ...]
    sets: tuple[Ints, ...]
    log_scores: tuple[Floats, ...]

    def __init__(self, scores: Mapping[str, Entries]) -> None:
        check_type(scores, Mapping, "scores")
        self.variables = as_names(scores, "scores")
        if not self.variables:
            raise InputError("scores is empty. Give at least one variable.")
        position = {name: node for node, name in enumerate(self.variables)}
        read = [self._read(str(child), entries, position) for child, entries in scores.items()]
        self.sets, self.log_scores = zip(*read, strict=True)

    @classmethod
    def read_jkl(cls, path: FilePath) -> ScoreTable:
        """Read the local-score format of GOBNILP and related solvers."""
        scores = jkl.read(path)
        try:
            return cls(scores)
        except InputError as error:
            raise FileFormatError(f"{path}: {error}") from None

    def write_jkl(self, path: FilePath) -> None:
        """Write the table in that format, at full precision."""
        jkl.write(path, {child: self[child] for child in self.variables})

    def __getitem__(self, variable: str) -> dict[tuple[str, ...], float]:
        """Return one variable's log weights by parent set."""
        child = locate(variable, self.variables, "ScoreTable")
        return {
            tuple(self.variables[node] for node in parents if node >= 0): score
            for parents, score in zip(
                self.sets[child].tolist(), self.log_scores[child].tolist(), strict=True
            )
        }

    def dag_log_score(self, dag: Bools) -> float:
        """Sum the entries of a DAG's families; -inf if one is not listed."""
        return TableScore(self).component(0).dag_log_score(dag)

    @property
    def design(self) -> Design:
        """The variables, with no treatments."""
        return Design(self.variables, {OBSERVED: ()})

    def require_allowed(self, prior: StructurePrior) -> None:
        """Refuse a prior that rules out every parent set of some variable."""
        for child, sets in enumerate(self.sets):
            if not np.isfinite(prior.set_log_weights(child, sets)).any():
                raise KnowledgeError(
                    f"No parent set that the table lists for {self.variables[child]!r} obeys the "
                    "knowledge and the cap on parents. List more sets, or relax those."
                )

    def _read(self, child: str, entries: Entries, position: dict[str, int]) -> tuple[Ints, Floats]:
        where = f"The parent sets of {child!r}"
        listed: dict[tuple[int, ...], float] = {}
        for parents, score in entries.items() if isinstance(entries, Mapping) else entries:
            names = [parents] if isinstance(parents, str) else list(map(str, parents))
            for name in set(names) - position.keys():
                locate(name, self.variables, where)
            members = tuple(sorted({position[name] for name in names}))
            if child in names:
                raise InputError(f"{where}: ({listing(names)}) makes it its own parent. Drop that.")
            if len(members) < len(names):
                raise InputError(f"{where}: ({listing(names)}) names a variable twice. Mend it.")
            if members in listed:
                raise InputError(f"{where}: ({listing(names)}) is listed twice. Keep one entry.")
            if not isinstance(score, Real):
                raise TypeError(f"{where}: ({listing(names)}) scores {score!r}. Give a number.")
            if not score < math.inf:
                raise InputError(f"{where}: ({listing(names)}) scores {score}. Give a log weight.")
            listed[members] = float(score)
        listed = {members: score for members, score in listed.items() if score > -math.inf}
        if not listed:
            raise InputError(f"{where}: none has any weight. List at least one, such as ().")
        width = max(map(len, listed))
        sets = [members + (-1,) * (width - len(members)) for members in listed]
        return np.array(sets, dtype=np.int64), np.array(list(listed.values()), dtype=float)

    def _summary(self) -> Summary:
        table = {
            "variable": self.variables,
            "parent sets": [len(sets) for sets in self.sets],
            "largest": [sets.shape[1] for sets in self.sets],
        }
        title = f"ScoreTable of {counted(len(self.variables), 'variable')}"
        return Summary(title, table=pd.DataFrame(table))


@dataclass(frozen=True)
class AsListed(Score):
    """The model of a `ScoreTable`, which has no options."""

    fits = "a ScoreTable, which holds no data"
    reads_rows = False

    def bind(self, study: ScoreTable) -> TableScore:
        """Take the table as it is."""
        return TableScore(study)


class TableScore(BoundScore):
    """A `ScoreTable`, as the engines see it."""

    def __init__(self, table: ScoreTable) -> None:
        self.design, self.log_priors = table.design, np.zeros(1)
        keys = np.concatenate([family_keys(*entry) for entry in enumerate(table.sets)])
        ranked = np.argsort(keys)
        model = Listed(keys[ranked], np.concatenate(table.log_scores)[ranked])
        self._score = LocalScore(model, len(table.variables), listed=table.sets)

    def component(self, index: int) -> LocalScore:
        """Return the decomposable score."""
        return self._score
