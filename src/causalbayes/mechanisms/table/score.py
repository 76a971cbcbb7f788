"""Family scores that were computed elsewhere."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real

import numpy as np
import pandas as pd

from causalbayes.common.arguments import as_names, check_type, listing, locate
from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.common.display import Displayed, Summary, counted
from causalbayes.common.files import FilePath
from causalbayes.errors import FileFormatError, InputError, KnowledgeError
from causalbayes.mechanisms.prior import StructurePrior
from causalbayes.mechanisms.table import jkl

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
        total = 0.0
        for child, sets in enumerate(self.sets):
            inside = np.append(dag[:, child], True)[sets].all(axis=1)
            match = inside & ((sets >= 0).sum(axis=1) == dag[:, child].sum())
            total += self.log_scores[child][match].max(initial=-np.inf)
        return float(total)

    def weighted(self, prior: StructurePrior) -> Iterator[tuple[Ints, Floats]]:
        """Yield for each variable the sets that the prior allows, and their log weights."""
        for child, (sets, scores) in enumerate(zip(self.sets, self.log_scores, strict=True)):
            weights = scores + prior.set_log_weights(child, sets)
            kept = np.isfinite(weights)
            if not kept.any():
                raise KnowledgeError(
                    f"No parent set that the table lists for {self.variables[child]!r} obeys the "
                    "knowledge and max_parents. List more sets, or relax those."
                )
            yield sets[kept], weights[kept]

    @staticmethod
    def refuse_score(score: object) -> None:
        """Refuse a `score` argument, which a table would ignore."""
        if score is not None:
            raise InputError("A ScoreTable brings its own scores. Leave score= out.")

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
