"""What a posterior needs of the score that it was fitted with."""

from typing import Protocol, Self

from causalbayes.common.arrays import Floats, Ints
from causalbayes.mechanisms.local import LocalScore
from causalbayes.study.design import Design

STATES = ("unchanged", "shifted", "soft", "perfect")


class BoundScore(Protocol):
    """A score together with one study's statistics."""

    @property
    def design(self) -> Design:
        """The variables, conditions and interventions."""

    @property
    def log_priors(self) -> Floats:
        """The prior weight of each decomposable score that this one averages over."""

    def component(self, index: int) -> LocalScore:
        """Return one of those scores."""

    def state_probabilities(self, index: int, child: int, parents: Ints) -> Floats:
        """Return the probability of each of `STATES` in each condition, given the parents."""

    def with_design(self, design: Design) -> Self:
        """Score the same statistics, on the same scale, under another description."""

    def pooled(self, design: Design, groups: Ints) -> Self:
        """Merge the conditions into those of `design`, with no offsets or side effects."""
