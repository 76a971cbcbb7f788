"""Iterated local search for the DAG of greatest weight. `kernels.sampler.search` has the steps."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Floats
from causalbayes.engines.mcmc.problem import (
    Parents,
    Problem,
    Scorers,
    as_matrix,
    as_packed,
    as_sets,
)
from causalbayes.errors import InputError
from causalbayes.graphs.edges import topological_order
from causalbayes.kernels.sampler.additions import addition_gains
from causalbayes.kernels.sampler.parents import GAIN, Chooser
from causalbayes.kernels.sampler.search import Ordered, build_order, descend, refresh, weigh_dag

# How many estimated gains a search remembers, for a cheap score and for a costly one.
_CHEAP_GAINS, _COSTLY_GAINS = 1 << 18, 1 << 24
_LONGEST_KICK = 6
_CLOSE = 4.0  # In nats: an edge that changes the log weight by less is a close call.
_CLOSE_CALLS = 6  # The most that are reported for one child.


class Optimum(NamedTuple):
    """A DAG as each variable's parents, the component that suits it, and their log weight."""

    dag: list[Parents]
    component: int
    log_weight: float


class Change(NamedTuple):
    """A step between local optima: its gain in log weight, and the families that it brought."""

    gain: float
    nodes: Parents
    sets: list[Parents]


class Search:
    """One search's state. It starts at a local optimum: near `dag`, or else from a greedy order."""

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        component: int = 0,
        dag: Sequence[Parents] | None = None,
    ) -> None:
        size = problem.size
        self._problem, self._rng, self._scorers = problem, rng, Scorers(problem)
        self._now, self._trial = (
            Ordered(np.arange(size), np.zeros((size, size + 1), np.int64), np.zeros(size))
            for _ in range(2)
        )
        self._use_component(component)
        if dag is None:
            required = [tuple(np.flatnonzero(row).tolist()) for row in problem.prior.required.T]
            self._now.parents[:] = as_packed(required, size)
            first = int(rng.integers(size))
            if not build_order(self._now, self._trial, self._chooser, problem.complete, first):
                raise InputError(
                    "Every choice among the allowed parent sets has a cycle. List more sets, such "
                    "as (), or relax the knowledge."
                )
        else:
            self._now.order[:] = topological_order(as_matrix(dag))
            self._now.parents[:] = as_packed(dag, size)
        self.settle()

    @property
    def optimum(self) -> Optimum:
        """Where the search stands."""
        weight = self._now.weights.sum() + self._problem.log_priors[self._component]
        return Optimum(as_sets(self._now.parents), self._component, float(weight))

    def log_weights(self) -> Floats:
        """Weigh the present DAG under each component."""
        return self._problem.log_priors + weigh_dag(self._scorers.addresses, self._now.parents)

    def settle(self) -> None:
        """Move every variable until none gains, changing the component whenever that helps."""
        while True:
            refresh(self._now, self._chooser, self._problem.complete)
            while self._descend(0, -math.inf).gain > GAIN:
                pass
            if len(self._problem.scores) == 1:
                return
            weights = self.log_weights()
            if weights.max() < weights[self._component] + GAIN:
                return
            self._use_component(int(weights.argmax()))

    def kick(self, heat: float = 0.0) -> Change:
        """Try for another optimum nearby; accept a loss with probability exp(-loss / heat)."""
        length, chance = self._rng.random(2)
        floor = heat * math.log1p(-chance) - GAIN
        return self._descend(1 + int(length * _LONGEST_KICK), floor)

    def probe(self) -> Change:
        """Move one variable in the order, and undo that.

        A mode one move away is no local optimum, so a kick would climb back and never report it.
        """
        return self._descend(1, math.inf, climbs=False)

    def close_calls(self) -> Iterator[Change]:
        """Yield the single edges that the present DAG might nearly as well have or lack."""
        gains = addition_gains(self._chooser.scorer, self._now.parents)
        for child, parents in enumerate(as_sets(self._now.parents)):
            for node in np.argsort(abs(gains[child]), kind="stable")[:_CLOSE_CALLS].tolist():
                if abs(gain := float(gains[child, node])) < _CLOSE:
                    yield Change(gain, (child,), [tuple(sorted({*parents} ^ {node}))])

    def _descend(self, kicks: int, floor: float, *, climbs: bool = True) -> Change:
        lists, nodes = self._problem.complete, np.empty(self._problem.size, np.int64)
        gain, count = descend(
            self._now, self._trial, self._chooser, lists, self._rng, kicks, climbs, floor, nodes
        )
        changed = nodes[:count]
        return Change(gain, tuple(changed.tolist()), as_sets(self._trial.parents[changed]))

    def _use_component(self, component: int) -> None:
        size = self._problem.size
        capacity = _CHEAP_GAINS if self._problem.scores[0].is_cheap else _COSTLY_GAINS
        slots = 1 << int(np.clip(math.log2(capacity / size**2), 2, size + 2))
        self._component = component
        self._chooser = Chooser(
            int(self._scorers.addresses[component]),
            self._problem.prior.max_parents,
            np.zeros(size, np.int64),
            np.zeros((size, size + 1), dtype=bool),
            np.empty((size, slots, size)),
            np.zeros((size, slots), np.int64),
            np.zeros((2, size + 1), np.int64),
        )
