"""From a screen's shifts to what the engine fits."""

from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Bools, Floats, Singles
from causalbayes.mechanisms.screen.doses import Doses, find_doses
from causalbayes.mechanisms.screen.guides import Guides, Pooled, pool_guides
from causalbayes.mechanisms.screen.layout import Layout
from causalbayes.study.screen.shifts import Shifts

_INTERACTION = 0.01  # The odds of an effect that only a combination has, beside an edge's.
_SHARE_SIZE = 0.3  # Of a change in all shares at once, in units of a typical gene's noise.


class Problem(NamedTuple):
    """A screen with its guides pooled, in the units of its `Shifts`.

    Attributes
    ----------
    knockout
        Marks the targets whose dose is taken to be complete.
    offset_variance, sd, states, freedom
        As in `Shifts`, with the states in these units.
    known
        By (programme, gene): the programmes that need not be learned.
    odds
        By (row, gene): what knowledge multiplies the prior odds of an edge by. It is zero for a
        row's own targets.
    """

    layout: Layout
    pooled: Pooled
    guides: Guides
    doses: Doses
    knockout: Bools
    offset_variance: Floats
    sd: Floats
    states: Floats
    freedom: float
    known: Floats
    odds: Singles


def pose(shifts: Shifts, layout: Layout, odds: Singles | None, knockouts: bool) -> Problem:
    """Pool the guides and find the doses. `odds` is by (measured target, gene)."""
    knockout = layout.knockouts(counts=shifts.counts, undeclared=knockouts)
    pooled, guides = pool_guides(shifts, layout, knockout)
    offset_variance, sd = shifts.offset_variance, shifts.sd
    doses = find_doses(pooled, layout, offset_variance, knockout)
    stated = np.ones_like(pooled.shift)
    stated[layout.measured] = 1 if odds is None else odds
    stated[len(layout.targets) :] = _INTERACTION
    stated[layout.own] = 0
    # When an abundant gene falls, the share of every other rises. That is no edge.
    known = np.full((int(shifts.shares), len(sd)), _SHARE_SIZE * np.median(sd))
    noise = offset_variance, sd, shifts.states * sd, shifts.freedom
    return Problem(layout, pooled, guides, doses, knockout, *noise, known, stated)


def with_knockouts(problem: Problem) -> Problem:
    """Take the undeclared targets for knockouts, and leave the pooled shifts as they are."""
    knockout = ~problem.layout.shifted
    doses = find_doses(problem.pooled, problem.layout, problem.offset_variance, knockout)
    return problem._replace(doses=doses, knockout=knockout)
